package commits

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/gitrepo"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// Host is the project whose repositories are changed.
type Host struct {
	Project string
	// Lock is the project's lock, which git keeps held for as long as it runs.
	Lock *os.File
}

// Move is a change to one of the host's repositories. It can be stored, repeated and reversed.
type Move struct {
	Repo  gitrepo.Repo  `json:"repo"`
	Refs  []RefMove     `json:"refs,omitempty"`
	From  Head          `json:"from"`
	To    Head          `json:"to"`
	Index []IndexChange `json:"index,omitempty"`
}

// RefMove changes a ref. An empty value is no ref.
type RefMove struct {
	Name text.Raw `json:"name"`
	From string   `json:"from,omitempty"`
	To   string   `json:"to,omitempty"`
}

// Outcome says where a Ref went.
type Outcome struct {
	Ref  Ref
	Repo gitrepo.Repo
	// Kept is the ref under refs/paddock.
	Kept string
	// Moved means that the host's own branch, or HEAD, has the commits too.
	Moved bool
}

// Import adds the work's objects to the host's repository. Until a Move, nothing leads to them.
func (h Host) Import(w Work, packFolder string) error {
	if w.Pack == "" {
		return nil
	}
	g, err := hostGit(h.Project, w.Repo, h.Lock)
	if err != nil {
		return err
	}
	return g.importPack(filepath.Join(packFolder, w.Pack))
}

// Plan decides what the work changes. It always writes refs/paddock/NAME. If branches is set,
// it also moves each branch, and the checkout, that the host has left as it was.
func (h Host) Plan(w Work, name string, branches bool) (Move, []Outcome, error) {
	g, err := hostGit(h.Project, w.Repo, h.Lock)
	if err != nil {
		return Move{}, nil, err
	}
	now, err := g.refs()
	if err != nil {
		return Move{}, nil, err
	}
	workTrees, err := g.run("worktree", "list", "--porcelain")
	if err != nil {
		return Move{}, nil, err
	}
	checkedOut := func(branch string) bool {
		return branch == now.head.Branch || strings.Contains(workTrees+"\n", "\nbranch "+branch+"\n")
	}
	untouched := func(r Ref) bool {
		branch := string(r.Name)
		return branches && strings.HasPrefix(branch, branchPrefix) && now.values[branch] == r.Old && !r.Unrelated && !clashes(now, branch)
	}

	// HEAD, its branch and the index move together or not at all.
	checkout := branches && now.head == w.Before
	if branch := w.After.Branch; checkout && branch != "" {
		i := slices.IndexFunc(w.Refs, func(r Ref) bool { return string(r.Name) == branch })
		checkout = strings.HasPrefix(branch, branchPrefix) && (branch == now.head.Branch || !checkedOut(branch)) &&
			(i >= 0 && untouched(w.Refs[i]) || i < 0 && now.values[branch] == w.After.Commit)
	}
	if checkout {
		index, err := g.index()
		if err != nil {
			return Move{}, nil, err
		}
		checkout = index.digest() == w.IndexDigest
	}

	move := Move{Repo: w.Repo}
	if checkout {
		move.From, move.To, move.Index = w.Before, w.After, w.Index
	}
	var outcomes []Outcome
	for _, r := range w.Refs {
		own := string(r.Name)
		outcome := Outcome{Ref: r, Repo: w.Repo, Kept: "refs/paddock/" + name + "/" + r.Short(), Moved: now.values[own] == r.New}
		if now.values[outcome.Kept] != r.New {
			move.Refs = append(move.Refs, RefMove{text.Raw(outcome.Kept), now.values[outcome.Kept], r.New})
		}
		switch {
		case own == detached:
			outcome.Moved = checkout || now.head == w.After
		case untouched(r) && (!checkedOut(own) || checkout && own == now.head.Branch):
			move.Refs, outcome.Moved = append(move.Refs, RefMove{r.Name, r.Old, r.New}), true
		}
		outcomes = append(outcomes, outcome)
	}
	return move, outcomes, nil
}

// clashes reports whether a ref cannot be made because "a" and "a/b" cannot both exist.
func clashes(now refs, name string) bool {
	for other := range now.values {
		if strings.HasPrefix(other, name+"/") || strings.HasPrefix(name, other+"/") {
			return true
		}
	}
	return false
}

func (m Move) switchesHead() bool {
	return m.From.Branch != m.To.Branch || m.From.Branch == "" && m.From != m.To
}

// Empty reports whether the move changes nothing.
func (m Move) Empty() bool { return len(m.Refs) == 0 && len(m.Index) == 0 && !m.switchesHead() }

// Reverse gives the move that takes this one back.
func (m Move) Reverse() Move {
	back := Move{Repo: m.Repo, From: m.To, To: m.From}
	for _, r := range m.Refs {
		back.Refs = append(back.Refs, RefMove{r.Name, r.To, r.From})
	}
	for _, change := range m.Index {
		back.Index = append(back.Index, IndexChange{change.Path, change.To, change.From})
	}
	return back
}

// Obstacles names whatever is no longer as the move expects to find it.
func (h Host) Obstacles(m Move) ([]string, error) {
	g, err := hostGit(h.Project, m.Repo, h.Lock)
	if err != nil {
		return nil, err
	}
	now, err := g.refs()
	if err != nil {
		return nil, err
	}
	var found []string
	for _, r := range m.Refs {
		if value := now.values[string(r.Name)]; value != r.From && value != r.To {
			found = append(found, string(r.Name))
		}
	}
	if m.From != m.To && now.head != m.From && now.head != m.To {
		found = append(found, "HEAD")
	}
	if len(m.Index) == 0 {
		return found, nil
	}
	index, err := g.index()
	for _, change := range m.Index {
		for path, _, rest := index.next(); index != "" && path < string(change.Path); path, _, rest = index.next() {
			index = rest
		}
		if entries, _ := index.take(string(change.Path)); !slices.Equal(entries, change.From) && !slices.Equal(entries, change.To) {
			found = append(found, "the staged version of "+string(change.Path))
		}
	}
	return found, err
}

// Locked gives an error if some git command is in the middle of changing the checkout.
func (m Move) Locked() error {
	for _, name := range []string{"index.lock", "HEAD.lock"} {
		path := filepath.Join(m.Repo.GitDir, name)
		if _, err := os.Lstat(path); err == nil && m.From != (Head{}) {
			return fmt.Errorf("%s exists: let the git command that holds it finish, or remove it", path)
		}
	}
	return nil
}

// ErrMovedSince says that a ref is neither where a move starts nor where it ends.
var ErrMovedSince = errors.New("the repository changed meanwhile")

// Do carries out a move, or the part of it that is still missing.
func (h Host) Do(m Move) error {
	g, err := hostGit(h.Project, m.Repo, h.Lock)
	if err != nil {
		return err
	}
	now, err := g.refs()
	if err != nil {
		return err
	}
	none := strings.Repeat("00", m.Repo.HashSize())
	orNone := func(value string) string { return value + none[len(value):] }
	var updates strings.Builder
	for _, r := range m.Refs {
		switch now.values[string(r.Name)] {
		case r.To:
		case r.From:
			fmt.Fprintf(&updates, "update %s\x00%s\x00%s\x00", r.Name, orNone(r.To), orNone(r.From))
		default:
			return ErrMovedSince
		}
	}
	if m.From != (Head{}) && now.head.Branch != m.From.Branch && now.head.Branch != m.To.Branch {
		return ErrMovedSince
	}
	if updates.Len() > 0 {
		// One transaction, in which git checks each old value again under its lock.
		err = g.feed(updates.String(), nil, "update-ref", "--no-deref", "--create-reflog", "-m", "paddock", "-z", "--stdin")
	}
	switch {
	case err != nil || !m.switchesHead():
	case m.To.Branch != "":
		_, err = g.run("symbolic-ref", "-m", "paddock", "HEAD", m.To.Branch)
	default:
		_, err = g.run("update-ref", "--no-deref", "-m", "paddock", "HEAD", m.To.Commit)
	}
	if err != nil || len(m.Index) == 0 {
		return err
	}
	return g.updateIndex(m.Index, m.Repo.HashSize())
}

package commits

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/gitrepo"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// Move is a change to one of the host's repositories. It can be stored, repeated and reversed.
type Move struct {
	Repo gitrepo.Repo `json:"repo"`
	Refs []RefMove    `json:"refs,omitempty"`
	// From and To are zero unless the checkout moves.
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

func (m Move) movesCheckout() bool { return m.From != m.To || len(m.Index) > 0 }

func (m Move) switchesHead() bool {
	return m.From.Branch != m.To.Branch || m.From.Branch == "" && m.From != m.To
}

// Empty reports whether the move changes nothing.
func (m Move) Empty() bool { return len(m.Refs) == 0 && !m.movesCheckout() }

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

// Locked gives an error if some git command is in the middle of changing the checkout.
func (m Move) Locked() error {
	for _, name := range []string{"index.lock", "HEAD.lock"} {
		if path := filepath.Join(m.Repo.GitDir, name); m.movesCheckout() && files.Exists(path) {
			return fmt.Errorf("%s exists: let the git command that holds it finish, or remove it", path)
		}
	}
	return nil
}

// Obstacles names whatever is no longer as the move expects to find it.
func (h Host) Obstacles(m Move) ([]string, error) {
	repo, err := h.open(m.Repo)
	if err != nil {
		return nil, err
	}
	defer repo.close()
	inUse, err := repo.branchesInUse()
	if err != nil {
		return nil, err
	}
	var found []string
	for _, r := range m.Refs {
		name := string(r.Name)
		if value := repo.values[name]; value != r.To && (value != r.From || inUse[name] && name != m.From.Branch) {
			found = append(found, name)
		}
	}
	if m.movesCheckout() && (repo.head != m.From && repo.head != m.To || gitrepo.Unfinished(m.Repo.GitDir) != "") {
		found = append(found, "HEAD")
	}
	if len(m.Index) == 0 {
		return found, nil
	}
	index, err := repo.index()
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

var errMovedSince = errors.New("the repository changed meanwhile")

// Do carries out a move, or the part of it that is still missing.
func (h Host) Do(m Move) error {
	repo, err := h.open(m.Repo)
	if err != nil {
		return err
	}
	defer repo.close()
	none := strings.Repeat("00", m.Repo.HashSize())
	var updates strings.Builder
	for _, r := range m.Refs {
		switch repo.values[string(r.Name)] {
		case r.To:
		case r.From:
			fmt.Fprintf(&updates, "update %s\x00%s\x00%s\x00", r.Name, cmp.Or(r.To, none), cmp.Or(r.From, none))
		default:
			return errMovedSince
		}
	}
	if m.movesCheckout() && repo.head.Branch != m.From.Branch && repo.head.Branch != m.To.Branch {
		return errMovedSince
	}
	if updates.Len() > 0 {
		// One transaction, in which git checks each old value again under its lock.
		err = repo.feed(updates.String(), nil, "update-ref", "--no-deref", "--create-reflog", "-m", "paddock", "-z", "--stdin")
	}
	switch {
	case err != nil || !m.switchesHead():
	case m.To.Branch != "":
		_, err = repo.run("symbolic-ref", "-m", "paddock", "HEAD", m.To.Branch)
	default:
		_, err = repo.run("update-ref", "--no-deref", "-m", "paddock", "HEAD", m.To.Commit)
	}
	if err != nil || len(m.Index) == 0 {
		return err
	}
	return repo.updateIndex(m.Index, m.Repo.HashSize())
}

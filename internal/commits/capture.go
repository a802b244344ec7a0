// Package commits brings a guest's commits to the host without trusting its .git folder.
//
// Capture reads the guest's refs, index and objects in scratch repositories whose
// configuration is ours, and keeps one pack in which git has checked every object. Plan and
// Move then bring that into the host's repository.
package commits

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/gitrepo"
	"github.com/paddock-sandbox/paddock/internal/text"
)

const (
	branchPrefix = "refs/heads/"
	// detached is the name of the Ref for commits that only HEAD leads to.
	detached = "HEAD"
	// MaxRefs is the most refs that one sandbox may change in a repository.
	MaxRefs      = 1000
	mostSubjects = 20
	maxStateFile = 1 << 30
)

// Work is what a guest did to one repository.
type Work struct {
	Repo   gitrepo.Repo  `json:"repo"`
	Before Head          `json:"before"`
	After  Head          `json:"after"`
	Refs   []Ref         `json:"refs,omitempty"`
	Index  []IndexChange `json:"index,omitempty"`
	// IndexDigest identifies the entries of the index that the guest started with.
	IndexDigest string `json:"index_digest"`
	// Pack is the name of the file with the new objects, if there are any.
	Pack string `json:"pack,omitempty"`
}

// Ref is a ref that the guest made or moved.
type Ref struct {
	Name text.Raw `json:"name"`
	Old  string   `json:"old,omitempty"`
	New  string   `json:"new"`
	// Added and Dropped count the commits that the ref gained and lost.
	Added   int `json:"added"`
	Dropped int `json:"dropped,omitempty"`
	// Unrelated means that the old and the new value share no history.
	Unrelated bool `json:"unrelated,omitempty"`
	// Log has the short name and the subject of the newest added commits.
	Log []text.Raw `json:"log,omitempty"`
}

// Short gives the ref's name without "refs/heads/" or "refs/".
func (r Ref) Short() string {
	if branch, ok := strings.CutPrefix(string(r.Name), branchPrefix); ok {
		return branch
	}
	return strings.TrimPrefix(string(r.Name), "refs/")
}

// Files maps paths in a repository's git folders to the regular files that hold their contents.
type Files map[string]string

// Source is what Capture reads.
type Source struct {
	Project string
	Repo    gitrepo.Repo
	// Before and After hold the repository's StatePaths at the start and at the end.
	Before, After Files
	// Objects holds what the guest wrote below "objects".
	Objects Files
}

// Capture gives what the guest did, or nil if that is nothing. It writes the objects to pack,
// and works in scratch, which must not exist.
func Capture(source Source, scratch, pack string) (*Work, error) {
	program, err := findGit(source.Project)
	if err != nil {
		return nil, err
	}
	c := capture{Source: source, program: program, scratch: scratch}
	before, err := c.stage("before", source.Before)
	if err != nil {
		return nil, err
	}
	after, err := c.stage("after", source.After)
	if err == nil {
		err = c.addObjects(after)
	}
	if err != nil {
		return nil, err
	}
	work, known, err := compare(before, after)
	if err != nil || work == nil {
		return nil, err
	}
	work.Repo = source.Repo
	checked, err := c.stage("checked", nil)
	if err != nil {
		return nil, err
	}
	return work, work.check(after, checked, known, pack)
}

type capture struct {
	Source
	program, scratch string
}

// stage makes a repository that has the given state and borrows the host's objects.
func (c capture) stage(name string, state Files) (git, error) {
	common := filepath.Join(c.scratch, name)
	g := git{program: c.program, gitDir: common, workTree: c.scratch}
	config := append(gitrepo.Config{{Section: "core", Key: "repositoryformatversion", Value: "1"}}, c.Repo.Format()...)
	own := map[string]string{
		"config": config.String(), "HEAD": "ref: refs/heads/none\n", "refs/.keep": "",
		"objects/info/alternates": filepath.Join(c.Repo.CommonDir, "objects") + "\n",
	}
	if shallow, err := files.Read(filepath.Join(c.Repo.CommonDir, "shallow"), maxStateFile); err == nil {
		own["shallow"] = string(shallow)
	}
	if rest, _ := files.Below(c.Repo.CommonDir, c.Repo.GitDir); rest != "." && state != nil {
		g.gitDir = filepath.Join(common, rest)
		own[filepath.Join(rest, "commondir")] = common + "\n"
	}
	for path, contents := range own {
		if err := files.Copy(filepath.Join(common, path), strings.NewReader(contents), 0o600); err != nil {
			return g, err
		}
	}
	for path, holder := range state {
		if err := c.link(holder, common, path, maxStateFile); err != nil {
			return g, err
		}
	}
	return g, nil
}

func (c capture) link(holder, common, path string, limit int64) error {
	rest, _ := files.Below(c.Repo.CommonDir, path)
	target := filepath.Join(common, rest)
	if info, err := os.Lstat(holder); err != nil || info.Size() > limit {
		return errors.Join(err, fmt.Errorf("%s is too large", rest))
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	_ = os.Remove(target)
	return os.Link(holder, target)
}

// addObjects takes the guest's loose objects and packs. Its pack indexes, commit graphs and
// alternates are left out, since git believes those without checking.
func (c capture) addObjects(g git) error {
	common := filepath.Join(c.scratch, "after")
	for path, holder := range c.Objects {
		rest, _ := files.Below(filepath.Join(c.Repo.CommonDir, "objects"), path)
		folder, name := filepath.Split(rest)
		isPack := folder == "pack/" && strings.HasSuffix(name, ".pack")
		isLoose := len(folder) == 3 && len(name) == 2*c.Repo.HashSize()-2
		if !isPack && !isLoose || files.Exists(path) {
			continue
		}
		if err := c.link(holder, common, path, 1<<50); err != nil {
			return err
		}
		if isPack {
			// A pack that an interrupted command left must not cost the commits that do not need it.
			_, _ = g.run("index-pack", filepath.Join(common, "objects", rest))
		}
	}
	return nil
}

// compare finds the differences, and lists the objects that the host had at the start.
func compare(before, after git) (work *Work, known []string, err error) {
	oldRefs, err1 := before.refs()
	newRefs, err2 := after.refs()
	oldIndex, err3 := before.index()
	newIndex, err4 := after.index()
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return nil, nil, err
	}
	work = &Work{Before: oldRefs.head, After: newRefs.head, IndexDigest: oldIndex.digest(), Index: diffIndex(oldIndex, newIndex)}
	for _, name := range slices.Sorted(maps.Keys(newRefs.values)) {
		// What the guest fetched is not its work.
		if value := newRefs.values[name]; value != oldRefs.values[name] && !strings.HasPrefix(name, "refs/remotes/") {
			work.Refs = append(work.Refs, Ref{Name: text.Raw(name), Old: oldRefs.values[name], New: value})
		}
	}
	if work.After.Branch == "" && work.After != work.Before {
		work.Refs = append(work.Refs, Ref{Name: detached, Old: work.Before.Commit, New: work.After.Commit})
	}
	switch {
	case len(work.Refs) > MaxRefs:
		return nil, nil, fmt.Errorf("it changed %d refs, and the limit is %d", len(work.Refs), MaxRefs)
	case len(work.Refs) == 0 && len(work.Index) == 0 && work.After.Branch == work.Before.Branch:
		return nil, nil, nil
	}
	return work, append(slices.Collect(maps.Values(oldRefs.values)), work.Before.Commit), nil
}

// check packs what the new refs and index entries need, has git rehash and fsck it in a
// repository that holds nothing else of the guest's, and describes the refs from there.
func (w *Work) check(after, checked git, known []string, pack string) error {
	var revisions strings.Builder
	for _, ref := range w.Refs {
		revisions.WriteString(ref.New + "\n")
	}
	for _, change := range w.Index {
		for _, entry := range change.To {
			// A submodule's commit lives in the submodule.
			if fields := strings.Fields(entry); len(fields) == 3 && fields[0] != "160000" {
				revisions.WriteString(fields[1] + "\n")
			}
		}
	}
	// The host may have pruned some of what it had.
	var present strings.Builder
	if err := checked.feed(strings.Join(known, "\n")+"\n", &present, "cat-file", "--batch-check=^%(objectname)"); err != nil {
		return err
	}
	var excluded strings.Builder
	for line := range strings.Lines(present.String()) {
		if strings.HasPrefix(line, "^") {
			excluded.WriteString(line)
		}
	}
	if err := w.transfer(after, checked, revisions.String()+excluded.String(), pack); err != nil {
		return err
	}
	for i := range w.Refs {
		if err := w.Refs[i].describe(checked, excluded.String()); err != nil {
			return err
		}
	}
	return nil
}

func (w *Work) transfer(after, checked git, revisions, pack string) error {
	const emptyPackHeader = 12
	file, err := os.Create(pack)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := after.feed(revisions, file, "pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset"); err != nil {
		return err
	}
	if info, err := file.Stat(); err == nil && info.Size() > int64(emptyPackHeader+w.Repo.HashSize()) {
		w.Pack = filepath.Base(pack)
		if err := errors.Join(file.Sync(), checked.importPack(pack)); err != nil {
			return err
		}
	}
	// An object filed under a false name has arrived under its true one, so this misses it.
	return checked.feed(revisions, nil, "rev-list", "--objects", "--quiet", "--stdin")
}

func (g git) importPack(pack string) error {
	file, err := os.Open(pack)
	if err != nil {
		return err
	}
	defer file.Close()
	return g.stream(file, nil, "index-pack", "--strict", "--stdin")
}

func (r *Ref) describe(g git, excluded string) error {
	if !strings.HasPrefix(string(r.Name), branchPrefix) && r.Name != detached {
		return nil
	}
	if kind, err := g.run("cat-file", "-t", r.New); err != nil || kind != "commit" {
		return errors.Join(err, fmt.Errorf("%s does not name a commit", text.Path(string(r.Name))))
	}
	var log strings.Builder
	if err := g.feed(r.New+"\n"+excluded, &log, "rev-list", "--stdin", "--oneline"); err != nil {
		return err
	}
	for line := range strings.Lines(log.String()) {
		const longest = 120
		if r.Added++; r.Added <= mostSubjects {
			r.Log = append(r.Log, text.Raw(line[:min(len(line)-1, longest)]))
		}
	}
	if r.Old == "" || r.Name == detached {
		return nil
	}
	dropped, err := g.run("rev-list", "--count", r.Old, "^"+r.New)
	if r.Dropped, _ = strconv.Atoi(dropped); err != nil || r.Dropped == 0 {
		// If the host has pruned the old value, its branch has moved, and will not be moved again.
		return nil //nolint:nilerr // See above.
	}
	base, err := g.ask("merge-base", r.Old, r.New)
	r.Unrelated = base == ""
	return err
}

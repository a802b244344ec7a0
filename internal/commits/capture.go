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
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/gitrepo"
	"github.com/paddock-sandbox/paddock/internal/text"
)

const (
	branchPrefix = "refs/heads/"
	keptPrefix   = "refs/paddock/"
	// detached is the name of the Ref for commits that only HEAD leads to.
	detached = "HEAD"
	// MaxRefs is the most refs that one sandbox may change in a repository.
	MaxRefs      = 1000
	mostSubjects = 20
	maxStateFile = 1 << 30
	maxNoteFile  = 1 << 20
)

// Work is what a guest did to one repository.
type Work struct {
	Repo   gitrepo.Repo  `json:"repo"`
	Before Head          `json:"before"`
	After  Head          `json:"after"`
	Refs   []Ref         `json:"refs,omitempty"`
	Index  []IndexChange `json:"index,omitempty"`
	// Committed are the versions of files that HEAD and the branches now lead to, and did not before. They are judged at once, and not stored.
	Committed []IndexChange `json:"-"`
	// Inherited are those in which a new branch differs from where HEAD was. They may be the host's own, from the commit that it started at.
	Inherited []IndexChange `json:"-"`
	// IndexDigest identifies the entries of the index that the guest started with.
	IndexDigest string `json:"index_digest"`
	// Pack is the name of the file with the new objects, if there are any.
	Pack string `json:"pack,omitempty"`
	// Unfinished is the operation that the guest was in the middle of.
	Unfinished string `json:"unfinished,omitempty"`
	// Broken are refs that led to no object, and were left out.
	Broken []text.Raw `json:"broken,omitempty"`
	// Unseen are staged paths whose contents are not those of their files, and so are in no diff.
	Unseen []text.Raw `json:"unseen,omitempty"`
	// Held is the reason why the branches and the index need a person's review, if they do.
	Held string `json:"held,omitempty"`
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
	// Leads holds what the guest wrote at LeadPaths.
	Leads Files
}

// LeadPaths lists the files, and folders of files, that can be all that leads to some commits:
// older stashes, the stash of a rebase or merge, and the HEAD of other work trees.
func LeadPaths(repo gitrepo.Repo) []string {
	return []string{
		filepath.Join(repo.CommonDir, "logs/refs/stash"), filepath.Join(repo.CommonDir, "worktrees"), filepath.Join(repo.GitDir, "MERGE_AUTOSTASH"),
		filepath.Join(repo.GitDir, "rebase-merge/autostash"), filepath.Join(repo.GitDir, "rebase-apply/autostash"),
	}
}

// leads gives a Ref for each new commit that the Leads name.
func (s Source) leads() []Ref {
	var refs []Ref
	for _, path := range slices.Sorted(maps.Keys(s.Leads)) {
		kind := "stash"
		if !strings.HasSuffix(strings.ToLower(path), kind) {
			if kind = "worktree"; filepath.Base(path) != "HEAD" || filepath.Base(filepath.Dir(filepath.Dir(path))) != "worktrees" {
				continue
			}
		}
		written, _ := files.Read(s.Leads[path], maxNoteFile)
		hosts, _ := files.Read(path, maxNoteFile)
		for line := range strings.Lines(string(written)) {
			// A log has the old value and then the new one.
			fields := strings.Fields(line + " -")
			name := fields[min(len(fields)/3, 1)]
			if len(name) == 2*s.Repo.HashSize() && strings.Trim(name, "0123456789abcdef") == "" && !strings.Contains(string(hosts), name) {
				refs = append(refs, Ref{Name: text.Raw(fmt.Sprintf("refs/%s-%s", kind, name[:7])), New: name})
			}
		}
	}
	return refs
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
	work, known, err := compare(before, after, source.leads())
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
	own := map[string]string{
		"config": storageConfig(c.Repo), "HEAD": "ref: refs/heads/none\n", "refs/.keep": "",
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

// tips are what the host's refs named at the start.
type tips struct {
	all []string
	// own leaves out the work of sandboxes that only lies under refs/paddock, where it may have been held.
	own []string
}

func tipsOf(old refs) tips {
	known := tips{all: []string{old.head.Commit}, own: []string{old.head.Commit}}
	for name, value := range old.values {
		if known.all = append(known.all, value); !strings.HasPrefix(name, keptPrefix) {
			known.own = append(known.own, value)
		}
	}
	return known
}

// compare finds the differences, and what the host had at the start.
func compare(before, after git, leads []Ref) (work *Work, known tips, err error) {
	oldRefs, err1 := before.readRefs()
	newRefs, err2 := after.readRefs()
	oldIndex, err3 := before.index()
	newIndex, err4 := after.index()
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return nil, known, err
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
	known = tipsOf(oldRefs)
	for _, lead := range leads[:min(len(leads), MaxRefs+1)] {
		if !slices.Contains(known.all, lead.New) && !slices.ContainsFunc(work.Refs, func(r Ref) bool { return r.New == lead.New }) {
			work.Refs = append(work.Refs, lead)
		}
	}
	switch {
	case len(work.Refs) > MaxRefs:
		return nil, known, fmt.Errorf("it changed %d refs, and the limit is %d", len(work.Refs), MaxRefs)
	case len(work.Refs) == 0 && len(work.Index) == 0 && work.After.Branch == work.Before.Branch:
		return nil, known, nil
	}
	return work, known, nil
}

package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/changes"
	"github.com/paddock-sandbox/paddock/internal/commits"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/gitrepo"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// What Capture itself puts in the scratch folder, each followed by a number.
const (
	modesLog   = "modes"
	gitScratch = "git"
)

type capture struct {
	Layout
	Folders
	set     changes.Set
	gitDirs map[string]bool
	// reached maps each git folder that the guest wrote in to whether it saw only what is written.
	reached map[string]bool
	// doubtful are indexes of additions that may be files which the host has deleted.
	doubtful         []int
	special, tooLong int
}

// Capture keeps what the guest changed, if anything. The guest must have ended. After a crash
// it can be called again.
func Capture(layout Layout, folders Folders, user gitrepo.User) error {
	if layout.Mode == policy.Direct || changes.IsKept(folders.Sandbox) {
		return nil
	}
	c := &capture{Layout: layout, Folders: folders, gitDirs: map[string]bool{}, reached: map[string]bool{}}
	c.set = changes.Set{Roots: layout.Roots, Started: layout.Started}
	if len(layout.Repos) > 0 {
		for _, gitDir := range gitrepo.GitDirsIn(layout.Repos[0].CommonDir) {
			c.gitDirs[gitDir] = true
		}
	}
	for root := range layout.Roots {
		if err := c.captureRoot(root); err != nil {
			return err
		}
	}
	if c.special > 0 {
		c.note("%s cannot be brought back", text.Count(c.special, "socket or named pipe"))
	}
	if c.tooLong > 0 {
		c.note("%s longer than %d bytes cannot be brought back", text.Count(c.tooLong, "path"), MaxPath)
	}
	if len(c.set.Changes) == 0 && len(c.set.Work) == 0 && len(c.set.Notes) == 0 {
		return nil
	}
	if err := c.settleDoubts(); err != nil {
		return err
	}
	if err := c.set.Classify(layout.Repos, user); err != nil {
		return err
	}
	for root := range layout.Roots {
		if err := os.Rename(c.written(root), changes.FilesFolder(c.Sandbox, root)); err != nil && !files.Missing(err) {
			return err
		}
	}
	return c.set.Keep(c.Sandbox)
}

// ClearTemporary removes all in the scratch folder that Capture does not need.
func ClearTemporary(folders Folders) error {
	names := files.List(folders.Scratch)
	errs := make([]error, len(names))
	var removals sync.WaitGroup
	for i, name := range names {
		if kind := strings.TrimRight(strings.TrimSuffix(name, ".done"), "0123456789"); kind != "files" && kind != modesLog && kind != gitScratch {
			removals.Go(func() { errs[i] = files.RemoveAll(filepath.Join(folders.Scratch, name)) })
		}
	}
	removals.Wait()
	return errors.Join(errs...)
}

// ClearLayers removes what only Capture needed. A Capture that follows finds nothing to do.
func ClearLayers(layout Layout, folders Folders) error {
	var errs []error
	for root := range layout.Roots {
		// By one rename, since half a copy would look like a guest that deleted the other half.
		if err := unix.Rmdir(folders.written(root)); err != nil && !files.Missing(err) {
			if err := os.Rename(folders.written(root), folders.written(root)+".done"); err != nil {
				return err
			}
		}
		errs = append(errs, files.RemoveAll(folders.layer(root)))
		if layout.Mode == policy.Copy {
			errs = append(errs, files.RemoveAll(folders.manifest(root)))
		}
	}
	return errors.Join(errs...)
}

func (c *capture) captureRoot(root int) error {
	folder := c.written(root)
	if moved := changes.FilesFolder(c.Sandbox, root); files.Exists(moved) {
		folder = moved
	}
	if !files.Exists(folder) {
		return nil
	}
	written, err := openWritten(folder, filepath.Join(c.Scratch, modesLog+strconv.Itoa(root)))
	if err != nil {
		return err
	}
	defer written.root.Close()
	host, err := os.OpenRoot(c.Roots[root])
	if err != nil {
		return fmt.Errorf("the project is no longer there (%w); put it back, and the changes can be reviewed", err)
	}
	defer host.Close()
	s := &scanner{capture: c, root: root, host: host, written: written}
	if c.Mode == policy.Copy {
		if s.copied, err = readManifest(c.manifest(root)); err != nil {
			return err
		}
	}
	if err := s.scanTop(); err != nil {
		return err
	}
	for i, repo := range c.Repos {
		if _, reached := c.reached[repo.CommonDir]; reached && files.Within(c.Roots[root], repo.CommonDir) {
			s.captureCommits(repo, i)
		}
	}
	return nil
}

func (c *capture) note(format string, args ...any) {
	const mostNotes = 20
	if len(c.set.Notes) < mostNotes {
		c.set.Notes = append(c.set.Notes, text.Raw(fmt.Sprintf(format, args...)))
	}
}

// settleDoubts marks an addition as stale if git tracked that path at the start.
func (c *capture) settleDoubts() error {
	var paths []string
	for _, i := range c.doubtful {
		paths = append(paths, c.set.HostPath(c.set.Changes[i]))
	}
	tracked, err := gitrepo.Tracked(c.Repos, paths, func(repo gitrepo.Repo) string { return c.pinned(repo.GitDir) })
	for n, i := range c.doubtful {
		c.set.Changes[i].Stale = c.set.Changes[i].Stale || tracked[paths[n]]
	}
	return err
}

// pinned gives the place in the layer of a path in a git folder.
func (c *capture) pinned(path string) string {
	root := len(c.Roots) - 1
	rest, _ := files.Below(c.Roots[root], path)
	return filepath.Join(c.layer(root), rest)
}

func (s *scanner) captureCommits(repo gitrepo.Repo, number int) {
	source := commits.Source{Project: s.Roots[0], Repo: repo, Before: commits.Files{}, After: commits.Files{}, Objects: commits.Files{}}
	paths := repo.StatePaths()
	if rest, _ := files.Below(s.Roots[s.root], repo.GitDir); s.isReached(repo.GitDir) {
		names, _ := sortedNames(s.written.root, rest)
		for _, name := range slices.Concat(names, gitrepo.SharedIndexes(s.pinned(repo.GitDir))) {
			if gitrepo.IsSharedIndex(filepath.Base(name)) {
				paths = append(paths, filepath.Join(repo.GitDir, filepath.Base(name)))
			}
		}
	}
	for _, path := range paths {
		s.collectPinned(path, source.Before)
		if folder := filepath.Dir(path); s.isReached(folder) {
			s.collect(path, s.reached[folder], source.After)
		} else {
			s.collectPinned(path, source.After)
		}
	}
	if maps.Equal(source.Before, source.After) {
		return
	}
	s.collect(filepath.Join(repo.CommonDir, "objects"), true, source.Objects)
	scratch, pack := filepath.Join(s.Scratch, gitScratch+strconv.Itoa(number)), filepath.Join(s.Sandbox, "objects"+strconv.Itoa(number)+".pack")
	err := files.RemoveAll(scratch)
	var work *commits.Work
	if err == nil {
		work, err = commits.Capture(source, scratch, pack)
	}
	if err != nil {
		rest, _ := files.Below(s.Roots[s.root], repo.CommonDir)
		s.note("the commits in %s cannot be brought back: %v; its git folder is kept in %s, and is not to be trusted",
			text.Path(repo.WorkTree), err, filepath.Join(changes.FilesFolder(s.Sandbox, s.root), rest))
		work = nil
	}
	if work == nil || work.Pack == "" {
		_ = os.Remove(pack)
	}
	if work != nil {
		s.set.Work = append(s.set.Work, *work)
	}
}

func (c *capture) isReached(gitDir string) bool {
	_, reached := c.reached[gitDir]
	return reached
}

func (c *capture) collectPinned(path string, found commits.Files) {
	top := c.pinned(path)
	_ = filepath.WalkDir(top, func(holder string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			found[path+holder[len(top):]] = holder
		}
		return nil
	})
}

// collect finds the regular files that the guest saw at or below a path when it ended. If whole,
// the layer did not show through.
func (s *scanner) collect(path string, whole bool, found commits.Files) {
	rest, _ := files.Below(s.Roots[s.root], path)
	entry, info, err := s.written.describe(rest)
	switch {
	case err != nil || len(rest) > MaxPath:
	case entry.Kind == changes.None && !whole:
		s.collectPinned(path, found)
	case entry.Kind == changes.File && s.untouched(rest, entry, info) && files.Exists(s.pinned(path)):
		found[path] = s.pinned(path)
	case entry.Kind == changes.File:
		found[path] = filepath.Join(s.written.root.Name(), rest)
	case entry.Kind == changes.Folder:
		names, _ := sortedNames(s.written.root, rest)
		if whole = whole || s.written.isOpaque(rest); !whole {
			pinned, _ := os.ReadDir(s.pinned(path))
			for _, entry := range pinned {
				names = append(names, entry.Name())
			}
		}
		for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
			s.collect(filepath.Join(path, name), whole, found)
		}
	}
}

package workspace

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/changes"
	"github.com/paddock-sandbox/paddock/internal/commits"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/gitrepo"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// pinned gives the place in the layer of a path in a git folder.
func (c *capture) pinned(path string) string {
	root := len(c.Roots) - 1
	rest, _ := files.Below(c.Roots[root], path)
	return filepath.Join(c.layer(root), rest)
}

func (s *scanner) captureCommits(repo gitrepo.Repo, number int) error {
	source := commits.Source{Project: s.Roots[0], Repo: repo, Before: commits.Files{}, After: commits.Files{}, Objects: commits.Files{}, Leads: commits.Files{}}
	paths := repo.StatePaths()
	if rest, _ := files.Below(s.Roots[s.root], repo.GitDir); s.isReached(repo.GitDir) {
		names, _ := files.SortedNames(s.written.root, rest)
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
	for _, path := range commits.LeadPaths(repo) {
		if s.isRealFolder(filepath.Dir(path)) {
			s.collect(path, true, source.Leads)
		}
	}
	if maps.Equal(source.Before, source.After) && len(source.Leads) == 0 {
		return nil
	}
	s.collect(filepath.Join(repo.CommonDir, "objects"), true, source.Objects)
	scratch, pack := filepath.Join(s.Scratch, gitScratch+strconv.Itoa(number)), filepath.Join(s.Sandbox, "objects"+strconv.Itoa(number)+".pack")
	err := files.RemoveAll(scratch)
	var work *commits.Work
	if err == nil {
		work, err = commits.Capture(source, scratch, pack)
	}
	if err != nil {
		// A full disk is no fault of the commits, and can be mended. Git's own words for it could be the guest's.
		if full := checkRoom(filepath.Join(s.Scratch, "room")); full != nil {
			return errors.Join(full, files.RemoveAll(scratch), files.RemoveAll(pack))
		}
		rest, _ := files.Below(s.Roots[s.root], repo.CommonDir)
		s.note("the commits in %s cannot be brought back: %v; its git folder is kept in %s, and is not to be trusted",
			text.Path(repo.WorkTree), err, filepath.Join(changes.FilesFolder(s.Sandbox, s.root), rest))
		work, s.set.Stranded = nil, true
	}
	if work == nil || work.Pack == "" {
		_ = os.Remove(pack)
	}
	if work == nil {
		return nil
	}
	if rest, _ := files.Below(s.Roots[s.root], repo.GitDir); s.isReached(repo.GitDir) {
		work.Unfinished = gitrepo.Unfinished(filepath.Join(s.written.root.Name(), rest))
	}
	for _, name := range work.Broken {
		s.note("%s leads to no object, and is left out", text.Path(string(name)))
	}
	s.set.Work = append(s.set.Work, *work)
	return nil
}

// checkRoom tries a file at a path, since a quota does not show as a lack of free space.
func checkRoom(path string) error {
	defer os.Remove(path)
	if err := files.Write(path, strings.Repeat("x", 256<<10), 0o600); errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return err
	}
	return nil
}

// isRealFolder reports whether the guest wrote a folder at a path, with no link on the way.
func (s *scanner) isRealFolder(path string) bool {
	rest, _ := files.Below(s.Roots[s.root], path)
	if rest == "." {
		return true
	}
	if !s.isRealFolder(filepath.Dir(path)) {
		return false
	}
	entry, _, _ := s.written.describe(rest)
	return entry.Kind == changes.Folder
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
		names, _ := files.SortedNames(s.written.root, rest)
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

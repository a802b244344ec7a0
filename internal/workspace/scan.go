package workspace

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/changes"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/gitrepo"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// MaxPath is the longest path, from the project's top, that can be brought back.
const MaxPath = 2048

// scanner compares what the guest wrote below one root with the host. The guest is dead by
// now, and no link of either side is followed.
type scanner struct {
	*capture
	root    int
	host    *os.Root
	written *writtenTree
	// copied is nil for an overlay, where only what was written to is visited.
	copied manifest
}

// position is a folder that both sides are compared in.
type position struct {
	path string
	// onHost means that the host has a real folder here.
	onHost bool
	// whole means that the guest saw nothing here but what is written.
	whole bool
	// moved means that the host renamed this folder or one above, so old times prove nothing.
	moved bool
	// disturbed means that the host added or removed something here since the start.
	disturbed bool
	// spared means that nothing below is taken for deleted.
	spared bool
}

func (s *scanner) absolute(path string) string { return filepath.Join(s.Roots[s.root], path) }

func (s *scanner) scanTop() error {
	info, err := s.host.Lstat(".")
	if err == nil {
		_, _, err = s.written.describe(".")
	}
	if err != nil {
		return err
	}
	return s.scanFolder(position{path: ".", onHost: true, whole: s.copied != nil, disturbed: files.ChangedSince(info, s.Started)})
}

func (s *scanner) scanFolder(at position) error {
	if s.gitDirs[s.absolute(at.path)] {
		s.reached[s.absolute(at.path)] = at.whole
		// A guest that starts the repository afresh does not take the host's hooks and settings with it.
		at.spared = at.spared || at.whole && s.copied == nil
	}
	names, err := files.SortedNames(s.written.root, at.path)
	if err != nil {
		return err
	}
	all := names
	if at.whole && at.onHost && !at.spared {
		// In one order with the others, as an overlay's deletions are.
		hostNames, _ := files.SortedNames(s.host, at.path)
		all = slices.Compact(slices.Sorted(slices.Values(slices.Concat(names, hostNames))))
	}
	for _, name := range all {
		if _, present := slices.BinarySearch(names, name); present {
			if err := s.scanEntry(at, name); err != nil {
				return err
			}
			continue
		}
		path := filepath.Join(at.path, name)
		if _, seen := s.copied[path]; (seen || s.copied == nil) && !s.belongsToGit(path) {
			s.recordDeletion(at, path)
		}
	}
	return nil
}

// belongsToGit reports whether a path is one that comes back through git, or not at all.
func (s *scanner) belongsToGit(path string) bool {
	// A repack writes info/refs for serving over plain HTTP.
	if gitDir, ok := strings.CutSuffix(s.absolute(path), "/info/refs"); ok && s.gitDirs[gitDir] {
		return true
	}
	// A work tree that the guest added is gone with it, and its record would break the host's repository.
	if gitDir, rest, ok := strings.Cut(s.absolute(path)+"/", "/worktrees/"); ok && s.gitDirs[gitDir] {
		if name, _, _ := strings.Cut(rest, "/"); !files.Exists(filepath.Join(gitDir, "worktrees", name)) {
			return true
		}
	}
	return s.gitDirs[s.absolute(filepath.Dir(path))] && gitrepo.Manages(filepath.Base(path))
}

func (s *scanner) scanEntry(at position, name string) error {
	path := filepath.Join(at.path, name)
	absolute := s.absolute(path)
	if len(path) > MaxPath {
		s.tooLong++
		return nil
	}
	if s.belongsToGit(path) || slices.Contains(s.Covered, absolute) {
		return nil
	}
	now, written, err := s.written.describe(path)
	if err != nil {
		return err
	}
	if now.Kind == changes.Special {
		if !archive.IsWhiteout(written) {
			s.special++
		}
		if at.onHost && !at.spared {
			s.recordDeletion(at, path)
		}
		return nil
	}
	var old changes.Entry
	var onHost fs.FileInfo
	if at.onHost {
		if old, onHost, err = changes.Describe(s.host, path); err != nil {
			s.note("cannot compare %s with the host's: %v", text.Path(path), err)
			return nil
		}
	}
	change := changes.Change{Root: s.root, Path: text.Raw(path), Old: old, New: now, Masked: onHost != nil && s.masked(absolute)}
	if !s.untouched(path, now, written) && !s.same(change) {
		s.recordChange(at, change, onHost)
	}
	switch {
	case now.Kind == changes.Folder:
		return s.scanFolder(s.descend(at, path, onHost))
	case old.Kind == changes.Folder && !s.untouched(path, now, written):
		s.deleteContents(s.descend(at, path, onHost))
	}
	return nil
}

func (s *scanner) descend(at position, path string, onHost fs.FileInfo) position {
	at.path, at.onHost = path, onHost != nil && onHost.IsDir()
	at.whole = at.whole || s.written.isOpaque(path)
	if at.onHost {
		at.disturbed, at.moved = files.ChangedSince(onHost, s.Started), at.moved || s.renamedOrChmodded(onHost)
	}
	return at
}

// renamedOrChmodded tells those from a change of a folder's contents, which moves both its times.
func (s *scanner) renamedOrChmodded(folder fs.FileInfo) bool {
	return files.ChangedSince(folder, s.Started) && files.Stat(folder).Ctim != files.Stat(folder).Mtim
}

// untouched reports whether an entry of a copy is as it was copied, whatever the host has now.
func (s *scanner) untouched(path string, now changes.Entry, written fs.FileInfo) bool {
	was, ok := s.copied[path]
	status := files.Stat(written)
	if now.Kind == changes.Folder {
		return ok && was.Mode == status.Mode
	}
	return ok && was == copied{status.Ino, status.Mode} && !files.ChangedSince(written, s.Ready)
}

// same reports whether the guest left a path as it found it, or as the host has it now.
func (s *scanner) same(c changes.Change) bool {
	path, absolute := string(c.Path), s.absolute(string(c.Path))
	if c.Old.Kind == changes.Folder && c.New.Kind == changes.Folder {
		// The layer's twin of a folder is always open to its owner.
		return c.Old == c.New || c.Old.Mode|0o700 == c.New.Mode && files.Exists(filepath.Join(s.layer(s.root), path))
	}
	if c.New.Kind != changes.File {
		return c.Old == c.New
	}
	var same bool
	if slices.Contains(s.Redacted, text.Raw(absolute)) {
		same, _ = changes.SameContents(s.written.root, path, filepath.Join(s.layer(s.root), path))
	} else if c.Old == c.New {
		same, _ = changes.SameContents(s.host, path, filepath.Join(s.written.root.Name(), path))
	}
	return same
}

func (s *scanner) masked(absolute string) bool {
	within := func(hidden text.Raw) bool { return files.Within(string(hidden), absolute) }
	return slices.ContainsFunc(s.Hidden, within) || slices.Contains(s.Redacted, text.Raw(absolute))
}

func (s *scanner) recordChange(at position, c changes.Change, onHost fs.FileInfo) {
	path := string(c.Path)
	switch {
	case onHost == nil && at.disturbed:
		// Is it new, or did the host delete it meanwhile?
		_, c.Stale = s.copied[path]
		if s.copied == nil && !at.whole {
			// A file keeps the mark of a copy-up when the guest renames it, so only a folder's proves anything.
			c.Stale = c.New.Kind == changes.Folder && s.written.wasCopiedUp(path)
			s.doubtful = append(s.doubtful, len(s.set.Changes))
		}
	case onHost == nil:
	case c.Old.Kind == changes.Folder && c.New.Kind == changes.Folder:
		c.Stale = at.moved || s.renamedOrChmodded(onHost)
	default:
		c.Stale = at.moved || files.ChangedSince(onHost, s.Started)
	}
	s.set.Changes = append(s.set.Changes, c)
}

// recordDeletion records that a path of the host's is gone, and reports whether all of it may go.
func (s *scanner) recordDeletion(at position, path string) bool {
	absolute := s.absolute(path)
	old, onHost, err := changes.Describe(s.host, path)
	switch {
	case err != nil, old.Kind == changes.Special, len(path) > MaxPath, slices.Contains(s.Covered, absolute):
		return false
	case onHost == nil:
		return true
	case s.gitDirs[absolute]:
		s.note("the sandbox deleted the repository %s; yours is left as it is", text.Path(path))
		return false
	case s.masked(absolute):
		return false
	}
	first := len(s.set.Changes)
	s.recordChange(at, changes.Change{Root: s.root, Path: text.Raw(path), Old: old}, onHost)
	if old.Kind == changes.Folder && !s.deleteContents(s.descend(at, path, onHost)) {
		s.set.Changes = slices.Delete(s.set.Changes, first, first+1)
		return false
	}
	return true
}

func (s *scanner) deleteContents(at position) bool {
	names, err := files.SortedNames(s.host, at.path)
	all := err == nil && !s.gitDirs[s.absolute(at.path)]
	if !all {
		return false
	}
	for _, name := range names {
		all = s.recordDeletion(at, filepath.Join(at.path, name)) && all
	}
	return all
}

// Package changes keeps what a sandbox did to its project, and brings it to the host.
//
// A Set is written once, when the sandbox stops, and does not depend on the isolation. In a
// sandbox's folder:
//
//	changes.json   the Set
//	filesN/        the new contents, at their paths below root N
//	base/I         the old contents of change I
//	*.pack         checked git objects
//	findings.json  what the scanner found in them
//	applied.json   the applies that can be undone, and what was discarded
//	undo/A/I       what apply A replaced
//	journal.json   an apply or undo that is under way
package changes

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/paddock-sandbox/paddock/internal/commits"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/text"
)

const (
	version      = 1
	setFile      = "changes.json"
	historyFile  = "applied.json"
	findingsFile = "findings.json"
	journalFile  = "journal.json"
)

// Kind is what is at a path.
type Kind string

// The kinds. Special is a socket, pipe or device of the host's, which is never touched.
const (
	None    Kind = ""
	File    Kind = "file"
	Folder  Kind = "folder"
	Link    Kind = "link"
	Special Kind = "special"
)

// Entry is the state of a path, apart from a file's contents.
type Entry struct {
	Kind   Kind     `json:"kind,omitempty"`
	Mode   uint32   `json:"mode,omitempty"`
	Size   int64    `json:"size,omitempty"`
	Target text.Raw `json:"target,omitempty"`
}

// Describe gives the entry at a path below root, and its status if there is one.
func Describe(root *os.Root, path string) (Entry, fs.FileInfo, error) {
	info, err := root.Lstat(path)
	if files.Missing(err) {
		return Entry{}, nil, nil
	}
	if err != nil {
		return Entry{}, nil, err
	}
	mode := files.Stat(info).Mode
	switch {
	case info.Mode().IsRegular():
		return Entry{Kind: File, Mode: mode & 0o7777, Size: info.Size()}, info, nil
	case info.IsDir():
		// A folder's setgid bit is inherited from its parent, not chosen.
		return Entry{Kind: Folder, Mode: mode & 0o1777}, info, nil
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := root.Readlink(path)
		return Entry{Kind: Link, Target: text.Raw(target)}, info, err
	}
	return Entry{Kind: Special}, info, nil
}

// Change is one path that the guest left different from the host's.
type Change struct {
	Root int      `json:"root,omitempty"`
	Path text.Raw `json:"path"`
	Old  Entry    `json:"old,omitzero"`
	New  Entry    `json:"new,omitzero"`
	// Stale means that the host changed the path while the sandbox ran, so Old is not what the guest saw.
	Stale bool `json:"stale,omitempty"`
	// Masked means that the host's contents were hidden from the guest; they are not kept or shown.
	Masked bool `json:"masked,omitempty"`
	// HasChildren means that other changes lie below this one.
	HasChildren bool `json:"has_children,omitempty"`
	Ignored     bool `json:"ignored,omitempty"`
	// Held is the reason why the change needs a person's review, if it does.
	Held string `json:"held,omitempty"`
}

// implied reports whether the change is only a folder that comes or goes with its contents.
func (c Change) implied() bool { return c.HasChildren && (c.Old.Kind == None || c.New.Kind == None) }

// Set is all that one sandbox changed.
type Set struct {
	Version int `json:"version"`
	// Roots are the project and, if it lies outside, its git folder.
	Roots   []string  `json:"roots"`
	Started time.Time `json:"started"`
	// Changes has each folder before what is in it.
	Changes []Change       `json:"changes"`
	Work    []commits.Work `json:"work,omitempty"`
	// Notes tell of what could not be captured.
	Notes []text.Raw `json:"notes,omitempty"`
	// Stranded means that some commits exist only in the guest's own git folder.
	Stranded bool `json:"stranded,omitempty"`
}

// FilesFolder gives the folder that holds the new contents below a root.
func FilesFolder(folder string, root int) string {
	return filepath.Join(folder, "files"+strconv.Itoa(root))
}

// HostPath gives the absolute path of a change.
func (s *Set) HostPath(c Change) string { return filepath.Join(s.Roots[c.Root], string(c.Path)) }

// Name gives the path of a change from the project's top.
func (s *Set) Name(c Change) string {
	if c.Root == 0 {
		return string(c.Path)
	}
	name, _ := filepath.Rel(s.Roots[0], s.HostPath(c))
	return name
}

// parents gives for each change the index of the nearest change above it, or -1.
func (s *Set) parents() []int {
	parents := make([]int, len(s.Changes))
	for i, c := range s.Changes {
		above := i - 1
		for above >= 0 && (s.Changes[above].Root != c.Root || !files.Within(string(s.Changes[above].Path), string(c.Path))) {
			above = parents[above]
		}
		parents[i] = above
	}
	return parents
}

// roots are the host's folders, open so that no path below them can lead out.
type roots []*os.Root

func openRoots(paths []string) (roots, error) {
	var open roots
	for _, path := range paths {
		root, err := os.OpenRoot(path)
		if err != nil {
			open.close()
			return nil, err
		}
		open = append(open, root)
	}
	return open, nil
}

func (r roots) close() {
	for _, root := range r {
		_ = root.Close()
	}
}

// SameContents reports whether a file below root has the same bytes as another.
func SameContents(root *os.Root, path, other string) (bool, error) {
	a, err := files.Regular(root.OpenFile(path, files.ReadFlags, 0))
	if err != nil {
		return false, err
	}
	defer a.Close()
	b, err := files.Open(other)
	if err != nil {
		return false, err
	}
	defer b.Close()
	return files.Same(a, b)
}

func copyOut(root *os.Root, path, to string) error {
	from, err := files.Regular(root.OpenFile(path, files.ReadFlags, 0))
	if err != nil {
		return err
	}
	defer from.Close()
	if err := files.Copy(to, from, 0o600); err != nil {
		_ = os.Remove(to)
		return err
	}
	return nil
}

// Keep stores the set in a sandbox's folder, with the old contents, so that its diff stays the
// same whatever the host does next. When it returns, all of that is on the disk.
func (s *Set) Keep(folder string) error {
	s.Version = version
	host, err := openRoots(s.Roots)
	if err != nil {
		return err
	}
	defer host.close()
	k := Kept{Set: *s, folder: folder}
	written := map[string]bool{}
	for i := range s.Changes {
		c := &s.Changes[i]
		// Build output is large, and its old version is of no interest.
		if c.Old.Kind == File && !c.Ignored && !c.Masked {
			// Without its base a change can still be applied, so a full disk is no reason to give up.
			if copyOut(host[c.Root], string(c.Path), k.basePath(i)) == nil {
				written[k.basePath(i)], written[filepath.Dir(k.basePath(i))] = true, true
			}
			_, info, err := Describe(host[c.Root], string(c.Path))
			c.Stale = c.Stale || err != nil || info == nil || files.ChangedSince(info, s.Started)
		}
		if c.New.Kind == File {
			for path := k.newPath(*c); path != folder && !written[path]; path = filepath.Dir(path) {
				written[path] = true
			}
		}
	}
	paths := make([]string, 0, len(written))
	for path := range written {
		paths = append(paths, path)
	}
	if err := files.SyncAll(folder, paths); err != nil {
		return err
	}
	return errors.Join(files.SaveJSON(filepath.Join(folder, setFile), s, files.Synced), files.Sync(filepath.Dir(folder)))
}

// IsKept reports whether a set has been stored in a folder.
func IsKept(folder string) bool { return files.Exists(filepath.Join(folder, setFile)) }

package sandbox

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/errand"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/isolation"
)

// Change is a file that a live sandbox has written or deleted. Scripts depend on the names.
type Change struct {
	// Path is relative if there is a project.
	Path string `json:"path"`
	// Kind is added, modified or deleted.
	Kind string `json:"kind"`
	Size int64  `json:"size"`
}

// ChangesSoFar lists what a live sandbox says that it has changed, in its project or else in all that it can write to.
// That is a guide for whoever works in it. What is kept at its end does not depend on its word.
func (s *Sandbox) ChangesSoFar(ctx context.Context) ([]Change, error) {
	folders, leave := []string{"."}, []string{".git"}
	if s.Layered() {
		folders, leave = []string{"/"}, append([]string{"/proc", "/sys", "/dev", isolation.OwnFolder}, s.given...)
	} else if s.options.Bare != nil {
		folders, leave = ownFolders, s.givenInOwnFolders()
	}
	written, err := s.Errands().Changed(ctx, folders, leave)
	if err != nil {
		return nil, err
	}
	return s.compareWithStart(ctx, written)
}

func (s *Sandbox) compareWithStart(ctx context.Context, written []errand.Entry) ([]Change, error) {
	changes := []Change{}
	for _, entry := range written {
		// A guest can name one large folder again and again.
		if len(changes) > errand.MostEntries {
			return nil, &errand.Error{Message: fmt.Sprintf("that is more than %d changes", errand.MostEntries), Errno: syscall.E2BIG}
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		path := filepath.Clean(entry.Path)
		old, names := s.atStart(path)
		switch {
		case entry.Kind == errand.Folder:
			slices.Sort(entry.Names)
			for _, name := range names {
				if _, found := slices.BinarySearch(entry.Names, name); !found && !files.WithinAny(s.concealed, filepath.Join(s.Project, path, name)) {
					changes = append(changes, Change{Path: filepath.Join(path, name), Kind: "deleted"})
				}
			}
		case old == nil:
			changes = append(changes, Change{path, "added", entry.Size})
		case old.Size() != entry.Size || old.Mode().Perm() != entry.Mode.Perm() || !old.ModTime().Equal(entry.Modified):
			changes = append(changes, Change{path, "modified", entry.Size})
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
	return changes, nil
}

// atStart gives what the sandbox was given at a path, and the names in it. It follows no link out of the project.
func (s *Sandbox) atStart(path string) (os.FileInfo, []string) {
	if s.options.Bare == nil {
		root, err := os.OpenRoot(s.Project)
		if err != nil {
			return nil, nil
		}
		defer root.Close()
		if files.WithinAny(s.concealed, files.Resolve(filepath.Join(s.Project, path))) {
			return nil, nil
		}
		info, err := root.Lstat(path)
		if err != nil || !info.IsDir() {
			return info, nil
		}
		names, _ := files.SortedNames(root, path)
		return info, names
	}
	if s.options.image == nil || !s.Layered() && !files.Within(hostview.BareHome, path) {
		return nil, nil
	}
	entry, found := s.options.image.Find(path)
	if !found {
		return nil, nil
	}
	names := map[string]bool{}
	for _, folder := range entry.Sources() {
		for _, name := range files.List(folder) {
			// Some are a layer's marks of deletion.
			if _, shown := s.options.image.Find(filepath.Join(path, name)); shown {
				names[name] = true
			}
		}
	}
	return entry.FileInfo, slices.Collect(maps.Keys(names))
}

package process

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/companion"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
)

// view is a Filesystem with nothing mounted. Its paths are the host's.
type view struct {
	shown, writable []string
	// hidden are exceptions to what is shown around them.
	hidden []string
	// listsHidden lets hidden folders be listed, so that those around them can be too.
	listsHidden bool
	places      places
	standIns    *standIns
}

// HomeFolder is the folder in a Spec's Scratch that is the guest's home.
const HomeFolder = "home"

// Unmounted gives all that a guest must not see of the host: what is hidden, and what a mount would have covered.
func Unmounted(filesystem isolation.Filesystem) []string {
	hidden := append(slices.Clone(filesystem.Hidden), filesystem.Home)
	for _, m := range filesystem.Mounts {
		if m.Kind == isolation.Private {
			hidden = append(hidden, files.Resolve(m.Target))
		}
	}
	return hidden
}

// newView makes the private folders, empty.
func newView(filesystem isolation.Filesystem, scratch string) (view, error) {
	home, temp := filepath.Join(scratch, HomeFolder), filepath.Join(scratch, isolation.TempFolder)
	v := view{writable: []string{home, temp}, hidden: Unmounted(filesystem)}
	v.places.add("/tmp", temp)
	v.places.add(filesystem.GuestHome, home)
	v.places.temp = temp
	for _, m := range filesystem.Mounts {
		switch m.Kind {
		case isolation.Private:
			v.writable = append(v.writable, m.Source)
			v.places.add(m.Target, m.Source)
		case isolation.System, isolation.Shared, isolation.Cache:
			v.shown = append(v.shown, m.Source)
			v.places.add(m.Target, m.Target)
		default:
			return v, fmt.Errorf("this isolation mounts nothing, and so cannot show %s", m.Target)
		}
	}
	return v, cmp.Or(os.Mkdir(home, 0o700), os.Mkdir(temp, 0o700))
}

// furnish gives the view for ordinary programs, with the home folder filled in and stand-ins for the generated files.
func furnish(filesystem isolation.Filesystem, scratch string) (view, error) {
	v, err := newView(filesystem, scratch)
	if err != nil {
		return v, err
	}
	own := filepath.Join(scratch, "own")
	v.shown = append(v.shown, own)
	v.places.add(isolation.OwnFolder, own)
	v.standIns = &standIns{Folder: filepath.Join(scratch, "kept"), Files: map[string]string{}}
	program, err := companion.Program()
	if err := cmp.Or(err, os.Mkdir(own, 0o700), os.Mkdir(v.standIns.Folder, 0o700), os.Symlink(program, filepath.Join(own, "paddock"))); err != nil {
		return v, err
	}
	// A program may look before it opens, so what the host has not needs a path that exists.
	var written []string
	for path := range filesystem.Files {
		if files.Within(isolation.OwnFolder, path) || !files.Exists(path) {
			v.places.add(path, filepath.Join(own, filepath.Base(path)))
			written = append(written, path)
		}
	}
	for path, contents := range filesystem.Files {
		v.standIns.Files[path] = v.places.inText(contents)
	}
	for _, path := range written {
		err = cmp.Or(err, files.Write(v.places.toHost(path), filesystem.Files[path], 0o400))
	}
	return v, cmp.Or(err, v.furnishHome(filesystem, filepath.Join(scratch, HomeFolder)))
}

// furnishHome puts a link wherever a mount would be, and then the generated files.
func (v view) furnishHome(filesystem isolation.Filesystem, folder string) error {
	// As a root, so that nothing is ever made through one of those links.
	home, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer home.Close()
	mounts := slices.Clone(filesystem.Mounts)
	slices.SortStableFunc(mounts, func(a, b isolation.Mount) int { return cmp.Compare(len(a.Target), len(b.Target)) })
	var linked []string
	for _, m := range mounts {
		place, inHome := files.Below(filesystem.GuestHome, m.Target)
		switch covered := files.WithinAny(linked, m.Target); {
		case covered && m.Kind == isolation.Private && !files.Within(filepath.Dir(folder), m.Source):
			return fmt.Errorf("the process isolation cannot hold files.persist for %s: it mounts nothing, so only a folder of the home that "+
				"lies outside the project and all that is shown can persist; drop it, or choose another --isolation", m.Target)
		case inHome && !covered:
			if err := cmp.Or(home.MkdirAll(filepath.Dir(place), 0o755), home.Symlink(m.Source, place)); err != nil {
				return err
			}
		}
		linked = append(linked, m.Target)
	}
	var errs []error
	for path, contents := range filesystem.HomeFiles {
		if !files.WithinAny(linked, filepath.Join(filesystem.GuestHome, path)) {
			errs = append(errs, home.MkdirAll(filepath.Dir(path), 0o755), home.WriteFile(path, []byte(v.places.inText(contents)), 0o644))
		}
	}
	return errors.Join(errs...)
}

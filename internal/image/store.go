package image

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
)

const (
	imageName  = "image.json"
	configName = "config.json"
	layerName  = "layer.json"
	treeName   = "tree"
)

// Store is one user's images. Its folder need not exist.
type Store struct{ Folder string }

// In gives the store in a state folder.
func In(state string) Store { return Store{filepath.Join(state, "images")} }

func (s Store) path(names ...string) string { return filepath.Join(s.Folder, filepath.Join(names...)) }
func (s Store) image(id string) string      { return s.path("ids", Hex(id)) }
func (s Store) layer(digest string) string  { return s.path("layers", Hex(digest)) }

// Open finds an image by a name, a digest, or twelve digits or more of its id. The error can be a *MissingError.
func (s Store) Open(typed string) (*Image, error) {
	if IsDigest(typed) {
		// It needs no name.
		return s.open(typed, typed)
	}
	names, err := s.find(typed)
	if err != nil {
		return nil, err
	}
	return s.open(names[0].ID, names[0].Name)
}

func (s Store) open(id, name string) (*Image, error) {
	lease, err := lock(filepath.Join(s.image(id), imageName), 0, unix.LOCK_SH)
	var i *Image
	if err == nil {
		// Through its path, which it has lost if it was removed while we waited.
		if i, err = s.Load(id); err != nil {
			_ = lease.Close()
		}
	}
	if files.Missing(err) {
		return nil, &MissingError{Typed: name}
	} else if err != nil {
		return nil, err
	}
	i.Name, i.lease = name, lease
	return i, nil
}

// Load is Open for a listing: it takes an id, and nothing keeps the image's files.
func (s Store) Load(id string) (*Image, error) {
	i, path := &Image{store: s}, filepath.Join(s.image(id), imageName)
	if err := files.LoadJSON(path, version, i); err != nil {
		return nil, err
	}
	if Hex(i.ID) != Hex(id) || slices.ContainsFunc(i.Layers, func(digest string) bool { return !IsDigest(digest) }) {
		return nil, fmt.Errorf("%s is damaged", path)
	}
	return i, nil
}

// lock gives files.ErrLocked if it was not to wait, and would have to.
func lock(path string, create, how int) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|create, 0o600)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(file.Fd()), how)
	}
	if err == nil {
		return file, nil
	}
	_ = file.Close()
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, files.ErrLocked
	}
	return nil, &os.PathError{Op: "lock", Path: path, Err: err}
}

// Remove drops a name, or all names of an id, and gives them. Sweep then frees the files.
func (s Store) Remove(typed string) ([]Name, error) {
	names, err := s.find(typed)
	var missing *MissingError
	if err != nil && !errors.As(err, &missing) && len(names) == 1 {
		// A damaged name can be removed too.
		names, err = []Name{{Name: Spell(typed)}}, nil
	}
	for _, name := range names {
		err = errors.Join(err, os.Remove(s.nameFile(name.Name)))
	}
	return names, err
}

// Swept is what Sweep did.
type Swept struct {
	Freed int64
	// Waits says that something was left because a sandbox, a pull or a build is under way.
	Waits bool
}

// Sweep removes the images that have no name and no run, with the layers that only they had. With all, it also
// removes the layers of no image, which are the cache of builds and of interrupted pulls.
func (s Store) Sweep(all bool) (Swept, error) { return s.sweep(all, nil) }

func (s Store) sweep(all bool, unwanted []string) (swept Swept, err error) {
	alone, err := lock(s.path("lock"), 0, unix.LOCK_EX|unix.LOCK_NB)
	switch {
	case files.Missing(err):
		return swept, nil
	case errors.Is(err, files.ErrLocked):
		return Swept{Waits: true}, nil
	case err != nil:
		return swept, err
	}
	defer alone.Close()
	// What cannot be read may be a later release's, and may need any layer.
	names, err := s.Names()
	if err != nil {
		return swept, err
	}
	var errs []error
	// By way of work/, so that a crash leaves nothing half removed in its place.
	discard := func(path string) { errs = append(errs, os.Rename(path, s.path("work", rand.Text()))) }
	needed := map[string]bool{}
	for _, id := range files.List(s.path("ids")) {
		i, err := s.Load(id)
		if !slices.ContainsFunc(names, func(name Name) bool { return Hex(name.ID) == id }) {
			unused, lockErr := lock(filepath.Join(s.image(id), imageName), 0, unix.LOCK_EX|unix.LOCK_NB)
			if !errors.Is(lockErr, files.ErrLocked) {
				discard(s.image(id))
				if _ = unused.Close(); err == nil && !i.Interim {
					unwanted = append(unwanted, i.Layers...)
				}
				continue
			}
			swept.Waits = true
		}
		if err != nil {
			return swept, err
		}
		for _, digest := range i.Layers {
			needed[digest] = true
		}
	}
	for _, digits := range files.List(s.path("layers")) {
		if digest := digestPrefix + digits; !needed[digest] && (all || slices.Contains(unwanted, digest)) {
			discard(s.layer(digest))
		}
	}
	for _, file := range files.List(s.path("steps")) {
		if _, ok := s.loadStep(s.path("steps", file)); !ok {
			discard(s.path("steps", file))
		}
	}
	for _, name := range files.List(s.path("work")) {
		size, _ := files.Usage(s.path("work", name))
		swept.Freed, errs = swept.Freed+size, append(errs, files.RemoveAll(s.path("work", name)))
	}
	return swept, errors.Join(errs...)
}

type step struct {
	Version int    `json:"version"`
	Layer   string `json:"layer"`
}

func (s Store) loadStep(path string) (layer string, ok bool) {
	var stored step
	err := files.LoadJSON(path, version, &stored)
	return stored.Layer, err == nil && s.HasLayer(stored.Layer)
}

// HasLayer reports whether a layer is stored. It stays so only while a Writer is open.
func (s Store) HasLayer(digest string) bool { return IsDigest(digest) && files.Exists(s.layer(digest)) }

package files

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// RemoveAll removes a tree of any depth and with any modes. Nothing may be writing to it.
func RemoveAll(path string) error { return new(remover).removeAll(path) }

// RemoveScratch is RemoveAll for the few folders that every sandbox leaves. They are gone when
// it returns, but the kernel frees their blocks a moment later: on some disks each of those is a wait.
func RemoveScratch(paths ...string) error {
	var r remover
	if len(paths) > 0 && MayLinger(filepath.Dir(paths[0])) {
		r.held = make([]int, 0, 24)
	}
	var errs []error
	for _, path := range paths {
		errs = append(errs, r.removeAll(path))
	}
	CloseLater(r.held)
	return errors.Join(errs...)
}

// remover keeps as many of the folders that it removes open as held has room for.
type remover struct{ held []int }

func (r *remover) removeAll(path string) error {
	parent, err := unix.Open(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(parent)
		err = r.remove(parent, filepath.Base(path), -1, 0)
	}
	if err != nil && !Missing(err) {
		return &fs.PathError{Op: "remove", Path: path, Err: err}
	}
	return nil
}

func (r *remover) remove(parent int, name string, top, depth int) error {
	err := unix.Unlinkat(parent, name, 0)
	if errors.Is(err, unix.EISDIR) {
		if len(r.held) < cap(r.held) {
			if folder, err := unix.Openat(parent, name, unix.O_PATH|folderFlags, 0); err == nil {
				r.held = append(r.held, folder)
			}
		}
		err = unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
	}
	for errors.Is(err, unix.ENOTEMPTY) || errors.Is(err, unix.EEXIST) {
		var moved bool
		if moved, err = r.empty(parent, name, top, depth); err != nil || moved {
			return err
		}
		err = unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
	}
	return err
}

// empty removes what a folder holds. Each level costs a descriptor, so a deep folder is
// instead moved to the top of the tree, where the next round finds it.
func (r *remover) empty(parent int, name string, top, depth int) (moved bool, err error) {
	const deepest = 32
	folder, _, err := enter(parent, name, 0o700)
	if err != nil {
		return false, err
	}
	defer unix.Close(folder)
	if depth == deepest {
		return true, unix.Renameat(parent, name, top, rand.Text())
	}
	if depth == 0 {
		top = folder
	}
	names, err := Names(folder)
	if err != nil {
		return false, err
	}
	for _, child := range names {
		if err := r.remove(folder, child, top, depth+1); err != nil && !errors.Is(err, unix.ENOENT) {
			return false, err
		}
	}
	return false, nil
}

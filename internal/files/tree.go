package files

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const folderFlags = unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC

// Names lists an open folder. It is cheaper than os.File, which matters in start-up and in polls.
func Names(folder int) ([]string, error) {
	var names []string
	var buffer [8192]byte
	for {
		n, err := unix.ReadDirent(folder, buffer[:])
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || n == 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
}

// List gives the names in a folder, in no order, or none if it cannot be read.
func List(path string) []string {
	folder, err := open(path, unix.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(folder)
	names, _ := Names(folder)
	return names
}

// enter opens a folder whatever its mode, never through a link. A guest runs as the
// owner of its files, so it can make a folder that the owner may not list.
func enter(parent int, name string, need uint32) (folder int, restore func(), err error) {
	if unix.Geteuid() == 0 {
		folder, err = unix.Openat(parent, name, unix.O_RDONLY|folderFlags, 0)
		return folder, func() {}, err
	}
	handle, err := unix.Openat(parent, name, unix.O_PATH|folderFlags, 0)
	if err != nil {
		return -1, nil, err
	}
	defer unix.Close(handle)
	var status unix.Stat_t
	if err := unix.Fstat(handle, &status); err != nil {
		return -1, nil, err
	}
	restore = func() {}
	if status.Mode&need != need {
		if err := unix.Chmod(ByDescriptor(handle), status.Mode|need); err != nil {
			return -1, nil, err
		}
		restore = func() { _ = unix.Fchmod(folder, status.Mode) }
	}
	folder, err = unix.Openat(handle, ".", unix.O_RDONLY|folderFlags, 0)
	return folder, restore, err
}

// RemoveAll removes a tree of any depth and with any modes. Nothing may be writing to it.
func RemoveAll(path string) error {
	parent, err := unix.Open(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(parent)
		err = remove(parent, filepath.Base(path), -1, 0)
	}
	if err != nil && !Missing(err) {
		return &fs.PathError{Op: "remove", Path: path, Err: err}
	}
	return nil
}

func remove(parent int, name string, top, depth int) error {
	err := unix.Unlinkat(parent, name, 0)
	if errors.Is(err, unix.EISDIR) {
		err = unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
	}
	for errors.Is(err, unix.ENOTEMPTY) || errors.Is(err, unix.EEXIST) {
		var moved bool
		if moved, err = empty(parent, name, top, depth); err != nil || moved {
			return err
		}
		err = unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
	}
	return err
}

// empty removes what a folder holds. Each level costs a descriptor, so a deep folder is
// instead moved to the top of the tree, where the next round finds it.
func empty(parent int, name string, top, depth int) (moved bool, err error) {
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
		if err := remove(folder, child, top, depth+1); err != nil && !errors.Is(err, unix.ENOENT) {
			return false, err
		}
	}
	return false, nil
}

// MaxDepth is the deepest nesting of folders that Usage measures.
const MaxDepth = 512

// ErrTooDeep is Usage's answer for a tree that is nested beyond MaxDepth.
var ErrTooDeep = errors.New("folders are nested more than 512 deep")

// Usage gives the disk space that some trees take. They may be changing meanwhile.
func Usage(paths ...string) (int64, error) {
	counter := usageCounter{linked: map[uint64]bool{}}
	for _, path := range paths {
		if err := counter.add(unix.AT_FDCWD, path, 0); err != nil {
			return counter.bytes, err
		}
	}
	return counter.bytes, nil
}

type usageCounter struct {
	bytes  int64
	linked map[uint64]bool
}

func (c *usageCounter) add(parent int, name string, depth int) error {
	// An empty file takes no block, but it does use up an inode.
	const leastSize = 512
	var status unix.Stat_t
	if unix.Fstatat(parent, name, &status, unix.AT_SYMLINK_NOFOLLOW) != nil || c.linked[status.Ino] {
		return nil // It was removed meanwhile, or is counted already.
	}
	c.bytes += max(status.Blocks*512, leastSize)
	if status.Mode&unix.S_IFMT != unix.S_IFDIR {
		if status.Nlink > 1 {
			c.linked[status.Ino] = true
		}
		return nil
	}
	if depth > MaxDepth {
		return ErrTooDeep
	}
	folder, restore, err := enter(parent, name, 0o500)
	if err != nil {
		return nil // It was removed or replaced meanwhile.
	}
	defer unix.Close(folder)
	defer restore()
	names, _ := Names(folder)
	for _, child := range names {
		if err := c.add(folder, child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

package files

import (
	"errors"
	"os"
	"slices"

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

// SortedNames lists a folder below root.
func SortedNames(root *os.Root, path string) ([]string, error) {
	folder, err := root.Open(path)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(-1)
	slices.Sort(names)
	return names, err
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

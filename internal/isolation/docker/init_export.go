package docker

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// trees are a guest's places.
type trees struct {
	layout
	kept []keptTree
}

// keptTree finds the changes to a kept place, by a list of what was in it at the start.
//
// The list is a file, so that it outlives us and takes none of our memory. It has the order of a walk, and
// for each entry a stamp, the path, and a NUL. A later release may have to read it.
type keptTree struct {
	// top is open, since commands can rename the folders above it.
	top     *os.File
	covered []text.Raw
	// list is nil if commands that were root have removed it. Then all counts as new.
	list *os.File
}

// stamp changes with any change of an entry: its inode, mode, size, and both times.
type stamp [5 * 8]byte

func stampOf(status *unix.Stat_t) (s stamp) {
	for i, n := range []uint64{status.Ino, uint64(status.Mode), uint64(status.Size), uint64(status.Mtim.Nano()), uint64(status.Ctim.Nano())} {
		binary.BigEndian.PutUint64(s[8*i:], n)
	}
	return s
}

func (t *trees) open(flags int) error {
	for _, p := range t.Places {
		if p.Use != kept {
			continue
		}
		top, err := os.Open(string(p.Target))
		if err != nil {
			return err
		}
		list, err := os.OpenFile(ownVolume+"/list"+strconv.Itoa(len(t.kept)), flags, 0o600)
		if err != nil && flags != os.O_RDONLY {
			return err
		}
		t.kept = append(t.kept, keptTree{top, p.Covered, list})
	}
	return nil
}

// reopen takes up the trees of an earlier guest.
func (t *trees) reopen() error { return t.open(os.O_RDONLY) }

// remember lists the kept places as they are now.
func (t *trees) remember() error {
	filled := time.Now()
	err := t.open(os.O_RDWR | os.O_CREATE | os.O_EXCL)
	for _, tree := range t.kept {
		list := bufio.NewWriter(tree.list)
		err = cmp.Or(err, tree.walk(func(path string, status *unix.Stat_t) {
			s := stampOf(status)
			_, _ = list.Write(s[:])
			_, _ = list.WriteString(path + "\x00")
		}), list.Flush())
	}
	// A change within the same tick could leave a stamp as it was.
	files.AwaitClock(filled)
	return err
}

func (t keptTree) walk(visit func(path string, status *unix.Stat_t)) error {
	var enter func(parent int, name, at string) error
	enter = func(parent int, name, at string) error {
		folder, err := unix.Openat(parent, name, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(folder)
		names, err := files.Names(folder)
		slices.Sort(names)
		for _, name := range names {
			below := path.Join(at, name)
			if err != nil || len(below) > archive.MaxPath || slices.Contains(t.covered, text.Raw(below)) {
				continue
			}
			var status unix.Stat_t
			if err = unix.Fstatat(folder, name, &status, unix.AT_SYMLINK_NOFOLLOW); err != nil {
				break
			}
			if visit(below, &status); status.Mode&unix.S_IFMT == unix.S_IFDIR {
				err = enter(folder, name, below)
			}
		}
		return err
	}
	return os.NewSyscallError("list the files", enter(int(t.top.Fd()), ".", ""))
}

// listReader is at one entry of a list. Its path is empty at the end.
type listReader struct {
	from  *bufio.Reader
	stamp stamp
	path  string
}

func (r *listReader) next() {
	_, err := io.ReadFull(r.from, r.stamp[:])
	path, pathErr := r.from.ReadString(0)
	if r.path = ""; err == nil && pathErr == nil {
		r.path = path[:len(path)-1]
	}
}

// comesBefore compares in the order of a walk, where a folder's contents follow it at once.
func comesBefore(a, b string) bool {
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return a[i] == '/' || b[i] != '/' && a[i] < b[i]
		}
	}
	return len(a) < len(b)
}

// changes gives the paths to send, with the folders above them, and the outermost of those that have gone.
func (t keptTree) changes() (changed map[string]bool, gone []string, err error) {
	changed = map[string]bool{}
	mark := func(at string) {
		for ; at != "." && !changed[at]; at = path.Dir(at) {
			changed[at] = true
		}
	}
	was := &listReader{}
	if t.list != nil {
		was.from = bufio.NewReader(io.NewSectionReader(t.list, 0, 1<<62))
		was.next()
	}
	// replaced is the last path that is no folder now, and so takes all that was below it along.
	replaced := ""
	passGone := func(until string) {
		for ; was.path != "" && (until == "" || comesBefore(was.path, until)); was.next() {
			if replaced == "" || !files.Within(replaced, was.path) {
				gone, replaced = append(gone, was.path), was.path
				mark(path.Dir(was.path))
			}
		}
	}
	err = t.walk(func(at string, status *unix.Stat_t) {
		if passGone(at); was.path != at || was.stamp != stampOf(status) {
			mark(at)
		}
		if was.path == at {
			was.next()
		}
		if status.Mode&unix.S_IFMT != unix.S_IFDIR {
			replaced = at
		}
	})
	passGone("")
	return changed, gone, err
}

func (t *trees) export(index int, to *archive.Packer) error {
	if index >= len(t.kept) {
		return errors.New("it has no kept folder " + strconv.Itoa(index))
	}
	return t.kept[index].export(to)
}

func (t keptTree) export(to *archive.Packer) error {
	changed, gone, err := t.changes()
	to.Choose = func(path string, _ fs.FileInfo) archive.Choice {
		if changed[path] {
			return archive.Take
		}
		return archive.Leave
	}
	if err == nil && len(changed) > 0 {
		err = to.AddTree(files.ByDescriptor(int(t.top.Fd())))
	}
	for _, path := range gone {
		if err == nil {
			err = to.WriteHeader(archive.Whiteout(path))
		}
	}
	return err
}

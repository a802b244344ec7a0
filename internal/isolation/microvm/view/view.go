// Package view serves a folder over 9P2000.L, read-only, to a client that is hostile.
//
// No link is followed, and only files and folders are opened. The client cannot make the server
// hold more than mostHandles handles, mostPending requests, and a small record of each file that it has seen.
package view

import (
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/hugelgupf/p9/p9"
	"golang.org/x/sys/unix"
)

// mostHandles is large since Linux keeps one for each name in its cache. A handle has no descriptor until it is opened.
const mostHandles = 1 << 20

// Serve closes the connection when the client has hung up. One that breaks the protocol is cut off, or left with no answer.
func Serve(folder string, connection io.ReadWriteCloser) error {
	return serve(folder, connection, mostHandles)
}

func serve(folder string, connection io.ReadWriteCloser, handles int64) error {
	defer connection.Close()
	top, err := unix.Open(folder, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return &os.PathError{Op: "open", Path: folder, Err: err}
	}
	defer unix.Close(top)
	t := &tree{top: top, numbers: map[identity]uint64{}}
	t.handlesLeft.Store(handles)
	s := newScreen(connection)
	return p9.NewServer(t).Handle(s, s)
}

type tree struct {
	top         int
	handlesLeft atomic.Int64

	// mutex guards numbers.
	mutex   sync.Mutex
	numbers map[identity]uint64
}

// identity has the mount, since one folder can be shown in two places with different things hidden below it.
type identity struct {
	mount, inode uint64
	major, minor uint32
}

func identityOf(status *unix.Statx_t) identity {
	return identity{status.Mnt_id, status.Ino, status.Dev_major, status.Dev_minor}
}

// number gives a file's inode number for the client, which takes the tree for one file system.
// They are small, as 32-bit programs need.
func (t *tree) number(file identity) uint64 {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.numbers[file] == 0 {
		t.numbers[file] = uint64(len(t.numbers) + 1)
	}
	return t.numbers[file]
}

// Attach implements p9.Attacher.
func (t *tree) Attach() (p9.File, error) { return t.newHandle(nil) }

// place is a path. It shares its start with others, so that a deep one costs no more. The top is nil.
type place struct {
	parent *place
	name   string
}

func (p *place) path() string {
	if p == nil {
		return "."
	}
	return p.parent.path() + "/" + p.name
}

// find is the only way to a file. It gives a descriptor that opens nothing, to a link itself if the path ends in one.
func (t *tree) find(p *place) (fd int, status unix.Statx_t, err error) {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS}
	if fd, err = unix.Openat2(t.top, p.path(), &how); err != nil {
		return -1, status, err
	}
	if status, err = statusOf(fd); err != nil {
		unix.Close(fd)
	}
	return fd, status, err
}

func statusOf(fd int) (status unix.Statx_t, err error) {
	err = unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS|unix.STATX_MNT_ID, &status)
	return status, err
}

func (t *tree) qid(status *unix.Statx_t) p9.QID {
	// Linux caches nothing of a file whose version is 0.
	version := uint32(status.Mtime.Sec) ^ status.Mtime.Nsec ^ uint32(status.Size<<8) | 1<<31
	return p9.QID{Type: p9.FileMode(status.Mode).QIDType(), Version: version, Path: t.number(identityOf(status))}
}

package view

import (
	"errors"
	"sync"

	"github.com/hugelgupf/p9/fsimpl/templatefs"
	"github.com/hugelgupf/p9/p9"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// handle implements the part of p9.File that reads. The library has checked that each name is one plain element.
type handle struct {
	templatefs.NoopFile
	tree  *tree
	place *place

	// mutex guards the fields below.
	mutex sync.Mutex
	// fd is -1 unless it is open.
	fd      int
	listing listing
}

func (t *tree) newHandle(p *place) (p9.File, error) {
	if t.handlesLeft.Add(-1) < 0 {
		t.handlesLeft.Add(1)
		return nil, unix.ENFILE
	}
	return &handle{tree: t, place: p, fd: -1}, nil
}

func (h *handle) Close() error {
	h.tree.handlesLeft.Add(1)
	if h.fd >= 0 {
		unix.Close(h.fd)
	}
	return nil
}

// Walk is called only to copy a handle. Steps go to WalkGetAttr, one at a time.
func (h *handle) Walk(names []string) ([]p9.QID, p9.File, error) {
	if len(names) != 0 {
		return nil, nil, unix.EINVAL
	}
	twin, err := h.tree.newHandle(h.place)
	return nil, twin, err
}

func (h *handle) WalkGetAttr(names []string) ([]p9.QID, p9.File, p9.AttrMask, p9.Attr, error) {
	if len(names) != 1 {
		return nil, nil, p9.AttrMask{}, p9.Attr{}, unix.EINVAL
	}
	next, err := h.tree.newHandle(&place{h.place, names[0]})
	if err != nil {
		return nil, nil, p9.AttrMask{}, p9.Attr{}, err
	}
	qid, valid, attributes, err := next.GetAttr(p9.AttrMaskAll)
	if err != nil {
		return nil, nil, valid, attributes, errors.Join(err, next.Close())
	}
	return []p9.QID{qid}, next, valid, attributes, nil
}

func (h *handle) descriptor() int {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.fd
}

func (h *handle) status() (unix.Statx_t, error) {
	if fd := h.descriptor(); fd >= 0 {
		return statusOf(fd)
	}
	fd, status, err := h.tree.find(h.place)
	if err == nil {
		unix.Close(fd)
	}
	return status, err
}

func (h *handle) GetAttr(p9.AttrMask) (p9.QID, p9.AttrMask, p9.Attr, error) {
	s, err := h.status()
	if err != nil {
		return p9.QID{}, p9.AttrMask{}, p9.Attr{}, err
	}
	valid := p9.AttrMask{Mode: true, NLink: true, UID: true, GID: true, RDev: true, ATime: true, MTime: true, CTime: true, INo: true, Size: true, Blocks: true}
	return h.tree.qid(&s), valid, p9.Attr{
		Mode: p9.FileMode(s.Mode), UID: p9.UID(s.Uid), GID: p9.GID(s.Gid), NLink: p9.NLink(s.Nlink), RDev: p9.Dev(unix.Mkdev(s.Rdev_major, s.Rdev_minor)),
		Size: s.Size, BlockSize: uint64(s.Blksize), Blocks: s.Blocks,
		ATimeSeconds: uint64(s.Atime.Sec), ATimeNanoSeconds: uint64(s.Atime.Nsec),
		MTimeSeconds: uint64(s.Mtime.Sec), MTimeNanoSeconds: uint64(s.Mtime.Nsec),
		CTimeSeconds: uint64(s.Ctime.Sec), CTimeNanoSeconds: uint64(s.Ctime.Nsec),
	}, nil
}

func (h *handle) StatFS() (p9.FSStat, error) {
	const magic, blockSize = unix.V9FS_MAGIC, 4096
	return p9.FSStat{Type: magic, BlockSize: blockSize, NameLength: unix.NAME_MAX}, nil
}

func (h *handle) Readlink() (string, error) {
	fd, _, err := h.tree.find(h.place)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	target := make([]byte, unix.PathMax)
	length, err := unix.Readlinkat(fd, "", target)
	return string(target[:max(length, 0)]), err
}

func (h *handle) Open(flags p9.OpenFlags) (p9.QID, uint32, error) {
	if flags.Mode() != p9.ReadOnly {
		return p9.QID{}, 0, unix.EROFS
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.fd >= 0 {
		return p9.QID{}, 0, unix.EINVAL
	}
	found, status, err := h.tree.find(h.place)
	if err != nil {
		return p9.QID{}, 0, err
	}
	defer unix.Close(found)
	if mode := p9.FileMode(status.Mode); !mode.IsRegular() && !mode.IsDir() {
		return p9.QID{}, 0, unix.EACCES
	}
	// By its descriptor, so that it is the very file that was checked.
	if h.fd, err = unix.Open(files.ByDescriptor(found), unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
		h.fd = -1
	}
	return h.tree.qid(&status), 0, err
}

func (h *handle) ReadAt(buffer []byte, offset int64) (int, error) {
	length, err := unix.Pread(h.descriptor(), buffer, offset)
	return max(length, 0), err
}

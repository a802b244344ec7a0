package agent

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// The guest may be running, and may have put anything in its folder. So no link is ever followed there.

var errNotRegular = errors.New("it is a link, or not a readable file")

func openBelow(folder, name string, flags int) (*os.File, error) {
	top, err := os.OpenFile(folder, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer top.Close()
	how := &unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(int(top.Fd()), name, how)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(fd), name), nil
}

// open opens one of the guest's files.
func (f *Folder) open(name string) (*os.File, error) {
	file, err := files.Regular(openBelow(f.Path(), name, files.ReadFlags))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, errNotRegular
	}
	return file, err
}

func (f *Folder) giveBytes(name string, data []byte) error {
	return f.give(name, bytes.NewReader(data), time.Time{})
}

// give puts a whole file in the guest's folder, in one step.
func (f *Folder) give(name string, from io.Reader, modified time.Time) error {
	temp := filepath.Join(f.live, "new")
	if err := cmp.Or(files.Copy(temp, from, 0o600), f.kept.Owner.Give(temp), os.Chtimes(temp, time.Time{}, modified)); err != nil {
		return err
	}
	parent, err := openBelow(f.Path(), ".", unix.O_PATH)
	parts := strings.Split(name, "/")
	for _, part := range parts[:len(parts)-1] {
		if err == nil {
			parent, err = f.enter(parent, part)
		}
	}
	if err != nil {
		return err
	}
	defer parent.Close()
	return unix.Renameat(unix.AT_FDCWD, temp, int(parent.Fd()), parts[len(parts)-1])
}

// enter closes a folder, and opens one in it, which it makes if needed.
func (f *Folder) enter(parent *os.File, name string) (*os.File, error) {
	defer parent.Close()
	path := files.ByDescriptor(int(parent.Fd()))
	if os.Mkdir(path+"/"+name, 0o700) == nil {
		if err := f.kept.Owner.Give(path + "/" + name); err != nil {
			return nil, err
		}
	}
	return openBelow(path, name, unix.O_PATH|unix.O_DIRECTORY)
}

// written gives when a file was last written. A guest can set that time, but not past the time of setting it.
func written(info fs.FileInfo) time.Time {
	return time.Unix(0, min(info.ModTime().UnixNano(), files.Stat(info).Ctim.Nano()))
}

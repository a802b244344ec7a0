package errand

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
)

func makeFolder(path string, o Options) error {
	if files.IsFolder(path) {
		return &os.PathError{Op: "mkdir", Path: path, Err: unix.EEXIST}
	}
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	return stat(path, o)
}

func move(path string, o Options) error {
	if _, err := os.Lstat(path); err != nil {
		return err
	}
	err := cmp.Or(os.MkdirAll(filepath.Dir(o.To), 0o755), os.Rename(path, o.To))
	// The home folder and /tmp can be different mounts.
	if errors.Is(err, unix.EXDEV) {
		err = moveAcross(path, o.To)
	}
	if err != nil {
		return err
	}
	return stat(o.To, o)
}

func remove(path string, _ Options) error {
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return send(reply{})
}

func read(path string, o Options) error {
	// Not to wait for the writer of a named pipe.
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err := cmp.Or(err, checkRegular(path, info)); err != nil {
		return err
	}
	if o.Offset > 0 {
		_, err = file.Seek(o.Offset, io.SeekStart)
	}
	if err := cmp.Or(err, send(reply{Entry: &Entry{Path: path, Kind: File, Size: info.Size(), Modified: info.ModTime()}})); err != nil {
		return err
	}
	if _, err := io.Copy(struct{ io.Writer }{os.Stdout}, struct{ io.Reader }{file}); err != nil {
		return &streamError{err}
	}
	return nil
}

// checkRegular passes a path at which there is nothing.
func checkRegular(path string, info os.FileInfo) error {
	switch {
	case info == nil || info.Mode().IsRegular():
		return nil
	case info.IsDir():
		return &os.PathError{Op: "open", Path: path, Err: unix.EISDIR}
	}
	return &Error{Message: path + " is a socket, pipe or device, and not a file", Errno: unix.EINVAL}
}

// write takes all of its input first, so that an upload which breaks off leaves the old contents. It then writes
// in place, which keeps links and the mode, and is what a watch expects.
func write(path string, o Options) error {
	info, _ := os.Stat(path)
	if err := cmp.Or(checkRegular(path, info), os.MkdirAll(filepath.Dir(path), 0o755)); err != nil {
		return err
	}
	contents, err := spool(os.Stdin)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|unix.O_NONBLOCK, 0o644)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, contents)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := setMetadata(path, o.Metadata); err != nil {
		return err
	}
	return stat(path, o)
}

func spool(from io.Reader) (io.Reader, error) {
	const inMemory = 1 << 20
	head, err := io.ReadAll(io.LimitReader(from, inMemory))
	if err != nil || len(head) < inMemory {
		return bytes.NewReader(head), err
	}
	file, err := os.CreateTemp("", ".upload")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name())
	if _, err := io.Copy(file, io.MultiReader(bytes.NewReader(head), from)); err != nil {
		return nil, err
	}
	_, err = file.Seek(0, io.SeekStart)
	return file, err
}

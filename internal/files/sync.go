package files

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// Sync flushes one file or folder to the disk.
func Sync(path string) error {
	return flush(path, unix.Fsync)
}

// SyncAll flushes the given files and folders, which lie on the file system of home.
func SyncAll(home string, paths []string) error {
	// Flushing the whole file system also waits for other programs' writes, so it pays only in bulk.
	const mostFlushedSingly = 128
	if len(paths) > mostFlushedSingly {
		return flush(home, unix.Syncfs)
	}
	for _, path := range paths {
		err := Sync(path)
		if errors.Is(err, fs.ErrPermission) {
			return flush(home, unix.Syncfs)
		}
		if err != nil && !Missing(err) {
			return err
		}
	}
	return nil
}

func flush(path string, call func(int) error) error {
	file, err := os.OpenFile(path, ReadFlags, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := call(int(file.Fd())); err != nil {
		return &fs.PathError{Op: "sync", Path: path, Err: err}
	}
	return nil
}

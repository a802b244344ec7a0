package files

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"sync"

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
	// Several at a time, so that the file system can serve them with one write to its journal.
	const writers = 8
	errs := make([]error, writers)
	var group sync.WaitGroup
	for writer := range min(writers, len(paths)) {
		group.Go(func() {
			for i := writer; i < len(paths); i += writers {
				if err := Sync(paths[i]); err != nil && !Missing(err) {
					errs[writer] = err
				}
			}
		})
	}
	group.Wait()
	if errors.Is(errors.Join(errs...), fs.ErrPermission) {
		return flush(home, unix.Syncfs)
	}
	return cmp.Or(errs...)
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

package files

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// ErrLocked is TryLock's answer when another process holds the lock.
var ErrLocked = errors.New("in use by another process")

// Lock takes the lock on a file, which it makes if needed. Closing the file, or dying, releases it.
func Lock(path string) (*os.File, error) { return lock(path, unix.LOCK_EX) }

// TryLock is Lock without the wait.
func TryLock(path string) (*os.File, error) { return lock(path, unix.LOCK_EX|unix.LOCK_NB) }

func lock(path string, how int) (*os.File, error) {
	for {
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return nil, err
		}
		var status unix.Stat_t
		if err = unix.Flock(int(file.Fd()), how); err == nil {
			err = unix.Fstat(int(file.Fd()), &status)
		}
		if err == nil && status.Nlink > 0 {
			return file, nil
		}
		_ = file.Close()
		switch {
		case errors.Is(err, unix.EWOULDBLOCK):
			return nil, ErrLocked
		case err != nil && !errors.Is(err, unix.EINTR):
			return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
		}
		// The last holder removed the file, so a lock on it would exclude nobody.
	}
}

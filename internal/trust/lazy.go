package trust

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
)

// lazyFiles get their contents when a program first opens one of them. Until then we hold a lease
// on each, for which the kernel keeps that open waiting, and sends us SIGIO.
type lazyFiles struct {
	files []lazyFile
	// unleased says that a file system gave no lease, so that the contents cannot wait.
	unleased   bool
	stop, done chan struct{}
	err        error
}

type lazyFile struct {
	fd    int
	size  int64
	write func(io.Writer) error
}

// create makes a file of the size that it will have, as some programs ask for that before they open it.
func (l *lazyFiles) create(path string, size int64, write func(io.Writer) error) error {
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err == nil {
		l.files = append(l.files, lazyFile{fd, size, write})
		err = errors.Join(unix.Fchmod(fd, 0o644), unix.Ftruncate(fd, size))
	}
	if err != nil {
		return &os.PathError{Op: "create", Path: path, Err: err}
	}
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_WRLCK); err != nil {
		l.unleased = true
	}
	return nil
}

// start is for after the last create.
func (l *lazyFiles) start() error {
	if l.unleased {
		return l.fill()
	}
	l.stop, l.done = make(chan struct{}), make(chan struct{})
	go func() {
		defer close(l.done)
		opened := make(chan os.Signal, 1)
		signal.Notify(opened, unix.SIGIO)
		// The signal may be for another sandbox's files, or may have come before we listened.
		for !l.wanted() {
			select {
			case <-opened:
			case <-l.stop:
				go signal.Stop(opened)
				return
			}
		}
		l.err = l.fill()
		signal.Stop(opened)
	}()
	return nil
}

func (l *lazyFiles) wanted() bool {
	for _, file := range l.files {
		if lease, _ := unix.FcntlInt(uintptr(file.fd), unix.F_GETLEASE, 0); lease != unix.F_WRLCK {
			return true
		}
	}
	return false
}

// fill pads each file with newlines, which readers of PEM and of JKS pass over.
func (l *lazyFiles) fill() error {
	var errs []error
	for _, lazy := range l.files {
		file := os.NewFile(uintptr(lazy.fd), "a store of certificates")
		err := lazy.write(file)
		if written, _ := file.Seek(0, io.SeekCurrent); err == nil && written < lazy.size {
			_, err = file.Write(bytes.Repeat([]byte("\n"), int(lazy.size-written)))
		}
		// Closing would not be enough while a child that is starting has a copy of the descriptor.
		_, _ = unix.FcntlInt(uintptr(lazy.fd), unix.F_SETLEASE, unix.F_UNLCK)
		errs = append(errs, err, file.Close())
	}
	l.files = nil
	return errors.Join(errs...)
}

// close reports whether filling went wrong, if it was ever needed.
func (l *lazyFiles) close() error {
	if l.stop != nil {
		close(l.stop)
		<-l.done
	}
	for _, file := range l.files {
		unix.Close(file.fd)
	}
	err := l.err
	*l = lazyFiles{}
	return err
}

package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// ReadFlags opens a file for reading without waiting on a named pipe.
const ReadFlags = os.O_RDONLY | syscall.O_NONBLOCK | syscall.O_NOCTTY

// Regular passes on the result of an open only if it is a regular file.
func Regular(file *os.File, err error) (*os.File, error) {
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", file.Name())
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Open opens a regular file for reading.
func Open(path string) (*os.File, error) { return Regular(os.OpenFile(path, ReadFlags, 0)) }

// Read, Set and Write go straight to the kernel. A start uses them some fifty times, and an
// os.File would cost each five more system calls.

// Read reads a regular file of at most limit bytes.
func Read(path string, limit int64) ([]byte, error) {
	fd, err := open(path, ReadFlags, 0)
	if err != nil {
		return nil, err
	}
	defer syscall.Close(fd)
	var status syscall.Stat_t
	if syscall.Fstat(fd, &status) != nil || status.Mode&syscall.S_IFMT != syscall.S_IFREG {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	for data := make([]byte, 0, min(status.Size, limit)+512); status.Size <= limit && int64(len(data)) <= limit; {
		data = slices.Grow(data, 1)
		n, err := syscall.Read(fd, data[len(data):cap(data)])
		switch {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return nil, &fs.PathError{Op: "read", Path: path, Err: err}
		case n == 0:
			return data, nil
		default:
			data = data[:len(data)+n]
		}
	}
	return nil, fmt.Errorf("%s is larger than the limit of %d KiB", path, limit>>10)
}

// ReadKernel reads a file of /proc or /sys.
func ReadKernel(path string) ([]byte, error) { return Read(path, 1<<30) }

// Set writes a value to a file of /proc or /sys.
func Set(path, value string) error { return write(path, syscall.O_WRONLY, 0, value) }

// Write makes a new, small file.
func Write(path, contents string, mode uint32) error {
	return write(path, syscall.O_WRONLY|syscall.O_CREAT|syscall.O_EXCL, mode, contents)
}

func write(path string, flags int, mode uint32, contents string) error {
	fd, err := open(path, flags, mode)
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	for rest := []byte(contents); len(rest) > 0; {
		n, err := syscall.Write(fd, rest)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return &fs.PathError{Op: "write", Path: path, Err: err}
		}
		rest = rest[max(n, 0):]
	}
	return nil
}

func open(path string, flags int, mode uint32) (int, error) {
	for {
		fd, err := syscall.Open(path, flags|syscall.O_CLOEXEC, mode)
		if err == nil {
			return fd, nil
		}
		if !errors.Is(err, syscall.EINTR) {
			return -1, &fs.PathError{Op: "open", Path: path, Err: err}
		}
	}
}

// Copy writes the rest of a file to a new path, making its folders as needed.
func Copy(path string, from io.Reader, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	to, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Chmod(mode), to.Close())
}

// Same reports whether two readers hold the same bytes.
func Same(a, b io.Reader) (bool, error) {
	const chunk = 32 << 10
	left, right := make([]byte, chunk), make([]byte, chunk)
	for {
		n, errA := io.ReadFull(a, left)
		m, errB := io.ReadFull(b, right)
		for _, err := range []error{errA, errB} {
			if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
				return false, err
			}
		}
		if same := bytes.Equal(left[:n], right[:m]); !same || n < chunk {
			return same, nil
		}
	}
}

// Sum adds the numbers that follow the given keys at the start of a line.
func Sum(data []byte, keys ...string) int64 {
	var total int64
	for line := range strings.Lines(string(data)) {
		for _, key := range keys {
			if rest, ok := strings.CutPrefix(line, key); ok {
				number, _ := strconv.ParseInt(strings.TrimSuffix(strings.TrimSpace(rest), " kB"), 10, 64)
				total += number
			}
		}
	}
	return total
}

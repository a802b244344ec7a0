package files

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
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

// Read reads a regular file of at most limit bytes.
func Read(path string, limit int64) ([]byte, error) {
	file, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadAll(file, limit)
}

// ReadAll reads at most limit bytes from an open file, and fails if there are more.
func ReadAll(file *os.File, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err == nil && int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d KiB", file.Name(), limit>>10)
	}
	return data, err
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

// Durability says whether a write must survive a power cut.
type Durability bool

// The two durabilities.
const (
	Synced   Durability = true
	Unsynced Durability = false
)

// Replace writes a private file so that a reader sees the old contents or the new, whole.
func Replace(path string, data []byte, durability Durability) error {
	temp, err := os.CreateTemp(filepath.Dir(path), ".new-")
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	if err == nil && durability == Synced {
		err = temp.Sync()
	}
	if err = errors.Join(err, temp.Close()); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	if durability == Synced {
		return Sync(filepath.Dir(path))
	}
	return nil
}

// SaveJSON is Replace for a value.
func SaveJSON(path string, value any, durability Durability) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return Replace(path, append(data, '\n'), durability)
}

// LoadJSON reads a stored value whose "version" is no newer than this release understands.
func LoadJSON(path string, newest int, value any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var header struct{ Version int }
	if err := json.Unmarshal(data, &header); err != nil {
		return fmt.Errorf("%s is damaged: %w", path, err)
	}
	if header.Version > newest {
		return fmt.Errorf("%s has format version %d and this release reads up to %d: upgrade Paddock", path, header.Version, newest)
	}
	if err := json.Unmarshal(data, value); err != nil {
		return fmt.Errorf("%s is damaged: %w", path, err)
	}
	return nil
}

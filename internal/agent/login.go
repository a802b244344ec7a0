package agent

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/text"
)

const largestLogin = 1 << 20

func (f *Folder) storedPath(name string) string { return filepath.Join(f.store, "login", name) }
func (f *Folder) basePath(name string) string   { return filepath.Join(f.live, "base", name) }

// readOwn reads a file that the guest cannot reach. A missing one is empty.
func readOwn(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if files.Missing(err) {
		return nil, nil
	}
	return data, err
}

// writeOwn is the reverse of readOwn.
func writeOwn(path string, data []byte, durability files.Durability) error {
	if len(data) == 0 {
		return os.RemoveAll(path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return files.Replace(path, data, durability)
}

// addLogin adds the stored login to the files that the guest starts with.
func (f *Folder) addLogin(contents map[string][]byte) error {
	for name, fields := range f.kept.Login {
		stored, err := readOwn(f.storedPath(name))
		if err != nil {
			return err
		}
		if fields != nil {
			// The profile may have named other fields when this was stored.
			stored, _ = pick(stored, fields)
		}
		if len(stored) == 0 {
			continue
		}
		if err := writeOwn(f.basePath(name), stored, files.Unsynced); err != nil {
			return err
		}
		if fields != nil && contents[name] != nil {
			var object map[string]json.RawMessage
			if err := cmp.Or(json.Unmarshal(contents[name], &object), json.Unmarshal(stored, &object)); err != nil {
				return fmt.Errorf("the profile's %s is not a JSON object: %w", name, err)
			}
			stored, _ = json.Marshal(object)
		}
		contents[name] = stored
	}
	return nil
}

// pick gives a JSON object with only some of its fields, or nothing if it has none of them.
func pick(data []byte, fields []string) ([]byte, error) {
	var object map[string]json.RawMessage
	if err := json.Unmarshal(data, &object); err != nil {
		return nil, errors.New("it is not a JSON object")
	}
	maps.DeleteFunc(object, func(field string, _ json.RawMessage) bool { return !slices.Contains(fields, field) })
	if len(object) == 0 {
		return nil, nil
	}
	return json.Marshal(object)
}

// readLogin gives the part of a guest's file that persists. A missing file is empty: the agent has logged out.
func (f *Folder) readLogin(name string) ([]byte, time.Time, error) {
	file, err := f.open(name)
	if files.Missing(err) {
		return nil, time.Time{}, nil
	}
	if err != nil {
		return nil, time.Time{}, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, largestLogin+1))
	info, statErr := file.Stat()
	switch fields := f.kept.Login[name]; {
	case cmp.Or(err, statErr) != nil:
		return nil, time.Time{}, cmp.Or(err, statErr)
	case len(data) > largestLogin:
		err = fmt.Errorf("it is larger than %s", text.Size(largestLogin))
	case fields != nil:
		data, err = pick(data, fields)
	case len(data) == 0 || strings.HasSuffix(name, ".json") && !json.Valid(data):
		err = errors.New("it is incomplete")
	}
	return data, written(info), err
}

// syncLogin copies each file from the side that has changed it to the other. If both have, the later one wins.
func (f *Folder) syncLogin() (notes []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(f.kept.Login)) {
		guest, at, unfit := f.readLogin(name)
		if unfit != nil {
			notes = append(notes, fmt.Sprintf("%s is not kept: %v", name, unfit))
		} else {
			err = errors.Join(err, f.syncFile(name, guest, at))
		}
	}
	return notes, err
}

func (f *Folder) syncFile(name string, guest []byte, at time.Time) error {
	stored, storedErr := readOwn(f.storedPath(name))
	base, baseErr := readOwn(f.basePath(name))
	if err := cmp.Or(storedErr, baseErr); err != nil {
		return err
	}
	info, absent := os.Stat(f.storedPath(name))
	switch {
	case bytes.Equal(guest, stored):
	case !bytes.Equal(guest, base) && (bytes.Equal(stored, base) || absent != nil || at.After(info.ModTime())):
		if err := writeOwn(f.storedPath(name), guest, files.Synced); err != nil {
			return err
		}
		// So that "later" compares the times of writing, not of saving.
		_ = os.Chtimes(f.storedPath(name), time.Time{}, at)
	case f.kept.Login[name] != nil || len(stored) == 0:
		// A file with settings is the agent's to write, and a log-out elsewhere does not end this session.
	case f.giveBytes(name, stored) == nil:
		guest = stored
	}
	if bytes.Equal(guest, base) {
		return nil
	}
	return writeOwn(f.basePath(name), guest, files.Unsynced)
}

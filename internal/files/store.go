package files

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
)

// Durability says whether a write must survive a power cut.
type Durability bool

// The two durabilities.
const (
	Synced   Durability = true
	Unsynced Durability = false
)

// Replace writes a private file so that a reader sees the old contents or the new, whole.
func Replace(path string, data []byte, durability Durability) error {
	temp := filepath.Join(filepath.Dir(path), ".new-"+strconv.FormatUint(rand.Uint64(), 36))
	err := Write(temp, string(data), 0o600)
	if err == nil && durability == Synced {
		err = Sync(temp)
	}
	if err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		_ = os.Remove(temp)
		return err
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
	// It comes first in every format, which spares a second pass over a large file.
	var version int
	if _, err := fmt.Sscanf(string(data[:min(len(data), 32)]), `{"version":%d`, &version); err != nil {
		return fmt.Errorf("%s is damaged: it does not start with its version", path)
	}
	if version > newest {
		return fmt.Errorf("%s has format version %d and this release reads up to %d: upgrade Paddock", path, version, newest)
	}
	if err := json.Unmarshal(data, value); err != nil {
		return fmt.Errorf("%s is damaged: %w", path, err)
	}
	return nil
}

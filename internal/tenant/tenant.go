// Package tenant is the API keys of `paddock serve`. Each is a tenant, and a file in serve/keys of the state folder
// that holds its hash and what it may do.
package tenant

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/state"
)

const version = 1

// First is the name of the key that a server makes for its operator.
const First = "first"

// Key is a tenant.
type Key struct {
	Version int    `json:"version"`
	Name    string `json:"name"`
	// ID names its data, which a later key of the same name does not get.
	ID string `json:"id"`
	// Hash is empty while nobody has been told a secret.
	Hash    string    `json:"hash,omitempty"`
	Created time.Time `json:"created"`
	Grant
}

// Grant is what a key may do.
type Grant struct {
	// Policy is the file that says the most that its sandboxes get.
	Policy    string `json:"policy,omitempty"`
	Isolation string `json:"isolation,omitempty"`
	// Host lets it use the host's system and toolchains, and Images are patterns for the images that it may use or have pulled.
	Host   bool     `json:"host,omitempty"`
	Images []string `json:"images,omitempty"`
	// Approves lets it answer its sandboxes' requests.
	Approves bool `json:"approves,omitempty"`
	// Sandboxes is how many it can have at once, Storage the bytes of all that it has kept, and Rate its requests a second.
	Sandboxes int   `json:"sandboxes"`
	Storage   int64 `json:"storage"`
	Rate      int   `json:"rate"`
	// Pool is how many sandboxes wait for it, of each template that is in use or in Warm.
	Pool int      `json:"pool,omitempty"`
	Warm []string `json:"warm,omitempty"`
}

// MayUse reports whether an image's name, as the store spells it, is among those granted.
func (g Grant) MayUse(name string) bool {
	untagged := name[:max(strings.LastIndex(name, ":"), 0)]
	return slices.ContainsFunc(g.Images, func(pattern string) bool {
		whole, _ := path.Match(pattern, name)
		anyTag, _ := path.Match(pattern, untagged)
		return pattern == "*" || whole || anyTag
	})
}

// Hash is what is stored of a secret. Those are random, so a slow hash would add nothing.
func Hash(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// RandomHex gives some random bytes as digits.
func RandomHex(bytes int) string {
	random := make([]byte, bytes)
	_, _ = rand.Read(random)
	return hex.EncodeToString(random)
}

// Store holds the keys. Its folder need not exist.
type Store struct{ Folder string }

// ServeFolder gives the server's part of a state folder.
func ServeFolder(state string) string { return filepath.Join(state, "serve") }

// In gives the store in a state folder.
func In(state string) Store { return Store{filepath.Join(ServeFolder(state), "keys")} }

func (s Store) file(name string) string {
	return filepath.Join(s.Folder, strings.ToLower(name)+".json")
}

// Load finds a key by its name, in any letter case.
func (s Store) Load(name string) (key Key, err error) {
	if err = state.CheckName(name); err == nil {
		err = files.LoadJSON(s.file(name), version, &key)
	}
	if files.Missing(err) {
		err = missingError{name}
	}
	return key, err
}

type missingError struct{ name string }

func (e missingError) Error() string {
	return fmt.Sprintf("there is no key named %s; `paddock key ls` lists them", e.name)
}
func (missingError) Unwrap() error { return os.ErrNotExist }

// List gives the keys that can be read, by name, and tells of any others.
func (s Store) List() (keys []Key, err error) {
	entries, err := os.ReadDir(s.Folder)
	if files.Missing(err) {
		return nil, nil
	}
	for _, entry := range entries {
		if name, isKey := strings.CutSuffix(entry.Name(), ".json"); isKey {
			key, failure := s.Load(name)
			if err = errors.Join(err, failure); failure == nil {
				keys = append(keys, key)
			}
		}
	}
	return keys, err
}

// Change stores what edit makes of a key. For one that is new, the ID is empty.
func (s Store) Change(name string, edit func(*Key) error) error {
	if err := errors.Join(state.CheckName(name), os.MkdirAll(s.Folder, 0o700)); err != nil {
		return err
	}
	lock, err := files.Lock(filepath.Join(s.Folder, ".lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	key, err := s.Load(name)
	if errors.Is(err, os.ErrNotExist) {
		key, err = Key{Name: name, Created: time.Now().UTC()}, nil
	}
	if err == nil {
		err = edit(&key)
	}
	if err != nil {
		return err
	}
	if key.Version = version; key.ID == "" {
		key.ID = RandomHex(8)
	}
	return files.SaveJSON(s.file(name), key, files.Synced)
}

// NewSecret gives the key a secret in the place of any that it had. Older SDKs take no other shape.
func (k *Key) NewSecret() string {
	secret := "e2b_" + RandomHex(20)
	k.Hash = Hash(secret)
	return secret
}

// Remove deletes a key. A server then ends its sandboxes, and deletes what it has kept.
func (s Store) Remove(name string) error {
	if _, err := s.Load(name); errors.Is(err, os.ErrNotExist) || state.CheckName(name) != nil {
		return err
	}
	return errors.Join(os.Remove(s.file(name)), files.Sync(s.Folder))
}

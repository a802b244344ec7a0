package state

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// Claim is the sole right to change one sandbox. Its file also holds the isolation's trail.
// A claim's file that nobody has locked marks work that was cut short.
type Claim struct {
	*os.File
	ID string
}

// Create makes the folder of a new sandbox, and claims it.
func (s Store) Create() (*Claim, error) {
	for {
		id := make([]byte, 4)
		_, _ = rand.Read(id)
		// A server keeps enough records for an id to come twice.
		if name := hex.EncodeToString(id); !files.Exists(filepath.Join(s.Archives(), name)) {
			if claim, err := s.CreateAs(name); !errors.Is(err, os.ErrExist) {
				return claim, err
			}
		}
	}
}

// CreateAs is Create with an id of the caller's.
func (s Store) CreateAs(id string) (*Claim, error) {
	claim, err := s.Claim(id)
	if err != nil {
		return nil, err
	}
	switch err = os.Mkdir(s.Sandbox(id), 0o700); {
	case errors.Is(err, os.ErrExist):
		claim.Abandon()
		return nil, err
	case err != nil:
		return nil, errors.Join(err, claim.Release())
	}
	return claim, nil
}

// Claim waits for the right to change a sandbox.
func (s Store) Claim(id string) (*Claim, error) {
	file, err := files.Lock(s.path("claims", id))
	return &Claim{file, id}, err
}

// TryClaim is Claim without the wait; the error is then files.ErrLocked.
func (s Store) TryClaim(id string) (*Claim, error) {
	file, err := files.TryLock(s.path("claims", id))
	return &Claim{file, id}, err
}

// Claimed lists the sandboxes that somebody works on, or was working on.
func (s Store) Claimed() []string { return files.List(s.path("claims")) }

// Release says that the work is complete.
func (c *Claim) Release() error { return errors.Join(os.Remove(c.Name()), c.Close()) }

// Abandon leaves the rest of the work to the next command.
func (c *Claim) Abandon() { _ = c.Close() }

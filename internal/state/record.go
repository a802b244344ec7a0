package state

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/gateway"
	"github.com/paddock-sandbox/paddock/internal/text"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

const (
	version    = 1
	recordFile = "sandbox.json"
	endFile    = "end.json"
)

// Record is what is known of a sandbox from its start.
type Record struct {
	Version   int              `json:"version"`
	ID        string           `json:"id"`
	Name      string           `json:"name"`
	Project   string           `json:"project"`
	Command   []text.Raw       `json:"command"`
	Isolation string           `json:"isolation"`
	Workspace workspace.Layout `json:"workspace"`
	// Recorded is false for a sandbox of a release that kept no record of events.
	Recorded bool `json:"recorded,omitempty"`
	// End is nil while the sandbox runs.
	End *End `json:"-"`
}

// Cause is what ended a sandbox: one of these, or the name of a limit.
type Cause string

// The causes that are not limits.
const (
	Exited    Cause = "exit"
	Signalled Cause = "signal"
	Stopped   Cause = "stop"
	Crashed   Cause = "crash"
	Failed    Cause = "error"
	// Flagged means that the record raised a flag on which the policy stops a sandbox.
	Flagged Cause = "flag"
)

// End is how a sandbox ended.
type End struct {
	Version int             `json:"version"`
	Time    time.Time       `json:"time"`
	Cause   Cause           `json:"cause"`
	Status  int             `json:"status"`
	Grades  control.Grades  `json:"grades,omitempty"`
	Network gateway.Refused `json:"network,omitzero"`
}

// SaveRecord stores a new sandbox's record.
func (s Store) SaveRecord(record Record) error {
	record.Version, record.Recorded = version, true
	return files.SaveJSON(filepath.Join(s.Sandbox(record.ID), recordFile), record, files.Unsynced)
}

// SaveEnd stores how a sandbox ended.
func (s Store) SaveEnd(id string, end End) error {
	end.Version = version
	return files.SaveJSON(filepath.Join(s.Sandbox(id), endFile), end, files.Unsynced)
}

// Sync makes a sandbox's record survive a power cut. Only one with changes is worth the wait.
func (s Store) Sync(id string) error {
	folder := s.Sandbox(id)
	paths := []string{folder}
	for _, name := range []string{recordFile, endFile, audit.RecordFile, audit.ReceiptFile} {
		paths = append(paths, filepath.Join(folder, name))
	}
	return files.SyncAll(folder, paths)
}

// Load reads a sandbox's record.
func (s Store) Load(id string) (Record, error) {
	var record Record
	if err := files.LoadJSON(filepath.Join(s.Sandbox(id), recordFile), version, &record); err != nil {
		return Record{}, err
	}
	var end End
	switch err := files.LoadJSON(filepath.Join(s.Sandbox(id), endFile), version, &end); {
	case err == nil:
		record.End = &end
	case !files.Missing(err):
		return Record{}, err
	}
	return record, nil
}

// IDs lists the sandboxes' folders, whether their records can be read or not.
func (s Store) IDs() []string { return files.List(s.path("sandboxes")) }

// List gives all records, newest first, and an error for those that cannot be read.
func (s Store) List() ([]Record, error) {
	var records []Record
	var errs []error
	for _, id := range s.IDs() {
		if record, err := s.Load(id); err == nil {
			records = append(records, record)
		} else if !files.Missing(err) {
			errs = append(errs, err)
		}
	}
	slices.SortFunc(records, func(a, b Record) int { return b.Workspace.Started.Compare(a.Workspace.Started) })
	return records, errors.Join(errs...)
}

// ErrNotFound is Find's answer for a word that names no sandbox.
var ErrNotFound = errors.New("no such sandbox")

// Find gives the sandbox with an id or a name.
func (s Store) Find(word string) (Record, error) {
	if CheckName(word) == nil {
		id := word
		if named, err := os.Readlink(s.path("names", word)); err == nil {
			id = named
		}
		if record, err := s.Load(id); !files.Missing(err) {
			return record, err
		}
	}
	return Record{}, fmt.Errorf("%w: %q; `paddock ls` lists them", ErrNotFound, word)
}

// CheckName refuses a name that could not be a file's name and part of a git ref's.
func CheckName(name string) error {
	const longest, letters = 63, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	if name == "" || len(name) > longest || strings.Trim(name, letters+"-_.") != "" || !strings.Contains(letters, name[:1]) ||
		strings.Contains(name, "..") || strings.HasSuffix(name, ".") || strings.HasSuffix(name, ".lock") {
		return fmt.Errorf("%q cannot be a name: use up to %d letters, digits, dashes, underscores and single dots, starting with a letter or digit", name, longest)
	}
	return nil
}

// TakeName gives a name to a sandbox. If another has it, inUse says why that one must keep it.
func (s Store) TakeName(name, id string, inUse func(holder string) error) error {
	lock, err := files.Lock(s.path("names", ".lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	if files.Exists(s.Sandbox(name)) {
		return fmt.Errorf("%q is the id of another sandbox; choose another name", name)
	}
	link := s.path("names", name)
	if holder, err := os.Readlink(link); err == nil {
		if err := inUse(holder); err != nil {
			return err
		}
		if err := os.Remove(link); err != nil {
			return err
		}
	}
	return os.Symlink(id, link)
}

// Remove deletes all of a sandbox, which the caller has claimed.
func (s Store) Remove(id, name string) error {
	if holder, err := os.Readlink(s.path("names", name)); err == nil && holder == id {
		_ = os.Remove(s.path("names", name))
	}
	// Without its record a folder is litter, which the next command clears if we are killed.
	return errors.Join(files.RemoveAll(filepath.Join(s.Sandbox(id), recordFile)), files.RemoveAll(s.Sandbox(id)))
}

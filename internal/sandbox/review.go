package sandbox

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/changes"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/state"
)

// UndoPeriod is how long gc leaves an apply that can be undone.
const UndoPeriod = 7 * 24 * time.Hour

// review calls work with a stopped sandbox's changes, which nobody else is then changing.
func (m *Manager) review(record state.Record, work func(*changes.Kept) error) error {
	if record.End == nil {
		return fmt.Errorf("the sandbox %s is still running; end it with `paddock stop %[1]s`, or look inside with `paddock exec %[1]s git diff`", record.Name)
	}
	return m.withClaim(record.ID, func() error {
		kept, err := changes.Open(m.Store.Sandbox(record.ID))
		if err != nil {
			return err
		}
		return work(kept)
	})
}

// Changes gives what a stopped sandbox changed.
func (m *Manager) Changes(record state.Record) (*changes.Kept, error) {
	var kept *changes.Kept
	err := m.review(record, func(opened *changes.Kept) error {
		kept = opened
		return nil
	})
	return kept, err
}

// Peek is Changes without waiting for anybody, for listings. A live sandbox has none yet.
func (m *Manager) Peek(record state.Record) (*changes.Kept, error) {
	return changes.Open(m.Store.Sandbox(record.ID))
}

func (m *Manager) changeProject(record state.Record, change func(*changes.Kept, *os.File) (changes.Result, error)) (changes.Result, error) {
	var result changes.Result
	err := m.review(record, func(kept *changes.Kept) error {
		lock, err := m.Store.Project(record.Project).Lock()
		if err != nil {
			return err
		}
		defer lock.Close()
		result, err = change(kept, lock)
		return err
	})
	return result, err
}

// Apply brings a sandbox's changes to the project.
func (m *Manager) Apply(record state.Record, options changes.Options) (changes.Result, error) {
	options.Name = record.Name
	return m.changeProject(record, func(kept *changes.Kept, lock *os.File) (changes.Result, error) { return kept.Apply(options, lock) })
}

// Undo takes a sandbox's last apply back.
func (m *Manager) Undo(record state.Record) (changes.Result, error) {
	return m.changeProject(record, (*changes.Kept).Undo)
}

// Discard drops a sandbox's pending changes.
func (m *Manager) Discard(record state.Record) error {
	return m.review(record, (*changes.Kept).Discard)
}

// GiveUp removes a sandbox that cannot be settled, and reports whether it was one.
func (m *Manager) GiveUp(id string) (bool, error) {
	if !slices.Contains(m.Store.IDs(), id) {
		return false, nil
	}
	claim, err := m.Store.TryClaim(id)
	if err != nil {
		return false, nil //nolint:nilerr // Somebody is working on it.
	}
	if m.settle(claim) == nil {
		return false, claim.Release()
	}
	record, _ := m.Store.Load(id)
	return true, release(claim, m.Store.Remove(id, record.Name))
}

// Collected is what Collect did.
type Collected struct {
	Removed int
	Freed   int64
	// Pending counts the sandboxes that were left because changes wait in them, and Waiting is their size.
	Pending int
	Waiting int64
}

// Collect removes stopped sandboxes in which nothing waits and nothing can be undone. With all,
// it also gives up undo, and empties the persistent folders of projects with no live sandbox.
func (m *Manager) Collect(all bool) (Collected, error) {
	var result Collected
	records, err := m.Store.List()
	errs, busy := []error{err}, map[string]bool{}
	for _, record := range records {
		if record.End == nil {
			busy[m.Store.Project(record.Project).PersistentFolders()] = true
			continue
		}
		errs = append(errs, m.review(record, func(kept *changes.Kept) error {
			size, _ := files.Usage(m.Store.Sandbox(record.ID))
			switch {
			case !kept.Summary().Empty():
				result.Pending, result.Waiting = result.Pending+1, result.Waiting+size
			case all || time.Since(kept.LastApply()) > UndoPeriod:
				result.Removed, result.Freed = result.Removed+1, result.Freed+size
				return m.Store.Remove(record.ID, record.Name)
			}
			return nil
		}))
	}
	for _, project := range m.Store.Projects() {
		if folder := project.PersistentFolders(); all && !busy[folder] {
			size, _ := files.Usage(folder)
			result.Freed += size
			errs = append(errs, files.RemoveAll(folder))
		}
	}
	return result, errors.Join(errs...)
}

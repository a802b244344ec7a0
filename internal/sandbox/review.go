package sandbox

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/audit"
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

func (m *Manager) changeProject(record state.Record, about intent, change func(*changes.Kept, *os.File) (changes.Result, error)) (changes.Result, error) {
	var result changes.Result
	err := m.review(record, func(kept *changes.Kept) error {
		lock, err := m.Store.Project(record.Project).Lock()
		if err != nil {
			return err
		}
		defer lock.Close()
		return m.recorded(record, about, kept, func() error {
			result, err = change(kept, lock)
			return err
		})
	})
	return result, err
}

// Apply brings a sandbox's changes to the project.
func (m *Manager) Apply(record state.Record, options changes.Options) (changes.Result, error) {
	options.Name = record.Name
	about := intent{Kind: audit.Apply}
	if options.Held {
		about.Overrides = append(about.Overrides, "--held")
	}
	if options.Force {
		about.Overrides = append(about.Overrides, "--force")
	}
	return m.changeProject(record, about, func(kept *changes.Kept, lock *os.File) (changes.Result, error) { return kept.Apply(options, lock) })
}

// Undo takes a sandbox's last apply back.
func (m *Manager) Undo(record state.Record) (changes.Result, error) {
	return m.changeProject(record, intent{Kind: audit.Undo}, (*changes.Kept).Undo)
}

// Discard drops a sandbox's pending changes.
func (m *Manager) Discard(record state.Record) error {
	return m.review(record, func(kept *changes.Kept) error {
		return m.recorded(record, intent{Kind: audit.Discard}, kept, kept.Discard)
	})
}

// GiveUp removes a sandbox that cannot be settled, and reports whether it was one.
func (m *Manager) GiveUp(id string) (bool, error) {
	if record, err := m.Store.Find(id); err == nil {
		id = record.ID
	}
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
	// Giving up must work even if this does not.
	_, _ = m.Store.Archive(id)
	return true, release(claim, m.Store.Remove(id, record.Name))
}

// Collected is what Collect did.
type Collected struct {
	Removed int
	Freed   int64
	// Pending counts the sandboxes that were left because changes wait in them, and Waiting is their size.
	Pending int
	Waiting int64
	// Records counts the removed sandboxes whose records are still kept, and Archived is their size.
	Records  int
	Archived int64
}

// Collect removes stopped sandboxes in which nothing waits and nothing can be undone. With all,
// it also gives up undo, and empties the persistent folders of projects with no live sandbox.
// Images with a name stay. The records of removed sandboxes are evidence, and go only with dropRecords.
func (m *Manager) Collect(all, dropRecords bool) (Collected, error) {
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
				kept, err := m.Store.Archive(record.ID)
				if err != nil && !dropRecords {
					return fmt.Errorf("cannot keep the record of %s: %w; `paddock gc --records` does without", record.Name, err)
				}
				result.Removed, result.Freed = result.Removed+1, result.Freed+size-kept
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
	swept, err := m.Images().Sweep(true)
	result.Freed, errs = result.Freed+swept.Freed, append(errs, err)
	size, _ := files.Usage(m.Store.Archives())
	if dropRecords {
		result.Freed += size
		errs = append(errs, files.RemoveAll(m.Store.Archives()))
	} else {
		result.Records, result.Archived = len(files.List(m.Store.Archives())), size
	}
	return result, errors.Join(errs...)
}

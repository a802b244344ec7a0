package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/changes"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/text"
)

const (
	intentFile, intentVersion = "reviewing.json", 1
	// gitIndex stands among paths for what was staged.
	gitIndex = ".git/index"
)

// intent is an apply, undo or discard that is about to be made. What it did is the difference
// between now and then, so whoever settles a killed one can record it just as well.
type intent struct {
	Version int        `json:"version"`
	Kind    audit.Kind `json:"kind"`
	By      string     `json:"by"`
	// Overrides are the flags by which an apply passes a hold or a conflict.
	Overrides []text.Raw `json:"overrides,omitempty"`
	// Lines is the length of the record, by which an intent that is in it already is known.
	Lines     int64      `json:"lines"`
	Pending   []text.Raw `json:"pending"`
	LastApply time.Time  `json:"last_apply"`
}

// pendingNames lists what waits: paths, refs, and git's index.
func pendingNames(kept *changes.Kept) []text.Raw {
	var names []text.Raw
	for _, line := range kept.Status(changes.Filter{Ignored: true}) {
		names = append(names, text.Raw(line.Name))
	}
	for _, work := range kept.PendingWork() {
		for _, ref := range work.Refs {
			names = append(names, ref.Name)
		}
		if len(work.Index) > 0 {
			names = append(names, gitIndex)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// recorded makes an apply, undo or discard, and adds it to the record. Trouble with the record is told, and stops nothing.
func (m *Manager) recorded(record state.Record, about intent, kept *changes.Kept, work func() error) error {
	folder := m.Store.Sandbox(record.ID)
	if !record.Recorded || !changes.IsKept(folder) {
		return work()
	}
	about.Version, about.By, about.Pending, about.LastApply = intentVersion, WhoAmI(), pendingNames(kept), kept.LastApply()
	if receipt, err := audit.ReadReceipt(folder); err == nil {
		about.Lines = receipt.Predicate.Record.Lines
	}
	// On a full disk, where a discard is the way out, this fails, and only a kill would then go unrecorded.
	_ = files.SaveJSON(filepath.Join(folder, intentFile), about, files.Unsynced)
	err := work()
	if !changes.Interrupted(folder) {
		m.carryOut(record, about)
	}
	return err
}

// recordReview records an apply, undo or discard whose command was killed.
func (m *Manager) recordReview(record state.Record) {
	var about intent
	if files.LoadJSON(filepath.Join(m.Store.Sandbox(record.ID), intentFile), intentVersion, &about) == nil || audit.Extending(m.Store.Sandbox(record.ID)) {
		m.carryOut(record, about)
	}
}

func (m *Manager) carryOut(record state.Record, about intent) {
	folder := m.Store.Sandbox(record.ID)
	err := m.extend(folder, about)
	var tampered *audit.TamperedError
	switch {
	case errors.As(err, &tampered):
		m.say(fmt.Sprintf("the record of %s does not match its receipt, so the %s is not added to it: %v", record.Name, about.Kind, err))
	case err != nil:
		m.say(fmt.Sprintf("cannot add to the record of %s: %v", record.Name, err))
	}
	_ = os.Remove(filepath.Join(folder, intentFile))
}

func (m *Manager) extend(folder string, about intent) error {
	key, err := audit.LoadKey(m.Store.SigningKey())
	if err != nil {
		return err
	}
	if err := audit.CompleteExtension(folder, key); err != nil || !slices.Contains([]audit.Kind{audit.Apply, audit.Undo, audit.Discard}, about.Kind) {
		return err
	}
	kept, err := changes.Open(folder)
	if err != nil {
		return err
	}
	more, fewer := about.Pending, pendingNames(kept)
	if about.Kind == audit.Undo {
		more, fewer = fewer, more
	}
	taken := slices.DeleteFunc(slices.Clone(more), func(name text.Raw) bool { return sortedHas(fewer, name) })
	if len(taken) == 0 && kept.LastApply().Equal(about.LastApply) && changes.IsKept(folder) {
		return nil
	}
	var signed signedChanges
	checked, err := audit.Verify(folder, key.Public(), signed.see)
	if err != nil || checked.Receipt.Predicate.Record.Lines != about.Lines {
		return err
	}
	// The receipt must not come to say that files were applied, if others were.
	if about.Kind == audit.Apply {
		if _, err := signed.compare(folder, func(name text.Raw) bool { return sortedHas(taken, name) }); err != nil {
			return err
		}
	}
	// The secrets' values went with the supervisor. A name that it did not record as it is held one.
	slices.Sort(signed.paths)
	for i, name := range taken {
		if name != gitIndex && !sortedHas(signed.paths, text.Raw(strings.TrimSuffix(string(name), "/"))) {
			taken[i] = audit.Redacted
		}
	}
	e := audit.Event{Kind: about.Kind, By: about.By, Args: about.Overrides, Count: int64(len(taken)), Paths: taken}
	if len(taken) == 0 && about.Kind != audit.Discard {
		e.Reason = "only git's refs"
	}
	return checked.Extend(e, key)
}

func sortedHas(names []text.Raw, name text.Raw) bool {
	_, found := slices.BinarySearch(names, name)
	return found
}

package sandbox

import (
	"errors"
	"fmt"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/changes"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// Evidence is a folder with a record and, in the end, a receipt.
type Evidence struct {
	// Name is for messages.
	Name, Folder string
	// ID is the sandbox that it must tell of, if that is known.
	ID string
	// sandbox is nil if only the evidence is left, or has been brought here.
	sandbox *state.Record
}

// EvidenceOf gives the evidence of a sandbox.
func (m *Manager) EvidenceOf(record state.Record) (Evidence, error) {
	if !record.Recorded && !audit.HasReceipt(m.Store.Sandbox(record.ID)) {
		return Evidence{}, fmt.Errorf("the sandbox %s ran under an older release of Paddock, which kept no record", record.Name)
	}
	return Evidence{Name: record.Name, Folder: m.Store.Sandbox(record.ID), ID: record.ID, sandbox: &record}, nil
}

// FindEvidence gives the evidence of the sandbox with an id or a name, even if gc has removed the rest of it.
func (m *Manager) FindEvidence(word string) (Evidence, error) {
	record, err := m.Store.Find(word)
	if err == nil {
		return m.EvidenceOf(record)
	}
	if errors.Is(err, state.ErrNotFound) {
		if id, folder, found := m.Store.FindArchive(word); found {
			return Evidence{Name: word, Folder: folder, ID: id}, nil
		}
	}
	return Evidence{}, err
}

// Running reports whether the sandbox ran when the evidence was looked up.
func (e Evidence) Running() bool { return e.sandbox != nil && e.sandbox.End == nil }

// Ended reports whether a sandbox's record has come to its end. It settles a crash, and waits for the receipt.
func (m *Manager) Ended(e Evidence) bool {
	if e.sandbox == nil {
		return true
	}
	record, err := m.Store.Load(e.ID)
	if err == nil && record.End == nil {
		claim, err := m.Store.TryClaim(e.ID)
		if errors.Is(err, files.ErrLocked) {
			return false
		}
		if err == nil {
			claim.Abandon()
		}
	}
	if err := m.withClaim(e.ID, func() error { return nil }); err != nil {
		m.say(err.Error())
	}
	return true
}

// Holding calls work while nothing is added to the record of a sandbox that has stopped.
func (m *Manager) Holding(e Evidence, work func() error) error {
	if e.sandbox == nil || e.Running() {
		return work()
	}
	return m.withClaim(e.ID, work)
}

// PublicKey gives the key that checks this user's receipts. If none was made yet, the error is os.ErrNotExist.
func (m *Manager) PublicKey() (audit.PublicKey, error) {
	key, err := audit.LoadKey(m.Store.SigningKey())
	if err != nil {
		return audit.PublicKey{}, err
	}
	return key.Public(), nil
}

// Verified is evidence in which nothing was changed.
type Verified struct {
	audit.Account
	// Gaps say why it is not the whole story.
	Gaps []string
	// FilesChecked means that the kept changes were there to be compared. BySize counts those that have no digest.
	FilesChecked bool
	BySize       int
	// Converted means that the record is a copy that has gained CRLF or a byte-order mark.
	Converted bool
}

// Verify checks evidence against a key. The error may be an audit.TamperedError, or audit.ErrUnsigned.
func (e Evidence) Verify(key audit.PublicKey) (Verified, error) {
	var signed signedChanges
	checked, err := audit.Verify(e.Folder, key, signed.see)
	switch {
	case files.Missing(err):
		return Verified{}, audit.Tampered("the record and the receipt were removed")
	case err != nil:
		return Verified{}, err
	case checked.Converted && e.ID != "":
		return Verified{}, audit.ErrConverted
	}
	v := Verified{Account: checked.Receipt.Predicate, FilesChecked: changes.IsKept(e.Folder), Converted: checked.Converted}
	if e.ID != "" && v.Sandbox != e.ID {
		return Verified{}, audit.Tampered("the record and the receipt are those of another sandbox, %s", v.Sandbox)
	}
	if v.FilesChecked || e.sandbox != nil {
		if v.BySize, err = signed.compare(e.Folder, func(text.Raw) bool { return true }); err != nil {
			return Verified{}, err
		}
	}
	if v.Recovery != nil {
		v.Gaps = append(v.Gaps, "the run crashed: "+v.Recovery.Reason+"; a later command signed what it found")
	}
	if v.Lost > 0 {
		v.Gaps = append(v.Gaps, "the record lacks "+text.Count(int(v.Lost), "event")+", lost to a flood or a full disk")
	}
	if checked.Extending {
		v.Gaps = append(v.Gaps, "an apply, undo or discard was cut short while it was being recorded")
	}
	// An earlier receipt, put back with the record of its time, is sound in itself.
	if kept, err := changes.Open(e.Folder); err == nil && !kept.LastApply().IsZero() &&
		!slices.ContainsFunc(v.Reviews, func(r audit.Event) bool { return r.Kind == audit.Apply && !r.Time.Before(kept.LastApply()) }) {
		v.Gaps = append(v.Gaps, "the last apply is not in the record")
	}
	return v, nil
}

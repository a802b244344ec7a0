package cluster

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/state"
)

const version = 1

// store is the volume that the replicas share. It takes no locks: two that write at once write the same.
//
//	records/ID/         the record, the usage, and in the end the receipt
//	live/ID.json        a sandbox whose end has not been noted
//	ended/KEY/ID.json   one whose end has
type store struct {
	folder string
	key    *audit.Key
}

// liveNote is what is left to go by if a Pod vanishes.
type liveNote struct {
	Version int         `json:"version"`
	Key     string      `json:"key"`
	State   fleet.State `json:"state"`
}

func openStore(folder, signingKey string) (s store, err error) {
	s.folder = folder
	s.key, err = audit.LoadKey(signingKey)
	return s, cmp.Or(err, os.MkdirAll(filepath.Join(folder, "live"), 0o770))
}

func (s store) evidence(id string) string { return filepath.Join(s.folder, "records", id) }
func (s store) endings(key string) string { return filepath.Join(s.folder, "ended", key) }
func (s store) live(id string) string     { return filepath.Join(s.folder, "live", id+".json") }
func (s store) hasEnded(id string) bool   { return audit.HasReceipt(s.evidence(id)) }

func (s store) noteLive(key string, sandbox fleet.State) error {
	if files.Exists(s.evidence(sandbox.ID)) {
		return nil
	}
	// First, so that no record is left that nothing leads to.
	if err := files.SaveJSON(s.live(sandbox.ID), liveNote{version, key, sandbox}, files.Unsynced); err != nil {
		return err
	}
	return os.MkdirAll(s.evidence(sandbox.ID), 0o770)
}

func (s store) loadLive(id string) (note liveNote, err error) {
	if err = state.CheckName(id); err == nil {
		err = files.LoadJSON(s.live(id), version, &note)
	}
	return note, err
}

// extend adds to a record what fetch gives from some offset on.
func (s store) extend(id string, fetch func(from int64, to io.Writer) error) error {
	file, err := os.OpenFile(filepath.Join(s.evidence(id), audit.RecordFile), os.O_WRONLY|os.O_CREATE, 0o660)
	if err != nil {
		return err
	}
	// At an offset, and not at the end, which another replica may have moved.
	size, err := file.Seek(0, io.SeekEnd)
	if err == nil {
		err = fetch(size, file)
	}
	return errors.Join(err, file.Close())
}

// sealLost signs, as crashed, the part of a record that was fetched before its Pod went.
func (s store) sealLost(id string, cause state.Cause) error {
	const killed = 137
	log, _, err := audit.Resume(s.evidence(id))
	if err != nil {
		return err
	}
	defer log.Close()
	return log.Seal(nil, 0, audit.Event{Kind: audit.End, Name: string(cause), Status: killed}, s.key)
}

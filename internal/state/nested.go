package state

import (
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// SaveNested is SaveRecord inside a sandbox, for a nested one. Its events are recorded on the host, not here.
func (s Store) SaveNested(record Record) error {
	record.Version = version
	return files.SaveJSON(filepath.Join(s.Sandbox(record.ID), recordFile), record, files.Unsynced)
}

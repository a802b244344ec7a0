package state

import (
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/usage"
)

// Archives gives the folder that holds the records of removed sandboxes, each in a folder named by its id.
func (s Store) Archives() string { return s.path("records") }

// Archive lets a sandbox's record, receipt and usage outlast Remove, and gives their size. The sandbox keeps them too.
func (s Store) Archive(id string) (int64, error) {
	from, to := s.Sandbox(id), filepath.Join(s.Archives(), id)
	for _, name := range []string{audit.RecordFile, audit.ReceiptFile, usage.File} {
		if !files.Exists(filepath.Join(from, name)) {
			continue
		}
		if err := os.MkdirAll(to, 0o700); err != nil {
			return 0, err
		}
		_ = os.Remove(filepath.Join(to, name))
		// A link needs no room, of which there may be none.
		if os.Link(filepath.Join(from, name), filepath.Join(to, name)) != nil {
			if err := audit.Copy(from, to, name); err != nil {
				return 0, err
			}
		}
	}
	size, _ := files.Usage(to)
	return size, nil
}

// FindArchive gives the folder of the record of a removed sandbox: the one with an id, or the latest with a name.
func (s Store) FindArchive(word string) (id, folder string, found bool) {
	if CheckName(word) != nil {
		return "", "", false
	}
	if folder = filepath.Join(s.Archives(), word); files.Exists(folder) {
		return word, folder, true
	}
	var latest audit.Event
	for _, other := range files.List(s.Archives()) {
		for start, err := range audit.Read(filepath.Join(s.Archives(), other)) {
			if err == nil && start.Name == word && start.Time.After(latest.Time) {
				latest, id = start, other
			}
			break
		}
	}
	return id, filepath.Join(s.Archives(), id), id != ""
}

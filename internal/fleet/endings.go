package fleet

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/state"
)

// Endings is a folder with a file for each of a tenant's sandboxes that has ended.
type Endings struct {
	Folder string
	// mutex guards known, which has the files that were read, by name.
	mutex sync.Mutex
	known map[string]State
}

// Note keeps only what leads to the records, and no token or variable.
func (e *Endings) Note(s State, end time.Time) error {
	ended := State{
		Version: version, ID: s.ID, Started: s.Started, End: end, Origin: Origin{Template: s.Template, Alias: s.Alias}, Isolation: s.Isolation, Runs: s.Runs, Cause: s.Cause,
	}
	return files.SaveJSON(filepath.Join(e.Folder, s.ID+".json"), ended, files.Unsynced)
}

// Load gives one.
func (e *Endings) Load(id string) (s State, err error) {
	if state.CheckName(id) != nil || files.LoadJSON(filepath.Join(e.Folder, id+".json"), version, &s) != nil {
		return s, NotFound("sandbox", id)
	}
	return s, nil
}

// After gives all, after some sandboxes that are alive.
func (e *Endings) After(states []State) []State {
	now, isAlive := map[string]State{}, map[string]bool{}
	for _, s := range states {
		isAlive[s.ID] = true
	}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	for _, name := range files.List(e.Folder) {
		s, known := e.known[name]
		if !known && (strings.HasPrefix(name, ".") || files.LoadJSON(filepath.Join(e.Folder, name), version, &s) != nil) {
			continue
		}
		if now[name] = s; !isAlive[s.ID] {
			states = append(states, s)
		}
	}
	e.known = now
	return states
}

// Sweep drops those of some age, each after its records. An age of zero is never.
func (e *Endings) Sweep(age time.Duration, dropRecords func(State)) {
	for _, name := range files.List(e.Folder) {
		path := filepath.Join(e.Folder, name)
		if info, err := os.Stat(path); err == nil && age != 0 && time.Since(info.ModTime()) >= age {
			var s State
			if files.LoadJSON(path, version, &s) == nil {
				dropRecords(s)
			}
			_ = os.Remove(path)
		}
	}
}

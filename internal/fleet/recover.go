package fleet

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/tenant"
)

// retireLeftovers clears away the sandboxes of a server that died. Opening the manager has sealed their records.
func (f *Fleet) retireLeftovers() {
	records, _ := f.Manager.Store.List()
	for _, record := range records {
		if record.Project != sandbox.NoProject || record.End == nil || slices.Contains(f.Manager.Store.Claimed(), record.ID) {
			continue
		}
		owners, _ := filepath.Glob(filepath.Join(f.folder, "tenants", "*", "*", record.Name+".json"))
		if err := f.retire(record, len(owners) > 0); err != nil {
			f.Log.Error("cannot clear a sandbox away", "sandbox", record.Name, "error", err)
		}
	}
}

// loadAll calls use with each stored value in one of the tenant's folders, and tells of those that cannot be read.
func loadAll[T any](t *Tenant, folder string, use func(T)) (err error) {
	for _, name := range files.List(t.path(folder)) {
		var value T
		if strings.HasPrefix(name, ".") {
			_ = os.Remove(t.path(folder, name))
		} else if failure := files.LoadJSON(t.path(folder, name), version, &value); failure != nil {
			err = errors.Join(err, failure)
		} else {
			use(value)
		}
	}
	return err
}

// load takes up the tenant's templates and paused sandboxes.
func (t *Tenant) load() error {
	f, noted := t.fleet, map[string]bool{}
	note := func(kept Files) {
		noted[kept.ID] = true
		t.stored.Add(kept.Size)
	}
	unreadable := errors.Join(loadAll(t, "templates", func(tp Template) {
		for i, b := range tp.Builds {
			if note(b.Files); b.Status == Building {
				tp.Builds[i].Status, tp.Builds[i].Reason = Failed, cutShort
			}
		}
		t.templates[tp.ID] = &tp
	}), loadAll(t, "sandboxes", func(s State) {
		if s.Paused == nil {
			s.Cause = state.Crashed
			_ = t.noteEnded(s)
			return
		}
		note(s.Paused.Files)
		b := &Box{ID: s.ID, Tenant: t, state: s, sleep: func() {}}
		f.mutex.Lock()
		f.boxes[b.ID] = b
		f.mutex.Unlock()
		b.mutex.Lock()
		defer b.mutex.Unlock()
		b.setTimer(s.Expires())
	}))
	for _, hash := range files.List(t.path("uploads")) {
		if info, err := os.Stat(t.path("uploads", hash)); err == nil && isWord(hash) {
			t.stored.Add(info.Size() + leastCharge)
		} else {
			_ = os.Remove(t.path("uploads", hash))
		}
	}
	if unreadable != nil {
		// Their files must stay, and we cannot tell which those are.
		f.Log.Error("some of a key's templates or sandboxes cannot be read, and are left as they are", "key", t.Key().Name, "error", unreadable)
	} else {
		t.unpinAllBut(noted)
	}
	return nil
}

// sweep deletes old records and uploads, and what belongs to a key that was removed while no server ran.
func (f *Fleet) sweep() {
	ids := files.List(filepath.Join(f.folder, "tenants"))
	keys, unreadable := f.keys.store.List()
	for _, id := range ids {
		t := cmp.Or(f.keys.loaded.Load().byID[id], f.newTenant(id))
		t.sweepUploads()
		t.endings.Sweep(f.KeepRecords, func(s State) {
			for _, run := range s.Runs {
				_ = files.RemoveAll(filepath.Join(f.Manager.Store.Archives(), filepath.Base(run)))
			}
		})
		if unreadable == nil && !slices.ContainsFunc(keys, func(k tenant.Key) bool { return k.ID == id }) {
			t.erase()
		}
	}
}

// History gives one of the tenant's sandboxes or builds, also one that has ended.
func (t *Tenant) History(id string) (State, error) {
	if box, err := t.Box(id); err == nil {
		return box.State(), nil
	}
	return t.endings.Load(id)
}

// Histories gives all that History can, in no order.
func (t *Tenant) Histories() []State { return t.endings.After(t.Boxes()) }

// RecordFolders gives where the record of a run is while it lives, and where afterwards.
func (f *Fleet) RecordFolders(run string) []string {
	return []string{f.Manager.Store.Sandbox(run), filepath.Join(f.Manager.Store.Archives(), run)}
}

package fleet

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/tenant"
)

// MostOpen is how many requests of one tenant can be under way, streams included. As many again can be for its ports.
const MostOpen = 1024

// Tenant is one key's part of the fleet.
type Tenant struct {
	fleet   *Fleet
	folder  string
	terms   atomic.Pointer[terms]
	endings Endings
	// Anybody may be able to reach its sandboxes' ports, which must not shut the tenant itself out.
	own, ports lane
	// stored is the size of all that it has kept.
	stored atomic.Int64
	// ctx ends its builds and its pools' starts.
	ctx    context.Context
	cancel context.CancelFunc

	// The fleet's mutex guards these. owned counts its sandboxes that are alive, but for those in pools.
	owned   int
	pools   map[string]*pool
	revoked bool

	// shelf guards the fields below, and all in them.
	shelf     sync.Mutex
	templates map[string]*Template
	uploads   map[string]upload
}

// lane bounds some of a tenant's requests.
type lane struct {
	pace atomic.Pointer[rate.Limiter]
	open atomic.Int64
}

type terms struct {
	key     tenant.Key
	ceiling policy.Policy
	// broken says why there is no ceiling.
	broken error
}

func (f *Fleet) tenantFolder(id string) string { return filepath.Join(f.folder, "tenants", id) }

func (f *Fleet) newTenant(id string) *Tenant {
	t := &Tenant{
		fleet: f, folder: f.tenantFolder(id),
		pools: map[string]*pool{}, templates: map[string]*Template{}, uploads: map[string]upload{},
	}
	t.endings.Folder = t.path("ended")
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.terms.Store(&terms{key: tenant.Key{ID: id}})
	return t
}

func (f *Fleet) openTenant(key tenant.Key, ceiling policy.Policy, broken error) (*Tenant, error) {
	t := f.newTenant(key.ID)
	t.update(key, ceiling, broken)
	for _, name := range []string{"sandboxes", "ended", "templates", "files", "uploads"} {
		if err := os.MkdirAll(t.path(name), 0o700); err != nil {
			return nil, err
		}
	}
	return t, t.load()
}

func (t *Tenant) path(names ...string) string {
	return filepath.Join(t.folder, filepath.Join(names...))
}

func (t *Tenant) update(key tenant.Key, ceiling policy.Policy, broken error) {
	old := t.terms.Load()
	// The default disk limit follows the free space, which is no reason to empty the pools.
	compared := ceiling
	if _, set := ceiling.Asked(policy.LimitKey(control.Disk)); !set {
		compared.Limits.Disk = old.ceiling.Limits.Disk
	}
	if broken == nil && old.broken == nil && reflect.DeepEqual(old.key, key) &&
		bytes.Equal(old.ceiling.Canonical(), compared.Canonical()) && slices.Equal(old.ceiling.Env, ceiling.Env) &&
		slices.Equal(old.ceiling.Network.Secrets, ceiling.Network.Secrets) && old.ceiling.Approval.Command == ceiling.Approval.Command {
		return
	}
	t.terms.Store(&terms{key, ceiling, broken})
	for _, l := range []*lane{&t.own, &t.ports} {
		l.pace.Store(rate.NewLimiter(rate.Limit(key.Rate), 2*key.Rate))
	}
	t.dropPools(func(*pool) bool { return true })
}

// Key gives what the tenant may do.
func (t *Tenant) Key() tenant.Key { return t.terms.Load().key }

// Ceiling gives the most that its sandboxes get.
func (t *Tenant) Ceiling() (policy.Policy, error) { return t.terms.Load().usable() }

func (t *terms) usable() (policy.Policy, error) {
	if t.broken != nil {
		return policy.Policy{}, busy("this key's policy has a mistake, which the server's log names")
	}
	return t.ceiling, nil
}

// Enter counts a request against the tenant's rate. leave must be called at its end.
func (t *Tenant) Enter(toPort bool) (leave func(), err error) {
	l := &t.own
	if toPort {
		l = &t.ports
	}
	if !l.pace.Load().Allow() {
		return nil, overQuota("this key can make %d requests a second", t.Key().Rate)
	}
	if l.open.Add(1) > MostOpen {
		l.open.Add(-1)
		return nil, overQuota("this key can have %d requests and streams open at once", MostOpen)
	}
	return func() { l.open.Add(-1) }, nil
}

// Box gives one of the tenant's sandboxes that runs or is paused.
func (t *Tenant) Box(id string) (*Box, error) {
	if box := t.fleet.Find(id); box != nil && box.Tenant == t {
		return box, nil
	}
	return nil, NotFound("sandbox", id)
}

// Boxes gives all of those, in no order.
func (t *Tenant) Boxes() (states []State) {
	for _, box := range t.fleet.Boxes() {
		if box.Tenant == t {
			states = append(states, box.State())
		}
	}
	return states
}

// Runs gives the runs of those that have one.
func (t *Tenant) Runs() (runs []*Run) {
	for _, box := range t.fleet.Boxes() {
		box.mutex.Lock()
		if box.Tenant == t && box.run != nil {
			runs = append(runs, box.run)
		}
		box.mutex.Unlock()
	}
	return runs
}

// Census is a tenant's share of the server.
type Census struct {
	Running, Paused, Warm int
	Stored                int64
}

// Census counts.
func (t *Tenant) Census() Census {
	c := Census{Stored: t.stored.Load()}
	for _, state := range t.Boxes() {
		if state.Paused != nil {
			c.Paused++
		} else {
			c.Running++
		}
	}
	t.fleet.mutex.Lock()
	defer t.fleet.mutex.Unlock()
	for _, p := range t.pools {
		c.Warm += len(p.ready)
	}
	return c
}

// revoke shuts the tenant's sandboxes off at once, and then deletes all that it has but the records.
func (t *Tenant) revoke() {
	f := t.fleet
	var boxes []*Box
	f.mutex.Lock()
	t.revoked = true
	for id, box := range f.boxes {
		if box.Tenant == t {
			boxes = append(boxes, box)
			delete(f.boxes, id)
		}
	}
	f.mutex.Unlock()
	t.cancel()
	t.dropPools(func(*pool) bool { return true })
	f.Log.Info("a key has been removed", "key", t.Key().Name, "sandboxes", len(boxes))
	end := func() {
		// One may have to wait for a pause or a resume, which must not spare the others.
		var killing sync.WaitGroup
		for _, box := range boxes {
			killing.Go(func() { box.Kill() })
		}
		killing.Wait()
		t.erase()
	}
	if !f.spawn(end) {
		end()
	}
}

func (t *Tenant) erase() {
	t.unpinAllBut(nil)
	err := errors.Join(files.RemoveAll(t.path("templates")), files.RemoveAll(t.path("files")), files.RemoveAll(t.path("uploads")), files.RemoveAll(t.path("sandboxes")))
	// The rest goes with the last record.
	_ = os.Remove(t.path("ended"))
	if _ = os.Remove(t.folder); err != nil {
		t.fleet.Log.Error("cannot delete a removed key's files", "error", err)
	}
}

func errRevoked() error { return Refuse(http.StatusUnauthorized, "this key has been removed") }

// Package fleet is the sandboxes of a server: whose they are, how long they live, and what they start from. It knows
// E2B's ideas, and not its wire. In serve/ of the state folder:
//
//	lock                               held by the server
//	keys/                              see package tenant
//	tenants/ID/sandboxes/NAME.json     a sandbox that runs or is paused
//	tenants/ID/ended/NAME.json         one that has ended, until its records go
//	tenants/ID/templates/ID.json       a template or a snapshot, with its builds
//	tenants/ID/files/ID.tar            files that one of those has kept; a layer is in the store of images
//	tenants/ID/uploads/                what builds copy, for a day
package fleet

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/tenant"
)

const version = 1

// Config is what a fleet needs.
type Config struct {
	Manager *sandbox.Manager
	// Program is paddock, which each guest is given.
	Program string
	// First and Flags are for the first key, and FirstSecret, if set, takes the place of its stored one.
	First       tenant.Grant
	Flags       []tenant.Flag
	FirstSecret string
	// Capacity is how many sandboxes can be alive, those in pools included.
	Capacity    int
	KeepRecords time.Duration
	Log         *slog.Logger
	// Single is set in a Pod.
	Single *Single
	// Created and Ended are told of each sandbox that a client gets.
	Created func(key string, warm bool, took time.Duration)
	Ended   func(key, cause string)
}

// Fleet is all tenants' sandboxes.
type Fleet struct {
	Config
	folder  string
	lock    *os.File
	program os.FileInfo
	keys    keyring
	// booting bounds the sandboxes that are being made, which all want a processor.
	booting chan struct{}
	// work counts what must end before the server does. stop ends the chores.
	work sync.WaitGroup
	stop chan struct{}

	// mutex guards the fields below, and those of each Tenant and pool that say so. It is never held for long.
	mutex    sync.Mutex
	boxes    map[string]*Box
	alive    int
	draining bool
}

// Open takes over what an earlier server left, and fills the pools. Only one can have a state folder at a time.
func Open(config Config) (*Fleet, error) {
	f := &Fleet{
		Config: config, folder: tenant.ServeFolder(config.Manager.Store.Folder), boxes: map[string]*Box{},
		booting: make(chan struct{}, 2*runtime.GOMAXPROCS(0)), stop: make(chan struct{}),
	}
	err := os.MkdirAll(f.folder, 0o700)
	if err == nil {
		f.lock, err = files.TryLock(filepath.Join(f.folder, "lock"))
	}
	if errors.Is(err, files.ErrLocked) {
		return nil, fmt.Errorf("another `paddock serve` has %s; stop it, or give this one a PADDOCK_HOME of its own", config.Manager.Store.Folder)
	}
	if err == nil {
		f.program, err = os.Stat(f.Program)
	}
	if err != nil {
		return nil, err
	}
	f.keys.store = tenant.In(config.Manager.Store.Folder)
	return f, nil
}

// Try boots one sandbox as the first key would, so that a mistake in its policy shows now, and not to each client.
func (f *Fleet) Try() error {
	p, err := f.First.Ceiling(f.Manager, f.Flags)
	// An engine's image may be added later.
	if err != nil || p.Isolation == policy.Docker && p.Image == "" {
		return err
	}
	box, err := f.Manager.Create(sandbox.Options{Policy: p, Command: []string{"serve"}, Bare: &sandbox.Bare{Client: "a trial"}})
	if err != nil {
		return err
	}
	for _, warning := range box.Warnings {
		f.Log.Warn(warning)
	}
	for _, name := range []control.Name{control.Memory, control.Pids, control.CPUs} {
		if box.Grades[name] == control.Watched {
			f.Log.Warn("this limit is only watched, and a workload can pass it for a moment", "limit", name, "why", box.WhyWatched(name))
		}
	}
	box.Abort(state.Stopped)
	_, err = box.Close(channel.Exited{}, nil)
	return errors.Join(err, f.retire(box.Record, false))
}

// Start comes when the first key is stored. Its error tells of keys that cannot be used; the others can.
func (f *Fleet) Start() error {
	f.retireLeftovers()
	err := f.loadKeys()
	for _, t := range f.Tenants() {
		for _, name := range t.Key().Warm {
			if _, _, err := t.resolve(name); err != nil {
				f.Log.Warn("a template gets its pool when it is there", "key", t.Key().Name, "error", err)
			}
		}
	}
	f.work.Go(f.doChores)
	return err
}

// doChores does what no request sets off.
func (f *Fleet) doChores() {
	second, hour := time.NewTicker(time.Second), time.NewTicker(time.Hour)
	defer second.Stop()
	defer hour.Stop()
	for f.sweep(); ; {
		for _, t := range f.Tenants() {
			t.tendPools()
		}
		select {
		case <-second.C:
			f.refreshKeys(true)
		case <-hour.C:
			f.sweep()
		case <-f.stop:
			return
		}
	}
}

// Find gives any tenant's sandbox, or nil. It is for requests that bring the sandbox's own token.
func (f *Fleet) Find(id string) *Box {
	f.refreshKeys(false)
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.boxes[id]
}

// Boxes gives all sandboxes that run or are paused.
func (f *Fleet) Boxes() []*Box {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return slices.Collect(maps.Values(f.boxes))
}

// Drain refuses new sandboxes from now on, and empties the pools.
func (f *Fleet) Drain() {
	f.mutex.Lock()
	f.draining = true
	f.mutex.Unlock()
	for _, t := range f.Tenants() {
		t.dropPools(func(*pool) bool { return true })
	}
}

// Draining reports whether Drain has been called.
func (f *Fleet) Draining() bool {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.draining
}

// Close ends every sandbox. Those that were to be paused at their timeout are paused now, and keep their files.
func (f *Fleet) Close() {
	f.Drain()
	close(f.stop)
	for _, t := range f.Tenants() {
		t.cancel()
	}
	var all sync.WaitGroup
	places := make(chan struct{}, cap(f.booting))
	for _, box := range f.Boxes() {
		places <- struct{}{}
		all.Go(func() {
			box.shutDown()
			<-places
		})
	}
	all.Wait()
	f.work.Wait()
	_ = f.lock.Close()
}

// spawn does some work that Close waits for, unless the fleet is draining.
func (f *Fleet) spawn(work func()) bool {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if !f.draining {
		f.work.Go(work)
	}
	return !f.draining
}

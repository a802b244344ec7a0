package fleet

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/tenant"
)

// keyring follows the stored keys, so that a change needs no restart.
type keyring struct {
	store  tenant.Store
	loaded atomic.Pointer[loadedKeys]
	// loading is held while they are read.
	loading sync.Mutex
}

type loadedKeys struct {
	byHash, byID map[string]*Tenant
	// stamp is of their folder, and policies of the files that they name.
	stamp, policies string
}

// stampOf changes when one of some files does. A file that is very new may change again without a sign.
func stampOf(paths ...string) (stamp string) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			stamp += fmt.Sprint(info.ModTime().UnixNano(), info.Size(), time.Since(info.ModTime()) < 20*time.Millisecond, ";")
		}
	}
	return stamp
}

func (l *loadedKeys) policyStamp() string {
	paths := []string{policy.CeilingFile}
	for _, id := range slices.Sorted(maps.Keys(l.byID)) {
		paths = append(paths, l.byID[id].Key().Policy)
	}
	return stampOf(paths...)
}

// Tenants gives all that have a key.
func (f *Fleet) Tenants() []*Tenant {
	if loaded := f.keys.loaded.Load(); loaded != nil {
		return slices.Collect(maps.Values(loaded.byID))
	}
	return nil
}

// Authenticate gives the tenant of a secret. A lookup by hash tells nothing of the secret by its time.
func (f *Fleet) Authenticate(secret string) (*Tenant, error) {
	f.refreshKeys(false)
	if t := f.keys.loaded.Load().byHash[tenant.Hash(secret)]; t != nil && secret != "" {
		return t, nil
	}
	return nil, Refuse(http.StatusUnauthorized, "the API key is missing or unknown; set E2B_API_KEY to one that `paddock serve` or `paddock key` printed")
}

func (f *Fleet) refreshKeys(andPolicies bool) {
	isStale := func() bool {
		if f.Single != nil {
			return false
		}
		loaded := f.keys.loaded.Load()
		return loaded.stamp != stampOf(f.keys.store.Folder) || andPolicies && loaded.policies != loaded.policyStamp()
	}
	if !isStale() {
		return
	}
	f.keys.loading.Lock()
	defer f.keys.loading.Unlock()
	if isStale() {
		if err := f.loadKeys(); err != nil {
			f.Log.Error("cannot load all keys", "error", err)
		}
	}
}

// loadKeys shuts out a key that cannot be read, and deletes only what belongs to one that has surely been removed.
func (f *Fleet) loadKeys() error {
	old := f.keys.loaded.Load()
	now := &loadedKeys{byHash: map[string]*Tenant{}, byID: map[string]*Tenant{}, stamp: stampOf(f.keys.store.Folder)}
	keys, unreadable := f.keys.store.List()
	var failures []error
	for _, key := range keys {
		var flags []tenant.Flag
		if key.Name == tenant.First && f.Single == nil {
			if key.Grant, flags = f.First, f.Flags; f.FirstSecret != "" {
				key.Hash = tenant.Hash(f.FirstSecret)
			}
		}
		var t *Tenant
		if old != nil {
			t = old.byID[key.ID]
		}
		ceiling, err := key.Ceiling(f.Manager, flags)
		if err != nil {
			f.Log.Error("a key gets no new sandboxes until its policy is mended", "key", key.Name, "error", err)
		}
		if t != nil {
			t.update(key, ceiling, err)
		} else if t, err = f.openTenant(key, ceiling, err); err != nil {
			failures = append(failures, fmt.Errorf("the key %s: %w", key.Name, err))
			continue
		}
		now.byID[key.ID], now.byHash[key.Hash] = t, t
	}
	for _, t := range f.Tenants() {
		if id := t.Key().ID; now.byID[id] == nil && unreadable != nil {
			now.byID[id] = t
		} else if now.byID[id] == nil {
			t.revoke()
		}
	}
	now.policies = now.policyStamp()
	f.keys.loaded.Store(now)
	return errors.Join(append(failures, unreadable)...)
}

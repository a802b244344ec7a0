package fleet

import (
	"fmt"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/state"
)

const (
	// A tenant has at most mostPools beside those of Warm, each for poolIdle after its last use.
	mostPools = 8
	poolIdle  = 10 * time.Minute
	// oldestWarm bounds how stale a waiting sandbox's view of the host and of secrets gets.
	oldestWarm = time.Hour
	// refillPause leaves the processors to the first command of the sandbox that was just taken.
	refillPause = 30 * time.Millisecond
	failedPause = time.Minute
)

// pool holds sandboxes that nobody has had. It is one tenant's, since each is made under that tenant's policy.
// The fleet's mutex guards it.
type pool struct {
	key     string
	origin  Origin
	terms   *terms
	ready   []*Run
	used    time.Time
	filling bool
	// next is when it may try again.
	next time.Time
}

// pop gives the oldest, or nil.
func (p *pool) pop() *Run {
	if len(p.ready) == 0 {
		return nil
	}
	oldest := p.ready[0]
	p.ready = slices.Delete(p.ready, 0, 1)
	return oldest
}

func poolKey(o Origin) string { return fmt.Sprint(o.Template, o.Files, o.Size) }

// poolFor needs the fleet's mutex. It can give nil.
func (t *Tenant) poolFor(origin Origin) *pool {
	key, terms := poolKey(origin), t.terms.Load()
	p := t.pools[key]
	if p == nil && terms.key.Pool > 0 && len(t.pools) < mostPools+len(terms.key.Warm) && !t.fleet.draining && !t.revoked {
		p = &pool{key: key, origin: origin, terms: terms}
		t.pools[key] = p
	}
	if p != nil {
		p.used = time.Now()
	}
	return p
}

// takeWarm gives the first waiting run that claim accepts, or nil.
func (t *Tenant) takeWarm(origin Origin, claim func(*Run) bool) *Run {
	for {
		var r *Run
		t.fleet.mutex.Lock()
		p := t.poolFor(origin)
		if p != nil {
			r = p.pop()
		}
		t.fleet.mutex.Unlock()
		if p != nil {
			time.AfterFunc(refillPause, func() { t.fill(p) })
		}
		if r == nil || claim(r) {
			return r
		}
	}
}

func (t *Tenant) fill(p *pool) {
	f := t.fleet
	isShort := func() bool {
		return t.pools[p.key] == p && len(p.ready) < p.terms.key.Pool && time.Now().After(p.next) && f.alive < f.Capacity && !f.draining
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if p.filling || !isShort() {
		return
	}
	p.filling = true
	f.work.Go(func() {
		for goesOn := true; goesOn; {
			r, err := t.boot(t.ctx, p.terms, newID(), p.origin, nil, false)
			if err == nil && p.origin.Setup.Kernel {
				r.warmKernel(t.ctx)
			}
			f.mutex.Lock()
			isWanted := err == nil && t.pools[p.key] == p
			if isWanted {
				p.ready = append(p.ready, r)
			} else if err != nil && isShort() {
				p.next = time.Now().Add(failedPause)
				f.Log.Warn("cannot fill a pool", "key", p.terms.key.Name, "template", p.origin.Template, "error", err)
			}
			p.filling = err == nil && isShort()
			goesOn = p.filling
			f.mutex.Unlock()
			if err == nil && !isWanted {
				r.end(state.Stopped)
			}
		}
	})
}

func (t *Tenant) dropPools(picks func(*pool) bool) {
	t.fleet.mutex.Lock()
	defer t.fleet.mutex.Unlock()
	for key, p := range t.pools {
		if picks(p) {
			delete(t.pools, key)
			for _, r := range p.ready {
				go r.end(state.Stopped)
			}
		}
	}
}

// tendPools fills the pools that are wanted, and drops the rest.
func (t *Tenant) tendPools() {
	f := t.fleet
	for _, name := range t.Key().Warm {
		if origin, _, err := t.resolve(name); err == nil {
			f.mutex.Lock()
			t.poolFor(origin)
			f.mutex.Unlock()
		}
	}
	t.dropPools(func(p *pool) bool { return time.Since(p.used) > poolIdle || p.terms != t.terms.Load() })
	var pools []*pool
	f.mutex.Lock()
	for _, p := range t.pools {
		pools, p.ready = append(pools, p), slices.DeleteFunc(p.ready, func(r *Run) bool {
			isOld := r.IsGone() || time.Since(r.booted) > oldestWarm
			if isOld {
				go r.end(state.Stopped)
			}
			return isOld
		})
	}
	f.mutex.Unlock()
	for _, p := range pools {
		// The operator may have given that name to another image.
		if p.origin.Files.ID == "" {
			if now, _, err := t.resolve(p.origin.Template); err != nil || now.Files != p.origin.Files {
				t.dropPools(func(other *pool) bool { return other == p })
			}
		}
		t.fill(p)
	}
}

// evictOne ends a waiting sandbox of any tenant, and reports whether there was one.
func (f *Fleet) evictOne() bool {
	var victim *Run
	f.mutex.Lock()
	for _, t := range f.Tenants() {
		for _, p := range t.pools {
			if victim == nil && len(p.ready) > 0 {
				victim, p.next = p.pop(), time.Now().Add(time.Second)
			}
		}
	}
	f.mutex.Unlock()
	if victim != nil {
		victim.end(state.Stopped)
	}
	return victim != nil
}

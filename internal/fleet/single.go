package fleet

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/interpreter"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/state"
)

// Single makes a fleet that of a Pod: it has one key and one sandbox, which boots once, and whose files cannot be kept.
type Single struct {
	ID, Template string
	// Limits are those that the Pod was made for.
	Limits                    policy.Limits
	AccessToken, TrafficToken string

	waiting atomic.Pointer[Run]
}

func (s *Single) origin() Origin {
	return Origin{Template: s.Template, Alias: s.Template, Setup: Setup{Kernel: s.Template == interpreter.Template}}
}

// ErrNeedsFiles refuses what would have to keep a sandbox's files without its Pod.
var ErrNeedsFiles = Unsupported("a pause or a resume without the memory on a cluster", "pause it with its memory, or download what you need")

// Prepare boots the Single. The channel is closed when that has ended, and its record is sealed.
func (f *Fleet) Prepare(ctx context.Context) (*Tenant, <-chan struct{}, error) {
	if err := f.loadKeys(); err != nil {
		return nil, nil, err
	}
	t := f.Tenants()[0]
	terms := *t.terms.Load()
	terms.ceiling.Isolation, terms.ceiling.Limits = policy.Pod, f.Single.Limits
	t.terms.Store(&terms)
	if terms.broken != nil {
		return nil, nil, terms.broken
	}
	r, err := t.boot(ctx, &terms, f.Single.ID, f.Single.origin(), nil, true)
	if err != nil {
		return nil, nil, err
	}
	if r.Setup().Kernel {
		go r.warmKernel(t.ctx)
	}
	f.Single.waiting.Store(r)
	return t, r.ended, nil
}

func (s *Single) take(claim func(*Run) bool) (*Run, error) {
	if r := s.waiting.Swap(nil); r != nil && claim(r) {
		return r, nil
	}
	return nil, busy("the sandbox's Pod has ended; try again")
}

// EndSingle ends it, whether it has an owner or not.
func (f *Fleet) EndSingle(cause state.Cause) {
	if r := f.Single.waiting.Swap(nil); r != nil {
		r.end(cause)
	}
	f.Drain()
	for _, box := range f.Boxes() {
		box.end(cause)
	}
}

// Settled is History that waits for an end which is under way, so that a Cause means that the receipt is there. It gives nothing for an unknown id.
func (t *Tenant) Settled(id string) State {
	if box, err := t.Box(id); err == nil {
		box.mutex.Lock()
		s, r := box.state, box.run
		box.mutex.Unlock()
		if s.Cause == "" && !r.IsGone() {
			return s
		}
		for t.fleet.Find(id) != nil {
			time.Sleep(time.Millisecond)
		}
	}
	s, _ := t.History(id)
	return s
}

package fleet

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/interpreter"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/tenant"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// UsualTimeout is how long a sandbox lives unless its client says otherwise.
const UsualTimeout = 5 * time.Minute

// The limits of a wish.
const (
	mostTimeout   = 365 * 24 * time.Hour
	mostMetadata  = 64 << 10
	mostEnv       = 512 << 10
	mostVariables = 1000
	// longestVariable is the kernel's.
	longestVariable = 128 << 10
)

// newID gives a sandbox's name. Whoever knows it reaches the sandbox's public ports, so it cannot be guessed.
func newID() string { return "i" + tenant.RandomHex(12) }

// LongestTimeout is the key's time limit. While its policy has a mistake, each sandbox still has its own.
func (t *Tenant) LongestTimeout() time.Duration {
	p, _ := t.Ceiling()
	return cmp.Or(p.Limits.Timeout, mostTimeout)
}

func (t *Tenant) checkTimeout(timeout time.Duration) error {
	p, _ := t.Ceiling()
	return checkTimeout(p, timeout)
}

func checkTimeout(ceiling policy.Policy, timeout time.Duration) error {
	if most := cmp.Or(ceiling.Limits.Timeout, mostTimeout); timeout < 0 || timeout > most {
		return Invalid("the timeout must be from 0 to %d seconds, which is this key's time limit", most/time.Second)
	}
	return nil
}

func sizeOf(entries map[string]string) (size int) {
	for key, value := range entries {
		size += len(key) + len(value) + 2
	}
	return size
}

// CheckEnv refuses variables that no program could be given.
func CheckEnv(env map[string]string) error {
	for name, value := range env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") || len(name)+len(value)+2 > longestVariable {
			return Invalid("the variable %.40q needs a name without \"=\", no null byte, and at most %s", name, text.Size(longestVariable))
		}
	}
	if sizeOf(env) > mostEnv || len(env) > mostVariables {
		return Invalid("there can be %d variables, with %s in all", mostVariables, text.Size(mostEnv))
	}
	return nil
}

// Check refuses what a sandbox under some ceiling cannot have. It gives the rules for its network, or nil.
func (w Wish) Check(ceiling policy.Policy, timeout time.Duration) (*policy.Egress, error) {
	if sizeOf(w.Metadata) > mostMetadata {
		return nil, Invalid("metadata can have %s in all", text.Size(mostMetadata))
	}
	if w.AutoPauseFiles && ceiling.Isolation == policy.Pod {
		return nil, ErrNeedsFiles
	}
	egress, err := w.Network.within(ceiling.Network)
	return egress, cmp.Or(err, checkTimeout(ceiling, timeout), CheckEnv(w.Env), checkRetention(w.Retention))
}

// Create gives the tenant a sandbox of a template, from a pool if one waits there.
func (t *Tenant) Create(ctx context.Context, template string, size Size, timeout time.Duration, wish Wish) (*Box, error) {
	origin, pooled, err := t.resolve(template)
	if err != nil {
		return nil, err
	}
	wanted := Size{cmp.Or(size.CPUs, origin.Size.CPUs), cmp.Or(size.MemoryMB, origin.Size.MemoryMB)}
	pooled, origin.Size = pooled && wanted == origin.Size, wanted
	box, err := t.create(ctx, origin, pooled, timeout, wish)
	if err == nil {
		t.noteSpawn(origin.Template)
	}
	return box, err
}

func (t *Tenant) create(ctx context.Context, origin Origin, pooled bool, timeout time.Duration, wish Wish) (*Box, error) {
	began, f := time.Now(), t.fleet
	ceiling, err := t.Ceiling()
	if err != nil {
		return nil, err
	}
	egress, err := wish.Check(ceiling, timeout)
	if err != nil {
		return nil, err
	}
	if err := t.reserve(); err != nil {
		return nil, err
	}
	var r *Run
	claim, access, traffic := func(r *Run) bool { return r.own(wish.Env, t.unreserve) }, tenant.RandomHex(32), tenant.RandomHex(32)
	if single := f.Single; single != nil {
		if r, err = single.take(claim); err != nil {
			t.unreserve()
			return nil, err
		}
		access, traffic = single.AccessToken, single.TrafficToken
	} else if pooled && (egress == nil || origin.Setup.Start == "" && origin.Setup.Ready == "") {
		// A start command must not have run with more of the network than this client allows.
		r = t.takeWarm(origin, claim)
	}
	warm := r != nil
	if warm {
		r.Narrow(egress)
	} else if r, err = t.bootFor(ctx, newID(), origin, egress, wish.Env); err != nil {
		return nil, err
	}
	b := &Box{ID: r.Name, Tenant: t, state: State{
		ID: r.Name, Started: time.Now(), Origin: origin, Wish: wish, AccessToken: access, TrafficToken: traffic,
	}}
	b.changing.Lock()
	defer b.changing.Unlock()
	b.mutex.Lock()
	err = b.wake(r, timeout)
	b.mutex.Unlock()
	if err = cmp.Or(err, f.enlist(b)); err != nil {
		b.finish(state.Failed)
		return nil, err
	}
	f.Log.Info("sandbox created", "key", t.Key().Name, "sandbox", b.ID, "run", r.Record.ID, "template", origin.Template, "warm", warm)
	f.Created(t.Key().Name, warm, time.Since(began))
	return b, nil
}

// bootFor boots a run into a place that has been reserved, and frees that place if it fails.
func (t *Tenant) bootFor(ctx context.Context, name string, origin Origin, egress *policy.Egress, env map[string]string) (*Run, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	r, err := t.boot(ctx, t.terms.Load(), name, origin, egress, true)
	if err == nil && !r.own(env, t.unreserve) {
		<-r.ended
		err = conflict("the sandbox ended as it started, by its %s", r.outcome.Cause)
	}
	if err != nil {
		t.unreserve()
		return nil, err
	}
	if origin.Setup.Kernel {
		go r.warmKernel(context.Background())
	}
	return r, nil
}

// warmKernel leaves it to the first run to tell of a failure.
func (r *Run) warmKernel(ctx context.Context) {
	if kernel, err := r.Interpreter.Default(interpreter.Python); err == nil {
		_ = kernel.Warm(ctx)
	}
}

func (f *Fleet) enlist(b *Box) error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	switch {
	case b.Tenant.revoked:
		return errRevoked()
	case f.draining:
		return errDraining()
	}
	f.boxes[b.ID] = b
	return nil
}

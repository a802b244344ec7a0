package fleet

import (
	"cmp"
	"context"
	"time"

	"github.com/paddock-sandbox/paddock/internal/state"
)

// Pause is what a paused sandbox has. Its files are always on the disk. Its processes are only stopped, and so do not outlive the server.
type Pause struct {
	Time  time.Time `json:"time"`
	Files Files     `json:"files"`
	// FilesOnly says that the client did not want the memory, and HasMemory that it is still there.
	FilesOnly bool `json:"files_only,omitempty"`
	HasMemory bool `json:"-"`
}

func (p Pause) withoutMemory() *Pause {
	p.HasMemory = false
	return &p
}

// Expires gives when a paused sandbox will be deleted, or zero.
func (s State) Expires() time.Time {
	if s.Paused == nil || s.Retention == 0 {
		return time.Time{}
	}
	return s.Paused.Time.Add(time.Duration(s.Retention) * time.Second)
}

func checkRetention(seconds int64) error {
	const least, most = 3600, 100 * 366 * 24 * 3600
	if seconds != 0 && (seconds < least || seconds > most) {
		return Invalid("pausedRetentionSeconds is from an hour to 100 years, or null")
	}
	return nil
}

// SetRetention takes zero for none.
func (b *Box) SetRetention(seconds int64) error {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.state.Cause != "" {
		return NotFound("sandbox", b.ID)
	}
	if err := checkRetention(seconds); err != nil {
		return err
	}
	if b.state.Retention = seconds; b.state.Paused != nil {
		b.setTimer(b.state.Expires())
	}
	return b.save()
}

// Pause keeps the files, and either stops the processes or ends them.
func (b *Box) Pause(ctx context.Context, withMemory bool) error {
	b.changing.Lock()
	defer b.changing.Unlock()
	if s := b.State(); s.Paused != nil && s.Cause == "" {
		return conflict("the sandbox %q is paused already", b.ID)
	}
	return b.pause(ctx, withMemory)
}

// holdRequests needs changing. It has new requests wait until release is called.
func (b *Box) holdRequests() (r *Run, release func(), err error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if err := b.checkRunning(); err != nil {
		return nil, nil, err
	}
	b.keeping = make(chan struct{})
	return b.run, func() {
		b.mutex.Lock()
		defer b.mutex.Unlock()
		close(b.keeping)
		b.keeping = nil
	}, nil
}

// keep leaves the run's commands stopped.
func (b *Box) keep(ctx context.Context, r *Run) (Files, error) {
	if b.Tenant.fleet.Single != nil {
		// They stay in the Pod.
		return Files{}, nil
	}
	// A guest that packs its own files can take for ever.
	const patience = 10 * time.Minute
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	kept, err := b.Tenant.keep(ctx, r)
	if r.IsGone() {
		// Its files were being cleared meanwhile.
		b.Tenant.drop(kept)
		return Files{}, NotFound("sandbox", b.ID)
	}
	return kept, err
}

func (b *Box) thaw(r *Run) {
	if err := r.Thaw(); err != nil && !r.EndsSoon() {
		b.Tenant.fleet.Log.Error("a sandbox's commands may still be stopped", "sandbox", b.ID, "error", err)
	}
}

// pause needs changing. After an error the sandbox runs on.
func (b *Box) pause(ctx context.Context, withMemory bool) error {
	if !withMemory && b.Tenant.fleet.Single != nil {
		return ErrNeedsFiles
	}
	r, release, err := b.holdRequests()
	if err != nil {
		return err
	}
	defer release()
	// First, so that no request under way is told of a success that is not kept.
	b.mutex.Lock()
	b.sleep()
	b.mutex.Unlock()
	// The time limit must not end it in the middle. If this fails, its End still does.
	r.RestartClock()
	kept, err := b.keep(ctx, r)
	b.mutex.Lock()
	if err == nil {
		b.state.Paused = &Pause{Time: time.Now(), Files: kept, FilesOnly: !withMemory, HasMemory: true}
		err = b.save()
	}
	if err == nil {
		b.setTimer(b.state.Expires())
	} else if b.state.Paused = nil; !r.IsGone() {
		b.awake, b.sleep = context.WithCancel(context.Background())
	}
	b.mutex.Unlock()
	switch {
	case err != nil:
		b.thaw(r)
		b.Tenant.drop(kept)
		return err
	case withMemory:
		r.Freeze()
	default:
		b.dropMemory()
	}
	b.Tenant.fleet.Log.Info("sandbox paused", "key", b.Tenant.Key().Name, "sandbox", b.ID, "memory", withMemory, "bytes", kept.Size)
	return nil
}

// dropMemory needs changing. It ends the run of a paused sandbox.
func (b *Box) dropMemory() {
	b.mutex.Lock()
	r := b.run
	if b.run = nil; b.state.Paused != nil {
		b.state.Paused = b.state.Paused.withoutMemory()
	}
	b.mutex.Unlock()
	if r != nil {
		r.end(state.Stopped)
	}
}

// Connect has the sandbox run for at least some time from now, and reports whether it had to be resumed. A new size needs a new boot.
func (b *Box) Connect(ctx context.Context, timeout time.Duration, withMemory bool, size Size) (resumed bool, err error) {
	if err := b.Tenant.checkTimeout(timeout); err != nil {
		return false, err
	}
	b.changing.Lock()
	defer b.changing.Unlock()
	b.mutex.Lock()
	s, r := b.state, b.run
	if end := time.Now().Add(timeout); s.Cause == "" && s.Paused == nil && end.After(s.End) {
		b.setEnd(end)
	}
	b.mutex.Unlock()
	resized := size.CPUs != 0 && size.CPUs != s.Limits.CPUs || size.MemoryMB != 0 && size.MemoryMB<<20 != s.Limits.Memory
	switch {
	case s.Cause != "":
		return false, NotFound("sandbox", b.ID)
	case resized && (s.Paused == nil || r != nil && withMemory):
		return false, Unsupported("changing the size of a sandbox whose processes live", "pause it, and connect without its memory")
	case s.Paused == nil:
		return false, nil
	case !s.AutoPause && b.Tenant.fleet.isDraining():
		// It would give its kept files up, and then be ended.
		return false, errDraining()
	case r != nil && withMemory && r.RestartClock() && r.Thaw() == nil && !r.IsGone():
	default:
		s.Origin.Size = Size{cmp.Or(size.CPUs, s.Origin.Size.CPUs), cmp.Or(size.MemoryMB, s.Origin.Size.MemoryMB)}
		if r, err = b.reboot(ctx, s); err != nil {
			return false, err
		}
	}
	b.mutex.Lock()
	b.state.Origin.Size = s.Origin.Size
	err = b.wake(r, timeout)
	b.mutex.Unlock()
	if err != nil {
		b.Tenant.fleet.Log.Error("cannot note that a sandbox runs", "sandbox", b.ID, "error", err)
	}
	b.Tenant.drop(s.Paused.Files)
	b.Tenant.fleet.Log.Info("sandbox resumed", "key", b.Tenant.Key().Name, "sandbox", b.ID, "run", r.Record.ID)
	return true, nil
}

func (b *Box) reboot(ctx context.Context, s State) (*Run, error) {
	t := b.Tenant
	if t.fleet.Single != nil {
		return nil, ErrNeedsFiles
	}
	// The ceiling may have shrunk since, and then holds by itself.
	egress, err := s.Network.egress()
	if err == nil {
		_, err = Within(t.terms.Load().ceiling, s.Origin.Size)
	}
	if err != nil {
		return nil, err
	}
	b.dropMemory()
	if err := t.reserve(); err != nil {
		return nil, err
	}
	s.Origin.Files, s.Origin.resumes = s.Paused.Files, true
	return t.bootFor(ctx, b.ID, s.Origin, egress, s.Env)
}

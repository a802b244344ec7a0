package fleet

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/state"
)

// State is all that is known of a sandbox, and is what is stored. Its maps and lists are never changed in place.
type State struct {
	Version int       `json:"version"`
	ID      string    `json:"id"`
	Started time.Time `json:"started"`
	// End is when it will be killed or paused.
	End time.Time `json:"end"`
	Origin
	Wish
	// AccessToken opens its commands and files, and TrafficToken its ports.
	AccessToken  string `json:"access_token,omitempty"`
	TrafficToken string `json:"traffic_token,omitempty"`
	Limits       Limits `json:"limits"`
	Isolation    string `json:"isolation,omitempty"`
	// Runs are the ids by which Paddock's own commands know each of its boots.
	Runs   []string `json:"runs"`
	Paused *Pause   `json:"paused,omitempty"`
	// Cause is set when it has ended.
	Cause state.Cause `json:"cause,omitempty"`
}

// Wish is what a client asks of a sandbox.
type Wish struct {
	Metadata map[string]string `json:"metadata,omitempty"`
	Env      map[string]string `json:"env,omitempty"`
	Network  Network           `json:"network"`
	// AutoPause has it paused at its End, and AutoResume woken by any request.
	AutoPause      bool `json:"auto_pause,omitempty"`
	AutoPauseFiles bool `json:"auto_pause_files,omitempty"`
	AutoResume     bool `json:"auto_resume,omitempty"`
	// Retention is how many seconds it is kept while paused. Zero is for ever.
	Retention int64 `json:"retention,omitempty"`
}

// Limits are what a sandbox has got.
type Limits struct {
	CPUs   int64 `json:"cpus"`
	Memory int64 `json:"memory"`
	Disk   int64 `json:"disk"`
}

// Box is a sandbox as its client knows it, which outlasts a pause.
type Box struct {
	ID     string
	Tenant *Tenant
	// changing is held while it is paused, resumed, kept or ended, which can take long.
	changing sync.Mutex

	// mutex guards the fields below. run is nil for one that is paused without its memory.
	mutex sync.Mutex
	state State
	run   *Run
	// awake ends when it stops running.
	awake context.Context
	sleep context.CancelFunc
	// keeping is set while its files are being kept, and is then closed.
	keeping chan struct{}
	// longest is the End that the policy's time limit allows. timer is for the End, or for the retention.
	longest time.Time
	timer   *time.Timer
}

// State gives a copy.
func (b *Box) State() State {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.state
}

func (b *Box) file() string { return b.Tenant.path("sandboxes", b.ID+".json") }

// save needs the mutex. Only a paused sandbox outlives the server, and is worth the wait for the disk.
func (b *Box) save() error {
	b.state.Version = version
	return files.SaveJSON(b.file(), b.state, files.Durability(b.state.Paused != nil))
}

// Running gives the run, and a context that ends when it stops. It wakes a paused sandbox that has asked for that.
func (b *Box) Running(ctx context.Context, mayWake bool) (*Run, context.Context, error) {
	for {
		b.mutex.Lock()
		s, r, awake, keeping, err := b.state, b.run, b.awake, b.keeping, b.checkRunning()
		b.mutex.Unlock()
		switch {
		case keeping != nil:
			// What a request wrote now might not be kept.
			select {
			case <-keeping:
			case <-ctx.Done():
				return nil, nil, ctx.Err()
			}
		case mayWake && s.Cause == "" && s.Paused != nil && s.AutoResume && !s.Paused.FilesOnly:
			if _, err := b.Connect(ctx, min(UsualTimeout, b.Tenant.LongestTimeout()), true, Size{}); err != nil {
				return nil, nil, err
			}
			mayWake = false
		default:
			return r, awake, err
		}
	}
}

// checkRunning needs the mutex.
func (b *Box) checkRunning() error {
	switch {
	case b.state.Cause != "":
		return NotFound("sandbox", b.ID)
	case b.state.Paused != nil:
		return Refuse(http.StatusNotFound, "the sandbox %q was not found among those that run; it is paused, and connect resumes it", b.ID)
	}
	return nil
}

// wake needs the mutex.
func (b *Box) wake(r *Run, timeout time.Duration) error {
	if r != b.run {
		limits := r.Policy().Limits
		b.run, b.state.Runs, b.state.Limits = r, append(slices.Clone(b.state.Runs), r.Record.ID), Limits{(limits.MilliCPUs + 999) / 1000, limits.Memory, limits.Disk}
		b.state.Isolation = r.Isolation
		go b.mourn(r)
	}
	// A little before the limit, which would not pause.
	limit := cmp.Or(r.Policy().Limits.Timeout, mostTimeout)
	b.longest, b.state.Paused = time.Now().Add(limit-min(limit/100, time.Minute)), nil
	b.awake, b.sleep = context.WithCancel(context.Background())
	b.setEnd(time.Now().Add(timeout))
	err := b.save()
	if err != nil {
		// It must not go on naming the files of a pause.
		_ = os.Remove(b.file())
	}
	return err
}

// setEnd needs the mutex.
func (b *Box) setEnd(end time.Time) {
	if b.state.End = end; end.After(b.longest) {
		b.state.End = b.longest
	}
	b.setTimer(b.state.End)
}

// setTimer needs the mutex. A zero time stops it.
func (b *Box) setTimer(at time.Time) {
	if b.timer != nil {
		b.timer.Stop()
	}
	if !at.IsZero() {
		b.timer = time.AfterFunc(time.Until(at), func() { b.Tenant.fleet.spawn(b.expire) })
	}
}

func (b *Box) expire() {
	b.changing.Lock()
	defer b.changing.Unlock()
	timeout := state.Cause(control.Timeout)
	switch s := b.State(); {
	case s.Cause != "":
	case s.Paused != nil:
		if expires := s.Expires(); !expires.IsZero() && !time.Now().Before(expires) {
			b.finish(timeout)
		}
	case time.Now().Before(s.End):
	case !s.AutoPause:
		b.finish(timeout)
	default:
		if err := b.pause(context.Background(), !s.AutoPauseFiles); err != nil {
			b.Tenant.fleet.Log.Error("a sandbox could not be paused at its timeout, and is killed", "sandbox", b.ID, "error", err)
			b.finish(timeout)
		}
	}
}

// SetTimeout has the sandbox end some time from now.
func (b *Box) SetTimeout(timeout time.Duration) error {
	if err := b.Tenant.checkTimeout(timeout); err != nil {
		return err
	}
	// Or else a pause under way would undo it.
	b.changing.Lock()
	defer b.changing.Unlock()
	b.mutex.Lock()
	defer b.mutex.Unlock()
	err := b.checkRunning()
	if err == nil {
		b.setEnd(time.Now().Add(timeout))
	}
	return err
}

// mourn sees to a run that has died of a limit, a flag or `paddock stop`.
func (b *Box) mourn(r *Run) {
	<-r.Gone()
	b.mutex.Lock()
	if b.run == r {
		b.sleep()
	}
	b.mutex.Unlock()
	<-r.ended
	b.changing.Lock()
	defer b.changing.Unlock()
	b.mutex.Lock()
	isCurrent, isPaused := b.run == r, b.state.Paused != nil && b.Tenant.fleet.Single == nil
	if isCurrent && isPaused {
		b.run, b.state.Paused = nil, b.state.Paused.withoutMemory()
	}
	b.mutex.Unlock()
	if isCurrent && !isPaused {
		b.finish(r.outcome.Cause)
	}
}

// Kill ends a sandbox, paused or not, and reports whether it was still there.
func (b *Box) Kill() bool { return b.end(state.Stopped) }

func (b *Box) end(cause state.Cause) bool {
	b.mutex.Lock()
	wasThere, r := b.state.Cause == "", b.run
	b.mutex.Unlock()
	// First, so that a pause under way does not hold this up.
	if r != nil {
		r.Abort(cause)
	}
	b.changing.Lock()
	defer b.changing.Unlock()
	b.finish(cause)
	return wasThere
}

// finish needs changing.
func (b *Box) finish(cause state.Cause) {
	t, f := b.Tenant, b.Tenant.fleet
	b.mutex.Lock()
	if b.state.Cause != "" {
		b.mutex.Unlock()
		return
	}
	r, paused := b.run, b.state.Paused
	b.state.Cause, b.run = cause, nil
	b.setTimer(time.Time{})
	b.sleep()
	b.mutex.Unlock()
	if r != nil {
		r.end(cause)
	}
	if err := t.noteEnded(b.State()); err != nil {
		f.Log.Error("cannot note a sandbox's end", "sandbox", b.ID, "error", err)
	}
	if paused != nil {
		t.drop(paused.Files)
	}
	f.mutex.Lock()
	delete(f.boxes, b.ID)
	f.mutex.Unlock()
	f.Log.Info("sandbox ended", "key", t.Key().Name, "sandbox", b.ID, "cause", cause)
	f.Ended(t.Key().Name, string(cause))
}

func (t *Tenant) noteEnded(s State) error {
	err := t.endings.Note(s, time.Now())
	// Even so: on a full disk, a killed sandbox must not come back.
	_ = os.Remove(t.path("sandboxes", s.ID+".json"))
	return err
}

func (b *Box) shutDown() {
	b.changing.Lock()
	defer b.changing.Unlock()
	if s := b.State(); s.Cause == "" && s.Paused == nil && s.AutoPause {
		if err := b.pause(context.Background(), !s.AutoPauseFiles); err != nil {
			b.Tenant.fleet.Log.Error("a sandbox could not be paused at the shutdown", "sandbox", b.ID, "error", err)
		}
	}
	if b.State().Paused == nil {
		b.finish(state.Stopped)
	}
	b.dropMemory()
}

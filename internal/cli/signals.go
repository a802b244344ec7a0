package cli

import (
	"os"
	"os/signal"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/stdio"
)

// signalRouter passes this process's signals on to a command. Before there is one, and after,
// they have their usual effect: dying loses nothing, and the next command clears up.
type signalRouter struct {
	// caught is closed when every signal comes to the router.
	caught chan struct{}
	// mutex guards target. It is held from hold to release.
	mutex  sync.Mutex
	target func(unix.Signal)
}

func catchSignals() *signalRouter {
	r := &signalRouter{caught: make(chan struct{}), target: usualEffect}
	// In the background, since it takes half a millisecond.
	go func() {
		signals := make(chan os.Signal, 16)
		for _, s := range []os.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGHUP, unix.SIGUSR1, unix.SIGUSR2, unix.SIGTSTP} {
			// What nohup has us ignore stays ignored.
			if s != unix.SIGHUP || !signal.Ignored(s) {
				signal.Notify(signals, s)
			}
		}
		// A closed output must reach the command as its own broken pipe, and not end the supervisor.
		signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)
		close(r.caught)
		for s := range signals {
			r.mutex.Lock()
			target := r.target
			r.mutex.Unlock()
			target(s.(unix.Signal))
		}
	}()
	return r
}

// hold makes signals wait until release.
func (r *signalRouter) hold() {
	<-r.caught
	r.mutex.Lock()
}

func (r *signalRouter) release(target func(unix.Signal)) {
	r.target = target
	r.mutex.Unlock()
}

func usualEffect(s unix.Signal) {
	if ends(s) || s == unix.SIGINT {
		signal.Reset(s)
		_ = unix.Kill(os.Getpid(), s)
	}
}

func ends(s unix.Signal) bool { return s == unix.SIGTERM || s == unix.SIGHUP }

// toSandbox is the target for a command in a sandbox that we supervise.
func toSandbox(process *channel.Process, relay *stdio.Relay, box *sandbox.Sandbox) func(unix.Signal) {
	return func(s unix.Signal) {
		switch {
		case ends(s):
			box.Stop(state.Signalled, s)
		case s == unix.SIGTSTP:
			// Nobody watches the limits while we are suspended.
			box.WhilePaused(func() { relay.WhileSuspended(suspend) })
		default:
			process.Control(channel.Control{Signal: s})
		}
	}
}

// suspend stops this process, and returns when it has been continued.
func suspend() {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, unix.SIGCONT)
	defer signal.Stop(continued)
	_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
	<-continued
}

func (r *signalRouter) finish() {
	r.hold()
	r.release(usualEffect)
}

// finishRelay gives the terminal back before a signal can end us, unless a reader that has
// stalled keeps that from happening.
func (r *signalRouter) finishRelay(relay *stdio.Relay, exited channel.Exited, failure error) error {
	defer r.finish()
	defer time.AfterFunc(time.Second, r.finish).Stop()
	return relay.Finish(failure != nil || exited.Signal != 0)
}

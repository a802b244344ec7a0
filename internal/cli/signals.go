package cli

import (
	"os"
	"os/signal"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/stdio"
)

// signalRouter passes this process's signals on to a command. Those that come before there is
// one wait; those that come after it have their usual effect.
type signalRouter struct {
	signals chan os.Signal
	// caught is closed when no signal can end us any more, and ready when there is a target.
	caught, ready chan struct{}
	target        atomic.Pointer[func(unix.Signal)]
}

func catchSignals() *signalRouter {
	r := &signalRouter{signals: make(chan os.Signal, 16), caught: make(chan struct{}), ready: make(chan struct{})}
	// In the background, since it takes half a millisecond. Until then, dying is safe.
	go func() {
		for _, s := range []os.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGHUP, unix.SIGUSR1, unix.SIGUSR2, unix.SIGTSTP} {
			// What nohup has us ignore stays ignored.
			if s != unix.SIGHUP || !signal.Ignored(s) {
				signal.Notify(r.signals, s)
			}
		}
		// A closed output must reach the command as its own broken pipe, and not end the supervisor.
		signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)
		close(r.caught)
		<-r.ready
		for s := range r.signals {
			(*r.target.Load())(s.(unix.Signal))
		}
	}()
	return r
}

func (r *signalRouter) set(target func(unix.Signal)) {
	if r.target.Swap(&target) == nil {
		close(r.ready)
	}
}

func ends(s unix.Signal) bool { return s == unix.SIGTERM || s == unix.SIGHUP }

// route is for a command in a sandbox that we supervise.
func (r *signalRouter) route(process *channel.Process, relay *stdio.Relay, box *sandbox.Sandbox) {
	r.set(func(s unix.Signal) {
		switch {
		case ends(s):
			box.Stop(state.Signalled, s)
		case s == unix.SIGTSTP:
			// Nobody watches the limits while we are suspended.
			box.WhilePaused(func() { relay.WhileSuspended(suspend) })
		default:
			process.Control(channel.Control{Signal: s})
		}
	})
}

// suspend stops this process, and returns when it has been continued.
func suspend() {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, unix.SIGCONT)
	defer signal.Stop(continued)
	_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
	<-continued
}

// finish gives signals their usual effect again. Dying now loses nothing.
func (r *signalRouter) finish() {
	r.set(func(s unix.Signal) {
		if ends(s) || s == unix.SIGINT {
			signal.Reset(s)
			_ = unix.Kill(os.Getpid(), s)
		}
	})
}

// finishAfter lets restore give the terminal back before a signal can end us, unless a reader
// that has stalled keeps it from returning.
func (r *signalRouter) finishAfter(restore func()) {
	timer := time.AfterFunc(time.Second, r.finish)
	defer timer.Stop()
	restore()
	r.finish()
}

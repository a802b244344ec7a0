// Package guest is process 1 of a sandbox: it runs commands for the supervisor, gives them
// terminals, hands their connections over, and reaps what they leave behind. It is the same under
// every isolation, which calls New and NewNetwork, builds the surroundings, and then calls Serve.
package guest

import (
	"errors"
	"os"
	"os/signal"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/seccomp"
)

// Confinement is what the guest imposes on every command.
type Confinement struct {
	Filter seccomp.Options
	// ResourceLimits are set as both the soft and the hard limit.
	ResourceLimits map[int]uint64
	Umask          int
	// Cgroups are open files that move whoever writes "0" to them into the limited cgroups. They travel beside a message.
	Cgroups []*os.File
}

// Guest runs commands.
type Guest struct {
	// spare holds the process for the first command.
	spare       chan *confined
	confinement Confinement
	filter      seccomp.Program
	// born wakes the reaper when there is a child again.
	born    chan struct{}
	network *Network

	// mutex guards waiting. It is held across a fork, so that an exit cannot be reaped
	// before there is somebody to tell.
	mutex   sync.Mutex
	waiting map[int]chan<- unix.WaitStatus
}

// New starts confining the process for the first command. The kernel takes over a millisecond to
// compile its filter, and can do that while the caller builds the surroundings. That process
// exists when New returns, so a pivot_root afterwards moves it too.
func New(confinement Confinement) (*Guest, error) {
	// Commands have our user id. This keeps them out of our memory and descriptors.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return nil, os.NewSyscallError("prctl", err)
	}
	g := &Guest{
		confinement: confinement, filter: seccomp.Build(confinement.Filter),
		spare: make(chan *confined, 1), born: make(chan struct{}, 1), waiting: map[int]chan<- unix.WaitStatus{},
	}
	first, err := g.confine()
	if err != nil {
		return nil, err
	}
	g.spare <- first
	go g.reap()
	return g, nil
}

// Serve runs commands until the supervisor hangs up. The caller must then exit.
func (g *Guest) Serve(link channel.Channel, network *Network) {
	g.network = network
	network.serve(link)
	// The kernel spares process 1 the signals that it does not handle, but Go handles these by exiting.
	signal.Ignore(unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGABRT,
		unix.SIGILL, unix.SIGTRAP, unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV, unix.SIGSTKFLT, unix.SIGSYS)
	for {
		conversation, err := link.Accept()
		if err != nil {
			return
		}
		go g.converse(conversation)
	}
}

func (g *Guest) reap() {
	for {
		// This only waits. The reaping is done under the mutex.
		if err := unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT|unix.WALL, nil); errors.Is(err, unix.ECHILD) {
			<-g.born
		}
		g.mutex.Lock()
		for {
			var status unix.WaitStatus
			pid, _ := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, nil)
			if pid <= 0 {
				break
			}
			if status.Stopped() {
				// It asked its parent to trace it, and would stay stopped for good.
				_, _, _ = unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_DETACH, uintptr(pid), 0, 0, 0, 0)
			} else if waiter, ok := g.waiting[pid]; ok {
				waiter <- status
				delete(g.waiting, pid)
			}
		}
		g.mutex.Unlock()
	}
}

func (g *Guest) converse(conversation channel.Conversation) {
	defer conversation.Close()
	var request channel.Request
	if _, err := conversation.Receive(&request); err != nil {
		return
	}
	if request.Command == nil {
		g.network.answer(conversation, request)
		return
	}
	process, failure := g.start(*request.Command)
	if failure != nil {
		_ = conversation.Send(channel.Started{Failure: failure})
		return
	}
	defer process.release()
	_ = conversation.Send(channel.Started{}, process.stdio.hostEnds...)
	go channel.Steer(conversation, process.control)
	exited := process.wait()
	g.network.flush()
	_ = conversation.Send(exited)
}

// Package guest is process 1 of a sandbox: it runs commands for the supervisor, gives them
// terminals, stops each exec for a ruling, hands their connections over,
// and reaps what they leave behind. It is the same under
// every isolation, which calls New and NewNetwork, builds the surroundings, and then calls Serve.
package guest

import (
	"os"
	"os/signal"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/seccomp"
)

// Confinement is what the guest imposes on every command.
type Confinement struct {
	Filter seccomp.Options
	Gate   channel.Gate
	// ResourceLimits are set as both the soft and the hard limit.
	ResourceLimits map[int]uint64
	Umask          int
	// User, if set, is whom commands become. They keep only Capabilities.
	User         *files.Owner
	Capabilities []int
	// NoNamespaces says that commands cannot be given a cgroup namespace.
	NoNamespaces bool
	// SharesMemoryLimit says that process 1 is within the commands' limit, and must be the last to be killed for it.
	SharesMemoryLimit bool
	// Powerless says that process 1 has no capability, and so cannot trace what is not dumpable, as its own memory is.
	Powerless bool
	// Linger is how long commands go on when the supervisor has hung up.
	Linger time.Duration
	// Cgroups are open files that move whoever writes "0" to them into the limited cgroups. They travel beside a message.
	Cgroups []*os.File

	keeper Keeper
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
	rulings *rulings
	// follower is set on gVisor only.
	follower *follower
	// foretold has, by process, what a Powerless guest is about to run.
	foretold sync.Map
	// running counts the commands that Serve waits for.
	running sync.WaitGroup

	// mutex guards the fields below. It is held across a fork, so that an exit cannot be reaped
	// before there is somebody to tell.
	mutex   sync.Mutex
	waiting map[int]chan<- unix.WaitStatus
	seized  []*seizure
	ending  bool
}

// New starts confining the process for the first command. The kernel takes over a millisecond to
// compile its filter, and can do that while the caller builds the surroundings. That process
// exists when New returns, so a pivot_root afterwards moves it too.
func New(confinement Confinement) (*Guest, error) {
	// Commands have our user id. This keeps them out of our memory and descriptors.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return nil, os.NewSyscallError("prctl", err)
	}
	confinement.Filter.Trace, confinement.Filter.KeepDumpable = confinement.Gate.Trace, confinement.Powerless
	g := newGuest(confinement, seccomp.Build(confinement.Filter))
	if confinement.keeper != nil {
		g.filter = append(confinement.keeper.Filter(), g.filter...)
	}
	return g, g.begin(g.reap)
}

func newGuest(confinement Confinement, filter seccomp.Program) *Guest {
	return &Guest{
		confinement: confinement, filter: filter,
		spare: make(chan *confined, 1), born: make(chan struct{}, 1),
		waiting: map[int]chan<- unix.WaitStatus{},
	}
}

func (g *Guest) begin(reap func()) error {
	first, err := g.confine()
	if err == nil {
		g.spare <- first
		go reap()
	}
	return err
}

// NewKept is New for a guest that has no namespaces.
func NewKept(confinement Confinement, keeper Keeper) (*Guest, error) {
	confinement.keeper, confinement.NoNamespaces = keeper, true
	return New(confinement)
}

// Serve runs commands until the supervisor hangs up. The caller must then exit.
func (g *Guest) Serve(link channel.Channel, network *Network) {
	g.network, g.rulings = network, newRulings(link, g.confinement.Gate)
	first := <-g.spare
	g.spare <- first
	// While the supervisor checks our work, get ready for the first exec. Its start reports any failure.
	go func() {
		_ = first.listen()
		if conversation, err := g.rulings.open(); err == nil {
			g.rulings.keep(conversation)
		}
	}()
	network.serve(link)
	// The kernel spares process 1 the signals that it does not handle, but Go handles these by exiting.
	signal.Ignore(unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGABRT,
		unix.SIGILL, unix.SIGTRAP, unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV, unix.SIGSTKFLT, unix.SIGSYS)
	for {
		conversation, err := link.Accept()
		if err != nil {
			g.running.Wait()
			return
		}
		if g.confinement.Linger == 0 {
			go g.converse(conversation)
		} else {
			g.running.Go(func() { g.converse(conversation) })
		}
	}
}

func (g *Guest) converse(conversation channel.Conversation) {
	defer conversation.Close()
	var request channel.Request
	if _, err := conversation.Receive(&request); err != nil {
		return
	}
	if request.Client != 0 {
		_ = conversation.Send(lineageOf(clientAt(request.Client)))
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
	_ = conversation.Send(channel.Started{PID: process.pid}, process.stdio.hostEnds...)
	go channel.Steer(conversation, func(control channel.Control) {
		if control.Kill {
			time.Sleep(g.confinement.Linger)
		}
		process.control(control)
	})
	exited := process.wait()
	g.network.flush()
	_ = conversation.Send(exited)
}

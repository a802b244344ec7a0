package gvisor

import (
	"cmp"
	"errors"
	"io"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/guest"
	"github.com/paddock-sandbox/paddock/internal/isolation/remote"
	"github.com/paddock-sandbox/paddock/internal/limits"
)

// initWord is the argument by which Paddock's program knows that it is gVisor's process 1.
const initWord = "gvisor-init"

// runsc runs as root of a user namespace with one id, so to gVisor all that the guest owns is root's. Commands
// are therefore that user, under their usual id in a namespace of gVisor's, and process 1 becomes another.
const ownID = 1 << 16

// ownCapabilities are process 1's. They count only in gVisor.
const ownCapabilities = `CAP_CHOWN CAP_DAC_OVERRIDE CAP_FOWNER CAP_FSETID CAP_KILL CAP_SETGID CAP_SETUID CAP_SETPCAP CAP_SETFCAP
	CAP_NET_BIND_SERVICE CAP_NET_ADMIN CAP_NET_RAW CAP_SYS_CHROOT CAP_SYS_PTRACE CAP_SYS_ADMIN CAP_SYS_RESOURCE`

// setup is the supervisor's first message.
type setup struct {
	Confinement guest.Confinement
	MostTasks   int
	// User is whom commands take themselves for.
	User files.Owner
}

// IsInit reports whether this process was started as gVisor's process 1.
func IsInit() bool {
	return len(os.Args) == 2 && os.Args[1] == initWord && os.Getpid() == 1
}

// Init is the whole life of process 1.
func Init() error {
	// First, while there are few threads.
	setApartErr := setApart()
	var s setup
	host, err := remote.Answer(standardStreams(), &s)
	if err != nil {
		return err
	}
	var w remote.Workings
	if err = setApartErr; err == nil {
		w, err = s.carryOut(host.Channel())
	}
	if err != nil {
		host.Fail(err)
		return nil
	}
	// It boots with one, since threads that look for work make calls, which are slow here. From now on some calls block.
	runtime.GOMAXPROCS(2)
	host.Serve(remote.Ready{}, w)
	return nil
}

// standardStreams waits in Go's poller, which spares a thread.
func standardStreams() io.ReadWriteCloser {
	_ = unix.SetNonblock(unix.Stdin, true)
	return channel.Duplex{ReadCloser: os.NewFile(uintptr(unix.Stdin), "channel"), WriteCloser: os.Stdout}
}

// setApart puts this process and /dev out of the commands' reach. gVisor spares process 1 no signal.
func setApart() error {
	// Root stays the effective user, so that the capabilities stay, and the pipes that we make are the commands'.
	switch _, _, errno := syscall.AllThreadsSyscall(unix.SYS_SETRESUID, ownID, 0, ownID); errno {
	case 0:
	case unix.ENOTSUP:
		return errors.New("the gvisor isolation needs a paddock that was built with CGO_ENABLED=0")
	default:
		return guest.During("become a user of its own", errno)
	}
	var err error
	for fd := range 3 {
		// gVisor lets anybody follow the links to them in /proc, and the first two are the channel.
		err = cmp.Or(err, unix.Fchown(fd, ownID, ownID))
	}
	for _, name := range append(files.List("/dev"), "") {
		if name != "pts" && name != "shm" {
			err = cmp.Or(err, unix.Lchown("/dev/"+name, ownID, ownID))
		}
	}
	return guest.During("take its files", cmp.Or(err, unix.Chmod("/dev", 0o755)))
}

func (s setup) carryOut(link channel.Channel) (w remote.Workings, err error) {
	// The host takes this before any other. It must know of a refused fork by the time that the command ends.
	refusals, err := link.Open()
	if err != nil {
		return w, err
	}
	following := guest.Following{Alias: s.User, MostTasks: s.MostTasks, RefusedFork: func() {
		if refusals.Send(true) == nil {
			_ = channel.Take(refusals, new(bool))
		}
	}}
	s.Confinement.User = &files.Owner{}
	if w.Network, err = guest.NewRedirectedNetwork(); err == nil {
		w.Commands, err = guest.NewFollowing(s.Confinement, following)
	}
	w.Meter = pauser{w.Commands}
	return w, err
}

// pauser is a limits.Meter that measures nothing, since the host does.
type pauser struct{ commands *guest.Guest }

func (p pauser) Pause()                   { p.commands.SetPaused(true) }
func (p pauser) Resume()                  { p.commands.SetPaused(false) }
func (pauser) Enforces(control.Name) bool { return false }
func (pauser) Gauge() limits.Usage        { return limits.Usage{} }
func (pauser) Read() limits.Usage         { return limits.Usage{} }
func (pauser) Unlinked() int64            { return 0 }

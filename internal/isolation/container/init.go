package container

import (
	"cmp"
	"errors"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/guest"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/seccomp"
	"github.com/paddock-sandbox/paddock/internal/spawn"
)

// setup is the supervisor's first message. With it come Trees sources that are already open,
// and then the doors of the cgroups.
type setup struct {
	Layout      layout
	Trees       int
	Confinement guest.Confinement
	// SharedMemory bounds /dev/shm, if it is not zero.
	SharedMemory int64
}

// setupAnswer has no Step when the guest is ready.
type setupAnswer struct {
	Step       string
	Errno      syscall.Errno
	Overlay    *isolation.MountKind
	Undiverted string
}

func answerTo(err error) setupAnswer {
	if err == nil {
		return setupAnswer{}
	}
	answer := setupAnswer{Step: err.Error(), Errno: unix.EINVAL}
	var step *spawn.Error
	if errors.As(err, &step) {
		answer.Step, answer.Errno = step.Step, step.Errno
	}
	var overlay *isolation.OverlayError
	if errors.As(err, &overlay) {
		answer.Overlay = &overlay.Kind
	}
	return answer
}

func (a setupAnswer) err() error {
	if a.Step == "" {
		return nil
	}
	err := &spawn.Error{Step: a.Step, Errno: a.Errno}
	if a.Overlay != nil {
		return &isolation.OverlayError{Kind: *a.Overlay, Err: err}
	}
	return err
}

func during(step string, err error) error { return guest.During(step, err) }

// IsInit reports whether this process was started as a sandbox's process 1, or as its steward.
func IsInit() bool {
	return len(os.Args) == 1 && os.Args[0] == initName && os.Getpid() == 1 || isSteward()
}

// Init is the whole life of process 1. The caller must exit when it returns.
func Init() error {
	if isSteward() {
		return serveAsSteward()
	}
	socket, err := channel.FromFile(os.NewFile(channelFD, "channel"))
	if err != nil {
		return err
	}
	go seccomp.Prepare()
	// What needs no word from the supervisor is done while it is still preparing.
	root, err := startRoot()
	if err == nil {
		err = guest.StartLoopback()
	}
	network := sync.OnceValues(guest.NewNetwork)
	go network() //nolint:errcheck // The call below gets the same result.
	var request setup
	attached, receiveErr := socket.ReceiveFiles(&request)
	if receiveErr != nil {
		return receiveErr
	}
	var commands *guest.Guest
	if err == nil {
		request.Confinement.Cgroups, request.Confinement.Umask = attached[request.Trees:], root.umask
		commands, err = guest.New(request.Confinement)
	}
	if err == nil {
		err = root.finish(request, attached[:request.Trees])
	}
	outside, networkErr := network()
	err = cmp.Or(err, during("take DNS queries", networkErr))
	answer := answerTo(err)
	if err == nil && outside.Undiverted != nil {
		answer.Undiverted = outside.Undiverted.Error()
	}
	if err := errors.Join(err, socket.Send(answer)); err != nil {
		return err
	}
	commands.Serve(socket, outside)
	return nil
}

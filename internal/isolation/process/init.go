package process

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/guest"
	"github.com/paddock-sandbox/paddock/internal/seccomp"
)

// setup is the supervisor's first message. With it come the doors of the cgroups.
type setup struct {
	Confinement guest.Confinement
	Mark        mark
	// ABI is that of Landlock, or 0 for none.
	ABI int
	// Writable are the folders in which commands may change things.
	Writable []string
	StandIns *standIns
}

// setupAnswer has the process for the first command, or else a Failure.
type setupAnswer struct {
	Spare   int
	Failure string
}

func (a setupAnswer) err() error {
	if a.Failure == "" {
		return nil
	}
	return errors.New("cannot make a sandbox: " + a.Failure)
}

// IsInit reports whether this process was started as a sandbox's first.
func IsInit() bool { return len(os.Args) == 1 && os.Args[0] == initName }

// Init is the whole life of the first process. When it returns no error, no command is left. The caller must exit.
func Init() error {
	socket, err := channel.FromFile(os.NewFile(channelFD, "channel"))
	if err != nil {
		return err
	}
	go seccomp.Prepare()
	var request setup
	doors, err := socket.ReceiveFiles(&request)
	if err != nil {
		return err
	}
	request.Confinement.Cgroups = doors
	k := newKeeper(request)
	commands, network, spare, err := k.start(request.Confinement)
	if err != nil {
		failure := err.Error()
		if errors.Is(err, unix.EBUSY) {
			failure += "\nThe kernel gives a process one seccomp listener, and the sandbox or container around Paddock has taken it."
		}
		return errors.Join(err, socket.Send(setupAnswer{Failure: failure}))
	}
	ended := make(chan struct{}, 2)
	go func() {
		_, _ = io.Copy(io.Discard, os.NewFile(lifelineFD, "lifeline"))
		ended <- struct{}{}
	}()
	go func() {
		if socket.Send(setupAnswer{Spare: spare}) == nil {
			commands.Serve(socket, network)
		}
		ended <- struct{}{}
	}()
	<-ended
	commands.EndKept(k)
	return nil
}

func (k *keeper) start(confinement guest.Confinement) (commands *guest.Guest, network *guest.Network, spare int, err error) {
	if k.ABI != 0 {
		if root, err := os.Open("/"); err == nil {
			return nil, nil, 0, errors.Join(errors.New("the root folder can be opened, so Landlock does not hold"), root.Close())
		}
	}
	if commands, err = guest.NewKept(confinement, k); err != nil {
		return nil, nil, 0, err
	}
	// A command's process shares our memory until its exec, and without a capability the gate could not trace it through
	// that one. Landlock keeps commands out of our memory anyway.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0); err != nil {
		return nil, nil, 0, os.NewSyscallError("prctl", err)
	}
	inside, err := k.listenInside()
	if err != nil {
		return nil, nil, 0, err
	}
	spare, err = commands.AwaitSpare()
	return commands, guest.NoNetwork(inside), spare, err
}

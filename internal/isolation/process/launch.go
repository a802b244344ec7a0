package process

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/companion"
	"github.com/paddock-sandbox/paddock/internal/spawn"
)

// initName is the argv[0] by which Paddock's program knows that it is a sandbox's first process.
const initName = "paddock-keeper"

// The first process's descriptors.
const (
	channelFD = 3 + iota
	// lifelineFD is a pipe that nobody writes to. Its end, by Kill or by the supervisor's death, ends the sandbox.
	lifelineFD
	rulesetFD
)

// firstProcess is the host's handle on it. It is asked to end rather than killed, since it must end the others.
type firstProcess struct {
	pid      int
	socket   *channel.Socket
	lifeline *os.File
	cut      sync.Once

	// mutex guards the fields below. Once the process is reaped, pid may be somebody else's.
	mutex  sync.Mutex
	reaped bool
	status unix.WaitStatus
}

func launch(rules rulesets) (_ *firstProcess, err error) {
	socket, guestEnd, err := channel.Pair()
	if err != nil {
		return nil, err
	}
	defer guestEnd.Close()
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	defer null.Close()
	watched, lifeline, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	defer watched.Close()
	first, nothing := &firstProcess{socket: socket, lifeline: lifeline}, int(null.Fd())
	if err := first.fork(rules, nothing, nothing, nothing, int(guestEnd.Fd()), int(watched.Fd())); err != nil {
		first.stop()
		return nil, fmt.Errorf("cannot start the sandbox's first process: %w", err)
	}
	return first, nil
}

func (f *firstProcess) fork(rules rulesets, descriptors ...int) error {
	plan := spawn.New()
	if isRoot() && mayDropBounds() {
		plan.BoundCapabilities()
	}
	// What it does for a command, it does with no more rights than that has. With no_new_privs, not even root's exec brings any back.
	plan.Capabilities()
	plan.Call("set no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	if rules.exist {
		// Before the exec, since Landlock binds one thread and Go starts several.
		plan.Call("enter the Landlock domain", unix.SYS_LANDLOCK_RESTRICT_SELF, rules.first, 0)
		descriptors = append(descriptors, rules.commands)
	}
	plan.Files(descriptors...)
	plan.ResetSignals()
	plan.Wait(0)
	plan.Call("leave the terminal", unix.SYS_SETSID)
	plan.Call("leave the project", unix.SYS_CHDIR, "/")
	plan.Call("become a subreaper", unix.SYS_PRCTL, unix.PR_SET_CHILD_SUBREAPER, 1)
	plan.TimerSlack(spawn.RelaxedSlack)
	// A table of descriptors that grows while there are threads makes the kernel wait for milliseconds.
	plan.Call("grow the descriptor table", unix.SYS_FCNTL, 0, unix.F_DUPFD_CLOEXEC, 255)
	plan.Exec(companion.RunningProgram(), []string{initName}, []string{"GOMAXPROCS=2"})
	child, err := plan.Start(0)
	if err != nil {
		return err
	}
	f.pid = child.PID
	return child.Run(nil)
}

func mayDropBounds() bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[0].Effective&(1<<unix.CAP_SETPCAP) != 0
}

// send closes the doors.
func (f *firstProcess) send(request setup, doors []*os.File) error {
	var streams []io.ReadWriteCloser
	for _, door := range doors {
		streams = append(streams, door)
	}
	return f.socket.Send(request, streams...)
}

// Kill implements isolation.Guest.
func (f *firstProcess) Kill() {
	// For a first process that is stuck. Destroy then does its work.
	const patience = 10 * time.Second
	f.cut.Do(func() {
		_ = f.lifeline.Close()
		time.AfterFunc(patience, func() {
			f.mutex.Lock()
			defer f.mutex.Unlock()
			if f.pid != 0 && !f.reaped {
				_ = unix.Kill(f.pid, unix.SIGKILL)
			}
		})
	})
}

// stop reports whether the process left in order, which it does only when it has no descendant.
func (f *firstProcess) stop() bool {
	f.Kill()
	_ = f.socket.Close()
	f.mutex.Lock()
	gone := f.pid == 0 || f.reaped
	f.mutex.Unlock()
	if !gone {
		spawn.AwaitExit(f.pid)
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.pid != 0 && !f.reaped {
		f.status, f.reaped = spawn.Reap(f.pid), true
	}
	return f.status == 0
}

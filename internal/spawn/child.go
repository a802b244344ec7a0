package spawn

import (
	"encoding/binary"
	"errors"
	"os"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// failure is where a child notes the step that failed, before it says so on its socket.
type failure struct{ index, result int }

// clone makes a child that shares our memory and makes the calls from first on. It returns
// the child's id or a negative errno. Sharing spares the copy of the page tables, and a fault
// on each page that either side writes later; it is in assembly because the child has no stack.
func clone(flags uintptr, first *step, failure *failure) (result int)

// Child is a process that makes the calls up to Wait, and waits for Run or Cancel. The caller must reap it.
type Child struct {
	PID  int
	plan *Plan
}

// Start makes the child, in the new namespaces that the clone flags name.
func (p *Plan) Start(namespaces uintptr) (*Child, error) {
	defer unix.Close(p.child)
	if p.err != nil {
		_ = unix.Close(p.parent)
		return nil, p.err
	}
	p.steps, p.started = slices.Grow(p.steps, roomAfterWait), true

	// Go's signal handlers must never run in the child. It unblocks signals when it has reset them.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	all, before := unix.Sigset_t{Val: [16]uint64{^uint64(0)}}, unix.Sigset_t{}
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &all, &before)
	result := clone(namespaces|unix.CLONE_VM|uintptr(unix.SIGCHLD), &p.steps[0], &p.failure)
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
	if result < 0 {
		_ = unix.Close(p.parent)
		return nil, &Error{CloneStep, syscall.Errno(-result)}
	}
	return &Child{PID: result, plan: p}, nil
}

// Run gives the child the descriptors that it waits for, lets it carry out the rest of its plan,
// and returns when it has exec'd or failed. received gets each descriptor that the plan sends back.
func (c *Child) Run(received func(*os.File), descriptors ...int) error {
	c.plan.Call("exit", unix.SYS_EXIT_GROUP, 0)
	var given []byte
	if len(descriptors) > 0 {
		given = unix.UnixRights(descriptors...)
	}
	err := c.plan.err
	if err == nil {
		err = unix.Sendmsg(c.plan.parent, []byte{0}, given, nil, unix.MSG_NOSIGNAL)
	}
	// A child that has failed already has left word of it.
	if err != nil && !errors.Is(err, unix.EPIPE) {
		c.Cancel()
		return err
	}
	for {
		file, err := c.Receive()
		if file == nil {
			return err
		}
		received(file)
	}
}

// Receive gives the next descriptor that the plan sends back, or none when the child has exec'd or failed.
// Before Run, it is for one that is sent back before Wait.
func (c *Child) Receive() (*os.File, error) {
	rights := make([]byte, unix.CmsgSpace(4))
	for {
		n, rightsLen, _, _, err := unix.Recvmsg(c.plan.parent, make([]byte, 1), rights, unix.MSG_CMSG_CLOEXEC)
		switch {
		case errors.Is(err, unix.EINTR), errors.Is(err, unix.ECONNRESET):
		case err != nil:
			c.Cancel()
			return nil, os.NewSyscallError("wait for the child", err)
		case rightsLen > 0:
			return os.NewFile(uintptr(binary.NativeEndian.Uint32(rights[unix.CmsgLen(0):])), "sent back"), nil
		case n == 0:
			return nil, unix.Close(c.plan.parent)
		case c.plan.failure.index == 0:
			// The message lost its descriptor, because we have too many open.
			c.Cancel()
			return nil, os.NewSyscallError("receive a descriptor", unix.EMFILE)
		default:
			_ = unix.Close(c.plan.parent)
			return nil, &Error{c.plan.names[c.plan.failure.index], syscall.Errno(-c.plan.failure.result)}
		}
	}
}

// Cancel kills the child.
func (c *Child) Cancel() {
	_ = unix.Kill(c.PID, unix.SIGKILL)
	// The plan is the child's program, so it must outlive the child's last step.
	AwaitExit(c.PID)
	_ = unix.Close(c.plan.parent)
}

// AwaitExit waits for a child of this process to end, and leaves it to be reaped.
func AwaitExit(pid int) {
	for {
		if err := unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// Reap waits for a child of this process to end.
func Reap(pid int) unix.WaitStatus {
	var status unix.WaitStatus
	for {
		if _, err := unix.Wait4(pid, &status, 0, nil); !errors.Is(err, unix.EINTR) {
			return status
		}
	}
}

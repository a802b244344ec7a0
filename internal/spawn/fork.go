package spawn

import (
	"encoding/binary"
	"errors"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The runtime keeps these three for programs that fork (go.dev/issue/67401).

//go:linkname beforeFork syscall.runtime_BeforeFork
func beforeFork()

//go:linkname afterFork syscall.runtime_AfterFork
func afterFork()

//go:linkname afterForkInChild syscall.runtime_AfterForkInChild
func afterForkInChild()

// Child is a forked process that waits for Run. The caller must reap it.
type Child struct {
	PID  int
	plan *Plan
}

// Fork makes the child, in the new namespaces that the clone flags name.
func (p *Plan) Fork(namespaces uintptr) (*Child, error) {
	defer unix.Close(p.child)
	if p.err != nil {
		_ = unix.Close(p.parent)
		return nil, p.err
	}
	pid, errno := fork(namespaces|uintptr(unix.SIGCHLD), uintptr(p.parent), uintptr(p.child), p.steps, new([2]uint32))
	if errno != 0 {
		_ = unix.Close(p.parent)
		return nil, &Error{"clone", errno}
	}
	return &Child{PID: int(pid), plan: p}, nil
}

// fork returns only in the parent. The child has one thread and a copy of the runtime in
// mid-stride, so it must not allocate, lock or grow its stack.
//
//go:norace
//go:nocheckptr
//go:noinline
func fork(flags, parentEnd, childEnd uintptr, steps []step, failure *[2]uint32) (uintptr, syscall.Errno) {
	beforeFork()
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, flags, 0, 0, 0, 0, 0)
	if errno != 0 || pid != 0 {
		afterFork()
		return pid, errno
	}
	afterForkInChild()
	_, _, _ = syscall.RawSyscall6(unix.SYS_CLOSE, parentEnd, 0, 0, 0, 0, 0)
	// A parent that gave up or died sends nothing, and then nothing may run.
	if n, _, _ := syscall.RawSyscall6(unix.SYS_READ, childEnd, uintptr(unsafe.Pointer(failure)), 1, 0, 0, 0); n == 1 {
		for i := range steps {
			s := &steps[i]
			if _, _, errno = syscall.RawSyscall6(s.trap, s.args[0], s.args[1], s.args[2], s.args[3], s.args[4], s.args[5]); errno != 0 {
				failure[0], failure[1] = uint32(i), uint32(errno)
				_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, s.report, uintptr(unsafe.Pointer(failure)), 8, 0, 0, 0)
				break
			}
		}
	}
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 125, 0, 0, 0, 0, 0)
	}
}

// Run lets the child carry out its plan, and returns when it has exec'd or failed.
// received gets each descriptor that the plan sends back, as soon as it is sent.
func (c *Child) Run(received func(*os.File)) error {
	defer unix.Close(c.plan.parent)
	if err := unix.Send(c.plan.parent, []byte{0}, unix.MSG_NOSIGNAL); err != nil {
		return os.NewSyscallError("release the child", err)
	}
	report, rights := make([]byte, 8), make([]byte, unix.CmsgSpace(4))
	for {
		n, rightsLen, _, _, err := unix.Recvmsg(c.plan.parent, report, rights, unix.MSG_CMSG_CLOEXEC)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return os.NewSyscallError("wait for the child", err)
		case rightsLen > 0:
			fd := binary.NativeEndian.Uint32(rights[unix.CmsgLen(0):])
			received(os.NewFile(uintptr(fd), "sent back"))
		case n == len(report):
			failed := c.plan.steps[binary.NativeEndian.Uint32(report)]
			return &Error{failed.what, syscall.Errno(binary.NativeEndian.Uint32(report[4:]))}
		default:
			return nil
		}
	}
}

// Cancel ends the child without letting it do anything.
func (c *Child) Cancel() {
	// Closing is not enough: a sibling forked meanwhile may hold a copy of this end.
	_ = unix.Shutdown(c.plan.parent, unix.SHUT_RDWR)
	_ = unix.Close(c.plan.parent)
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

// Package spawn starts a process that makes a planned list of system calls before it execs.
//
// os/exec cannot join a cgroup or install a seccomp filter in the child alone, and a helper
// program in between would cost a second Go start-up for every command.
package spawn

import (
	"fmt"
	"math"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Plan is the list of calls that a child makes. It serves for one child.
type Plan struct {
	steps []step
	names []string
	// held keeps alive the memory that steps point to.
	held    []unsafe.Pointer
	failure failure
	// parent and child are the ends of the socket on which the child waits and reports.
	parent, child int
	// report is the number that the child's end has at the current point of the plan.
	report                int
	err                   error
	started, signalsReset bool
}

// step is one call, as the assembly reads it. It has failed if its result is below least.
type step struct {
	trap   uintptr
	args   [6]uintptr
	least  int
	report int
}

// New starts a plan, which must have one Wait.
func New() *Plan {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		ends = [2]int{-1, -1}
	}
	p := &Plan{parent: ends[0], child: ends[1], report: ends[1], err: err}
	p.Call("close the parent's end", unix.SYS_CLOSE, p.parent)
	return p
}

// roomAfterWait is how many calls can be added to the plan of a child that has started.
const roomAfterWait = 16

// Wait has the child wait for Child.Run, and take that many descriptors from it. They get the
// lowest free numbers. The calls that follow may be added after Start.
func (p *Plan) Wait(descriptors int) {
	rights := make([]byte, unix.CmsgSpace(4*descriptors))
	p.Call("wait for the parent", unix.SYS_RECVMSG, p.report, oneByteMessage(rights), 0)
	// A parent that has died sends nothing, and then nothing may run.
	p.steps[len(p.steps)-1].least = 1
}

func oneByteMessage(rights []byte) unsafe.Pointer {
	return unsafe.Pointer(&unix.Msghdr{Iov: &unix.Iovec{Base: new(byte), Len: 1}, Iovlen: 1, Control: &rights[0], Controllen: uint64(len(rights))})
}

// Call adds a system call. what names it in an error. An argument is an int, a string or
// an unsafe.Pointer.
func (p *Plan) Call(what string, trap uintptr, args ...any) {
	next := step{trap: trap, report: p.report}
	for i, arg := range args {
		switch value := arg.(type) {
		case int:
			next.args[i] = uintptr(value)
		case string:
			next.args[i] = p.hold(unsafe.Pointer(p.cString(value)))
		case unsafe.Pointer:
			next.args[i] = p.hold(value)
		default:
			panic("spawn: bug: an argument has a type that cannot be passed")
		}
	}
	if p.started && len(p.steps) == cap(p.steps) {
		panic("spawn: bug: the child would not see so many late calls")
	}
	p.steps, p.names = append(p.steps, next), append(p.names, what)
}

func (p *Plan) hold(pointer unsafe.Pointer) uintptr {
	p.held = append(p.held, pointer)
	return uintptr(pointer)
}

func (p *Plan) cString(s string) *byte {
	pointer, err := syscall.BytePtrFromString(s)
	if err != nil {
		p.err = fmt.Errorf("%q holds a NUL byte", s)
	}
	return pointer
}

func (p *Plan) cStrings(list []string) unsafe.Pointer {
	pointers := make([]*byte, len(list)+1)
	for i, s := range list {
		pointers[i] = p.cString(s)
	}
	return unsafe.Pointer(&pointers[0])
}

// Files leaves the child with exactly these descriptors, numbered from 0. It gives the
// number that the next descriptor which the child opens will have.
func (p *Plan) Files(fds ...int) (next int) {
	const what = "arrange descriptors"
	// Room for the rest of a plan that execs, in one allocation.
	if room := 160; len(fds) > 0 {
		p.steps, p.names = slices.Grow(p.steps, room), slices.Grow(p.names, room)
	}
	fds = append(slices.Clone(fds), p.report)
	// Go by way of unused numbers, since a source may sit where another must end up.
	spare := max(slices.Max(fds), len(fds)) + 1
	for i, fd := range fds {
		p.Call(what, unix.SYS_DUP3, fd, spare+i, unix.O_CLOEXEC)
	}
	last := len(fds) - 1
	p.report = spare + last
	for i := range last {
		p.Call(what, unix.SYS_DUP3, spare+i, i, 0)
	}
	p.Call(what, unix.SYS_DUP3, spare+last, last, unix.O_CLOEXEC)
	p.report = last
	// gVisor refuses a higher number.
	p.Call("close other descriptors", unix.SYS_CLOSE_RANGE, len(fds), math.MaxInt32, 0)
	return len(fds)
}

// SendBack passes one of the child's descriptors to the parent.
func (p *Plan) SendBack(fd int) {
	p.Call("pass a descriptor back", unix.SYS_SENDMSG, p.report, oneByteMessage(unix.UnixRights(fd)), 0)
}

// Capabilities sets the child's effective, permitted and inheritable capabilities.
func (p *Plan) Capabilities(capabilities ...int) {
	header := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	sets := new([2]unix.CapUserData)
	for _, capability := range capabilities {
		set := &sets[capability/32]
		set.Effective |= 1 << (capability % 32)
		set.Permitted, set.Inheritable = set.Effective, set.Effective
	}
	p.Call("set capabilities", unix.SYS_CAPSET, unsafe.Pointer(header), unsafe.Pointer(sets))
}

// BoundCapabilities keeps the child, and all that it runs, from ever gaining any other capabilities.
func (p *Plan) BoundCapabilities(kept ...int) {
	// Asking finds the last capability of this kernel, which may be newer than we are.
	for capability := 0; unix.Prctl(unix.PR_CAPBSET_READ, uintptr(capability), 0, 0, 0) == nil; capability++ {
		if !slices.Contains(kept, capability) {
			p.Call("empty the bounding set", unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability)
		}
	}
}

// Refuse has Start fail, and free what the plan holds.
func (p *Plan) Refuse(err error) { p.err = err }

// The Step of an Error from making the child, and from its final exec.
const (
	CloneStep = "clone"
	ExecStep  = "exec"
)

const signalSetSize = 8

// ResetSignals gives every signal its default action. A plan that execs must call it.
func (p *Plan) ResetSignals() {
	const signals = 64
	zeros := unsafe.Pointer(new([4]uint64))
	for signal := 1; signal <= signals; signal++ {
		if signal != int(unix.SIGKILL) && signal != int(unix.SIGSTOP) {
			p.Call("reset a signal", unix.SYS_RT_SIGACTION, signal, zeros, 0, signalSetSize)
		}
	}
	p.signalsReset = true
}

func (p *Plan) unblockSignals() {
	if !p.signalsReset {
		panic("spawn: bug: Go's signal handlers would run in the child")
	}
	p.Call("unblock signals", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, unsafe.Pointer(new(uint64)), 0, signalSetSize)
}

// Exec ends the plan by running the program at path.
func (p *Plan) Exec(path string, args, env []string) {
	p.unblockSignals()
	p.Call(ExecStep, unix.SYS_EXECVE, path, p.cStrings(args), p.cStrings(env))
}

// ExecFile ends the plan by running the program that one of the child's descriptors names.
func (p *Plan) ExecFile(fd int, args, env []string) {
	p.unblockSignals()
	p.Call(ExecStep, unix.SYS_EXECVEAT, fd, "", p.cStrings(args), p.cStrings(env), unix.AT_EMPTY_PATH)
}

// Error is a call of the plan that failed.
type Error struct {
	Step  string
	Errno syscall.Errno
}

func (e *Error) Error() string { return e.Step + ": " + e.Errno.Error() }
func (e *Error) Unwrap() error { return e.Errno }

package guest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/seccomp"
	"github.com/paddock-sandbox/paddock/internal/spawn"
)

// gVisor has no seccomp listeners. There we trace every command, and all that it starts, for life. An exec is
// judged at the same stop as elsewhere. The filter refuses a child that we would not follow, and fails an exec that nobody traces.

// Following describes a guest on gVisor. Its process 1 must keep its capabilities, and commands can signal its threads if its real user is Confinement.User.
type Following struct {
	// Alias is the id that Confinement.User has in the commands' user namespace, which has no other. Their capabilities count only there.
	Alias files.Owner
	// MostTasks bounds the processes and threads, if it is not zero. RefusedFork is called before the first fork fails for that.
	MostTasks   int
	RefusedFork func()
}

// follower is the commands' tracer. Only one thread may be that, and only it uses the fields from tasks on.
type follower struct {
	Following
	guest     *Guest
	jobs      chan func()
	terminals terminals

	tasks map[int]*task
	// forking are the tasks that have been let into a fork, whose child we have not yet heard of.
	forking map[int]bool
	refused bool
	// withheld, unless it is nil, says that the commands are paused, and has the stops that are left for later.
	withheld map[int]unix.WaitStatus
}

// task is a thread that we follow.
type task struct {
	// ours says that it still carries out our own plan.
	ours bool
	// trial is set from an exec until its ruling is carried out.
	trial *trial
}

// NewFollowing is New for gVisor.
func NewFollowing(confinement Confinement, following Following) (*Guest, error) {
	confinement.Filter.Trace, confinement.NoNamespaces = confinement.Gate.Trace, true
	// Older releases refuse a flag that means nothing there, and that ls passes.
	refusesFlag := errors.Is(unix.Fstatat(unix.AT_FDCWD, "/", new(unix.Stat_t), unix.AT_NO_AUTOMOUNT), unix.EINVAL)
	g := newGuest(confinement, seccomp.BuildFollowed(confinement.Filter, refusesFlag))
	g.follower = &follower{Following: following, guest: g, jobs: make(chan func(), 64), tasks: map[int]*task{}, forking: map[int]bool{}}
	go func() {
		runtime.LockOSThread()
		for job := range g.follower.jobs {
			job()
		}
	}()
	return g, g.begin(g.follower.reap)
}

// do waits for a job on the tracer's thread.
func (f *follower) do(job func() error) error {
	done := make(chan error, 1)
	f.jobs <- func() { done <- job() }
	return <-done
}

// confine ends the first part of a command's plan, which must be started in a new user namespace.
func (f *follower) confine(plan *spawn.Plan) {
	user := f.Alias
	plan.Call("make room for the standard streams", unix.SYS_CLOSE_RANGE, 0, 2, 0)
	plan.Wait(3)
	// These need what adopt does.
	plan.Call("become the guest's group", unix.SYS_SETRESGID, user.GID, user.GID, user.GID)
	plan.Call("become the guest's user", unix.SYS_SETRESUID, user.UID, user.UID, user.UID)
	// The bounding set stays, to spare the start eighty slow calls. With no_new_privs it gives nothing.
	plan.Capabilities(f.guest.confinement.Capabilities...)
	plan.Call("set no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	plan.Call("install the seccomp filter", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, unsafe.Pointer(f.guest.program()))
}

// adopt gives a child that waits its ids, and starts following it.
func (f *follower) adopt(child *spawn.Child) error {
	const options = unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE |
		unix.PTRACE_O_TRACEEXEC | unix.PTRACE_O_TRACESECCOMP | unix.PTRACE_O_EXITKILL
	user := f.guest.confinement.User
	err := errors.Join(files.Set(procPath(child.PID, "uid_map"), fmt.Sprintln(f.Alias.UID, user.UID, 1)),
		files.Set(procPath(child.PID, "gid_map"), fmt.Sprintln(f.Alias.GID, user.GID, 1)))
	if err == nil {
		err = f.do(func() error {
			err := ptrace(unix.PTRACE_SEIZE, child.PID, 0, options)
			if err == nil {
				f.tasks[child.PID] = &task{ours: true}
			}
			return os.NewSyscallError("trace it", err)
		})
	}
	if err == nil {
		return nil
	}
	// If a step of its own has failed, that is the cause.
	_ = unix.Kill(child.PID, unix.SIGKILL)
	_, cause := child.Receive()
	return cmp.Or(cause, err)
}

func (f *follower) reap() {
	for {
		var status unix.WaitStatus
		switch pid, err := unix.Wait4(-1, &status, unix.WALL, nil); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			<-f.guest.born
		case status.Stopped():
			f.jobs <- func() { f.stopped(pid, status) }
		default:
			f.jobs <- func() {
				delete(f.tasks, pid)
				delete(f.forking, pid)
				delete(f.withheld, pid)
			}
			f.guest.mutex.Lock()
			f.guest.ended(pid, status)
			f.guest.mutex.Unlock()
		}
	}
}

// SetPaused stops every command of a guest from NewFollowing, or lets them go on. They see no signal, and can undo none.
func (g *Guest) SetPaused(paused bool) {
	f := g.follower
	_ = f.do(func() error {
		switch withheld := f.withheld; {
		case !paused:
			f.withheld = nil
			for pid, status := range withheld {
				f.stopped(pid, status)
			}
		case withheld == nil:
			f.withheld = map[int]unix.WaitStatus{}
			for pid := range f.tasks {
				_ = ptrace(unix.PTRACE_INTERRUPT, pid, 0, 0)
			}
		}
		return nil
	})
}

func resume(pid int, signal unix.Signal) { _ = unix.PtraceCont(pid, int(signal)) }

func (f *follower) stopped(pid int, status unix.WaitStatus) {
	t := f.tasks[pid]
	if t == nil {
		t = &task{}
		f.tasks[pid] = t
	}
	if f.withheld != nil {
		f.withheld[pid] = status
		return
	}
	delete(f.forking, pid)
	switch signal := status.StopSignal(); status >> 16 {
	case 0:
		if t.trial != nil && signal == unix.SIGSEGV {
			t.trial.parked = true
			t.conclude(pid)
		} else {
			resume(pid, signal)
		}
	case unix.PTRACE_EVENT_STOP:
		if signal == unix.SIGTRAP {
			resume(pid, 0)
		} else {
			// Job control: it stays stopped, and a SIGCONT brings it back here.
			_ = ptrace(unix.PTRACE_LISTEN, pid, 0, 0)
		}
	case unix.PTRACE_EVENT_EXEC:
		if former, err := unix.PtraceGetEventMsg(pid); err == nil && int(former) != pid {
			delete(f.tasks, int(former))
		}
		if t.ours {
			recallSignals(pid)
		}
		t.ours, t.trial = false, &trial{parked: true}
		go f.judge(pid, t, t.trial)
	case unix.PTRACE_EVENT_SECCOMP:
		if !t.ours {
			f.look(pid)
		}
		resume(pid, 0)
	default:
		f.countChild(pid)
		resume(pid, 0)
	}
}

// countChild counts the child of a fork that has happened, unless it has come and gone already.
func (f *follower) countChild(parent int) {
	if child, err := unix.PtraceGetEventMsg(parent); err == nil && f.tasks[int(child)] == nil {
		if _, err := awaitChild(unix.P_PID, int(child), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT); err == nil {
			f.tasks[int(child)] = &task{}
		}
	}
}

// look is for a call that the filter has stopped.
func (f *follower) look(pid int) {
	var r registers
	if unix.PtraceGetRegs(pid, &r.PtraceRegs) != nil {
		return
	}
	call := &notification{pid: uint32(pid), abi: seccomp.NativeABI()}
	call.number, call.args = r.call()
	name := seccomp.Name(call.abi, call.number)
	alwaysStops := slices.Contains([]string{"execve", "execveat", "clone", "fork", "vfork", "statx", "newfstatat"}, name)
	if f.guest.confinement.Gate.Trace && !alwaysStops {
		f.guest.trace(call, name)
	}
	request := uint32(call.args[1])
	if alwaysStops || name == "ioctl" && (request == unix.TIOCSPGRP || request == unix.TCSETSF) {
		recallSignals(pid)
	} else {
		defer recallSignalsGently(pid)
	}
	switch {
	case name == "clone" || name == "fork" || name == "vfork":
		if f.MostTasks == 0 || len(f.tasks)+len(f.forking) < f.MostTasks {
			f.forking[pid] = true
			return
		}
		if !f.refused {
			f.refused = true
			f.RefusedFork()
		}
		r.fail(unix.EAGAIN)
	case name == "ioctl" && request == unix.TIOCSPGRP:
		f.terminals.noteForeground(call)
		return
	case name == "ioctl" && request == unix.TCSETSF:
		// Older releases know only the form that leaves the input alone. Password prompts use this one.
		r.setArgument(1, unix.TCSETSW)
	case name == "statx":
		r.setArgument(2, call.args[2]&^unix.AT_NO_AUTOMOUNT)
	case name == "newfstatat":
		r.setArgument(3, call.args[3]&^unix.AT_NO_AUTOMOUNT)
	default:
		return
	}
	_ = unix.PtraceSetRegs(pid, &r.PtraceRegs)
}

// recallSignals is needed because gVisor tells a task nothing of a signal that comes while it is stopped at an event.
// An interrupt has it look, when its call and any further event of that are over. The call must not be one that waits.
func recallSignals(pid int) { _ = ptrace(unix.PTRACE_INTERRUPT, pid, 0, 0) }

// recallSignalsGently is for any call. It has the task notice the signals that have come by now, as if they had been blocked.
func recallSignalsGently(pid int) {
	own, all := uint64(0), ^uint64(0)
	if signalMask(unix.PTRACE_GETSIGMASK, pid, &own) == nil {
		_, _ = signalMask(unix.PTRACE_SETSIGMASK, pid, &all), signalMask(unix.PTRACE_SETSIGMASK, pid, &own)
	}
}

func signalMask(request, pid int, mask *uint64) error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(pid), unsafe.Sizeof(*mask), uintptr(unsafe.Pointer(mask)), 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// readThroughProc is for a kernel without process_vm_readv.
func (n *notification) readThroughProc(address uint64, buffer []byte) int {
	fd, err := unix.Open(procPath(int(n.pid), "mem"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	size, _ := unix.Pread(fd, buffer, int64(address))
	return size
}

package guest

import (
	"errors"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/files"
)

// An exec is not judged by its arguments, which another thread can change after they are read. We
// trace the caller, let the exec happen, and judge the process when the kernel stops it: the program
// is loaded, its other threads are gone, and none of it has run. Its parent is not kept waiting then,
// as it would be inside a vfork, and an exec that fails is never judged.

func ptrace(request, pid int, address, data uintptr) error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(pid), address, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// namesNothing finds the misses of a search along PATH, which are most of all execs and not worth tracing.
// They must be failed and not let through, since the path may be another by then.
func (g *Guest) namesNothing(call *notification, name string) bool {
	if name != "execve" || g.confinement.Filter.NestedNamespaces {
		return false
	}
	path, whole := call.readString(call.args[0], unix.PathMax)
	if !whole || !strings.HasPrefix(path, "/") {
		return false
	}
	// Only a path with no link in it is sure to mean the same to us as to the caller.
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err == nil {
		unix.Close(fd)
	}
	return errors.Is(err, unix.ENOENT)
}

func (g *Guest) gate(l *listener, call *notification, name string) {
	thread := int(call.pid)
	process := processOf(thread)
	if g.isAwaited(thread) {
		// Its last exec failed so quickly that its tracer is still waiting, and will see this one.
		l.proceed(call)
		return
	}
	defer g.rulings.takeTurn()()
	if exec, isOurs := g.foretold.LoadAndDelete(thread); isOurs {
		g.ruleBeforeExec(l, call, exec.(channel.Exec))
		return
	}
	// Only the thread that seizes may trace.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	s := g.beginSeizure(thread, process)
	if err := ptrace(unix.PTRACE_SEIZE, thread, 0, unix.PTRACE_O_TRACEEXEC); err != nil {
		g.markTaken(s)
		g.endSeizure(s)
		g.gateBeforeExec(l, call, name, process)
		return
	}
	defer g.endSeizure(s)
	s.awaited.Store(true)
	l.proceed(call)
	// So that it stops also if the exec fails. Any earlier, this would break off the call's wait.
	_ = ptrace(unix.PTRACE_INTERRUPT, thread, 0, 0)
	stop, err := awaitStop(thread, process)
	g.markTaken(s)
	if err != nil {
		return
	}
	pid, signal := int(stop.pid), 0
	switch event := stop.status >> 8; event {
	case unix.PTRACE_EVENT_EXEC:
		exec := loaded(pid)
		if _, err := unix.PtraceGetEventMsg(pid); err != nil {
			// It was killed while we read, and has run nothing.
			return
		}
		// No sooner: until its exec a command shares our memory, and with that this setting.
		if g.confinement.SharesMemoryLimit && exec.Parent == 1 {
			_ = files.Set(procPath(pid, "oom_score_adj"), "1000")
		}
		if ruling := g.rulings.obtain(exec); !ruling.Allow {
			tell(pid, ruling.Message)
			makeExit(pid)
		}
	case 0:
		// A signal was on its way to the thread, and must go on.
		signal = int(stop.status)
	default:
	}
	_ = ptrace(unix.PTRACE_DETACH, pid, 0, uintptr(signal))
}

// awaitStop fails if the thread dies. Its death is left to the reaper.
func awaitStop(thread, process int) (childEvent, error) {
	const options = unix.WSTOPPED | unix.WNOTHREAD
	if thread == process {
		return awaitChild(unix.P_PID, thread, options)
	}
	// An exec that succeeds gives the thread its process's number, and a wait is for one number only.
	for {
		stop, err := awaitChild(unix.P_PID, thread, options|unix.WNOHANG)
		if err != nil {
			stop, err = awaitChild(unix.P_PID, process, options|unix.WNOHANG)
		}
		if err != nil || stop.pid != 0 {
			return stop, err
		}
		time.Sleep(200 * time.Microsecond)
	}
}

package guest

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

// childEvent is a siginfo_t as waitid fills it.
type childEvent struct {
	_, _, code, _  int32
	pid, _, status int32
	_              [100]byte
}

func (e childEvent) isStop() bool {
	const trapped, stopped = 4, 5
	return e.code == trapped || e.code == stopped
}

// awaitChild gives no pid if the options say not to wait, and nothing has happened.
func awaitChild(kind, id, options int) (event childEvent, err error) {
	for {
		if err = unix.Waitid(kind, id, (*unix.Siginfo)(unsafe.Pointer(&event)), options|unix.WALL, nil); !errors.Is(err, unix.EINTR) {
			return event, err
		}
	}
}

func (g *Guest) reap() {
	// Go's handler would be run for each stop and each exit, to no purpose. The default action is none.
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGCHLD), uintptr(unsafe.Pointer(new([4]uint64))), 0, 8, 0, 0)
	for {
		// This only waits. The reaping is done under the mutex.
		event, err := awaitChild(unix.P_ALL, 0, unix.WEXITED|unix.WNOWAIT)
		if err != nil {
			<-g.born
		} else if taken := g.collect(event); taken != nil {
			<-taken
		}
	}
}

// collect leaves the stop of a seized thread to its tracer, and then gives the channel that tells when it is taken.
func (g *Guest) collect(event childEvent) <-chan struct{} {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	pid := int(event.pid)
	for _, s := range g.seized {
		if event.isStop() && s.isOf(pid) && s.taken != nil {
			return s.taken
		}
	}
	var status unix.WaitStatus
	if reaped, _ := unix.Wait4(pid, &status, unix.WNOHANG|unix.WALL, nil); reaped != pid {
		return nil
	}
	if status.Stopped() {
		// It asked its parent to trace it, and would stay stopped for good.
		_ = ptrace(unix.PTRACE_DETACH, pid, 0, 0)
	} else {
		g.ended(pid, status)
	}
	return nil
}

// ended needs the mutex.
func (g *Guest) ended(pid int, status unix.WaitStatus) {
	if waiter, ok := g.waiting[pid]; ok {
		waiter <- status
		delete(g.waiting, pid)
	}
}

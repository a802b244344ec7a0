package process

import (
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/guest"
)

// answerForProcess takes the calls that name a process. Those for the caller's own may proceed, since its
// number cannot pass to a stranger meanwhile.
func (k *keeper) answerForProcess(call *guest.Call) bool {
	isOwn := func(pid int) bool { return pid == 0 || pid == call.Thread || pid == call.Process() }
	var refusal error
	switch call.Name {
	case "kill", "tkill", "tgkill":
		if k.ABI >= scopesABI || isOwn(call.Int(0)) {
			return false
		}
		call.Return(0, k.signal(call))
		return true
	case "rt_sigqueueinfo", "rt_tgsigqueueinfo":
		if k.ABI < scopesABI && !isOwn(call.Int(0)) {
			refusal = unix.EPERM
		}
	case "fcntl", "fcntl64":
		if k.ABI < scopesABI && call.Int(1) == unix.F_SETOWN && !isOwn(call.Int(2)) {
			refusal = unix.EPERM
		}
	case "prlimit64":
		// A limit can kill.
		if call.Args[2] != 0 && !isOwn(call.Int(0)) {
			refusal = unix.EPERM
		}
	case "sched_setaffinity", "sched_setattr", "sched_setparam", "sched_setscheduler":
		refusal = k.checkThread(call.Int(0))
	case "setpriority", "ioprio_set":
		refusal = k.checkThread(call.Int(1))
	}
	if refusal != nil {
		call.Return(0, refusal)
	}
	return refusal != nil
}

// checkThread is for priorities, which the kernel sets only by number. A thread could end, and its number
// be given out again, in the moment before the call proceeds.
func (k *keeper) checkThread(thread int) error {
	if thread == 0 || k.Mark.has(thread) {
		return nil
	}
	return unix.ESRCH
}

// signal sends a signal for the caller, on a kernel whose Landlock would let it reach anybody.
func (k *keeper) signal(call *guest.Call) error {
	pid, signal := call.Int(0), unix.Signal(call.Int(1))
	if call.Name == "tgkill" {
		signal = unix.Signal(call.Int(2))
	}
	switch {
	case call.Name == "tkill" && unix.Tgkill(call.Process(), pid, signal) == nil:
		return nil
	case pid > 0:
		// Another process's thread cannot be held while it is checked, so the whole process gets it.
		return k.Mark.Signal(pid, signal)
	case call.Name != "kill":
		return unix.EINVAL
	}
	caller := call.Process()
	chosen := func(member int) bool {
		group, _ := unix.Getpgid(member)
		return pid == -1 && member != caller || pid != -1 && group == -pid
	}
	if signal == unix.SIGKILL && len(k.Mark.kill(chosen)) > 0 {
		return nil
	}
	var result error = unix.ESRCH
	for _, member := range k.Mark.Members() {
		if chosen(member) && k.Mark.Signal(member, signal) == nil {
			result = nil
		}
	}
	return result
}

package guest

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/seccomp"
)

// trial is an exec that waits for its ruling. Only the tracer's thread uses it.
//
// A process that is stopped takes no signals, and gVisor does not tell which are pending. So one that has to wait is
// let go on now and then, at an address where nothing can be. It takes its signals, faults, and is stopped again.
type trial struct {
	// parked says that it is stopped for us.
	parked bool
	// entry is where its program starts, once it has been sent elsewhere.
	entry  *uint64
	ruling *channel.Ruling
}

const (
	nowhere       = 0xffff_8000_0000_0000
	signalsPeriod = 100 * time.Millisecond
)

func (f *follower) judge(pid int, t *task, current *trial) {
	defer f.guest.rulings.takeTurn()()
	exec := loaded(pid)
	if exec.Unread && f.do(func() error { _, err := unix.PtraceGetEventMsg(pid); return err }) != nil {
		// It was killed while we read, and has run nothing.
		return
	}
	// A process may die meanwhile, and another get its number.
	lasts := func() bool { return f.tasks[pid] == t && t.trial == current }
	var look func()
	look = func() {
		f.jobs <- func() {
			if lasts() && current.ruling == nil {
				current.letTakeSignals(pid)
				time.AfterFunc(signalsPeriod, look)
			}
		}
	}
	defer time.AfterFunc(signalsPeriod, look).Stop()
	ruling := f.guest.rulings.obtain(exec)
	f.jobs <- func() {
		if lasts() {
			current.ruling = &ruling
			t.conclude(pid)
		}
	}
}

func (t *trial) letTakeSignals(pid int) {
	if !t.parked {
		return
	}
	if t.entry == nil {
		entry, err := jump(pid, nowhere)
		if err != nil {
			return
		}
		t.entry = &entry
	}
	t.parked = false
	resume(pid, 0)
}

// jump sets where a stopped process will go on, and gives where it would have.
func jump(pid int, to uint64) (from uint64, err error) {
	var r unix.PtraceRegs
	if err := unix.PtraceGetRegs(pid, &r); err != nil {
		return 0, err
	}
	from = r.PC()
	r.SetPC(to)
	return from, unix.PtraceSetRegs(pid, &r)
}

// conclude carries the ruling out, when it is there and the process is parked.
func (t *task) conclude(pid int) {
	trial := t.trial
	if !trial.parked || trial.ruling == nil {
		return
	}
	var err error
	if t.trial = nil; trial.entry != nil {
		_, err = jump(pid, *trial.entry)
	}
	if err == nil && !trial.ruling.Allow {
		err = makeTellAndExit(pid, trial.ruling.Message)
	}
	if err != nil {
		_ = unix.Kill(pid, unix.SIGKILL)
		return
	}
	resume(pid, 0)
}

// makeTellAndExit is tell and makeExit for a kernel that lends no descriptors: the process writes the message itself.
func makeTellAndExit(pid int, message string) error {
	const longest = 4096
	var r registers
	if err := unix.PtraceGetRegs(pid, &r.PtraceRegs); err != nil {
		return err
	}
	message = message[:min(len(message), longest)]
	code := exitCode(seccomp.NativeABI())
	// Nobody may be reading, and the status must be the same then.
	brokenPipe := uint64(1) << (unix.SIGPIPE - 1)
	_ = signalMask(unix.PTRACE_SETSIGMASK, pid, &brokenPipe)
	call, place := r.prepareWrite(byte(unix.Stderr), len(message))
	if _, err := unix.PtracePokeData(pid, uintptr(place), []byte(message)); err == nil && unix.PtraceSetRegs(pid, &r.PtraceRegs) == nil {
		code = slices.Concat(call, code)
	}
	_, err := unix.PtracePokeText(pid, uintptr(r.PC()), code)
	return err
}

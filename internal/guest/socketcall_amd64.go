package guest

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// callInstead has a seized i386 thread, which is about to stop on its way out of a system call, make another. It leaves it stopped, with that one's result.
func callInstead(thread, number int, args [4]uint32) {
	// PTRACE_GETREGS gives our own layout, also for a 32-bit thread.
	transfer := func(request int, size uintptr, value unsafe.Pointer) bool {
		_, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(thread), size, uintptr(value), 0, 0)
		return errno == 0
	}
	var before unix.PtraceRegs
	var mask uint64
	if _, err := awaitStop(thread, thread); err != nil ||
		!transfer(unix.PTRACE_GETREGS, 0, unsafe.Pointer(&before)) || !transfer(unix.PTRACE_GETSIGMASK, 8, unsafe.Pointer(&mask)) {
		return
	}
	// However it came in, the two bytes before its return are `int $0x80`. No handler may run in between.
	before.Orig_rax = ^uint64(0)
	now, all := before, ^uint64(0)
	now.Rip, now.Rax = before.Rip-2, uint64(number)
	now.Rbx, now.Rcx, now.Rdx, now.Rsi = uint64(args[0]), uint64(args[1]), uint64(args[2]), uint64(args[3])
	transfer(unix.PTRACE_SETSIGMASK, 8, unsafe.Pointer(&all))
	transfer(unix.PTRACE_SETREGS, 0, unsafe.Pointer(&now))
	const atCall, most = int32(unix.SIGTRAP | 0x80), 64
	for stops, tries := 0, 0; stops < 2 && tries < most; tries++ {
		_ = ptrace(unix.PTRACE_SYSCALL, thread, 0, 0)
		stop, err := awaitStop(thread, thread)
		switch {
		case err != nil:
			return
		case stop.status == atCall:
			if stops++; stops == 2 && transfer(unix.PTRACE_GETREGS, 0, unsafe.Pointer(&now)) {
				before.Rax = now.Rax
			}
		case stop.status == int32(unix.SIGSTOP):
			// No mask holds that one back.
			defer unix.Kill(thread, unix.SIGSTOP) //nolint:errcheck // It has died then.
		}
	}
	// The kernel's own numbers for a call that is to be restarted start here.
	const restart = -512
	if interrupted := -int64(unix.EINTR); int32(before.Rax) <= restart {
		before.Rax = uint64(interrupted)
	}
	transfer(unix.PTRACE_SETREGS, 0, unsafe.Pointer(&before))
	transfer(unix.PTRACE_SETSIGMASK, 8, unsafe.Pointer(&mask))
}

package guest

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
)

// borrow gives our own copy of one of a process's descriptors.
func borrow(pid, fd int) (int, error) {
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(process)
	return unix.PidfdGetfd(process, fd, 0)
}

// tell writes on a process's standard error, unless that stays full.
func tell(pid int, message string) {
	const patience, neverBlocks = 1000, 4096
	fd, err := borrow(pid, unix.Stderr)
	if err != nil {
		// Docker's filter refuses that call. A file that is opened again has a position of its own, hence the appending.
		if fd, err = reopenStderr(pid); err != nil {
			return
		}
	}
	defer unix.Close(fd)
	if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, patience); ready != 0 {
		_, _ = unix.Write(fd, []byte(message[:min(len(message), neverBlocks)]))
	}
}

// exitCode gives the instructions for exit_group(126).
func exitCode(arch uint32) []byte {
	const status = channel.StatusCannotRun
	switch arch {
	case unix.AUDIT_ARCH_X86_64: // mov edi, status; mov eax, 231; syscall
		return []byte{0xbf, status, 0, 0, 0, 0xb8, 231, 0, 0, 0, 0x0f, 0x05}
	case unix.AUDIT_ARCH_I386: // mov ebx, status; mov eax, 252; int 0x80
		return []byte{0xbb, status, 0, 0, 0, 0xb8, 252, 0, 0, 0, 0xcd, 0x80}
	case unix.AUDIT_ARCH_AARCH64: // mov x0, #status; mov x8, #94; svc #0
		return []byte{status << 5 & 0xff, status >> 3, 0x80, 0xd2, 0xc8, 0x0b, 0x80, 0xd2, 0x01, 0, 0, 0xd4}
	}
	return nil
}

// makeExit replaces the first instructions of a stopped process, in its own copy of the page. Failing that it kills.
func makeExit(pid int) {
	// The start of struct ptrace_syscall_info.
	var info struct {
		_, arch uint32
		next    uint64
	}
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(pid), unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0)
	if errno == unix.ESRCH {
		// It has died, and its number may be another's.
		return
	}
	if code := exitCode(info.arch); code != nil {
		if _, err := unix.PtracePokeText(pid, uintptr(info.next), code); err == nil {
			return
		}
	}
	_ = unix.Kill(pid, unix.SIGKILL)
}

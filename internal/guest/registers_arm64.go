package guest

import "golang.org/x/sys/unix"

// registers are those of a process that gVisor has stopped.
type registers struct{ unix.PtraceRegs }

func (r *registers) call() (number int32, args [6]uint64) {
	args = [6]uint64(r.Regs[:6])
	// gVisor has put a result in the first argument's place by now. Only a trace reads it, mostly as a folder.
	if int64(args[0]) == -int64(unix.ENOSYS) {
		here := int64(unix.AT_FDCWD)
		args[0] = uint64(here)
	}
	return int32(r.Regs[8]), args
}

func (r *registers) setArgument(index int, value uint64) { r.Regs[index] = value }

// fail has the call left out.
func (r *registers) fail(errno unix.Errno) { r.Regs[8], r.Regs[0] = ^uint64(0), -uint64(errno) }

// prepareWrite gives the code that then writes from a place below the stack.
func (r *registers) prepareWrite(fd byte, size int) (code []byte, place uint64) {
	r.Regs[1], r.Regs[2], r.Regs[8] = r.Sp-uint64(size), uint64(size), unix.SYS_WRITE
	// mov x0, #fd; svc #0
	return []byte{fd << 5, 0, 0x80, 0xd2, 0x01, 0, 0, 0xd4}, r.Regs[1]
}

package guest

import "golang.org/x/sys/unix"

// registers are those of a process that gVisor has stopped.
type registers struct{ unix.PtraceRegs }

func (r *registers) call() (number int32, args [6]uint64) {
	return int32(r.Orig_rax), [6]uint64{r.Rdi, r.Rsi, r.Rdx, r.R10, r.R8, r.R9}
}

func (r *registers) setArgument(index int, value uint64) {
	*[]*uint64{&r.Rdi, &r.Rsi, &r.Rdx, &r.R10, &r.R8, &r.R9}[index] = value
}

// fail has the call left out.
func (r *registers) fail(errno unix.Errno) { r.Orig_rax, r.Rax = ^uint64(0), -uint64(errno) }

// prepareWrite gives the code that then writes from a place below the stack.
func (r *registers) prepareWrite(fd byte, size int) (code []byte, place uint64) {
	r.Rdi, r.Rsi, r.Rdx = uint64(fd), r.Rsp-uint64(size), uint64(size)
	// mov eax, write; syscall
	return []byte{0xb8, unix.SYS_WRITE, 0, 0, 0, 0x0f, 0x05}, r.Rsi
}

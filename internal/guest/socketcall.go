package guest

import (
	"encoding/binary"
	"runtime"

	"golang.org/x/sys/unix"
)

// The C libraries of i386 make sockets through socketcall, whose arguments lie in memory, where the filter cannot
// check them and another thread can change them. So that call never goes on. We trace the caller, and have it make
// the direct call with the same arguments, which the filter then judges like any other.

// reroute reports whether it has taken over a socketcall.
func (g *Guest) reroute(l *listener, call *notification) bool {
	type direct struct{ number, arguments int }
	to, makesSockets := map[uint32]direct{1: {359, 3}, 8: {360, 4}}[uint32(call.args[0])]
	if !makesSockets {
		return false
	}
	address, memory := uint64(uint32(call.args[1])), make([]byte, 4*to.arguments)
	got := len(call.read(address, memory))
	if got < len(memory) {
		got += len(call.read(address+uint64(got), memory[got:]))
	}
	if got < len(memory) {
		l.fail(call, unix.EFAULT)
		return true
	}
	var args [4]uint32
	for i := range to.arguments {
		args[i] = binary.LittleEndian.Uint32(memory[4*i:])
	}
	// Beside the loop, to which the direct call may come too.
	l.busy.Go(func() {
		// Only the thread that seizes may trace.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		thread := int(call.pid)
		s := g.beginSeizure(thread, thread)
		defer g.endSeizure(s)
		// It must stop before it sees the answer. Under a debugger it cannot be seized, and that answer stands.
		seized := ptrace(unix.PTRACE_SEIZE, thread, 0, unix.PTRACE_O_TRACESYSGOOD) == nil && ptrace(unix.PTRACE_INTERRUPT, thread, 0, 0) == nil
		if l.fail(call, unix.ENOSYS); seized {
			callInstead(thread, to.number, args)
			defer ptrace(unix.PTRACE_DETACH, thread, 0, 0) //nolint:errcheck // It has died then.
		}
		g.markTaken(s)
	})
	return true
}

package guest

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/seccomp"
)

// listener is where a command's filter sends the calls that process 1 looks at first.
type listener struct {
	file *os.File
	fd   uintptr
	// busy counts the calls that are answered beside the loop.
	busy sync.WaitGroup
	// commanded says that the first exec has come. The calls before it are our own.
	commanded bool
}

// notification and response are struct seccomp_notif and struct seccomp_notif_resp.
type notification struct {
	id     uint64
	pid    uint32
	_      uint32
	number int32
	abi    uint32
	_      uint64
	args   [6]uint64
}

type response struct {
	id    uint64
	_     int64
	errno int32
	flags uint32
}

// listenerFlags asks for a listener, and where the kernel can, for a wait that signals do not
// interrupt: few programs expect EINTR from a rename or an exec.
func listenerFlags() int {
	const preferred = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	// With no program, known flags give EFAULT and unknown ones EINVAL.
	if _, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, preferred, 0); errno == unix.EINVAL {
		return unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
	}
	return preferred
}

func newListener(file *os.File) *listener {
	l := &listener{file: file, fd: file.Fd()}
	// Wake us on the caller's own processor. Kernels before 6.6 refuse, and are only slower.
	_ = unix.IoctlSetInt(int(l.fd), unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	return l
}

// listen answers a listener until its last process has gone.
func (g *Guest) listen(l *listener) {
	for {
		ready := []unix.PollFd{{Fd: int32(l.fd), Events: unix.POLLIN}}
		if _, err := unix.Poll(ready, -1); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || ready[0].Revents&unix.POLLIN == 0 {
			l.busy.Wait()
			_ = l.file.Close()
			return
		}
		var call notification
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, l.fd, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&call))); errno != 0 {
			continue
		}
		switch name := seccomp.Name(call.abi, call.number); {
		case name == "socketcall" && g.reroute(l, &call):
		case name != "execve" && name != "execveat":
			if g.confinement.Gate.Trace && l.commanded {
				g.trace(&call, name)
			}
			if keeper := g.confinement.keeper; keeper != nil && keeper.Answer(newCall(l, &call, name)) {
				continue
			}
			if errno := checkLimited(&call, name); errno != 0 {
				l.fail(&call, errno)
				continue
			}
			if name == "ptrace" && g.letAttachLater(l, &call) {
				continue
			}
			if g.confinement.Filter.TrapRenames && strings.HasPrefix(name, "rename") && call.liftFolders(name, g.confinement.User) {
				l.fail(&call, unix.EBUSY)
				continue
			}
			l.proceed(&call)
		case g.namesNothing(&call, name):
			l.fail(&call, unix.ENOENT)
		default:
			// This thread is awake already, so it takes the exec, and another goes on listening.
			l.commanded = true
			l.busy.Add(1)
			go g.listen(l)
			g.gate(l, &call, name)
			l.busy.Done()
			return
		}
	}
}

// checkLimited refuses to set our own resource limits, which the kernel lets any process of our user do by any of our threads.
// With no descriptor left, we would watch nothing.
func checkLimited(call *notification, name string) unix.Errno {
	target := int(int32(call.args[0]))
	if name != "prlimit64" || target == 0 || call.args[2] == 0 {
		return 0
	}
	// A number that is free now could be our next thread's.
	if _, err := unix.Getpgid(target); err != nil {
		return unix.ESRCH
	}
	if unix.Tgkill(os.Getpid(), target, 0) == nil {
		return unix.EPERM
	}
	return 0
}

func (l *listener) proceed(call *notification) {
	l.send(response{id: call.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE})
}

func (l *listener) fail(call *notification, errno unix.Errno) {
	l.send(response{id: call.id, errno: -int32(errno)})
}

func (l *listener) stillWaits(call *notification) bool {
	_, _, errno := unix.RawSyscall(unix.SYS_IOCTL, l.fd, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, uintptr(unsafe.Pointer(&call.id)))
	return errno != unix.ENOENT
}

func (l *listener) send(r response) {
	_, _, _ = unix.RawSyscall(unix.SYS_IOCTL, l.fd, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&r)))
}

// read fills a buffer from the caller's memory, up to the end of a page at most: the next may not be mapped.
func (n *notification) read(address uint64, buffer []byte) []byte {
	const page = 4096
	size := min(len(buffer), page-int(address%page))
	got, err := unix.ProcessVMReadv(int(n.pid), []unix.Iovec{{Base: &buffer[0], Len: uint64(size)}}, []unix.RemoteIovec{{Base: uintptr(address), Len: size}}, 0)
	// Older filters of Docker's refuse that call.
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) {
		got = n.readThroughProc(address, buffer[:size])
	}
	return buffer[:max(got, 0)]
}

// readString reports whether it found the string's end. The caller can change its memory afterwards.
func (n *notification) readString(address uint64, longest int) (string, bool) {
	var whole []byte
	for buffer := make([]byte, 512); len(whole) < longest; {
		piece, _, ended := bytes.Cut(n.read(address+uint64(len(whole)), buffer), []byte{0})
		if whole = append(whole, piece...); ended || len(piece) == 0 {
			return string(whole), ended
		}
	}
	return string(whole), false
}

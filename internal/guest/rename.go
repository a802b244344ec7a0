package guest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path"
	"runtime"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/seccomp"
)

// An unprivileged overlay refuses to rename a folder that comes from a lower layer. So each
// rename first stops here, such a folder is lifted into the upper layer, and then the call
// goes on as the command made it. Nothing is decided here, so it does not matter that the
// command can change the arguments after we have read them.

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
	_     int32
	flags uint32
}

// listenerFlags asks for a listener, and where the kernel can, for a wait that signals do not
// interrupt: few programs expect EINTR from a rename.
func listenerFlags() int {
	const preferred = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	// With no program, known flags give EFAULT and unknown ones EINVAL.
	if _, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, preferred, 0); errno == unix.EINVAL {
		return unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
	}
	return preferred
}

// serveRenames answers a filter's listener until its last process has gone.
func serveRenames(listener *os.File) {
	defer listener.Close()
	fd := listener.Fd()
	// Wake us on the caller's own processor. Kernels before 6.6 refuse, and are only slower.
	_ = unix.IoctlSetInt(int(fd), unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	for {
		ready := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		if _, err := unix.Poll(ready, -1); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || ready[0].Revents&unix.POLLIN == 0 {
			return
		}
		var call notification
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&call))); errno != 0 {
			continue
		}
		for _, operand := range call.movedPaths() {
			liftIfFolder(operand)
		}
		proceed := response{id: call.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
		_, _, _ = unix.Syscall(unix.SYS_IOCTL, fd, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&proceed)))
	}
}

// operand is a path of a rename, with the link in /proc to the folder that it starts from.
type operand struct{ start, path string }

func (n *notification) movedPaths() []operand {
	name := seccomp.Name(n.abi, n.number)
	if name == "rename" {
		return []operand{n.operand(unix.AT_FDCWD, n.args[0])}
	}
	operands := []operand{n.operand(int32(n.args[0]), n.args[1])}
	if name == "renameat2" && n.args[4]&unix.RENAME_EXCHANGE != 0 {
		operands = append(operands, n.operand(int32(n.args[2]), n.args[3]))
	}
	return operands
}

func (n *notification) operand(folder int32, address uint64) operand {
	buffer := make([]byte, unix.PathMax)
	// The string may end just before an unmapped page, and a read stops only between pieces.
	first := unix.PathMax - int(address%unix.PathMax)
	size, _ := unix.ProcessVMReadv(int(n.pid), []unix.Iovec{{Base: &buffer[0], Len: unix.PathMax}}, []unix.RemoteIovec{
		{Base: uintptr(address), Len: first},
		{Base: uintptr(address) + uintptr(first), Len: unix.PathMax - first},
	}, 0)
	name, _, _ := bytes.Cut(buffer[:max(size, 0)], []byte{0})
	if folder == unix.AT_FDCWD {
		return operand{fmt.Sprintf("/proc/%d/cwd", n.pid), string(name)}
	}
	return operand{fmt.Sprintf("/proc/%d/fd/%d", n.pid, folder), string(name)}
}

func liftIfFolder(o operand) {
	start, err := unix.Open(o.start, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(start)
	target := strings.TrimRight(o.path, "/")
	var status unix.Stat_t
	if unix.Fstatat(start, target, &status, unix.AT_SYMLINK_NOFOLLOW) != nil || status.Mode&unix.S_IFMT != unix.S_IFDIR {
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		// The command chose the path, so act with no more than its rights. The thread is
		// never unlocked, and so ends with this goroutine.
		runtime.LockOSThread()
		if unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0]) != nil {
			return
		}
		folder, name := path.Split(target)
		parent, err := unix.Openat2(start, folder+".", &unix.OpenHow{
			Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS,
		})
		if err == nil {
			defer unix.Close(parent)
			makeMovable(parent, name)
		}
	}()
	<-done
}

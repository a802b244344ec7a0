package guest

import (
	"encoding/binary"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// gateBeforeExec is for a caller that has a tracer already, such as a debugger. It can be judged
// only by the call's arguments, and denied only by failing the call.
func (g *Guest) gateBeforeExec(l *listener, call *notification, name string, process int) {
	folder, args := int32(unix.AT_FDCWD), call.args[:]
	if name == "execveat" {
		folder, args = int32(args[0]), args[1:]
	}
	exec := channel.Exec{Task: channel.Task{PID: process, Dir: readLink(process, "cwd")}}
	exec.Parent, exec.Born = readStat(process)
	path, whole := call.readString(args[0], unix.PathMax)
	if whole {
		if exec.Program = resolveProgram(process, folder, path); exec.Program == "" {
			// It will fail, and the kernel knows best how.
			l.proceed(call)
			return
		}
		exec.Args, whole = call.readStrings(args[1])
	}
	// A caller that was killed cannot be traced or read either, and has run nothing.
	if exec.Unread = !whole; exec.Unread && !l.stillWaits(call) {
		return
	}
	g.ruleBeforeExec(l, call, exec)
}

func (g *Guest) ruleBeforeExec(l *listener, call *notification, exec channel.Exec) {
	if ruling := g.rulings.obtain(exec); ruling.Allow {
		l.proceed(call)
	} else {
		tell(exec.PID, ruling.Message)
		l.fail(call, unix.EACCES)
	}
}

// foretell has a command's first exec judged by what the supervisor asked for, since until then it shares our memory.
// The result is to be called after the exec.
func (g *Guest) foretell(pid int, program string, command channel.Command) (done func()) {
	exec := channel.Exec{Task: channel.Task{PID: pid, Program: text.Raw(files.Resolve(program)), Args: command.Args, Dir: command.Dir}}
	exec.Parent, exec.Born = readStat(pid)
	g.foretold.Store(pid, exec)
	return func() {
		if _, failed := g.foretold.LoadAndDelete(pid); !failed && g.confinement.SharesMemoryLimit {
			_ = files.Set(procPath(pid, "oom_score_adj"), "1000")
		}
	}
}

// resolveProgram gives nothing for a file that cannot run.
func resolveProgram(pid int, folder int32, path string) text.Raw {
	switch fd, isDescriptor := descriptorNamed(path); {
	case isDescriptor:
		path = procPath(pid, "fd/"+strconv.Itoa(fd))
	case strings.HasPrefix(path, "/proc/self/"):
		path = procPath(pid, strings.TrimPrefix(path, "/proc/self/"))
	case strings.HasPrefix(path, "/"):
		path = procPath(pid, "root"+path)
	case folder == unix.AT_FDCWD:
		path = procPath(pid, "cwd/"+path)
	default:
		path = strings.TrimSuffix(procPath(pid, "fd/"+strconv.Itoa(int(folder))+"/"+path), "/")
	}
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	var status unix.Stat_t
	if unix.Fstat(fd, &status) != nil || status.Mode&unix.S_IFMT != unix.S_IFREG || status.Mode&0o111 == 0 {
		return ""
	}
	resolved, _ := os.Readlink(files.ByDescriptor(fd))
	return text.Raw(resolved)
}

// readStrings reads a list of pointers to strings, and reports whether that was all of it.
func (n *notification) readStrings(address uint64) (list []text.Raw, whole bool) {
	const wide = 0x8000_0000 // The bit by which an audit architecture says that it has 64 bits.
	size := 4
	if n.abi&wide != 0 {
		size = 8
	}
	for room := mostArgumentBytes; address != 0 && room > 0; address += uint64(size) {
		var pointer [8]byte
		if len(n.read(address, pointer[:size])) != size {
			return list, false
		}
		if pointer == [8]byte{} {
			return list, true
		}
		arg, ended := n.readString(binary.LittleEndian.Uint64(pointer[:]), room)
		if list, room = append(list, text.Raw(arg)), room-len(arg)-1; !ended {
			return list, false
		}
	}
	return list, address == 0
}

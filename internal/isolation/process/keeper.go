package process

import (
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/guest"
	"github.com/paddock-sandbox/paddock/internal/seccomp"
	"github.com/paddock-sandbox/paddock/internal/spawn"
)

// keeper implements guest.Keeper, in the first process.
type keeper struct {
	setup
	terminals terminals
	// connecting bounds the threads that wait for a busy server.
	connecting chan struct{}
}

func newKeeper(request setup) *keeper {
	const mostConnecting = 64
	return &keeper{setup: request, connecting: make(chan struct{}, mostConnecting)}
}

func (k *keeper) Filter() seccomp.Program {
	return seccomp.Kept{ScopedSignals: k.ABI >= scopesABI, Borrows: guest.CanBorrow(), StandIns: k.StandIns != nil}.Build()
}

func (k *keeper) Confine(plan *spawn.Plan) {
	plan.Call("mark the process", unix.SYS_PRLIMIT64, 0, seccomp.MarkLimit, unsafe.Pointer(&unix.Rlimit{Cur: uint64(k.Mark), Max: uint64(k.Mark)}), 0)
	if k.ABI != 0 {
		plan.Call("enter the Landlock domain", unix.SYS_LANDLOCK_RESTRICT_SELF, rulesetFD, 0)
	}
}

func (k *keeper) Kill(chosen func(pid int) bool) { k.Mark.kill(chosen) }

func (k *keeper) Adopt(master *os.File) {
	if raw, err := master.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = k.terminals.adopt(int(fd)) })
	}
}

// Answer must be right for any arguments: under --trace it also gets the calls that the filter would pass.
func (k *keeper) Answer(call *guest.Call) bool {
	switch call.Name {
	case "open", "openat", "link", "linkat", "unlink", "unlinkat":
		return k.StandIns != nil && k.standIn(call)
	case "connect":
		k.connect(call)
	case "listen":
		call.Return(0, listen(call))
	case "inotify_add_watch":
		call.Return(k.watch(call))
	default:
		if change, ok := changeOf(call); ok {
			call.Return(0, k.change(call, change))
			return true
		}
		return k.answerForProcess(call)
	}
	return true
}

// target is a file as a call names it.
type target struct {
	// folder is one of the caller's descriptors, or AT_FDCWD. An empty path means the folder itself.
	folder   int
	path     string
	noFollow bool
}

// find opens a target as a mere path, if commands may change it. Whatever the caller does meanwhile, the
// descriptor stays that file, and Landlock lets no file into or out of the writable folders.
func (k *keeper) find(call *guest.Call, t target) (int, error) {
	fd, err := resolve(call.Thread, t)
	if err != nil {
		return -1, err
	}
	path, _ := os.Readlink(files.ByDescriptor(fd))
	switch {
	case files.WithinAny(k.Writable, path), k.StandIns != nil && files.Within(k.StandIns.Folder, path):
	case strings.HasPrefix(path, "pipe:["), strings.HasPrefix(path, "socket:["), strings.HasPrefix(path, "/memfd:") && strings.HasSuffix(path, " (deleted)"):
	default:
		unix.Close(fd)
		return -1, unix.EACCES
	}
	return fd, nil
}

package guest

import (
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/spawn"
)

// family tells a command's descendants from other processes, also those that left the session or were orphaned.
// It is a cgroup namespace of their own. Where none can be made, it is a number in a resource limit that
// Linux ignores, and that a process can shed.
type family struct {
	namespace *os.File
	mark      uint64
	// keeper is set if /proc has processes of others, which may have the same mark.
	keeper Keeper
}

var lastMark atomic.Uint64

// markFamily has the child of a plan start a family without a namespace.
func markFamily(plan *spawn.Plan) family {
	mark := 1<<60 + lastMark.Add(1)
	var most unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_RSS, &most) != nil || most.Max < mark {
		return family{}
	}
	plan.Call("mark the command", unix.SYS_PRLIMIT64, 0, unix.RLIMIT_RSS, unsafe.Pointer(&unix.Rlimit{Cur: mark, Max: mark}), 0)
	return family{mark: mark}
}

func (f family) has(pid int) bool {
	if f.namespace != nil {
		ours, ourErr := f.namespace.Stat()
		theirs, err := os.Stat(procPath(pid, "ns/cgroup"))
		return ourErr == nil && err == nil && os.SameFile(ours, theirs)
	}
	var limit unix.Rlimit
	if unix.Prlimit(pid, unix.RLIMIT_RSS, nil, &limit) == nil {
		return f.mark != 0 && limit.Max == f.mark
	}
	// That call is refused for another user's process.
	return f.mark != 0 && strings.Contains(string(readProc(pid, "limits", 4<<10)), " "+strconv.FormatUint(f.mark, 10)+" ")
}

func (f family) kill() {
	if f.keeper != nil {
		f.keeper.Kill(f.has)
		return
	}
	// Members may fork while we go through the list, so go on until a round finds nobody new.
	killed := map[int]bool{}
	for found := true; found; {
		found = false
		for _, name := range files.List("/proc") {
			if pid, err := strconv.Atoi(name); err == nil && !killed[pid] && f.has(pid) {
				_ = unix.Kill(pid, unix.SIGKILL)
				killed[pid], found = true, true
			}
		}
	}
}

package guest

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/spawn"
)

// confined is a process that gives up all that a command must not have, and then waits to be told
// what to run. If any step fails, it runs nothing.
type confined struct {
	*spawn.Child
	plan   *spawn.Plan
	nextFD int
	exit   <-chan unix.WaitStatus
}

func (g *Guest) confine() (*confined, error) {
	plan := spawn.New()
	for _, cgroup := range g.confinement.Cgroups {
		plan.Call("join the cgroup", unix.SYS_WRITE, int(cgroup.Fd()), "0", 1)
	}
	// After joining, so that the limited cgroup is the root of all that the command can see.
	plan.Call("make a cgroup namespace", unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP)
	// Our own three keep the places of the command's.
	next := plan.Files(0, 1, 2)
	plan.ResetSignals()
	plan.Call("start a session", unix.SYS_SETSID)
	plan.TimerSlack(spawn.UsualSlack)
	plan.Call("set the umask", unix.SYS_UMASK, g.confinement.Umask)
	for resource, value := range g.confinement.ResourceLimits {
		var limit unix.Rlimit
		if unix.Getrlimit(resource, &limit) == nil {
			value = min(value, limit.Max)
		}
		plan.Call("set a resource limit", unix.SYS_PRLIMIT64, 0, resource, unsafe.Pointer(&unix.Rlimit{Cur: value, Max: value}), 0)
	}
	// This clears the ambient set too.
	plan.Capabilities()
	plan.Call("set no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	flags := 0
	if g.confinement.Filter.TrapRenames {
		flags = listenerFlags()
	}
	program := &unix.SockFprog{Len: uint16(len(g.filter)), Filter: &g.filter[0]}
	plan.Call("install the seccomp filter", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, unsafe.Pointer(program))
	if flags != 0 {
		plan.SendBack(next)
		next++
	}
	plan.Call("make room for the standard streams", unix.SYS_CLOSE_RANGE, 0, 2, 0)
	plan.Wait(3)

	g.mutex.Lock()
	defer g.mutex.Unlock()
	child, err := plan.Start(0)
	if err != nil {
		return nil, err
	}
	exit := make(chan unix.WaitStatus, 1)
	g.waiting[child.PID] = exit
	select {
	case g.born <- struct{}{}:
	default:
	}
	return &confined{Child: child, plan: plan, nextFD: next, exit: exit}, nil
}

package guest

import (
	"cmp"
	"errors"
	"sync"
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
	family family
	exit   <-chan unix.WaitStatus
	// listen waits until it is confined, and has its listener served.
	listen func() error
}

func (g *Guest) confine() (*confined, error) {
	plan := spawn.New()
	for _, cgroup := range g.confinement.Cgroups {
		plan.Call("join the cgroup", unix.SYS_WRITE, int(cgroup.Fd()), "0", 1)
	}
	var kin family
	if g.confinement.NoNamespaces {
		kin = markFamily(plan)
	} else {
		// After joining, so that the limited cgroup is the root of all that the command can see.
		plan.Call("make a cgroup namespace", unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP)
	}
	if kin.keeper = g.confinement.keeper; kin.keeper != nil {
		kin.keeper.Confine(plan)
	}
	// Our own three keep the places of the command's.
	next := plan.Files(0, 1, 2)
	plan.ResetSignals()
	plan.Call("start a session", unix.SYS_SETSID)
	plan.Call("set the umask", unix.SYS_UMASK, g.confinement.Umask)
	for resource, value := range g.confinement.ResourceLimits {
		var limit unix.Rlimit
		if unix.Getrlimit(resource, &limit) == nil {
			value = min(value, limit.Max)
		}
		plan.Call("set a resource limit", unix.SYS_PRLIMIT64, 0, resource, unsafe.Pointer(&unix.Rlimit{Cur: value, Max: value}), 0)
	}
	var namespaces uintptr
	if g.follower != nil {
		namespaces = unix.CLONE_NEWUSER
		g.follower.confine(plan)
	} else {
		g.confineForListener(plan, next)
	}

	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.ending {
		plan.Refuse(errors.New("the sandbox is ending"))
	}
	child, err := plan.Start(namespaces)
	if err != nil {
		return nil, err
	}
	exit := make(chan unix.WaitStatus, 1)
	g.waiting[child.PID] = exit
	select {
	case g.born <- struct{}{}:
	default:
	}
	return &confined{Child: child, plan: plan, nextFD: next + 1, family: kin, exit: exit, listen: sync.OnceValue(func() error {
		if g.follower != nil {
			return g.follower.adopt(child)
		}
		file, err := child.Receive()
		if file == nil {
			return cmp.Or(err, errors.New("its process was killed"))
		}
		go g.listen(newListener(file))
		return nil
	})}, nil
}

// confineForListener ends the first part of a command's plan. The listener will be the descriptor next.
func (g *Guest) confineForListener(plan *spawn.Plan, next int) {
	plan.TimerSlack(spawn.UsualSlack)
	if user := g.confinement.User; user != nil {
		plan.BoundCapabilities(g.confinement.Capabilities...)
		plan.Call("drop the groups", unix.SYS_SETGROUPS, 0, 0)
		plan.Call("become the guest's group", unix.SYS_SETRESGID, user.GID, user.GID, user.GID)
		plan.Call("become the guest's user", unix.SYS_SETRESUID, user.UID, user.UID, user.UID)
	}
	// This clears the others from the ambient set too.
	plan.Capabilities(g.confinement.Capabilities...)
	plan.Call("set no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	plan.Call("install the seccomp filter", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, listenerFlags(), unsafe.Pointer(g.program()))
	plan.SendBack(next)
	plan.Call("make room for the standard streams", unix.SYS_CLOSE_RANGE, 0, 2, 0)
	plan.Wait(3)
}

func (g *Guest) program() *unix.SockFprog {
	return &unix.SockFprog{Len: uint16(len(g.filter)), Filter: &g.filter[0]}
}

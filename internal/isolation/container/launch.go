package container

import (
	"os"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/companion"
	"github.com/paddock-sandbox/paddock/internal/spawn"
)

const (
	// initName is the argv[0] by which Paddock's program knows that it is process 1.
	initName  = "paddock-init"
	channelFD = 3
	programFD = 4
	// programMountFD is how process 1 gets its own program, to show it to the commands.
	programMountFD = 16

	// Each command adds a cgroup namespace of its own.
	namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
		unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
)

// firstProcess is the host's handle on process 1. When that ends, the kernel ends all others.
type firstProcess struct {
	pid    int
	socket *channel.Socket
	// dismiss lets the thread go that forked it.
	dismiss func()

	// mutex guards reaped, after which pid may be somebody else's.
	mutex  sync.Mutex
	reaped bool
}

// launch starts process 1. Unless it lingers, it dies with this process. Its commands can have some capabilities.
func launch(i ids, lingers bool, capabilities []int) (*firstProcess, error) {
	socket, guestEnd, err := channel.Pair()
	if err != nil {
		return nil, err
	}
	defer guestEnd.Close()
	dismissed := make(chan struct{})
	first := &firstProcess{socket: socket, dismiss: sync.OnceFunc(func() { close(dismissed) })}
	started := make(chan error)
	go func() {
		// The parent-death signal comes when the forking thread ends, so that thread must stay.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		started <- first.fork(i, int(guestEnd.Fd()), lingers, capabilities)
		<-dismissed
	}()
	if err := <-started; err != nil {
		first.stop()
		return nil, err
	}
	return first, nil
}

func (f *firstProcess) fork(i ids, guestEnd int, lingers bool, capabilities []int) error {
	path, err := companion.Program()
	if err != nil {
		return err
	}
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("open "+os.DevNull, err)
	}
	defer unix.Close(null)
	// The program runs from a read-only mount, so that /proc/self/exe is no way to change it.
	program, descriptors := programFD, []int{null, null, null, guestEnd}
	readOnly := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
	if i.privileged {
		tree, err := cloneTree(unix.AT_FDCWD, path)
		if err != nil {
			return err
		}
		defer unix.Close(tree)
		if err := setAttributes(tree, "", *readOnly); err != nil {
			return err
		}
		descriptors = append(descriptors, tree)
	}
	plan := spawn.New()
	next := plan.Files(descriptors...)
	plan.ResetSignals()
	// For the id maps.
	plan.Wait(0)
	if i.privileged {
		plan.Call("close the program on exec", unix.SYS_FCNTL, program, unix.F_SETFD, unix.FD_CLOEXEC)
		plan.Call("drop root's groups", unix.SYS_SETGROUPS, 0, 0)
		plan.Call("become the guest's group", unix.SYS_SETRESGID, i.Inside.GID, i.Inside.GID, i.Inside.GID)
		plan.Call("become the guest's user", unix.SYS_SETRESUID, i.Inside.UID, i.Inside.UID, i.Inside.UID)
	} else {
		program = next
		plan.Call("mount "+path, unix.SYS_OPEN_TREE, unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.O_CLOEXEC)
		plan.Call("make "+path+" read-only", unix.SYS_MOUNT_SETATTR, program, "", unix.AT_EMPTY_PATH,
			unsafe.Pointer(readOnly), int(unsafe.Sizeof(*readOnly)))
	}
	plan.Call("keep the program's mount", unix.SYS_DUP3, program, programMountFD, 0)
	if !lingers {
		// After the change of user, which clears it. Should we die before this, the channel closes.
		plan.Call("die with the supervisor", unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, int(unix.SIGKILL))
	}
	plan.Call("leave the terminal", unix.SYS_SETSID)
	keepCapabilities(plan, capabilities)
	plan.TimerSlack(spawn.RelaxedSlack)
	// A table of descriptors that grows while there are threads makes the kernel wait for milliseconds.
	plan.Call("grow the descriptor table", unix.SYS_FCNTL, 0, unix.F_DUPFD_CLOEXEC, 255)
	plan.ExecFile(program, []string{initName}, []string{"GOMAXPROCS=2"})

	child, err := plan.Start(namespaces)
	if err != nil {
		return err
	}
	f.pid = child.PID
	if err := i.mapTo(child.PID, i.Inside); err != nil {
		child.Cancel()
		return err
	}
	return child.Run(nil)
}

// keepCapabilities carries what set-up needs across the exec, and leaves only those of the commands in the
// bounding set, so that no program can gain another later. They count only inside the namespace.
func keepCapabilities(plan *spawn.Plan, ofCommands []int) {
	needed := []int{
		unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SYS_PTRACE, unix.CAP_SYS_RESOURCE,
		// An overlay copies files up with the rights of whoever mounted it.
		unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_CHOWN, unix.CAP_FSETID, unix.CAP_SETFCAP,
	}
	needed = append(needed, ofCommands...)
	plan.Capabilities(append(needed, unix.CAP_SETPCAP)...)
	for _, capability := range needed {
		plan.Call("keep a capability", unix.SYS_PRCTL, unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, capability, 0, 0)
	}
	plan.BoundCapabilities(ofCommands...)
}

func (f *firstProcess) Kill() {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.pid != 0 && !f.reaped {
		_ = unix.Kill(f.pid, unix.SIGKILL)
	}
}

func (f *firstProcess) Wait() {
	f.mutex.Lock()
	gone := f.pid == 0 || f.reaped
	f.mutex.Unlock()
	if !gone {
		spawn.AwaitExit(f.pid)
	}
}

// stop reaps the process only now, so that until then /proc/PID cannot name another.
func (f *firstProcess) stop() {
	f.Kill()
	f.Wait()
	f.dismiss()
	_ = f.socket.Close()
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.pid != 0 && !f.reaped {
		spawn.Reap(f.pid)
		f.reaped = true
	}
}

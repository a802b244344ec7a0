package gvisor

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/spawn"
)

// runsc must be root of a user namespace. It would make one by starting itself again, which takes
// five times as long as starting Paddock's program for that.

// launcherWord is the argument by which Paddock's program knows that it is to start runsc, in a jail.
const launcherWord = "gvisor-launcher"

func launched(args []string) []string {
	return append([]string{"/proc/self/exe", launcherWord}, args...)
}

// isLauncher goes by the parent too, which only in a sandbox is process 1 for sure.
func isLauncher() bool { return len(os.Args) > 2 && os.Args[1] == launcherWord && os.Getppid() == 1 }

func launch() error {
	args := os.Args[2:]
	asRoot := func(id int) []syscall.SysProcIDMap { return []syscall.SysProcIDMap{{HostID: id, Size: 1}} }
	pid, err := syscall.ForkExec(args[0], args, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS, UidMappings: asRoot(os.Geteuid()), GidMappings: asRoot(os.Getegid()),
	}})
	if err != nil {
		return fmt.Errorf("cannot start %s in a user namespace: %w", args[0], err)
	}
	spawn.Reap(pid)
	return nil
}

package guest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/spawn"
	"github.com/paddock-sandbox/paddock/internal/text"
)

func (g *guest) start(command channel.Command) (*process, *channel.Failure) {
	args, env := text.Convert[string](command.Args), text.Convert[string](command.Env)
	if len(args) == 0 {
		return nil, fail(channel.StatusSetupFailed, "no command was given")
	}
	program := findProgram(args[0], string(command.Dir), env)
	if program == "" {
		return nil, fail(channel.StatusNotFound, "%s: command not found in the sandbox", args[0])
	}
	p, err := g.spawn(command, program, args, env)
	if errors.Is(err, unix.ENOEXEC) && looksLikeText(program) {
		// As in a shell, a script without a #! line is a shell script.
		p, err = g.spawn(command, "/bin/sh", slices.Concat([]string{"sh", program}, args[1:]), env)
	}
	var step *spawn.Error
	switch {
	case err == nil:
		return p, nil
	case !errors.As(err, &step) || step.Step != spawn.ExecStep:
		return nil, fail(channel.StatusSetupFailed, "cannot start %s in %s: %v", args[0], command.Dir, err)
	case errors.Is(err, unix.ENOENT) && files.Exists(program):
		return nil, fail(channel.StatusNotFound, "%s: the program that it links to or names as its interpreter is not in the sandbox", args[0])
	case errors.Is(err, unix.ENOENT):
		return nil, fail(channel.StatusNotFound, "%s: no such file in the sandbox", args[0])
	}
	return nil, fail(channel.StatusCannotRun, "%s: %v", args[0], step.Errno)
}

func fail(status int, format string, args ...any) *channel.Failure {
	return &channel.Failure{Status: status, Reason: text.Raw(fmt.Sprintf(format, args...))}
}

// findProgram searches the command's own PATH. Failing an executable it gives any entry of
// that name, so that the exec says what is wrong with it.
func findProgram(name, dir string, env []string) string {
	absolute := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return dir + "/" + path
	}
	if strings.Contains(name, "/") {
		return absolute(name)
	}
	var search, fallback string
	for _, entry := range env {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			search = value
		}
	}
	for _, folder := range filepath.SplitList(search) {
		path := absolute(filepath.Join(folder, name))
		info, err := os.Stat(path)
		if err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path
		}
		if fallback == "" && (err != nil || !info.IsDir()) && files.Exists(path) {
			fallback = path
		}
	}
	return fallback
}

func looksLikeText(path string) bool {
	file, err := files.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head := make([]byte, 80)
	n, _ := file.Read(head)
	return !slices.Contains(head[:n], 0)
}

func (g *guest) spawn(command channel.Command, program string, args, env []string) (*process, error) {
	stdio, err := openStdio(command)
	if err != nil {
		return nil, err
	}
	defer channel.CloseAll(stdio.commandEnds)
	plan := g.plan(stdio, string(command.Dir))
	plan.Exec(program, args, env)

	exit := make(chan unix.WaitStatus, 1)
	g.mutex.Lock()
	child, err := plan.Start(0)
	if err == nil {
		g.waiting[child.PID] = exit
	}
	g.mutex.Unlock()
	if err != nil {
		stdio.abandon()
		return nil, err
	}
	select {
	case g.born <- struct{}{}:
	default:
	}
	p := &process{pid: child.PID, stdio: stdio, exit: exit}
	err = child.Run(func(file *os.File) {
		if p.family == nil {
			p.family = file
		} else {
			go serveRenames(file)
		}
	})
	if err != nil {
		stdio.abandon()
		p.release()
		return nil, err
	}
	return p, nil
}

// plan lists what a command's process does before its exec. If any step fails, it does not run.
func (g *guest) plan(stdio *stdio, dir string) *spawn.Plan {
	plan := spawn.New()
	for _, cgroup := range g.confinement.Cgroups {
		plan.Call("join the cgroup", unix.SYS_WRITE, int(cgroup.Fd()), "0", 1)
	}
	// After joining, so that the limited cgroup is the root of all that the command can see.
	plan.Call("make a cgroup namespace", unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP)
	next := plan.Files(stdio.fds[:]...)
	plan.Call("open the cgroup namespace", unix.SYS_OPENAT, unix.AT_FDCWD, "/proc/self/ns/cgroup", unix.O_RDONLY|unix.O_CLOEXEC)
	plan.SendBack(next)

	plan.Call("start a session", unix.SYS_SETSID)
	if stdio.controlling >= 0 {
		plan.Call("take the terminal", unix.SYS_IOCTL, stdio.controlling, unix.TIOCSCTTY, 0)
	}
	for resource, value := range g.confinement.ResourceLimits {
		var limit unix.Rlimit
		if unix.Getrlimit(resource, &limit) == nil {
			value = min(value, limit.Max)
		}
		plan.Call("set a resource limit", unix.SYS_PRLIMIT64, 0, resource, unsafe.Pointer(&unix.Rlimit{Cur: value, Max: value}), 0)
	}
	// This clears the ambient set too. It comes before the chdir, so that the chdir has no privilege.
	plan.Capabilities()
	plan.Call("enter the working folder", unix.SYS_CHDIR, dir)
	plan.Call("set no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	program := &unix.SockFprog{Len: uint16(len(g.filter)), Filter: &g.filter[0]}
	flags := 0
	if g.confinement.Filter.TrapRenames {
		flags = listenerFlags()
	}
	plan.Call("install the seccomp filter", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, unsafe.Pointer(program))
	if flags != 0 {
		plan.SendBack(next + 1)
	}
	return plan
}

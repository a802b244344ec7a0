package guest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/spawn"
	"github.com/paddock-sandbox/paddock/internal/text"
)

func (g *Guest) start(command channel.Command) (*process, *channel.Failure) {
	args, env := text.Convert[string](command.Args), text.Convert[string](command.Env)
	if len(args) == 0 {
		return nil, fail(channel.StatusSetupFailed, "no command was given")
	}
	program := findProgram(args[0], string(command.Dir), env)
	if program == "" && strings.Contains(args[0], " ") {
		return nil, fail(channel.StatusNotFound, "%s: command not found in the sandbox; drop the quotes, or put sh -c in front", args[0])
	} else if program == "" {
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
		if !files.Exists(path) {
			continue
		}
		info, err := os.Stat(path)
		if err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path
		}
		if fallback == "" && (err != nil || !info.IsDir()) {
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

func (g *Guest) spawn(command channel.Command, program string, args, env []string) (*process, error) {
	stdio, err := openStdio(command)
	if err != nil {
		return nil, err
	}
	defer channel.CloseAll(stdio.commandEnds)
	if user := g.confinement.User; user != nil {
		stdio.give(*user)
	}
	if keeper := g.confinement.keeper; keeper != nil && stdio.terminal != nil {
		keeper.Adopt(stdio.terminal)
	}
	var c *confined
	select {
	case c = <-g.spare:
	default:
		c, err = g.confine()
	}
	if err == nil {
		err = c.listen()
	}
	if err != nil {
		stdio.abandon()
		return nil, err
	}
	if !g.confinement.NoNamespaces {
		c.plan.Call("open the cgroup namespace", unix.SYS_OPENAT, unix.AT_FDCWD, "/proc/self/ns/cgroup", unix.O_RDONLY|unix.O_CLOEXEC)
		c.plan.SendBack(c.nextFD)
	}
	if stdio.controlling >= 0 {
		c.plan.Call("take the terminal", unix.SYS_IOCTL, stdio.controlling, unix.TIOCSCTTY, 0)
		if g.follower != nil {
			stdio.released = g.follower.terminals.add(stdio, c.PID)
		}
	}
	// Never skipped: a spare process starts in a folder outside the sandbox's root.
	c.plan.Call("enter the root", unix.SYS_CHDIR, "/")
	c.plan.Call("enter the working folder", unix.SYS_CHDIR, string(command.Dir))
	c.plan.Exec(program, args, env)

	p := &process{pid: c.PID, stdio: stdio, family: c.family, exit: c.exit}
	if g.confinement.Powerless {
		defer g.foretell(c.PID, program, command)()
	}
	if err := c.Run(func(file *os.File) { p.family.namespace = file }, stdio.fds[:]...); err != nil {
		stdio.abandon()
		p.release()
		return nil, err
	}
	return p, nil
}

package mirrors

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/internal/files"
)

const maxOutput = 1 << 20

// runner runs tools in an empty folder, where nothing of the project's can steer them.
type runner struct {
	ctx context.Context
	Request
	folder string
	env    []string
}

// environment is the user's, less whatever leads into the project.
func environment(project string) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		words := strings.FieldsFunc(value, func(c rune) bool { return strings.ContainsRune(` :=,"'`, c) })
		return name == "PATH" || strings.Contains(value+"/", project+"/") ||
			slices.ContainsFunc(append(words, value), func(word string) bool { return files.LeadsInto(project, word) })
	})
	// A version manager's stand-in for a tool would otherwise download the real one.
	return append(env, "PATH="+files.PathOutside(project), "NO_COLOR=1", "RUSTUP_AUTO_INSTALL=0", "COREPACK_ENABLE_NETWORK=0", "MISE_OFFLINE=1")
}

func (r runner) getenv(name string) string {
	for _, entry := range slices.Backward(r.env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

func (r runner) with(variables ...string) runner {
	r.env = slices.Concat(r.env, variables)
	return r
}

func (r runner) find(program string) (string, bool) {
	for _, folder := range filepath.SplitList(r.getenv("PATH")) {
		if path, err := exec.LookPath(filepath.Join(folder, program)); err == nil && !files.LeadsInto(r.Project, path) {
			return path, true
		}
	}
	return "", false
}

func (r runner) write(name, contents string) error {
	return files.Copy(filepath.Join(r.folder, name), strings.NewReader(contents), 0o600)
}

// run gives a tool's stdout. Its errors never quote the tool, which may have printed a password.
func (r runner) run(program string, args ...string) (string, error) {
	stdout, _, err := r.capture(program, args...)
	return stdout, err
}

func (r runner) capture(program string, args ...string) (stdout, stderr string, err error) {
	path, ok := r.find(program)
	if !ok {
		return "", "", fmt.Errorf("%s is not installed", program)
	}
	ctx, stop := context.WithCancel(r.ctx)
	defer stop()
	out, log := &bounded{stop: stop}, &bounded{stop: stop}
	command := exec.CommandContext(ctx, path, args...)
	command.Dir, command.Env, command.Stdout, command.Stderr = r.folder, r.with("PWD="+r.folder).env, out, log
	// In a session of its own it cannot prompt on the terminal, and its children end with it.
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	command.WaitDelay = time.Second
	switch err = command.Run(); {
	case out.full || log.full:
		return "", "", fmt.Errorf("%s printed too much", program)
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return string(out.data), string(log.data), nil
	case r.ctx.Err() != nil:
		return "", "", fmt.Errorf("%s did not answer in time", program)
	}
	return string(out.data), string(log.data), fmt.Errorf("`%s %s` failed (%w)", program, strings.Join(args, " "), err)
}

// bounded collects output, and stops a tool that prints without end.
type bounded struct {
	data []byte
	full bool
	stop func()
}

func (b *bounded) Write(data []byte) (int, error) {
	if b.full = b.full || len(b.data)+len(data) > maxOutput; b.full {
		b.stop()
	} else {
		b.data = append(b.data, data...)
	}
	return len(data), nil
}

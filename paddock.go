// Package paddock runs commands in a sandbox of a project, and lets their changes out when you say so.
//
// It drives the paddock program, which must be installed, and so needs no root, no cgo and no other module. The
// sandbox is the one of `paddock run`, with the same policy, record and receipt, and the person at this machine can
// use all of paddock's commands on it. For many sandboxes without a project, use `paddock serve`.
package paddock

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Errors of Apply.
var (
	// ErrConflict says that the project has changed where the sandbox did. Nothing was applied.
	ErrConflict = errors.New("the project has changed meanwhile")
	// ErrHeld says that all was applied but some changes that a person must review, such as a hook or a secret.
	ErrHeld = errors.New("some changes are held for review")
)

// Options describe a sandbox. The zero value is one of the current folder's project, under the user's policy.
type Options struct {
	// Dir is where commands start. The project is the repository around it, or else the folder itself.
	Dir string
	// Image takes the place of the host's system and toolchains.
	Image string
	// Allow lists the hosts that it may reach.
	Allow []string
	// Flags are any further ones of `paddock run`, such as "--memory=2G" or "--policy=strict.toml".
	Flags []string
	// Program is the path of paddock. By default it is looked for on PATH.
	Program string
}

// Sandbox is a sandbox that runs, or whose changes wait. It is safe for concurrent use.
type Sandbox struct {
	id, program, dir string
	// The sandbox lasts while hold is open, and so no longer than this process.
	hold io.Closer
	// ended is closed when its changes are kept, and err is set.
	ended chan struct{}
	err   error
}

// Start starts a sandbox. The context bounds only the start; Stop ends the sandbox.
func Start(ctx context.Context, o Options) (*Sandbox, error) {
	program, err := exec.LookPath(cmp.Or(o.Program, "paddock"))
	if err != nil {
		return nil, fmt.Errorf("paddock: %w; install it, or set Options.Program", err)
	}
	s := &Sandbox{ended: make(chan struct{})}
	if s.program, err = filepath.Abs(program); err == nil {
		s.dir, err = filepath.Abs(o.Dir)
	}
	if err == nil {
		_, err = os.Stat(s.dir)
	}
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	args := []string{"run", "--agent=none"}
	if o.Image != "" {
		args = append(args, "--image="+o.Image)
	}
	for _, host := range o.Allow {
		args = append(args, "--allow="+host)
	}
	args = append(append(args, o.Flags...), "--changes=keep", "--", "sh", "-c", `echo "$PADDOCK_SANDBOX"; exec >/dev/null 2>&1; read -r _ || :`)
	if err := s.supervise(ctx, exec.Command(s.program, args...)); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Sandbox) supervise(ctx context.Context, run *exec.Cmd) error {
	var said tail
	// In a session of its own, Ctrl-C is for the caller, and nobody is asked at the caller's terminal.
	run.Dir, run.Stderr, run.SysProcAttr = s.dir, &said, &syscall.SysProcAttr{Setsid: true}
	hold, holdErr := run.StdinPipe()
	out, outErr := run.StdoutPipe()
	if err := cmp.Or(holdErr, outErr); err != nil {
		return err
	}
	if err := run.Start(); err != nil {
		return fmt.Errorf("paddock: %w", err)
	}
	s.hold = hold
	told := make(chan string, 1)
	go func() {
		defer close(s.ended)
		if line, err := bufio.NewReader(out).ReadString('\n'); err == nil {
			told <- strings.TrimSpace(line)
		}
		_, _ = io.Copy(io.Discard, out)
		s.err = explain(run.Wait(), said.String())
	}()
	select {
	case s.id = <-told:
		return nil
	case <-s.ended:
		return cmp.Or(s.err, errors.New("paddock: the sandbox ended as it started"))
	case <-ctx.Done():
		return errors.Join(ctx.Err(), hold.Close())
	}
}

// tail keeps the end of what is written to it.
type tail struct{ last []byte }

func (t *tail) Write(data []byte) (int, error) {
	const longest = 4 << 10
	t.last = append(t.last, data...)
	t.last = t.last[max(0, len(t.last)-longest):]
	return len(data), nil
}

func (t *tail) String() string { return strings.TrimSpace(string(t.last)) }

func explain(err error, said string) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s (%w)", cmp.Or(said, "paddock failed"), err)
}

// ID is what paddock's own commands know the sandbox by, as in `paddock log ID`.
func (s *Sandbox) ID() string { return s.id }

func (s *Sandbox) paddock(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, s.program, args...)
	command.Dir, command.WaitDelay = s.dir, 5*time.Second
	return command
}

// Command prepares a command for the sandbox, as exec.CommandContext does for the host. Set its streams, and run it.
// If the context ends, the command and all that it started are killed.
//
// Its Dir can be a folder of the project that the host has too. Its Env does not reach the sandbox: use the flag --env, or
// the program env. The exit status is the command's own, or 125 if the sandbox has ended, 126 if the command is denied, and
// 127 if it is not found.
func (s *Sandbox) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	return s.paddock(ctx, append([]string{"exec", s.id, "--", name}, args...)...)
}

func output(ctx context.Context, command *exec.Cmd) ([]byte, error) {
	var said tail
	command.Stderr = &said
	data, err := command.Output()
	if err != nil && ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return data, explain(err, said.String())
}

func statusOf(err error) int {
	var exit *exec.ExitError
	if errors.As(err, &exit) {
		return exit.ExitCode()
	}
	return 0
}

// ReadFile reads a file in the sandbox. A relative path starts at Options.Dir. If there is none, the error is fs.ErrNotExist.
func (s *Sandbox) ReadFile(ctx context.Context, path string) ([]byte, error) {
	const missing = 44
	data, err := output(ctx, s.Command(ctx, "sh", "-c", fmt.Sprintf(`[ -e "$1" ] || exit %d; cat < "$1"`, missing), "read", path))
	if statusOf(err) == missing {
		return nil, &fs.PathError{Op: "read", Path: path, Err: fs.ErrNotExist}
	}
	return data, err
}

// WriteFile writes a file in the sandbox, and makes the folders above it.
func (s *Sandbox) WriteFile(ctx context.Context, path string, data []byte) error {
	command := s.Command(ctx, "sh", "-c", `mkdir -p -- "$(dirname -- "$1")" && cat > "$1"`, "write", path)
	command.Stdin = bytes.NewReader(data)
	_, err := output(ctx, command)
	return err
}

// Stop ends all in the sandbox, and keeps its changes for Diff, Apply or Discard. It can be called again.
// If the sandbox had ended before, as at a limit, the error says so, and the changes are kept too.
func (s *Sandbox) Stop(ctx context.Context) error {
	_ = s.hold.Close()
	select {
	case <-s.ended:
		return s.err
	case <-time.After(2 * time.Second):
		// Something inside may have suspended the shell that holds it.
		_ = s.paddock(ctx, "stop", s.id).Run()
	case <-ctx.Done():
	}
	select {
	case <-s.ended:
		return s.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Sandbox) review(ctx context.Context, args ...string) ([]byte, error) {
	_ = s.Stop(ctx)
	return output(ctx, s.paddock(ctx, append(args, s.id)...))
}

// Diff stops the sandbox, and gives its changes as a patch in git's format.
func (s *Sandbox) Diff(ctx context.Context) ([]byte, error) { return s.review(ctx, "diff") }

// Apply stops the sandbox, and brings its changes to the project. The error can be ErrConflict or ErrHeld.
func (s *Sandbox) Apply(ctx context.Context) error {
	_, err := s.review(ctx, "apply")
	if kind := map[int]error{3: ErrConflict, 4: ErrHeld}[statusOf(err)]; kind != nil {
		return fmt.Errorf("%w: %w", kind, err)
	}
	return err
}

// Discard stops the sandbox, and drops the changes that have not been applied.
func (s *Sandbox) Discard(ctx context.Context) error {
	_, err := s.review(ctx, "discard")
	return err
}

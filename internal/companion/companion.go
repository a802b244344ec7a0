// Package companion joins paddock to the two programs beside it, which hold whatever would make every start slower.
package companion

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
)

const (
	// Name is the companion's file name.
	Name = "paddock-companion"
	// Server is a second companion, since a run may wait for the first, and the servers' libraries load slowly.
	Server = "paddock-server"
	// Fix is what to do when one cannot be used.
	Fix = "install all programs of one release in one folder, as `go install ./cmd/...` does"
	// protocol is the first argument of every call. Raise it when what any subcommand reads or writes changes.
	protocol = "--protocol=1"
	greeting = Name + " " + protocol + "\n"
	// patience bounds the start, and each exchange.
	patience = time.Minute
)

// Path gives where a companion belongs: beside the running program, with links resolved. PATH has no say.
func Path(program string) (string, error) {
	self, err := os.Executable()
	return filepath.Join(filepath.Dir(self), program), err
}

// IsInside reports whether this is the program that a sandbox is given, which comes alone.
func IsInside() bool {
	path, _ := Path(Name)
	return filepath.Dir(path) == isolation.OwnFolder
}

// Command prepares a subcommand, with no environment and outside the project. A companion that
// speaks another protocol refuses to run it.
func Command(subcommand string, args ...string) (*exec.Cmd, error) {
	return CommandOf(Name, subcommand, args...)
}

// CommandOf is Command for either companion.
func CommandOf(program, subcommand string, args ...string) (*exec.Cmd, error) {
	path, err := Path(program)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if files.Missing(err) {
		return nil, fmt.Errorf("%s is missing", path)
	}
	self, selfErr := os.Stat("/proc/self/exe")
	if err := cmp.Or(err, selfErr); err != nil {
		return nil, err
	}
	// In a shared folder, anybody could have put it there.
	if !slices.Contains([]int{0, os.Geteuid(), files.OwnerOf(self).UID}, files.OwnerOf(info).UID) {
		return nil, fmt.Errorf("%s belongs to another user", path)
	}
	command := exec.Command(path, append([]string{protocol, subcommand}, args...)...)
	command.Dir, command.Env = "/", []string{}
	return command, nil
}

// Service is a running subcommand that answers each request with one line. It is not safe for concurrent use.
type Service struct {
	command *exec.Cmd
	in      io.Writer
	out     *bufio.Reader
}

// Start runs a subcommand that calls Greet, and waits until it has.
func Start(subcommand string) (*Service, error) {
	command, err := Command(subcommand)
	if err != nil {
		return nil, err
	}
	// Ctrl-C is for paddock, whose end closes the pipe.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	in, inErr := command.StdinPipe()
	out, outErr := command.StdoutPipe()
	if err := cmp.Or(inErr, outErr); err != nil {
		return nil, err
	}
	if err := command.Start(); err != nil {
		return nil, err
	}
	s := &Service{command, in, bufio.NewReader(out)}
	if answer, _ := s.Ask(); string(answer) != greeting {
		s.Close()
		return nil, fmt.Errorf("%s is of another release, or damaged", command.Path)
	}
	return s, nil
}

// Ask sends the parts of a request and gives the answer. After an error, only Close is of use.
func (s *Service) Ask(request ...[]byte) ([]byte, error) {
	watchdog := time.AfterFunc(patience, s.kill)
	defer watchdog.Stop()
	var err error
	for _, part := range request {
		if err == nil {
			_, err = s.in.Write(part)
		}
	}
	answer, readErr := s.out.ReadBytes('\n')
	if err != nil || readErr != nil {
		return nil, errors.New(Name + " gave no answer")
	}
	return answer, nil
}

func (s *Service) kill() { _ = syscall.Kill(-s.command.Process.Pid, syscall.SIGKILL) }

// Close ends the subcommand.
func (s *Service) Close() {
	s.kill()
	_ = s.command.Wait()
}

// Greet tells Start that a service is ready.
func Greet(out io.Writer) error {
	_, err := io.WriteString(out, greeting)
	return err
}

// Dispatch is the companion's side of Command.
func Dispatch(args []string, subcommands map[string]func(args []string) error) error {
	if len(args) < 2 || args[0] != protocol || subcommands[args[1]] == nil {
		return errors.New("only the paddock of the same release runs this program; " + Fix)
	}
	return subcommands[args[1]](args[2:])
}

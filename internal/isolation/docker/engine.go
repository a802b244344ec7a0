package docker

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/hostshell"
	"github.com/paddock-sandbox/paddock/internal/text"
)

const engineVariable = "PADDOCK_ENGINE"

// How long an engine gets for a question, for removing a container, and for taking in an image.
const (
	answerPatience = 30 * time.Second
	removePatience = 5 * time.Minute
	workPatience   = 30 * time.Minute
)

// engine is the user's own program for an engine. It can be stored as JSON, so that a later command reaches the same one.
type engine struct {
	Program string
	Podman  bool
	// Env has PATH, and those variables that are set of the ones that choose an engine.
	Env []string
}

func choosesEngine(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return slices.Contains([]string{
		"DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_TLS", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH",
		"CONTAINER_HOST", "CONTAINER_CONNECTION", "CONTAINER_SSHKEY", "CONTAINERS_CONF", "CONTAINERS_STORAGE_CONF",
	}, name)
}

// isPassed keeps secrets from a program that can be set to hand its variables to every container.
func isPassed(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return strings.HasPrefix(name, "XDG_") || slices.Contains([]string{
		"HOME", "USER", "LOGNAME", "TMPDIR", "DBUS_SESSION_BUS_ADDRESS", "SSH_AUTH_SOCK", "SSL_CERT_FILE", "SSL_CERT_DIR", "DOCKER_API_VERSION",
		"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY",
	}, strings.ToUpper(name))
}

func environment(wanted func(entry string) bool) []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool { return !wanted(entry) })
}

func findEngine(projects []string) (engine, error) {
	e := engine{Env: append(environment(choosesEngine), "PATH="+files.PathOutside(projects...))}
	names := []string{"docker", "podman"}
	if chosen := strings.ToLower(strings.TrimSpace(os.Getenv(engineVariable))); slices.Contains(names, chosen) {
		names = []string{chosen}
	} else if chosen != "" {
		return e, fmt.Errorf("%s is %q; set it to docker or podman", engineVariable, chosen)
	}
	for _, name := range names {
		if path, found := files.FindOutside(name, projects...); found {
			e.Program, e.Podman = path, name == "podman" || standsForPodman(path)
			return e, nil
		}
	}
	return e, fmt.Errorf("there is no %s on PATH, outside the project\nInstall the program, and point it at an engine", strings.Join(names, " or "))
}

// standsForPodman knows the link, and the script, by which distributions let Podman answer for Docker.
func standsForPodman(path string) bool {
	script, _ := files.Read(path, 4<<10)
	return strings.HasPrefix(filepath.Base(files.Resolve(path)), "podman") || bytes.Contains(script, []byte("podman"))
}

func (e engine) String() string {
	if e.Podman {
		return "Podman"
	}
	return "Docker"
}

func (e engine) command(ctx context.Context, args ...string) (*exec.Cmd, *complaints) {
	command, said := exec.CommandContext(ctx, e.Program, args...), &complaints{}
	command.Dir, command.Env, command.Stderr, command.WaitDelay = "/", append(environment(isPassed), e.Env...), said, time.Second
	// The terminal's signals are for the sandbox's command. And nothing may go on making a container when we have died.
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	return command, said
}

// ask gives the output of one call.
func (e engine) ask(args ...string) ([]byte, error) { return e.call(answerPatience, nil, args...) }

// work makes a call that may take long. write, if set, gives its input.
func (e engine) work(write func(io.Writer) error, args ...string) error {
	if write == nil {
		_, err := e.call(workPatience, nil, args...)
		return err
	}
	from, to := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := write(to)
		written <- err
		to.CloseWithError(err)
	}()
	_, err := e.call(workPatience, from, args...)
	_ = from.Close()
	if failed := <-written; failed != nil && !errors.Is(failed, io.ErrClosedPipe) {
		return failed
	}
	return err
}

func (e engine) call(patience time.Duration, input io.Reader, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	command, said := e.command(ctx, args...)
	output := &hostshell.Output{Most: 4 << 20}
	command.Stdin, command.Stdout = input, output
	switch err := command.Run(); {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return output.Data, nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("%s gave no answer for %v", e, patience)
	default:
		return nil, fmt.Errorf("`%s %s` failed: %s", filepath.Base(e.Program), args[0], cmp.Or(said.String(), err.Error()))
	}
}

// These go by the words, since neither program has a status for them.
func isNoContainer(err error) bool { return mentions(err, "no such container") }
func isNoImage(err error) bool {
	return mentions(err, "no such image") || mentions(err, "image not known")
}

func mentions(err error, words string) bool {
	return err != nil && strings.Contains(strings.ToLower(err.Error()), words)
}

// remove ends and removes a container, if there is one.
func (e engine) remove(name string, flags ...string) error {
	if _, err := e.call(removePatience, nil, slices.Concat([]string{"rm", "--force"}, flags, []string{name})...); !isNoContainer(err) {
		return err
	}
	return nil
}

// complaints keeps the start of what a program says, which may be a guest's words.
type complaints struct {
	mutex sync.Mutex
	data  []byte
}

func (c *complaints) Write(data []byte) (int, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.data = append(c.data, data[:min(len(data), 8<<10-len(c.data))]...)
	return len(data), nil
}

// String leaves out warnings, of which a sound start has some.
func (c *complaints) String() string {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	lines := slices.DeleteFunc(strings.Split(string(c.data), "\n"), func(line string) bool {
		return strings.TrimSpace(line) == "" || strings.HasPrefix(line, "WARN") || strings.Contains(line, "level=warn") || strings.Contains(line, " --help'")
	})
	return text.Clip(text.Line(strings.Join(lines, "; ")), 500)
}

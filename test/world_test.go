package test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// ordinaryID is the user that root runs tests as. It needs no account.
const ordinaryID = 54321

// patience bounds every wait. No test depends on being quick.
const patience = 3 * time.Minute

// world is one user's scratch home, with a project in it. Its shell commands run on the host.
type world struct {
	*testing.T
	// base holds home, which holds project.
	base, home, project string
	// user is nil for the user who runs the tests.
	user *syscall.Credential
	env  []string
	// isolation is empty for container.
	isolation string
}

// eachUser runs a test, in parallel with others, as each kind of user that is to be had.
func eachUser(t *testing.T, test func(w *world)) {
	t.Helper()
	runEach(t, variants(t, false), test)
}

// eachIsolation is eachUser for a test of the conformance suite.
func eachIsolation(t *testing.T, test func(w *world)) {
	t.Helper()
	runEach(t, variants(t, true), test)
}

func runEach(t *testing.T, all []variant, test func(w *world)) {
	t.Parallel()
	for _, v := range all {
		t.Run(v.name, func(t *testing.T) { test(v.newWorld(t)) })
	}
}

func ordinaryWorld(t *testing.T) *world {
	if os.Geteuid() != 0 {
		return newWorld(t, nil)
	}
	return newWorld(t, &syscall.Credential{Uid: ordinaryID, Gid: ordinaryID})
}

func newWorld(t *testing.T, user *syscall.Credential) *world {
	t.Helper()
	need(t, "git")
	// Not /tmp, which a sandbox replaces, and which may be a file system that cannot hold an overlay.
	base, err := os.MkdirTemp("/var/tmp", "paddock-test-")
	if err != nil {
		t.Fatal(err)
	}
	w := &world{T: t, base: base, home: filepath.Join(base, "home"), project: base, user: user}
	t.Cleanup(func() { w.must(files.RemoveAll(base)) })
	w.own(base)
	w.env = []string{"HOME=" + w.home, "PATH=" + binFolder + ":/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8", "TERM=xterm"}
	// No test may reach an engine that it did not start, and doctor asks for one.
	w.env = append(w.env, "DOCKER_HOST=unix://"+base+"/no-engine", "CONTAINER_HOST=unix://"+base+"/no-engine")
	w.sh(`mkdir -p ~/project && printf '[user]\nname = Test User\nemail = user@example.test\n[init]\ndefaultBranch = main\n' > ~/.gitconfig`)
	w.project = filepath.Join(w.home, "project")
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) own(path string) {
	if w.user != nil {
		w.must(os.Lchown(path, int(w.user.Uid), int(w.user.Gid)))
	}
}

// repo makes the project a git repository with one commit.
func (w *world) repo() {
	w.Helper()
	w.sh(`git init -q && mkdir src && echo one > a.txt && echo two > b.txt && echo code > src/main.c && echo /build/ > .gitignore
		git add -A && git commit -qm first`)
}

// write makes a file below the project, with its folders.
func (w *world) write(path, contents string) {
	w.Helper()
	command := w.command("sh", "-c", `mkdir -p "$(dirname "$1")" && cat > "$1"`, "sh", path)
	command.Stdin = strings.NewReader(contents)
	w.must(command.Run())
}

// command prepares a program to run as the world's user, in the project.
func (w *world) command(program string, args ...string) *exec.Cmd {
	if program == "paddock" {
		program = filepath.Join(binFolder, program)
	}
	ctx, cancel := context.WithTimeout(w.Context(), patience)
	w.Cleanup(cancel)
	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.Env, command.WaitDelay = w.project, w.env, 5*time.Second
	command.SysProcAttr = &syscall.SysProcAttr{Credential: w.user}
	return command
}

// sh runs a script on the host, which must succeed, and gives its output without the last newline.
func (w *world) sh(script string) string {
	w.Helper()
	return w.try(script).exits(0).output()
}

// try runs a script on the host. It stops at the first command that fails.
func (w *world) try(script string) result {
	w.Helper()
	return w.launch(w.command("sh", "-ec", script)).wait()
}

func (w *world) paddock(args ...string) result {
	w.Helper()
	return w.start(args...).wait()
}

// run runs a script in a new sandbox. It stops at the first command that fails.
func (w *world) run(script string, flags ...string) result {
	w.Helper()
	return w.paddock(runArgs(script, flags)...)
}

func runArgs(script string, flags []string) []string {
	return append(append([]string{"run"}, flags...), "--", "sh", "-ec", script)
}

// process is a program that runs in the background.
type process struct {
	*exec.Cmd
	w              *world
	stdout, stderr syncBuffer
}

type syncBuffer struct {
	mutex  sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(data []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.buffer.Write(data)
}

func (b *syncBuffer) String() string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.buffer.String()
}

func (w *world) start(args ...string) *process {
	w.Helper()
	return w.launch(w.command("paddock", args...))
}

func (w *world) launch(command *exec.Cmd) *process {
	w.Helper()
	p := &process{Cmd: command, w: w}
	if p.Stdout == nil {
		p.Stdout = &p.stdout
	}
	p.Stderr = &p.stderr
	w.must(p.Start())
	return p
}

// pause runs before in a new sandbox, and waits there. resume runs after, and gives the result.
func (w *world) pause(before, after string, flags ...string) (p *process, resume func() result) {
	w.Helper()
	command := w.command("paddock", runArgs(before+"\necho paused; read go\n"+after, flags)...)
	input, err := command.StdinPipe()
	w.must(err)
	p = w.launch(command)
	p.awaitOutput("paused\n")
	return p, func() result {
		w.Helper()
		_, _ = input.Write([]byte("\n"))
		return p.wait()
	}
}

func (p *process) awaitOutput(want string) {
	p.w.Helper()
	p.w.eventually(func() bool { return strings.Contains(p.stdout.String(), want) || !isAlive(p.Process.Pid) }, "the output "+want)
	if !strings.Contains(p.stdout.String(), want) {
		p.wait().has(want)
	}
}

// isAlive allows for an exec by another thread than the first, during which the first looks dead or cannot be read.
func isAlive(pid int) bool {
	status, err := os.ReadFile(filepath.Join("/proc", strconv.Itoa(pid), "status"))
	if err != nil {
		return !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH)
	}
	return !bytes.Contains(status, []byte("\nState:\tZ")) || !bytes.Contains(status, []byte("\nThreads:\t1\n"))
}

func (w *world) eventually(holds func() bool, what string) {
	w.Helper()
	for start := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > patience/3 {
			w.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (p *process) wait() result {
	p.w.Helper()
	var exit *exec.ExitError
	if err := p.Wait(); !errors.As(err, &exit) {
		p.w.must(err)
	}
	return result{p.w, p.Args, p.stdout.String(), p.stderr.String(), p.ProcessState.ExitCode()}
}

// result is what a program did. Its checks end the test when they fail.
type result struct {
	w              *world
	args           []string
	stdout, stderr string
	status         int
}

func (r result) output() string { return strings.TrimSuffix(r.stdout, "\n") }

func (r result) check(holds bool, format string, args ...any) result {
	r.w.Helper()
	if !holds {
		r.w.Logf("%s\nstatus %d\nstdout: %.4000s\nstderr: %.4000s", strings.Join(r.args, " "), r.status, r.stdout, r.stderr)
		r.w.Fatalf(format, args...)
	}
	return r
}

func (r result) exits(status int) result {
	r.w.Helper()
	return r.check(r.status == status, "want status %d", status)
}

func (r result) fails() result {
	r.w.Helper()
	return r.check(r.status > 0, "want a failure")
}

// prints checks for success and for exactly these lines on stdout.
func (r result) prints(lines ...string) result {
	r.w.Helper()
	return r.exits(0).check(r.output() == strings.Join(lines, "\n"), "want the output %q", lines)
}

// has checks stdout, and says checks stderr, for each of some texts.
func (r result) has(texts ...string) result {
	r.w.Helper()
	for _, want := range texts {
		r.check(strings.Contains(r.stdout, want), "want %q on stdout", want)
	}
	return r
}

func (r result) says(texts ...string) result {
	r.w.Helper()
	for _, want := range texts {
		r.check(strings.Contains(r.stderr, want), "want %q on stderr", want)
	}
	return r
}

// lacks checks both streams.
func (r result) lacks(texts ...string) result {
	r.w.Helper()
	for _, unwanted := range texts {
		r.check(!strings.Contains(r.stdout+r.stderr, unwanted), "want no %q", unwanted)
	}
	return r
}

// report is the part of --report and of `ls --json` that tests look at.
type report struct {
	ID, Name, State, Workspace, Error string
	Status                            int
	EndedBy                           string   `json:"ended_by"`
	LimitsReached                     []string `json:"limits_reached"`
	Grades                            map[string]string
	Network                           struct {
		Refused []struct {
			Host, Request, Rule, Reason, Fix string
			Port, Count                      int
		}
		More int `json:"more_refused"`
	}
	Changes struct {
		Added, Modified, Deleted, Held, Ignored, Commits int
		Fate                                             string
	}
}

// reported is run with --report.
func (w *world) reported(script string, flags ...string) (result, report) {
	w.Helper()
	path := filepath.Join(w.base, "report.json")
	r := w.run(script, append(flags, "--report", path)...)
	var parsed report
	data, err := os.ReadFile(path)
	r.check(err == nil && json.Unmarshal(data, &parsed) == nil, "no valid report: %v", err)
	return r, parsed
}

func (w *world) list() []report {
	w.Helper()
	var sandboxes []report
	for line := range strings.Lines(w.paddock("ls", "--json").exits(0).stdout) {
		sandboxes = append(sandboxes, report{})
		w.must(json.Unmarshal([]byte(line), &sandboxes[len(sandboxes)-1]))
	}
	return sandboxes
}

// describeTree prints all that an apply must reproduce of the current folder, apart from .git.
const describeTree = `find . -mindepth 1 -name .git -prune -o -printf '%p %y %m %l\n' | LC_ALL=C sort
	find . -name .git -prune -o -type f -perm -u+r -print0 | LC_ALL=C sort -z | xargs -0r sha256sum`

func (w *world) tree() string {
	w.Helper()
	return w.sh(describeTree)
}

func (w *world) equal(what string, got, want any) {
	w.Helper()
	if got != want {
		w.Fatalf("%s:\n got: %v\nwant: %v", what, got, want)
	}
}

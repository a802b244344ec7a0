// Package test drives the real paddock program as its users do. It says what a sandbox does, not how.
//
// Run by root, every test that starts with eachUser runs twice: as root, and as an ordinary user.
// So does one that starts with inLab, in a network namespace of its own. isolation_test.go describes the conformance suite.
// A test that lacks a tool skips, or with CI=true fails. Tests marked slow need PADDOCK_SLOW=1.
package test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// binFolder holds paddock, its companions, and the probe that tests run inside a sandbox. Any user can read it.
var binFolder string

func TestMain(m *testing.M) {
	// Under nohup, the programs that we start would otherwise ignore the signal that a test sends.
	if signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	if binFolder = os.Getenv(labVariable); binFolder != "" {
		m.Run()
		return
	}
	// Tests also wait, so one more than the processors keeps those busy. A -parallel that is given comes later, and wins.
	if err := cmp.Or(flag.Set("test.parallel", strconv.Itoa(runtime.GOMAXPROCS(0)+1)), build()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer files.RemoveAll(binFolder)      //nolint:errcheck // It is only a temporary folder.
	defer files.RemoveAll(sharedFolder()) //nolint:errcheck // So is this.
	defer runAtExit()
	m.Run()
}

// sharedFolder has what is made once for many tests. It is where the worlds are, and any user can enter it.
func sharedFolder() string { return filepath.Join("/var/tmp", filepath.Base(binFolder)+"-shared") }

var (
	// fixtures maps a name to its *fixture.
	fixtures  sync.Map
	exitMutex sync.Mutex
	exitSteps []func()
)

type fixture struct {
	sync.Mutex
	made  bool
	value any
}

// once gives what build made for the first test that asked. If that test ended in it, the next tries again.
func once[T any](t *testing.T, name string, build func(*testing.T) T) T {
	entry, _ := fixtures.LoadOrStore(name, &fixture{})
	f := entry.(*fixture)
	f.Lock()
	defer f.Unlock()
	if !f.made {
		f.value, f.made = build(t), true
	}
	return f.value.(T)
}

// atExit has a step run after the last test.
func atExit(step func()) {
	exitMutex.Lock()
	defer exitMutex.Unlock()
	exitSteps = append(exitSteps, step)
}

func runAtExit() {
	for _, step := range slices.Backward(exitSteps) {
		step()
	}
}

func build() (err error) {
	if binFolder, err = os.MkdirTemp("", "paddock-bin-"); err != nil {
		return err
	}
	if err := cmp.Or(os.Mkdir(sharedFolder(), 0o755), os.Chmod(sharedFolder(), 0o755)); err != nil {
		return err
	}
	if err := goBuild(binFolder, "../cmd/paddock", "../cmd/paddock-companion", "../cmd/paddock-server", "./probe"); err != nil {
		return err
	}
	for _, name := range append(files.List(binFolder), ".") {
		if err := os.Chmod(filepath.Join(binFolder, name), 0o755); err != nil {
			return err
		}
	}
	return nil
}

func goBuild(folder string, programs ...string) error {
	command := exec.Command("go", append([]string{"build", "-o", folder + "/"}, programs...)...)
	command.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	return nil
}

// lacking ends a test that this machine cannot run. In CI every test must run.
func lacking(t *testing.T, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// need gives the path of a program on the host's PATH.
func need(t *testing.T, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		lacking(t, "%s is not installed", program)
	}
	return path
}

func needRoot(t *testing.T, why string) {
	t.Helper()
	if os.Geteuid() != 0 {
		lacking(t, "needs root, %s", why)
	}
}

// slow marks a test of the slow tier, which .ci/run adds.
func slow(t *testing.T) {
	t.Helper()
	if os.Getenv("PADDOCK_SLOW") == "" {
		t.Skip("slow: set PADDOCK_SLOW=1")
	}
}

// Package test drives the real paddock program as its users do. It is the conformance suite:
// it says what a sandbox does, not how.
//
// Run by root, every test that starts with eachUser runs twice: as root, and as an ordinary user.
// So does one that starts with inLab, in a network namespace of its own.
// A test that lacks a tool skips, or with CI=true fails. Tests marked slow need PADDOCK_SLOW=1.
package test

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// binFolder holds paddock, and the probe that tests run inside a sandbox. Any user can read it.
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
	if err := build(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer files.RemoveAll(binFolder) //nolint:errcheck // It is only a temporary folder.
	m.Run()
}

func build() (err error) {
	if binFolder, err = os.MkdirTemp("", "paddock-bin-"); err != nil {
		return err
	}
	command := exec.Command("go", "build", "-o", binFolder+"/", "../cmd/paddock", "./probe")
	command.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	for _, path := range []string{binFolder, filepath.Join(binFolder, "paddock"), filepath.Join(binFolder, "probe")} {
		if err := os.Chmod(path, 0o755); err != nil {
			return err
		}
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

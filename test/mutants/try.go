package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// module is the source, and the flags that its user builds with.
type module struct{ root, goFlags string }

func findModule() (module, error) {
	output, err := exec.Command("go", "env", "GOMOD", "GOFLAGS").Output()
	if err != nil {
		return module{}, fmt.Errorf("go env: %w", err)
	}
	goMod, goFlags, _ := strings.Cut(string(output), "\n")
	if filepath.Base(goMod) != "go.mod" {
		return module{}, errors.New("run this in Paddock's source")
	}
	return module{filepath.Dir(goMod), strings.TrimSpace(goFlags)}, nil
}

func (source module) try(m mutant) verdict {
	events, err := source.runTest(m)
	if err != nil {
		return verdict{outcome: notRun, message: err.Error()}
	}
	return judge(m, events)
}

// runTest gives what `go test -json` prints with a mutant's edits in place.
func (source module) runTest(m mutant) (string, error) {
	changed, err := mutate(source.root, m.Edits)
	if err != nil {
		return "", err
	}
	folder, err := os.MkdirTemp("", "paddock-mutant-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(folder)
	overlay, err := writeOverlay(folder, changed)
	if err != nil {
		return "", err
	}
	command := exec.Command("go", "test", "-json", "-count=1", "-vet=off", "-timeout=10m", "-run=^"+m.Test+"$"+m.Subtests, "./"+m.Package)
	command.Dir = source.root
	// GOFLAGS also reaches the `go build` that the tests run. Linking is most of the work, and quicker without DWARF.
	// With CI set, a test that lacks a tool would fail, and not skip.
	command.Env = append(os.Environ(), "GOFLAGS="+source.goFlags+" -ldflags=-w '-overlay="+overlay+"'", "CGO_ENABLED=0", "PADDOCK_SLOW=1", "CI=")
	events, err := command.CombinedOutput()
	if errors.As(err, new(*exec.ExitError)) {
		err = nil
	}
	return string(events), err
}

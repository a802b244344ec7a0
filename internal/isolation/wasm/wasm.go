// Package wasm is the isolation that runs WASI preview 1 modules.
//
//	supervisor --- first process --- companion
//	finds the module,                wazero, and the module in it
//	has it compiled
//
// The module has only the calls that package engine gives it. Each command is a companion of its own, in a
// guest of the process isolation, so whoever breaks out of wazero has gained only what that guest has.
package wasm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/companion"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/isolation/process"
	"github.com/paddock-sandbox/paddock/internal/limits"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// The companion's subcommands.
const (
	// CompileCommand takes a cache entry and the bytes of memory that it may use.
	CompileCommand = "wasm-compile"
	// RunCommand takes the file of a View, a cache entry, the module's path, the working folder, and the module's arguments.
	RunCommand = "wasm-run"
	// EnvPrefix comes before each of the module's variables, so that none of them steers the companion.
	EnvPrefix = "MODULE_"
)

// Wasm implements isolation.Isolation.
type Wasm struct {
	*process.Process
	cache cache
	read  []string
}

// New takes the paths that the policy shows. A module sees those, but not the host's system.
func New(options isolation.Options, read []string) *Wasm {
	return &Wasm{Process: process.New(options), cache: cache(options.Cache), read: read}
}

// Traits implements isolation.Isolation.
func (w *Wasm) Traits() isolation.Traits {
	traits := w.Process.Traits()
	traits.Relocates = false
	traits.Lacks[policy.KeyImage] = "a module runs on no system"
	traits.Lacks[policy.KeyRoot] = "a module has no user"
	traits.Lacks[policy.KeyTrace] = "a module makes no system calls"
	return traits
}

// Check implements isolation.Isolation.
func (w *Wasm) Check() (string, error) {
	if _, err := findCompanion(); err != nil {
		return "", err
	}
	abi, err := process.RuntimeABI()
	if abi == 0 {
		return "wazero, under seccomp alone; Landlock would confine it further, from Linux 5.19", err
	}
	return "wazero, under Landlock and seccomp", nil
}

// findCompanion gives the first words of a call of RunCommand.
func findCompanion() ([]string, error) {
	command, err := companion.Command(RunCommand)
	if err != nil {
		return nil, fmt.Errorf("the wasm isolation needs the companion: %w\nTo fix that, %s", err, companion.Fix)
	}
	return command.Args, nil
}

// Start implements isolation.Isolation.
func (w *Wasm) Start(spec isolation.Spec) (isolation.Guest, error) {
	call, err := findCompanion()
	if err != nil {
		return nil, err
	}
	filesystem, err := spec.Filesystem()
	if err != nil {
		return nil, err
	}
	view, viewFile := newView(filesystem, spec.Scratch, w.read), filepath.Join(spec.Scratch, "view")
	encoded, err := json.Marshal(view)
	if err := errors.Join(err, files.Write(viewFile, string(encoded), 0o400), w.cache.create()); err != nil {
		return nil, err
	}
	r := &running{cache: w.cache, limits: spec.Limits, modules: view.withPrograms(filesystem), call: append(call, viewFile)}
	r.ctx, r.cancel = context.WithCancel(context.Background())

	// The system is for a companion that is linked dynamically.
	filesystem.Mounts = slices.DeleteFunc(slices.Clone(filesystem.Mounts), func(m isolation.Mount) bool {
		return m.Kind != isolation.System && m.Kind != isolation.Private
	})
	shown := []string{files.Resolve(call[0]), viewFile, files.Resolve(string(w.cache))}
	for _, m := range view.Mounts {
		if !m.Writable {
			shown = append(shown, string(m.Source))
		}
	}
	for _, path := range shown {
		filesystem.Mounts = append(filesystem.Mounts, isolation.Mount{Kind: isolation.Shared, Source: path, Target: path})
	}
	// A module starts no process, so this bounds only the companions' threads.
	spec.Limits.Pids = 1024
	if len(spec.Gate.Watched) > 0 {
		// The guest knows every command by the companion's name.
		spec.Gate.Watched = []string{"*"}
	}
	if r.Guest, err = process.StartRuntime(spec, filesystem, process.Translation{Command: r.command, Task: r.task}); err != nil {
		r.cancel()
		return nil, err
	}
	return r, nil
}

// running implements isolation.Guest.
type running struct {
	*process.Guest
	cache  cache
	limits policy.Limits
	// modules is where commands are looked for.
	modules View
	call    []string
	// ctx ends a compilation with the sandbox.
	ctx    context.Context
	cancel context.CancelFunc
}

// command turns a command into a call of the companion.
func (r *running) command(c *channel.Command) error {
	if len(c.Args) == 0 {
		return &channel.Failure{Status: channel.StatusSetupFailed, Reason: "no command was given"}
	}
	path, module, err := r.modules.load(string(c.Args[0]), string(c.Dir), text.Convert[string](c.Env))
	var entry string
	if err == nil {
		entry, err = r.cache.compiled(r.ctx, module, r.limits.Memory)
	}
	if err != nil {
		failure := &channel.Failure{Status: channel.StatusSetupFailed, Reason: text.Raw(err.Error())}
		errors.As(err, &failure)
		return &channel.Failure{Status: failure.Status, Reason: c.Args[0] + ": " + failure.Reason}
	}
	env := []text.Raw{"GOMAXPROCS=2"}
	for _, variable := range c.Env {
		// These name paths that a module does not see.
		if !strings.HasPrefix(string(variable), "PADDOCK_NOTE=") && !strings.HasPrefix(string(variable), "SHELL=") {
			env = append(env, EnvPrefix+variable)
		}
	}
	c.Args, c.Env = slices.Concat(text.Convert[text.Raw](r.call), []text.Raw{text.Raw(entry), text.Raw(path), c.Dir}, c.Args), env
	return nil
}

// task has rules and the record see the module, and not the companion. Any other exec stays as it was told.
func (r *running) task(t *channel.Task) {
	if own := len(r.call); len(t.Args) > own+3 && string(t.Program) == files.Resolve(r.call[0]) && slices.Equal(text.Convert[string](t.Args[:own]), r.call) {
		t.Program, t.Args = t.Args[own+1], t.Args[own+3:]
	}
}

func (r *running) Kill() {
	r.cancel()
	r.Guest.Kill()
}

func (r *running) Destroy() error {
	r.cancel()
	return r.Guest.Destroy()
}

func (r *running) Meter() limits.Meter { return meter{r.Guest.Meter()} }

// meter leaves out the companion's threads, which are not the module's.
type meter struct{ limits.Meter }

func (m meter) Enforces(name control.Name) bool {
	return name == control.Pids || m.Meter.Enforces(name)
}

func (m meter) Read() limits.Usage {
	usage := m.Meter.Read()
	usage.Tasks, usage.RefusedFork = 0, false
	return usage
}

// ReadBack implements control.Witness. wazero holds the module; the kernel tells how the companion is held.
func (r *running) ReadBack() ([]control.Finding, error) {
	around, err := r.Guest.ReadBack()
	if err != nil {
		return nil, err
	}
	findings := []control.Finding{
		{Name: control.Files, Evidence: "each path is opened below one of the module's folders"},
		{Name: control.Network, Evidence: "the module is given no socket"},
		{Name: control.Syscalls, Evidence: "the module has only the calls of WASI preview 1"},
		{Name: control.Privileges, Evidence: "the module has no user"},
	}
	if !slices.ContainsFunc(around, func(f control.Finding) bool { return f.Name == control.Files }) {
		findings[0].Evidence += "; the runtime: no Landlock, so it could open any of the user's files"
	}
	if r.limits.Pids != 0 {
		findings = append(findings, control.Finding{Name: control.Pids, Evidence: "the module can start no process or thread"})
	}
	for i := range findings {
		findings[i].Grade = control.Enforced
	}
	for _, finding := range around {
		if i := slices.IndexFunc(findings, func(f control.Finding) bool { return f.Name == finding.Name }); i >= 0 {
			findings[i].Evidence += "; the runtime: " + finding.Evidence
		} else if finding.Name != control.Pids {
			findings = append(findings, finding)
		}
	}
	return findings, nil
}

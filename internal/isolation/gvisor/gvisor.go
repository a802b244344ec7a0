// Package gvisor is the isolation in which commands' system calls go to gVisor's kernel, and not to the host's.
//
//	supervisor --- jail --------------------------- gVisor
//	               a container with runsc in it     Paddock as process 1, which traces every command
//	               has the guest's files mounted    gets them from runsc's file server
//
// gVisor has its own network stack, with loopback only. Connections come over the channel, which is
// process 1's standard input and output. Writes go through to the jail's mounts, so nothing is exported.
package gvisor

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/guest"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/isolation/container"
	"github.com/paddock-sandbox/paddock/internal/isolation/remote"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

const (
	mebibyte = 1 << 20
	// ownMemory is what gVisor and process 1 may use beside the commands.
	ownMemory = 64 * mebibyte
	// gVisor has threads of its own on the host, and some for each of the commands' tasks.
	ownTasks, tasksEach = 512, 8
)

// GVisor implements isolation.Isolation.
type GVisor struct {
	options isolation.Options
	jails   *container.Container
}

// New gives the isolation for this process's user.
func New(options isolation.Options) *GVisor { return &GVisor{options, container.New(options)} }

// Traits implements isolation.Isolation.
func (g *GVisor) Traits() isolation.Traits {
	jail := g.jails.Traits()
	lacks := map[policy.Key]string{policy.KeyNested: "a process made with clone3 could slip from the gate, which traces every command there"}
	maps.Copy(lacks, jail.Lacks)
	return isolation.Traits{Workspaces: jail.Workspaces, Lacks: lacks}
}

// Identity implements isolation.Isolation.
func (g *GVisor) Identity() isolation.Identity { return g.jails.Identity() }

// Sweep implements isolation.Isolation.
func (g *GVisor) Sweep(trail isolation.Trail) error { return g.jails.Sweep(trail) }

// Check implements isolation.Isolation.
func (g *GVisor) Check() (string, error) {
	program, err := findRunsc(g.options)
	if err == nil {
		_, err = g.jails.Check()
	}
	if err != nil {
		return "", err
	}
	return program.String(), nil
}

// Start implements isolation.Isolation.
func (g *GVisor) Start(spec isolation.Spec) (isolation.Guest, error) {
	program, err := findRunsc(g.options)
	if err != nil {
		return nil, err
	}
	bundle := filepath.Join(spec.Scratch, "runsc")
	runtime := container.Runtime{Mounts: []isolation.Mount{{Kind: isolation.Private, Source: bundle, Target: bundlePath}}}
	args := program.command(&runtime, g.options.Root)
	var filesystem isolation.Filesystem
	outer := jailSpec(spec)
	outer.Filesystem = func() (_ isolation.Filesystem, err error) {
		if filesystem, err = spec.Filesystem(); err == nil {
			err = g.Identity().Outside.Mkdir(bundle, 0o700)
		}
		return filesystem, err
	}
	jail, err := g.jails.StartJail(outer, runtime)
	if err != nil {
		return nil, err
	}
	r := &running{jail: jail, runsc: program, limits: spec.Limits}
	if err = writeConfig(bundle, jail, filesystem, spec.Limits.Memory); err == nil {
		err = r.boot(args, g.setupFor(spec))
	}
	if err != nil {
		return nil, errors.Join(err, jail.Destroy())
	}
	return r, nil
}

// jailSpec leaves runsc the room that it needs beside the commands.
func jailSpec(spec isolation.Spec) isolation.Spec {
	if spec.Limits.Memory != 0 {
		spec.Limits.Memory += ownMemory
	}
	if spec.Limits.Pids != 0 {
		const kernelsMost = 1 << 22
		spec.Limits.Pids = min(ownTasks+tasksEach*min(spec.Limits.Pids, kernelsMost), kernelsMost)
	}
	// All of gVisor's memory is one file, and runsc confines its own processes with namespaces.
	spec.LargestFile, spec.NestedNamespaces = 0, true
	return spec
}

func (g *GVisor) setupFor(spec isolation.Spec) setup {
	s := setup{Confinement: guest.NewConfinement(spec, true), MostTasks: int(spec.Limits.Pids), User: g.Identity().Inside}
	if s.Confinement.Umask = guest.Umask(); g.options.Root {
		// The jail has only one id to own files with.
		s.Confinement.Capabilities, s.Confinement.Filter.Owners, s.Confinement.Filter.FeignUsers = isolation.RootCapabilities(), 1, true
	}
	return s
}

func (r *running) boot(args []string, s setup) error {
	bytes, err := r.jail.Run(args, nil)
	if err != nil {
		return err
	}
	if r.link, err = remote.Connect(bytes, s, 0); err != nil {
		return fmt.Errorf("%s did not start: %w", r.runsc, r.jail.Explain(err))
	}
	if r.ending.Steps = r.end; r.limits.CPUTime != 0 || r.limits.MilliCPUs != 0 {
		r.baseline = r.jail.Meter().Read().CPUTime
	}
	refusals, err := r.link.Accept()
	if err != nil {
		return fmt.Errorf("%s ended early: %w", r.runsc, r.jail.Explain(err))
	}
	go r.awaitRefusal(refusals)
	return nil
}

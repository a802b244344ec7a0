package tenant

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Flag is a setting that was typed for a command that hands over to paddock-server.
type Flag struct {
	Key         policy.Key
	Name, Value string
	// Folder is where it was typed.
	Folder string
}

// AddFlags puts flags into the top layer.
func AddFlags(sources *policy.Sources, flags []Flag) error {
	for _, flag := range flags {
		if err := sources.Flags.Add(flag.Key, flag.Name, flag.Value, policy.Places{Home: sources.Places.Home, Base: flag.Folder}); err != nil {
			return err
		}
	}
	return nil
}

// Ceiling gives the most that a key's sandboxes get: the defaults, then its file, then some flags, all below the
// administrator's ceiling. The user's own policy is for the user's projects, and is not read.
func (g Grant) Ceiling(m *sandbox.Manager, flags []Flag) (policy.Policy, error) {
	sources := m.PolicySources(sandbox.NoProject)
	limits := &sources.Defaults.Limits
	// A limit of processors also gives each sandbox an equal share of them.
	limits.Memory, limits.MilliCPUs, limits.Pids, limits.Disk = min(limits.Memory, 2<<30), int64(min(2, runtime.NumCPU()))*1000, 1024, min(limits.Disk, 10<<30)
	if sources.UserFile, sources.Getenv = g.Policy, nil; g.Policy != "" {
		// Or else a missing file would pass for an empty one.
		if _, err := os.Stat(g.Policy); err != nil {
			return policy.Policy{}, fmt.Errorf("cannot read the policy: %w", err)
		}
		sources.Places.Base, sources.NoProject = filepath.Dir(g.Policy), true
	}
	if g.Isolation != "" {
		flags = append([]Flag{{Key: policy.KeyIsolation, Name: "--isolation", Value: g.Isolation}}, flags...)
	}
	if err := AddFlags(&sources, flags); err != nil {
		return policy.Policy{}, err
	}
	p, err := sources.Load()
	if err != nil {
		return p, err
	}
	for key, why := range map[policy.Key]string{
		policy.KeyRoot: "it has `sudo`", policy.KeyWorkspace: "it has no project", policy.KeyPersist: "pause it, or take a snapshot",
		policy.KeyPublish: "its ports are reached through the server",
	} {
		if origin, set := p.Asked(key); set && origin.Source != policy.CeilingFile {
			return p, origin.Errorf("%s is not for a server's sandbox: %s; remove it", key, why)
		}
	}
	if origin, _ := p.Asked(policy.KeyIsolation); p.Isolation == policy.Process || p.Isolation == policy.Wasm {
		return p, origin.Errorf("the %s isolation has no home of its own and no ports, so it cannot serve; use container, gvisor, microvm or docker", p.Isolation)
	}
	return p, nil
}

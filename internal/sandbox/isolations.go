package sandbox

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/isolation/container"
	"github.com/paddock-sandbox/paddock/internal/isolation/docker"
	"github.com/paddock-sandbox/paddock/internal/isolation/gvisor"
	"github.com/paddock-sandbox/paddock/internal/isolation/microvm"
	"github.com/paddock-sandbox/paddock/internal/isolation/pod"
	"github.com/paddock-sandbox/paddock/internal/isolation/process"
	"github.com/paddock-sandbox/paddock/internal/isolation/wasm"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// RunIfGuest takes the process over if it was started as a part of a guest, and reports whether it was.
func RunIfGuest() (bool, error) {
	switch {
	case container.IsInit():
		return true, container.Init()
	case gvisor.IsInit():
		return true, gvisor.Init()
	case process.IsInit():
		return true, process.Init()
	case docker.IsInit():
		return true, docker.Init()
	case pod.IsInit():
		return true, pod.Init()
	case microvm.IsInit():
		return true, microvm.Init()
	}
	return false, nil
}

// Isolation gives the isolation that a policy names, for a project.
func (m *Manager) Isolation(p policy.Policy, project string) (isolation.Isolation, error) {
	if m.Boundary != nil {
		return m.Boundary, nil
	}
	options := isolation.Options{Root: p.Root, Cache: filepath.Join(m.Cache, p.Isolation), Say: m.say}
	if p.Isolation != policy.Container {
		// The command that clears up after a crash may have been typed in another.
		here, _ := m.Here()
		options.Projects = slices.DeleteFunc([]string{project, here.Project}, func(folder string) bool { return folder == "" || m.Host.CheckProject(folder) != nil })
	}
	switch p.Isolation {
	case policy.Container:
		return container.New(options), nil
	case policy.GVisor:
		return gvisor.New(options), nil
	case policy.Process:
		return process.New(options), nil
	case policy.Wasm:
		return wasm.New(options, policy.Paths(p.Read)), nil
	case policy.Docker:
		return docker.New(options), nil
	case policy.MicroVM:
		return microvm.New(options), nil
	}
	return nil, fmt.Errorf("this release has no isolation %q", p.Isolation)
}

// admit gives a policy as an isolation will run it, and refuses one with a part that it cannot hold.
func admit(p policy.Policy, traits isolation.Traits) (policy.Policy, error) {
	for _, key := range slices.Sorted(maps.Keys(traits.Lacks)) {
		if origin, used := p.Uses(key); used {
			return p, origin.Errorf("the %s isolation cannot hold %s: %s; drop it, or choose another --isolation", p.Isolation, key, traits.Lacks[key])
		}
	}
	if traits.NeedsImage != "" && p.Image == "" {
		return p, fmt.Errorf("the %s isolation needs --image: %s; `paddock image pull` or `import` gets one", p.Isolation, traits.NeedsImage)
	}
	if slices.Contains(traits.Workspaces, p.Workspace) {
		return p, nil
	}
	if origin, asked := p.Asked(policy.KeyWorkspace); asked {
		return p, origin.Errorf("the %s isolation cannot hold %s = %s; use --workspace %s, or choose another --isolation",
			p.Isolation, policy.KeyWorkspace, p.Workspace, traits.Workspaces[0])
	}
	p.Workspace = traits.Workspaces[0]
	return p, nil
}

// Package sandbox is the life cycle: Create, any number of commands, Close, and then the
// review of what is left. It wires policy, workspace, gateway, limits and an isolation together.
package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/gitrepo"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/limits"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/trust"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// Manager is one user's sandboxes.
type Manager struct {
	Host  hostview.Host
	Store state.Store
	// Cache has what isolations make once and use again.
	Cache string
	// Boundary, if set, is the isolation of every sandbox.
	Boundary isolation.Isolation
	// say tells the user of something that is not an error.
	say func(message string)
}

// Open opens the user's state, and finishes whatever an earlier command was killed in.
func Open(host hostview.Host, say func(message string)) (*Manager, error) {
	store, err := state.Open(host.State)
	if err != nil {
		return nil, err
	}
	m := &Manager{Host: host, Store: store, Cache: filepath.Join(store.Folder, "cache"), say: say}
	m.recover()
	return m, nil
}

func (m *Manager) folders(id string) workspace.Folders {
	folder := m.Store.Sandbox(id)
	return workspace.Folders{Sandbox: folder, Scratch: filepath.Join(folder, "scratch")}
}

// Place is where a command was typed.
type Place struct {
	// Folder is the current folder and Project the one that holds it, with links resolved.
	Folder, Project string
}

// Here finds the project of the current folder.
func (m *Manager) Here() (Place, error) {
	folder, err := unix.Getwd()
	if err != nil {
		return Place{}, fmt.Errorf("cannot find the current folder: %w", err)
	}
	// A repository of dotfiles at the top of the home folder is not the project of all below it.
	if top, ok := gitrepo.FindTop(folder); ok && m.Host.CheckProject(top) == nil {
		return Place{folder, top}, nil
	}
	return Place{folder, folder}, nil
}

// PolicySources gives the places of the policy layers for a project.
func (m *Manager) PolicySources(project string) policy.Sources {
	var machine unix.Sysinfo_t
	_ = unix.Sysinfo(&machine)
	return policy.Sources{
		Defaults: policy.Defaults(int64(machine.Totalram)*int64(machine.Unit), limits.FreeSpace(m.Store.Folder)),
		Places:   policy.Places{Home: m.Host.Home, Base: project},
		Ceiling:  policy.CeilingFile,
		UserFile: filepath.Join(m.Host.ConfigHome, "paddock", "policy.toml"),
		Trusted:  m.Store.Project(project).Trusts,
		Getenv:   os.Getenv,
	}
}

// CheckPolicy finds the mistakes in a policy that only show against the project and the host,
// and gives warnings. It starts nothing.
func (m *Manager) CheckPolicy(project string, p policy.Policy) ([]string, error) {
	repos, err := gitrepo.Open(project)
	if err != nil {
		return nil, err
	}
	if _, err := trust.FindHost(p.Network.CA); err != nil {
		return nil, err
	}
	boundary, err := m.Isolation(p, project)
	if err == nil {
		p, err = admit(p, boundary.Traits())
	}
	if err != nil {
		return nil, err
	}
	p = withKeysHidden(p)
	view, err := m.Host.Build(hostview.Request{Policy: p, Project: project, Repos: repos})
	if err != nil {
		return nil, err
	}
	for _, path := range append(p.Read, p.Hide...) {
		if _, err := os.Lstat(path.Path); err != nil {
			view.Warnings = append(view.Warnings, fmt.Sprintf("%s: %s does not exist on this machine", path.Origin, path.Path))
		}
	}
	return append(view.Warnings, p.Network.Advice()...), cmp.Or(workspace.CheckHide(p, repos), m.checkPersist(project, p))
}

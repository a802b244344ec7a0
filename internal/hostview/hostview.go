// Package hostview decides what a guest sees of the host: unless there is an image, the system and
// the toolchains with their caches; and a short list of variables. It is an allowlist; the
// list of credentials only guards what lies inside the things allowed.
package hostview

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/gitrepo"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// Host is the user's place on this machine.
type Host struct {
	// Home is as the user names it, and RealHome has its links resolved.
	Home, RealHome string
	ConfigHome     string
	CacheHome      string
	// State is Paddock's own folder.
	State string
}

// Find reads the user's folders from the environment.
func Find() (Host, error) {
	home := os.Getenv("HOME")
	if !filepath.IsAbs(home) {
		current, err := user.Current()
		if err != nil {
			return Host{}, fmt.Errorf("cannot find your home folder (%w); set HOME", err)
		}
		home = current.HomeDir
	}
	h := Host{Home: filepath.Clean(home)}
	h.RealHome = files.Resolve(h.Home)
	h.ConfigHome, h.CacheHome = h.folder("XDG_CONFIG_HOME", ".config"), h.folder("XDG_CACHE_HOME", ".cache")
	h.State = filepath.Join(h.folder("XDG_STATE_HOME", ".local/state"), "paddock")
	if state := os.Getenv("PADDOCK_HOME"); state != "" {
		var err error
		if h.State, err = filepath.Abs(state); err != nil {
			return Host{}, err
		}
	}
	return h, nil
}

// folder gives the folder that a variable names, or else its usual place in the home folder.
func (h Host) folder(variable, usual string) string {
	if path := os.Getenv(variable); filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(h.Home, usual)
}

// GitUser gives the places of the user's git files.
func (h Host) GitUser() gitrepo.User { return gitrepo.User{Home: h.Home, ConfigHome: h.ConfigHome} }

// GuestHome gives the path of the guest's private home. It is the user's own where it can be,
// because toolchains have that path built in.
func (h Host) GuestHome() string {
	if h.Home == "/" || IsSystem(h.Home) || isKernel(h.Home) {
		return "/home/user"
	}
	return h.Home
}

// Request is what a view depends on, besides the host.
type Request struct {
	Policy   policy.Policy
	Project  string
	Repos    []gitrepo.Repo
	Git      gitrepo.Settings
	Identity isolation.Identity
	// ForeignFiles says that the project's files have other owners or inodes than on the host.
	ForeignFiles bool
	// Plain says that there are no overlays, so that a cache cannot take throwaway writes.
	Plain bool
	// Agent is the program of the run's agent, if it has one.
	Agent Program
	// Image, if set, takes the place of the host's system and toolchains.
	Image *image.Image
	// System, if set, does so too.
	System *isolation.OwnSystem
	// Bare asks for a bare view, and Writable for one whose Image can be written to.
	Bare, Writable bool
}

func (r Request) showsHost() bool { return r.Image == nil && r.System == nil }

// View is what a guest sees, apart from the project and its private folders.
type View struct {
	isolation.Filesystem
	Env      []string
	Warnings []string
}

type builder struct {
	Host
	Request
	View
	goSettings map[string]string
	// account is the name of the guest's user, and shell that user's.
	account, shell string
}

// Build gives the view for one sandbox.
func (h Host) Build(request Request) (View, error) {
	b := builder{Host: h, Request: request, goSettings: h.readGoSettings(), View: View{
		Filesystem: isolation.Filesystem{
			Home: h.RealHome, GuestHome: h.GuestHome(), Plain: request.Plain,
			HomeFiles: map[string]string{}, Files: map[string]string{}, Links: map[string]string{},
		},
	}}
	if request.Bare {
		b.View.GuestHome = BareHome
	}
	b.hideCredentials()
	if request.Image != nil {
		b.addImage()
	} else if request.System != nil {
		b.addOwnSystem()
	} else {
		b.addSystem()
		b.addToolchains()
		b.addAgent()
		b.addToolSettings()
	}
	if !request.Bare {
		b.addGit()
	}
	if err := b.checkNamedLinks(); err != nil {
		return View{}, err
	}
	if err := b.addRead(); err != nil {
		return View{}, err
	}
	if err := b.addHide(); err != nil {
		return View{}, err
	}
	b.addEnv()
	b.warnOfAlternates()
	return b.View, b.checkImageLinks()
}

// CheckProject refuses a folder that would put too much into a sandbox.
func (h Host) CheckProject(project string) error {
	state := files.Resolve(h.State)
	switch {
	case project == "/":
		return fmt.Errorf("the root folder cannot be a project; change to your project's folder")
	case files.Within(project, h.RealHome):
		return fmt.Errorf("%s is or holds your home folder, with all your keys, so it cannot be a project; change to your project's folder", project)
	case isKernel(project) || project == "/etc" || slices.Contains(systemFolders, project):
		return fmt.Errorf("%s is a system folder, not a project; change to your project's folder", project)
	case files.Within(project, state) || files.Within(state, project):
		return fmt.Errorf("the project %s and Paddock's state in %s overlap; set PADDOCK_HOME to a folder elsewhere", project, state)
	}
	return nil
}

// checkNamedLinks is there because whoever can write to the project decides where a link in it leads.
func (b *builder) checkNamedLinks() error {
	for _, named := range slices.Concat(b.Policy.Read, b.Policy.Network.NamedFiles()) {
		if source := files.Resolve(named.Path); !files.Within(b.Project, source) && b.passesProject(named.Path) && files.Exists(source) {
			return named.Origin.Errorf("%s leads out of the project; if you mean %s, name that", named.Path, source)
		}
	}
	return nil
}

// passesProject also knows the project under another name.
func (b *builder) passesProject(path string) bool {
	folder := filepath.Dir(path)
	return folder != path && (files.Within(b.Project, files.Resolve(folder)) || b.passesProject(folder))
}

func (b *builder) addRead() error {
	state := files.Resolve(b.State)
	for _, read := range b.Policy.Read {
		source := files.Resolve(read.Path)
		info, err := os.Stat(source)
		switch {
		case files.Missing(err) && !read.Origin.IsFlag():
			// A policy is shared between machines, and not all of them have everything.
			continue
		case files.Missing(err):
			return read.Origin.Errorf("%s does not exist", read.Path)
		case err != nil:
			return read.Origin.Errorf("%w", err)
		case !info.IsDir() && !info.Mode().IsRegular():
			return read.Origin.Errorf("%s is a socket, pipe or device, which would be a way out of the sandbox", read.Path)
		case isKernel(source) || files.Within(state, source):
			return read.Origin.Errorf("%s cannot be shown in a sandbox", read.Path)
		case files.Within(source, b.RealHome) || files.Within(read.Path, b.Host.Home) || source == "/tmp" || source == "/etc":
			return read.Origin.Errorf("%s would replace one of the sandbox's own folders; name the files or folders in it that you need", read.Path)
		}
		if info.IsDir() {
			b.hideCredentialsIn(source, nil)
		}
		if !files.Within(b.Project, source) {
			b.share(isolation.Shared, read.Path, source)
		}
	}
	// Naming a file is the way to show one that is hidden by default.
	for _, read := range b.Policy.Read {
		source := files.Resolve(read.Path)
		b.Hidden = slices.DeleteFunc(b.Hidden, func(hidden string) bool { return hidden == source })
	}
	return nil
}

func (b *builder) addHide() error {
	for _, hide := range b.Policy.Hide {
		path := files.Resolve(hide.Path)
		switch {
		case files.Within(path, b.Project):
			return hide.Origin.Errorf("%s is or holds the project, so it cannot be hidden", hide.Path)
		case !files.Exists(path) && hide.Origin.IsFlag():
			b.Warnings = append(b.Warnings, fmt.Sprintf("%s: %s does not exist, so there is nothing to hide", hide.Origin, hide.Path))
		}
		b.Hidden = append(b.Hidden, path)
		b.Mounts = slices.DeleteFunc(b.Mounts, func(m isolation.Mount) bool { return files.Within(path, m.Source) })
	}
	return nil
}

// share shows source at the path by which the user knows it, unless it can be seen there already.
func (b *builder) share(kind isolation.MountKind, named, source string) {
	holds := func(outer isolation.Mount, target, source string) bool {
		rest, inside := files.Below(outer.Target, target)
		return inside && filepath.Join(outer.Source, rest) == source
	}
	// If the way to it passes a link that is itself in view, that link leads to the real path.
	if files.Within(b.Project, named) || IsSystem(named) || slices.ContainsFunc(b.Mounts, func(outer isolation.Mount) bool {
		return files.Within(outer.Target, named) && !holds(outer, named, source)
	}) {
		named = source
	}
	covers := func(outer, inner isolation.Mount) bool {
		return holds(outer, inner.Target, inner.Source) && (outer.Kind == inner.Kind || inner.Kind == isolation.Shared)
	}
	mount := isolation.Mount{Kind: kind, Source: source, Target: named}
	if !slices.ContainsFunc(b.Mounts, func(outer isolation.Mount) bool { return covers(outer, mount) }) {
		b.Mounts = append(slices.DeleteFunc(b.Mounts, func(inner isolation.Mount) bool { return covers(mount, inner) }), mount)
	}
}

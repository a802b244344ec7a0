package sandbox

import (
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/gitrepo"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/isolation/container"
	"github.com/paddock-sandbox/paddock/internal/limits"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// Images gives the user's store.
func (m *Manager) Images() image.Store { return image.In(m.Store.Folder) }

// openImage keeps the policy's image in the store for as long as the sandbox runs. It never pulls: a project's policy may have named it.
func (m *Manager) openImage(o *Options) (err error) {
	typed := o.Policy.Image
	if typed == "" {
		return nil
	}
	if o.nest != nil {
		// The name may stand for another by now.
		typed = o.nest.parent.options.image.ID
	}
	if o.image, err = m.Images().Open(typed); err == nil {
		err = o.image.CheckRuns()
	}
	if origin, _ := o.Policy.Asked(policy.KeyImage); err != nil && !origin.IsFlag() {
		return origin.Errorf("%w", err)
	} else if err == nil && o.UsualShell {
		o.Command = []string{o.image.Shell()}
	}
	return err
}

func checkRoot(o Options, traits isolation.Traits) error {
	switch origin, _ := o.Policy.Asked(policy.KeyRoot); {
	case o.Policy.Root && o.Policy.Workspace == policy.Direct:
		return origin.Errorf("root inside could give the project's files to other users of the host, so it cannot have a direct workspace; use --changes apply")
	case o.Step != nil && !traits.Builds:
		return fmt.Errorf("the %s isolation cannot keep what a step of a build changes; use --isolation %s", o.Policy.Isolation, policy.Container)
	}
	return nil
}

func (s *Sandbox) imageDigest() string {
	if system := s.ownSystem(); system != nil {
		return system.Image
	} else if s.options.image == nil {
		return audit.HostRoot
	}
	return s.options.image.ID
}

// ImageName gives "" for a sandbox on the host's system.
func (s *Sandbox) ImageName() string {
	if s.options.image == nil {
		return ""
	}
	if s.options.Step != nil {
		return "that is being built"
	}
	return s.options.image.Name
}

// Shell gives the command for whoever names none.
func (s *Sandbox) Shell() string {
	if system := s.ownSystem(); system != nil {
		return system.Shell
	} else if s.options.image == nil && s.options.Bare != nil {
		return "/bin/bash"
	} else if s.options.image == nil {
		return hostview.Shell()
	}
	return s.options.image.Shell()
}

// Step is what a step of a build has beyond its Options.
type Step struct {
	// Env has the image's variables and the build's. Those of the policy and the gateway come on top.
	Env []string
	// Layer takes what the step changed.
	Layer io.Writer
}

// prepareStep is prepare for a step of a build.
func (s *Sandbox) prepareStep() (isolation.Filesystem, error) {
	view, scratch := hostview.StepView(s.options.image, s.options.Step.Env, s.options.Policy), s.scratch()
	if err := s.boundary.Identity().Outside.Mkdir(scratch, 0o700); err != nil {
		return isolation.Filesystem{}, err
	}
	var err error
	view.Mounts, err = s.stores.Create(scratch)
	// With no roots, nothing on the host looks for changes.
	s.Workspace.Mode, s.Workspace.Ready = policy.Copy, s.Workspace.Started
	s.env, s.disk = hostview.SetEnv(view.Env, s.networkEnv()...), limits.NewDisk([]string{scratch}, nil)
	return view.Filesystem, err
}

// KeepLayer comes between Wait and Close. If this is a step and its command has succeeded, it ends all processes and writes the layer.
func (s *Sandbox) KeepLayer(exited channel.Exited, failure error) error {
	if s.options.Step == nil || failure != nil || exited.Status != 0 {
		return nil //nolint:nilerr // Close tells of the failure.
	}
	// A build that refuses the layer closes the pipe, and says why itself.
	if err := s.guest.(isolation.Rooted).PackSystem(s.options.Step.Layer); err != nil && !errors.Is(err, syscall.EPIPE) {
		return fmt.Errorf("cannot keep what the step changed: %w", err)
	}
	return nil
}

// PrepareBuild tells a build what a policy and a project mean for its steps.
func (m *Manager) PrepareBuild(build *image.Build, project string, p policy.Policy) error {
	repos, err := gitrepo.Open(project)
	if err != nil {
		return err
	}
	p, git := withKeysHidden(p), m.Host.GitUser().Settings(append(repos, gitrepo.Repo{})[0])
	view, err := m.Host.Build(hostview.Request{Policy: p, Project: project, Repos: repos, Git: git})
	if err != nil {
		return err
	}
	build.Hidden, err = workspace.Concealed(workspace.Request{
		Policy: p, Project: project, Repos: repos, Included: git.Included, Hidden: view.Hidden,
		// An image outlasts a sandbox, and a build reads the whole context anyway.
		Search: &workspace.Search{Project: project, Whole: build.Context},
	})
	// A digest, since other users can read the request, and these variables may be private.
	build.Surroundings = image.DigestOf(fmt.Appendf(nil, "%q %t", hostview.StepView(nil, nil, p).Env, container.HasOtherUsers()))
	return err
}

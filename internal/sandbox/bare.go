package sandbox

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/errand"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/limits"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// NoProject is the project of a bare sandbox. Nothing lies within it.
const NoProject = "/nonexistent"

// Bare is what a sandbox without a project has beyond its Options. Its client is a program, which may keep it for
// hours, so a command that takes all the memory is killed alone where the isolation can do that.
type Bare struct {
	// Client names that program in the record.
	Client string
}

// ownFolders are all that a bare sandbox can write to, unless it is Layered.
var ownFolders = []string{hostview.BareHome, "/tmp"}

// Layered reports whether a bare sandbox can write to its whole system, so that what it has written is a layer for its image.
func (s *Sandbox) Layered() bool {
	return s.options.Bare != nil && s.options.image != nil && s.boundary.Traits().Builds
}

// ownSystem gives nil unless the isolation brings one.
func (s *Sandbox) ownSystem() *isolation.OwnSystem {
	if furnished, ok := s.boundary.(isolation.Furnished); ok {
		return new(furnished.System())
	}
	return nil
}

func (s *Sandbox) sparesOthers() bool {
	return s.options.Bare != nil && s.Isolation == policy.Container
}

// prepareBare is prepare for a sandbox without a project.
func (s *Sandbox) prepareBare(plain bool) (isolation.Filesystem, error) {
	identity, scratch := s.boundary.Identity(), s.scratch()
	view, err := s.manager.Host.Build(hostview.Request{
		Policy: s.options.Policy, Project: NoProject, Identity: identity, Plain: plain, Image: s.options.image, System: s.ownSystem(), Bare: true, Writable: s.Layered(),
	})
	if err := cmp.Or(err, identity.Outside.Mkdir(scratch, 0o700)); err != nil {
		return isolation.Filesystem{}, err
	}
	s.addHelp(&view)
	s.conceal(&view)
	certificates, err := s.stores.Create(scratch)
	view.Mounts = append(view.Mounts, certificates...)
	s.given = slices.Concat(slices.Collect(maps.Keys(view.Files)), slices.Collect(maps.Keys(view.Links)))
	for _, mount := range view.Mounts {
		s.given = append(s.given, mount.Target)
	}
	// With no roots, nothing on the host looks for changes.
	s.Workspace.Mode, s.Warnings = policy.Copy, view.Warnings
	s.env, s.disk = hostview.SetEnv(view.Env, append(s.networkEnv(), "PADDOCK_SANDBOX="+s.ID)...), limits.NewDisk([]string{scratch}, nil)
	return view.Filesystem, err
}

// Errands does file work inside. Relative paths start at the project.
func (s *Sandbox) Errands() errand.Client {
	client := errand.Client{Runner: s, Dir: s.Project}
	if s.options.Bare != nil {
		client.Dir = "/"
	}
	return client
}

// Dial connects to a port of the sandbox's loopback.
func (s *Sandbox) Dial(port uint16) (net.Conn, error) { return channel.Dial(s.guest.Channel(), port) }

// Narrow replaces the client's own network rules. Connections that are open stay so.
func (s *Sandbox) Narrow(egress *policy.Egress) { s.egress.Store(egress) }

// Freeze keeps all commands stopped, whatever wakes them.
func (s *Sandbox) Freeze() { s.watcher.Freeze(true) }

// Thaw undoes Pack and Freeze.
func (s *Sandbox) Thaw() error {
	if s.watcher.Freeze(false); s.Layered() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return s.Errands().Resume(ctx)
}

// RestartClock is for a sandbox that has waited for its owner: the time limit counts from now, unless it has struck.
func (s *Sandbox) RestartClock() bool { return s.watcher.RestartClock() }

// Getenv gives a variable that all commands get.
func (s *Sandbox) Getenv(name string) string { return hostview.Getenv(s.env, name) }

func (s *Sandbox) givenInOwnFolders() []string {
	return slices.DeleteFunc(slices.Clone(s.given), func(path string) bool { return !files.WithinAny(ownFolders, path) })
}

// Pack writes a bare sandbox's files: a layer if it is Layered, or else what Restore takes. Its commands are stopped until Thaw.
func (s *Sandbox) Pack(ctx context.Context, to io.Writer) error {
	if !s.Layered() {
		var packed *errand.Stream
		var err error
		s.watcher.Unthrottled(func() { packed, err = s.Errands().Pack(ctx, ownFolders, s.givenInOwnFolders()) })
		if err != nil {
			return err
		}
		defer packed.Close()
		_, err = io.Copy(to, packed)
		return err
	}
	s.Freeze()
	packer := archive.NewPacker(to)
	packer.Layer, packer.Unlock, packer.Amend = true, os.Geteuid() != 0, func(header *tar.Header) { header.Uid, header.Gid = 0, 0 }
	return errors.Join(packer.AddTree(filepath.Join(s.scratch(), isolation.SystemFolder)), packer.Close())
}

// Restore gives a sandbox that is not Layered the files that another has packed.
func (s *Sandbox) Restore(ctx context.Context, packed io.Reader) error {
	return s.Errands().Restore(ctx, ownFolders, s.givenInOwnFolders(), packed)
}

// Usage measures a bare sandbox. It takes a tenth of a second.
func (s *Sandbox) Usage(ctx context.Context) (errand.Usage, error) {
	if !s.Layered() {
		return s.Errands().Usage(ctx, ownFolders, s.givenInOwnFolders())
	}
	usage, err := s.Errands().Usage(ctx, nil, nil)
	usage.Disk, _ = files.Usage(s.scratch())
	return usage, err
}

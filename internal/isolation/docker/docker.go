// Package docker is the isolation that has a Docker or Podman engine make the container. The engine may be
// another machine's: it is driven through the user's own program for it, and is shown no path of the host's.
//
//	supervisor --- docker run --interactive --- engine --- Paddock as process 1
//	               the channel is its streams              fills the volumes, runs the commands, exports their changes
//
// The volumes stay until the changes are back. After a crash, a second container is started on them only to export.
package docker

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/guest"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/isolation/enclosed"
	"github.com/paddock-sandbox/paddock/internal/isolation/remote"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// userID is also the commands' id on the engine's machine. So it is one that neither useradd nor systemd hands
// out, and low enough for an engine without root.
const userID = 61000

// Docker implements isolation.Isolation.
type Docker struct{ options isolation.Options }

// New gives the isolation for this process's user.
func New(options isolation.Options) *Docker { return &Docker{options} }

// Traits implements isolation.Isolation.
func (d *Docker) Traits() isolation.Traits {
	return isolation.Traits{
		Workspaces: []policy.Workspace{policy.Copy},
		Lacks:      map[policy.Key]string{policy.KeyNested: "an engine's own filter forbids new namespaces"},
		NeedsImage: "the engine may be another machine's, and is shown none of this one's files",
	}
}

// Identity implements isolation.Isolation.
func (d *Docker) Identity() isolation.Identity {
	if d.options.Root {
		return isolation.Identity{Outside: files.Self()}
	}
	return isolation.Identity{Inside: files.Owner{UID: userID, GID: userID}, Outside: files.Self()}
}

// Check implements isolation.Isolation.
func (d *Docker) Check() (string, error) {
	e, err := findEngine(d.options.Projects)
	if err == nil {
		err = checkProgram()
	}
	if err != nil {
		return "", err
	}
	return e.check()
}

func (e engine) check() (string, error) {
	args := []string{"version", "--format={{.Server.Os}}/{{.Server.Arch}} {{.Server.Version}}"}
	if e.Podman {
		args = []string{"info", "--format={{.Version.OsArch}} {{.Version.Version}}"}
	}
	output, err := e.ask(args...)
	if err != nil {
		return "", fmt.Errorf("%w\nStart the engine, or name one in DOCKER_HOST or CONTAINER_HOST", err)
	}
	platform, version, _ := strings.Cut(text.Clip(text.Line(strings.TrimSpace(string(output))), 100), " ")
	if platform != "linux/"+runtime.GOARCH {
		return "", fmt.Errorf("the engine is for %s, and cannot run this Paddock, which is for linux/%s\nChoose another engine", platform, runtime.GOARCH)
	}
	return fmt.Sprintf("%s %s; needs --image", e, version), nil
}

// Start implements isolation.Isolation.
func (d *Docker) Start(spec isolation.Spec) (isolation.Guest, error) {
	filesystem, err := spec.Filesystem()
	if err != nil {
		return nil, err
	}
	p, err := planFor(filesystem, d.options.Root)
	if err != nil {
		return nil, err
	}
	e, err := findEngine(d.options.Projects)
	if err != nil {
		return nil, err
	}
	image, err := d.derive(tagOf("image", filesystem.Image.ID), filesystem.Image, p.links)
	if err != nil {
		return nil, err
	}
	r := &running{engine: e, settings: settings{
		name: "paddock-" + spec.ID, capabilities: ownCapabilities(), writableRoot: d.options.Root, limits: enclosed.WithOwnShare(spec.Limits), volumes: p.volumes(), ipv6: true,
	}}
	left := &leftover{Engine: e, Container: r.settings.name}
	if err := left.note(spec.Trail); err != nil {
		return nil, err
	}
	sent, err := d.boot(r, spec, p, image)
	if err == nil {
		kept := remote.KeptOf(spec, isolation.Filesystem{Mounts: p.keptMounts()}, files.Self())
		// A folder that is only renamed comes back whole.
		kept.Room += sent
		left.Work = &work{Image: image.tag, Program: image.program, DetachKeys: r.settings.detachKeys, Layout: p.layout, Kept: kept}
		err = left.note(spec.Trail)
	}
	if err != nil {
		if r.attachment != nil {
			r.close()
		}
		left.Work = nil
		// Most often this fails for the same reason, and then no container was made.
		if stays := d.clear(left, spec.Trail); r.attachment != nil {
			err = errors.Join(err, stays)
		}
		return nil, err
	}
	r.ending.Steps = func() error {
		r.closed.Store(true)
		// After a failure the work is still noted, and clear tries again.
		_ = left.collect(r.link, spec.Trail)
		r.close()
		return d.clear(left, spec.Trail)
	}
	return r, nil
}

// boot gives the number of bytes that it has sent.
func (d *Docker) boot(r *running, spec isolation.Spec, p plan, image derived) (int64, error) {
	filled := sync.OnceValue(spec.Fill)
	go filled()    //nolint:errcheck // The call below gets the same result.
	defer filled() //nolint:errcheck // Nothing may be cleared while it runs.

	user := d.Identity().Inside
	s := setup{Layout: p.layout, WritableRoot: d.options.Root, Limits: spec.Limits, Confinement: guest.NewConfinement(spec, false)}
	s.Confinement.User, s.Confinement.Umask, s.Confinement.NoNamespaces = &user, guest.Umask(), true
	if d.options.Root {
		s.Confinement.Capabilities = isolation.RootCapabilities()
	}
	// Asking first what the engine has, and can do, would slow every start.
	inspection, err := r.run(image.tag, s, spec.Scratch)
	for installed := false; err != nil; inspection, err = r.run(image.tag, s, spec.Scratch) {
		if isNoImage(err) && !installed {
			installed, err = true, d.install(r.engine, r.settings.name, image)
		} else if r.settings.adaptTo(err) {
			err = r.engine.remove(r.settings.name, "--volumes")
		}
		if err != nil {
			return 0, err
		}
	}
	// Before the project is sent, and before process 1 writes to anything that the engine may have mounted.
	if r.found, err = inspection(); err != nil {
		return 0, err
	}
	if err := r.settings.confirm(r.found); err != nil {
		return 0, fmt.Errorf("%s has not confined the container as asked, so nothing was run: %w; look at the engine's own defaults", r.engine, err)
	}
	var sent counter
	if err = filled(); err == nil {
		err = r.link.Fill(func(to io.Writer) error { return p.write(io.MultiWriter(to, &sent)) })
	}
	return int64(sent), err
}

// run starts the container. The engine is asked about it as soon as it exists, so that the answer is there in time.
func (r *running) run(image string, s setup, scratch string) (inspection func() (inspected, error), err error) {
	idFile, attached := filepath.Join(scratch, "container-id"), make(chan bool, 1)
	_ = os.Remove(idFile)
	inspection = sync.OnceValues(func() (inspected, error) {
		for ticks, exists := time.Tick(5*time.Millisecond), false; !exists; {
			select {
			case <-ticks:
				id, _ := files.Read(idFile, 1<<10)
				exists = len(id) > 0
			case exists = <-attached:
				if !exists {
					return inspected{}, nil
				}
			}
		}
		return r.engine.inspect(r.settings.name)
	})
	go inspection() //nolint:errcheck // The caller gets the same result.
	r.attachment, err = r.engine.attach(r.settings.runArgs(r.engine, image, "--cidfile="+idFile), s)
	attached <- err == nil
	return inspection, err
}

type counter int64

func (c *counter) Write(data []byte) (int, error) {
	*c += counter(len(data))
	return len(data), nil
}

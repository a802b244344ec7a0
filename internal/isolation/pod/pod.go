// Package pod is the isolation of a sandbox on Kubernetes. The kubelet has made its container, and the supervisor is in another of the same Pod.
//
//	supervisor --- a Unix socket --- Paddock as the workload's process 1
//
// The two share a network, in which an init container has left the workload no way out. They share no user, process or other file.
package pod

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/guest"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/isolation/remote"
	"github.com/paddock-sandbox/paddock/internal/limits"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// Pod implements isolation.Isolation, for one guest.
type Pod struct {
	conn   *net.UnixConn
	system isolation.OwnSystem
	user   files.Owner
}

// Meet waits for the workload's first process. Nothing else runs there yet, and afterwards the socket is gone.
func Meet(ctx context.Context, image string) (*Pod, error) {
	listener, err := net.ListenUnix("unix", socket)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	p := &Pod{}
	if p.conn, err = listener.AcceptUnix(); err != nil {
		return nil, fmt.Errorf("the workload's first process has not come: %w", cmp.Or(ctx.Err(), err))
	}
	// It sends nothing more until it has the setup.
	greeting, err := bufio.NewReader(io.LimitReader(p.conn, 1<<20)).ReadBytes('\n')
	if err := cmp.Or(err, json.Unmarshal(greeting, &p.system), p.findUser()); err != nil {
		return nil, errors.Join(err, p.conn.Close())
	}
	p.system.Image = image
	return p, nil
}

func (p *Pod) findUser() error {
	raw, err := p.conn.SyscallConn()
	if err != nil {
		return err
	}
	var peer *unix.Ucred
	_ = raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err != nil {
		return err
	}
	if p.user = (files.Owner{UID: int(peer.Uid), GID: int(peer.Gid)}); peer.Uid == 0 || p.user.UID == os.Geteuid() {
		return fmt.Errorf("the workload runs as user %d, and must be neither root nor the supervisor's user; see whether the cluster rewrites Pods", peer.Uid)
	}
	return nil
}

// Lacks has the settings that a Pod cannot hold, each with the reason.
func Lacks() map[policy.Key]string {
	const noHost = "a Pod is shown no files of a host"
	return map[policy.Key]string{policy.KeyNested: "the runtime's filter forbids new namespaces", policy.KeyRead: noHost, policy.KeyHide: noHost}
}

// Traits implements isolation.Isolation.
func (p *Pod) Traits() isolation.Traits {
	return isolation.Traits{Workspaces: []policy.Workspace{policy.Copy}, Lacks: Lacks()}
}

// Check implements isolation.Isolation.
func (p *Pod) Check() (string, error) { return "this Pod", nil }

// Identity implements isolation.Isolation.
func (p *Pod) Identity() isolation.Identity {
	return isolation.Identity{Inside: p.user, Outside: files.Self()}
}

// System implements isolation.Furnished.
func (p *Pod) System() isolation.OwnSystem { return p.system }

// Sweep implements isolation.Isolation. All goes with the Pod.
func (p *Pod) Sweep(isolation.Trail) error { return nil }

// Start implements isolation.Isolation.
func (p *Pod) Start(spec isolation.Spec) (isolation.Guest, error) {
	filesystem, err := spec.Filesystem()
	if err == nil {
		err = cmp.Or(spec.Fill(), give(filesystem))
	}
	if err != nil {
		return nil, errors.Join(err, p.conn.Close())
	}
	s := setup{Limits: spec.Limits, Confinement: guest.NewConfinement(spec, false), User: p.user}
	s.Confinement.Umask, s.Confinement.NoNamespaces, s.Confinement.Powerless = 0o022, true, true
	r := &running{user: p.user}
	if r.link, err = remote.Connect(p.conn, s, 0); err != nil {
		return nil, fmt.Errorf("the workload cannot be confined as the policy asks, so nothing was run: %w", err)
	}
	r.ending.Steps = func() error {
		// Its container ends with the link, whatever it answers.
		_ = r.link.End(remote.Kept{})
		return nil
	}
	return r, nil
}

// give writes the files in place, since each is mounted already. The image's own stores of certificates stay as they are.
func give(filesystem isolation.Filesystem) (err error) {
	write := func(path, contents string) {
		if slices.Contains(Given(), path) || files.Within(isolation.OwnFolder, path) {
			err = errors.Join(err, writeInPlace(filepath.Join(Shared, SourceOf(path)), contents))
		}
	}
	for path, contents := range filesystem.Files {
		write(path, contents)
	}
	for _, mount := range filesystem.Mounts {
		contents, unread := os.ReadFile(mount.Source)
		err = errors.Join(err, unread)
		write(mount.Target, string(contents))
	}
	return err
}

func writeInPlace(path, contents string) error {
	if files.Exists(path) {
		return files.Set(path, contents)
	}
	return files.Write(path, contents, 0o644)
}

// running implements isolation.Guest and limits.Meter. The guest tells of all that it uses, within the container's limits.
type running struct {
	link   *remote.Link
	user   files.Owner
	ending remote.Ending
}

func (r *running) Channel() channel.Channel        { return r.link }
func (r *running) Meter() limits.Meter             { return r }
func (r *running) Kill()                           { r.ending.Start() }
func (r *running) Destroy() error                  { return r.ending.Wait() }
func (r *running) Read() limits.Usage              { return r.link.Measure() }
func (r *running) Gauge() limits.Usage             { return r.link.Gauge() }
func (r *running) Unlinked() int64                 { return 0 }
func (r *running) Pause()                          { r.link.Pause() }
func (r *running) Resume()                         { r.link.Resume() }
func (r *running) Grades() control.Grades          { return control.Grades{control.Commands: control.Advisory} }
func (r *running) Enforces(name control.Name) bool { return slices.Contains(r.link.Enforced, name) }

func (r *running) Undiverted() error {
	if r.link.Undiverted == "" {
		return nil
	}
	return fmt.Errorf(`gVisor cannot divert connections (%s); use a release of 2026 or later`, r.link.Undiverted)
}

func (r *running) Lacking() error {
	if r.link.Status == onGVisor {
		return errors.New("gVisor has no limits for one container of a Pod")
	}
	return errors.New("a container's cgroup has limits only of memory and processors")
}

// ReadBack implements control.Witness. The supervisor cannot see into the other container, whose first process has checked all this before any command.
func (r *running) ReadBack() ([]control.Finding, error) {
	filter, privileges, _ := strings.Cut(r.link.Status, "; ")
	filter, privileges = "the guest tells of "+filter, "tells of "+privileges
	network, limit := "the guest tried the init container's rules: its TCP was redirected to it, and its UDP was refused", "the guest finds the container's limit in its cgroup"
	if r.link.Status == onGVisor {
		filter, privileges = "the guest tells of gVisor's kernel; a command starts only behind a filter, which is not read back", "gives each command a user namespace, which is not read back"
		network, limit = "the guest tells of a network namespace of its own, with only loopback", "the guest is asked before each fork"
	}
	findings := []control.Finding{
		{Name: control.Files, Evidence: "the guest tells of a read-only root, a read-only " + isolation.OwnFolder + ", and no service account's token"},
		{Name: control.Network, Evidence: network},
		{Name: control.Syscalls, Evidence: filter},
		{Name: control.Privileges, Evidence: fmt.Sprintf("the kernel says that it is user %d, and the supervisor %d; the guest is process 1, and %s", r.user.UID, os.Geteuid(), privileges)},
	}
	for _, name := range r.link.Enforced {
		findings = append(findings, control.Finding{Name: name, Evidence: limit})
	}
	for i := range findings {
		findings[i].Grade = control.Enforced
	}
	return findings, nil
}

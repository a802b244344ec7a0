// Package container is the isolation that uses Linux namespaces, with no daemon, image or root.
//
//	supervisor                          process 1
//	fork, with new namespaces   ---->   waits
//	write the id maps           ---->   becomes the guest's user, execs Paddock again
//	make cgroups, plan mounts           boots
//	send the setup              ---->   builds its root, drops the host's
//	fill the generated files
//	                            <----   ready, or what failed
//	                                    guest.Serve
package container

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/guest"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/limits"
)

// Container implements isolation.Isolation.
type Container struct{ ids ids }

// New gives the isolation for this process's user.
func New() *Container { return &Container{chooseIDs()} }

// Identity implements isolation.Isolation.
func (c *Container) Identity() isolation.Identity { return c.ids.Identity }

// Start implements isolation.Isolation.
func (c *Container) Start(spec isolation.Spec) (isolation.Guest, error) {
	if err := c.ids.check(); err != nil {
		return nil, err
	}
	first, err := launch(c.ids)
	if err != nil {
		return nil, explain(err)
	}
	noteProcess(spec.Trail, first.pid)
	group := cgroup.Create(cgroup.Request{
		Name: "paddock-" + spec.ID, Limits: spec.Limits, Init: first.pid, Disks: spec.Disks, Nested: spec.NestedNamespaces,
		Announce: func(folder string) { noteCgroup(spec.Trail, folder) },
	})
	defer channel.CloseAll(group.Doors)
	running := &running{firstProcess: first, meter: &limits.KernelMeter{
		Limits: spec.Limits, Group: group, Root: "/proc/" + strconv.Itoa(first.pid) + "/root",
	}}
	if err := c.setUp(running, spec); err != nil {
		return nil, errors.Join(explain(err), running.Destroy())
	}
	return running, nil
}

func (c *Container) setUp(r *running, spec isolation.Spec) error {
	machine, err := survey()
	if err != nil {
		return err
	}
	filesystem, err := spec.Filesystem()
	if err != nil {
		return err
	}
	layout, err := planLayout(filesystem, machine, spec.Scratch, c.ids.Outside)
	if err != nil {
		return err
	}
	var attached []*os.File
	if c.ids.privileged {
		if attached, err = c.ids.openSources(layout.Sources); err != nil {
			return err
		}
	}
	request := setup{
		Layout: layout, Trees: len(attached), SharedMemory: spec.Limits.Memory,
		Confinement: c.confinement(spec, filesystem, r.meter.Group),
	}
	var streams []io.ReadWriteCloser
	for _, file := range append(attached, r.meter.Group.Doors...) {
		streams = append(streams, file)
	}
	if err := r.socket.Send(request, streams...); err != nil {
		return r.failure(err)
	}
	if err := spec.Fill(); err != nil {
		return err
	}
	var answer setupAnswer
	if _, err := r.socket.Receive(&answer); err != nil {
		return r.failure(err)
	}
	r.undiverted = answer.Undiverted
	return answer.err()
}

func (c *Container) confinement(spec isolation.Spec, filesystem isolation.Filesystem, group *cgroup.Group) guest.Confinement {
	confinement := guest.Confinement{ResourceLimits: map[int]uint64{
		// At exactly 1 the kernel neither writes a core file nor starts the host's crash handler.
		unix.RLIMIT_CORE:   1,
		unix.RLIMIT_NOFILE: 1 << 16,
	}}
	if spec.LargestFile != 0 {
		confinement.ResourceLimits[unix.RLIMIT_FSIZE] = uint64(spec.LargestFile)
	}
	if spec.Limits.Pids != 0 && !group.Holds(control.Pids) {
		// A fork bomb would outrun the watcher. The margin is for process 1's threads, which count too.
		const margin = 64
		confinement.ResourceLimits[unix.RLIMIT_NPROC] = uint64(spec.Limits.Pids + margin)
	}
	confinement.Filter.NestedNamespaces = spec.NestedNamespaces
	for _, mount := range filesystem.Mounts {
		switch mount.Kind {
		case isolation.Overlay:
			confinement.Filter.TrapRenames = true
		case isolation.Direct:
			// On the host such a file would hand the owner's rights to whoever runs it. Only root
			// loses setgid too: shared folders carry that bit, and chmod repeats it.
			confinement.Filter.ForbiddenModes = unix.S_ISUID
			if c.ids.privileged {
				confinement.Filter.ForbiddenModes |= unix.S_ISGID
			}
		default:
		}
	}
	return confinement
}

// running implements isolation.Guest.
type running struct {
	*firstProcess
	meter      *limits.KernelMeter
	undiverted string
}

func (r *running) Channel() channel.Channel { return r.socket }
func (r *running) Meter() limits.Meter      { return r.meter }
func (r *running) Lacking() error           { return r.meter.Group.Lacking }

func (r *running) Undiverted() error {
	if r.undiverted == "" {
		return nil
	}
	return fmt.Errorf("this kernel cannot divert a sandbox's connections (%s)\n"+
		"It needs nftables with tproxy, and policy routing. As root on the host, run: modprobe -a nf_tables nft_tproxy", r.undiverted)
}

// Grades can be constant because set-up fails as a whole if any step of it does.
func (r *running) Grades() control.Grades {
	return control.Grades{
		control.Files: control.Enforced, control.Network: control.Enforced,
		control.Syscalls: control.Enforced, control.Privileges: control.Enforced,
	}
}

func (r *running) Destroy() error {
	r.stop()
	return r.meter.Group.Destroy()
}

func (r *running) failure(err error) error {
	r.Kill()
	r.Wait()
	return fmt.Errorf("the sandbox's first process ended during set-up: %w", err)
}

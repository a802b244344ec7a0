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
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/guest"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/limits"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// Container implements isolation.Isolation.
type Container struct {
	options isolation.Options
	ids     ids
}

// New gives the isolation for this process's user.
func New(options isolation.Options) *Container {
	c := &Container{options, chooseIDs()}
	if options.Root {
		c.ids.Inside = files.Owner{}
	}
	return c
}

// Traits implements isolation.Isolation.
func (c *Container) Traits() isolation.Traits {
	return isolation.Traits{Workspaces: []policy.Workspace{policy.Overlay, policy.Copy, policy.Direct}, Nests: true, Builds: true}
}

// Check implements isolation.Isolation.
func (c *Container) Check() (string, error) {
	if err := c.ids.check(); err != nil {
		return "", err
	}
	first, err := launch(c.ids, false, nil)
	if err != nil {
		return "", explain(err)
	}
	first.stop()
	return "namespaces on this kernel", nil
}

// Identity implements isolation.Isolation.
func (c *Container) Identity() isolation.Identity { return c.ids.Identity }

// Start implements isolation.Isolation.
func (c *Container) Start(spec isolation.Spec) (isolation.Guest, error) {
	r, err := c.start(spec, nil)
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (c *Container) start(spec isolation.Spec, runtime *Runtime) (*running, error) {
	if err := c.ids.check(); err != nil {
		return nil, err
	}
	r := &running{ids: c.ids, isJail: runtime != nil}
	switch {
	case c.options.Root && runtime == nil:
		var err error
		if r.superuser, err = c.newSuperuser(); err != nil {
			return nil, err
		}
		r.ids, r.capabilities = r.superuser.ids, isolation.RootCapabilities()
	case c.options.Root && !runtime.ReadOnly:
		// It makes its guest root in a namespace of its own, which root here could not do without a capability.
		r.ids = chooseIDs()
	}
	lingers := runtime != nil && runtime.Linger != 0
	first, err := launch(r.ids, lingers, r.capabilities)
	if err != nil {
		return nil, errors.Join(explain(err), r.superuser.end())
	}
	if lingers {
		noteLingering(spec.Trail, first.pid, runtime.Linger)
	}
	noteProcess(spec.Trail, first.pid)
	meter := &limits.KernelMeter{Limits: spec.Limits, Root: "/proc/" + strconv.Itoa(first.pid) + "/root"}
	if spec.Parent == nil {
		meter.Group = cgroup.Create(cgroup.Request{
			Name: "paddock-" + spec.ID, Limits: spec.Limits, Init: first.pid, Disks: spec.Disks, Nested: spec.NestedNamespaces,
			SparesOthers: spec.SparesOthers,
			Announce:     func(folder string) { noteCgroup(spec.Trail, folder) },
		})
	} else {
		meter.Parent = spec.Parent.(*running).meter
		if meter.Group, err = meter.Parent.Group.Join(first.pid, meter.Parent.Limits, spec.Limits); err != nil {
			first.stop()
			return nil, errors.Join(err, r.superuser.end())
		}
	}
	defer channel.CloseAll(meter.Group.Doors)
	r.firstProcess, r.meter = first, meter
	if err := c.setUp(r, spec, runtime); err != nil {
		return nil, errors.Join(explain(err), r.Destroy())
	}
	meter.Enter()
	return r, nil
}

func (c *Container) setUp(r *running, spec isolation.Spec, runtime *Runtime) error {
	machine, err := survey()
	if err != nil {
		return err
	}
	filesystem, err := spec.Filesystem()
	if err != nil {
		return err
	}
	if runtime != nil {
		filesystem = runtime.around(filesystem)
	}
	layout, err := planLayout(planner{
		machine: machine, filesystem: filesystem, scratch: spec.Scratch, guest: c.ids.Outside, say: c.options.Say,
		writable: filesystem.Writable || c.options.Root && (runtime == nil || !runtime.ReadOnly), manyIDs: r.superuser != nil && r.ids.many(),
	})
	if err != nil {
		return err
	}
	if r.layered = layout.Layered; r.superuser != nil {
		r.superuser.watch(spec, filesystem, layout)
	}
	fill := sync.OnceValue(spec.Fill)
	// They are copied then, and not mounted.
	if r.layered != nil && slices.ContainsFunc(r.layered.Copies, func(m mount) bool { return m.isGenerated }) {
		if err := fill(); err != nil {
			return err
		}
	}
	var attached []*os.File
	if c.ids.privileged {
		if attached, err = c.ids.openSources(layout.Sources); err != nil {
			return err
		}
	}
	request := setup{
		Layout: layout, Trees: len(attached), SharedMemory: spec.Limits.Memory,
		Confinement: r.confinement(spec, filesystem),
	}
	if runtime != nil {
		request.Layout.Runtime, request.Confinement.Linger = &runtimeLayout{runtime.Devices, runtime.ReadOnly}, runtime.Linger
		if c.ids.privileged {
			devices, err := c.ids.openDevices(runtime.Devices)
			if attached = append(attached, devices...); err != nil {
				channel.CloseAll(attached)
				return err
			}
			request.Trees = len(attached)
		}
	}
	var streams []io.ReadWriteCloser
	for _, file := range append(attached, r.meter.Group.Doors...) {
		streams = append(streams, file)
	}
	if err := r.socket.Send(request, streams...); err != nil {
		return r.failure(err)
	}
	if err := fill(); err != nil {
		return err
	}
	var answer setupAnswer
	if _, err := r.socket.Receive(&answer); err != nil {
		return r.failure(err)
	}
	if filesystem.Step && r.superuser != nil {
		r.superuser.noteReady()
	}
	if r.undiverted = answer.Undiverted; answer.Step == "" && files.MayLinger(spec.Scratch) {
		for _, kind := range []string{"mnt", "net", "ipc"} {
			if fd, err := unix.Open("/proc/"+strconv.Itoa(r.pid)+"/ns/"+kind, unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
				r.namespaces = append(r.namespaces, fd)
			}
		}
	}
	return answer.err()
}

func (r *running) confinement(spec isolation.Spec, filesystem isolation.Filesystem) guest.Confinement {
	confinement := guest.NewConfinement(spec, r.meter.Group.Holds(control.Pids))
	confinement.Capabilities, confinement.Filter.TrapRenames = r.capabilities, r.layered != nil && r.layered.Writable
	switch {
	case r.superuser == nil:
	case r.ids.many():
		confinement.Filter.Owners = blockSize
	default:
		confinement.Filter.Owners, confinement.Filter.FeignUsers = 1, true
	}
	for _, mount := range filesystem.Mounts {
		switch mount.Kind {
		case isolation.Overlay:
			confinement.Filter.TrapRenames = true
		case isolation.Direct:
			// On the host such a file would hand the owner's rights to whoever runs it. Only root
			// loses setgid too: shared folders carry that bit, and chmod repeats it.
			confinement.Filter.ForbiddenModes = unix.S_ISUID
			if r.ids.privileged {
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
	ids        ids
	isJail     bool
	meter      *limits.KernelMeter
	undiverted string
	// layered is nil for a root that is a tmpfs.
	layered *layered
	// superuser and capabilities are set if the commands are root.
	superuser    *superuser
	capabilities []int
	// namespaces are kept open, so that the kernel takes them apart after the run and not within it.
	namespaces []int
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

func (r *running) Destroy() error {
	r.meter.Leave()
	r.stop()
	files.CloseLater(r.namespaces)
	r.namespaces = nil
	s := r.superuser
	r.superuser = nil
	return errors.Join(s.end(), r.meter.Group.Destroy())
}

func (r *running) failure(err error) error {
	r.Kill()
	r.Wait()
	return fmt.Errorf("the sandbox's first process ended during set-up: %w", err)
}

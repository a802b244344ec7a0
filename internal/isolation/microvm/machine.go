package microvm

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/isolation/container"
	"github.com/paddock-sandbox/paddock/internal/isolation/remote"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// Where a monitor finds the machine's parts.
const (
	kernelPath    = "/machine/kernel"
	initramfsPath = "/machine/initramfs"
	diskPath      = "/machine/disk"
)

// hardware is what a machine has besides the channel.
type hardware struct {
	memory int64
	cpus   int
	// disk has no path if there is none.
	disk disk
	// view says that it can read container.GuestRoot.
	view bool
}

// machine is one that has booted.
type machine struct {
	hardware
	monitor monitor
	jail    *container.Jail
	link    *remote.Link
}

const (
	// lingerTime is for a guest that is left alone, which kills its commands and writes out its cache.
	lingerTime = 30 * time.Second
	// endPatience is for a guest to send what its commands wrote.
	endPatience = 5 * time.Minute
)

// bootIn returns when the guest has taken its setup. seconds bounds that, if it is not 0.
func (m *MicroVM) bootIn(monitor monitor, spec isolation.Spec, size hardware, setupNow func() setup, seconds int32) (*machine, error) {
	runtime := container.Runtime{ReadOnly: true, Linger: lingerTime, Mounts: []isolation.Mount{
		{Kind: isolation.Shared, Source: m.boot.kernel, Target: kernelPath}, {Kind: isolation.Shared, Source: m.boot.initramfs, Target: initramfsPath},
	}}
	if size.disk.path != "" {
		runtime.Mounts = append(runtime.Mounts, isolation.Mount{Kind: isolation.Private, Source: size.disk.path, Target: diskPath})
	}
	args, err := monitor.command(size, &runtime)
	if err != nil {
		return nil, err
	}
	const ownMemory, ownTasks = 768 * mebibyte, 256
	spec.Limits.Memory, spec.Limits.Pids = size.memory+ownMemory, int64(size.cpus+ownTasks)
	spec.Limits.MilliCPUs, spec.Limits.CPUTime = 0, 0
	spec.LargestFile, spec.NestedNamespaces = 0, false
	jail, err := m.jails.StartJail(spec, runtime)
	if err != nil {
		return nil, err
	}
	bytes, err := jail.Run(args, nil)
	if err != nil {
		return nil, errors.Join(err, jail.Destroy())
	}
	link, err := remote.Connect(bytes, setupNow(), seconds)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the machine did not start under %s: %w", monitor, jail.Explain(err)), jail.Destroy())
	}
	return &machine{size, monitor, jail, link}, nil
}

// bootBare boots a machine that is shown nothing, and runs no commands. Its jail's files go into a new folder below parent.
func (m *MicroVM) bootBare(monitor monitor, parent string, trail io.Writer, d disk, seconds int32, use func(*machine) error) error {
	scratch, err := os.MkdirTemp(parent, "jail-")
	if err != nil {
		return err
	}
	defer files.RemoveAll(scratch) //nolint:errcheck // It goes with its parent.
	if err := m.Identity().Outside.Give(scratch); err != nil {
		return err
	}
	booted, err := m.bootIn(monitor, isolation.Spec{
		ID: filepath.Base(scratch), Limits: policy.Limits{}, Scratch: scratch, Trail: trail, Fill: func() error { return nil },
		Filesystem: func() (isolation.Filesystem, error) { return isolation.Filesystem{GuestHome: "/home"}, nil },
	}, hardware{memory: 512 * mebibyte, cpus: 1, disk: d}, func() setup { return setup{Bare: true, HasDisk: d.path != ""} }, seconds)
	if err != nil {
		return err
	}
	return cmp.Or(use(booted), booted.link.Close(), booted.jail.Destroy())
}

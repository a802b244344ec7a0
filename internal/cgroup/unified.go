package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/files"
)

func (g *Group) createUnified(request Request, own string) error {
	parent, err := unifiedParent(request, filepath.Join(mountPoint, own))
	if err != nil {
		return err
	}
	if hasSystemd() {
		// systemd removes the scope with all in it, and gives up if we remove a part at the same time.
		request.Announce, g.scope = func(string) {}, parent
		defer func() { g.made = nil }()
	}
	folder := filepath.Join(parent, request.Name)
	if err := g.make(request, folder, "cgroup.procs"); err != nil {
		return fmt.Errorf("no cgroup is delegated to you (%w); start Paddock in a leaf of a cgroup that you own", err)
	}
	g.folders[control.CPUTime] = folder
	limits := request.Limits
	var lacking error
	for _, want := range []struct {
		name       control.Name
		controller string
		set        func() error
	}{
		{control.Memory, "memory", func() error {
			err := errors.Join(write(folder, "memory.max", limits.Memory), limitSwap(folder, "memory.swap.max", 0))
			if request.SparesOthers {
				return err
			}
			return errors.Join(err, write(folder, "memory.oom.group", 1))
		}},
		{control.Pids, "pids", func() error { return write(folder, "pids.max", limits.Pids) }},
		{control.CPUs, "cpu", func() error {
			return write(folder, "cpu.max", fmt.Sprint(limits.MilliCPUs*cpuPeriod/1000, cpuPeriod))
		}},
		{control.DiskIO, "io", func() error { return limitDisks(folder, request.Disks, limits.DiskIO) }},
	} {
		if limits.Of(want.name) == 0 {
			continue
		}
		if err := write(parent, "cgroup.subtree_control", "+"+want.controller); err != nil {
			lacking = cmp.Or(lacking, fmt.Errorf("the %s controller is not delegated to you; as root, run "+
				"`systemctl edit user@.service` and set Delegate=cpu io memory pids under [Service]", want.controller))
		} else if err := want.set(); err != nil {
			lacking = cmp.Or(lacking, err)
		} else {
			g.folders[want.name] = folder
		}
	}
	return lacking
}

func hasSystemd() bool { return files.Exists("/run/systemd/system") }

// unifiedParent finds a cgroup that may hand controllers to a child. Our own cannot, since
// it has processes in it, unless it is the root.
func unifiedParent(request Request, own string) (string, error) {
	if hasSystemd() {
		return startScope(request.Name, request.Init)
	}
	if !files.Exists(filepath.Join(own, "cgroup.type")) {
		return own, nil
	}
	// Without systemd, the custom is to delegate a cgroup and to run in a leaf of it.
	parent := filepath.Dir(own)
	if own == mountPoint || unix.Access(filepath.Join(parent, "cgroup.procs"), unix.W_OK) != nil {
		return "", errors.New("no cgroup is delegated to you, and systemd is not running to ask for one; " +
			"start Paddock in a leaf of a cgroup that you own")
	}
	return parent, nil
}

func limitDisks(folder string, paths []string, rate int64) error {
	for _, path := range paths {
		var status unix.Stat_t
		if err := unix.Stat(path, &status); err != nil {
			return err
		}
		device := fmt.Sprintf("%d:%d", unix.Major(status.Dev), unix.Minor(status.Dev))
		// The controller knows whole disks only. The ".." must follow the link, so no Join.
		if node := "/sys/dev/block/" + device; files.Exists(node + "/partition") {
			disk, err := os.ReadFile(node + "/../dev")
			if err != nil {
				return err
			}
			device = strings.TrimSpace(string(disk))
		}
		if err := write(folder, "io.max", fmt.Sprintf("%s rbps=%d wbps=%d", device, rate, rate)); err != nil {
			return fmt.Errorf("%s is not on a block device that the kernel can throttle: %w", path, err)
		}
	}
	return nil
}

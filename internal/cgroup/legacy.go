package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/control"
)

// createLegacy makes v1 cgroups below our own. It leaves disk I/O to the watcher, because
// v1 does not see writes that go through the page cache.
func (g *Group) createLegacy(request Request, own map[string]string) error {
	limits := request.Limits
	var lacking error
	for _, want := range []struct {
		name       control.Name
		controller string
		set        func(folder string) error
	}{
		{control.Memory, "memory", func(folder string) error {
			return errors.Join(write(folder, "memory.limit_in_bytes", limits.Memory),
				limitSwap(folder, "memory.memsw.limit_in_bytes", limits.Memory))
		}},
		{control.Pids, "pids", func(folder string) error { return write(folder, "pids.max", limits.Pids) }},
		{control.CPUs, "cpu", func(folder string) error {
			return errors.Join(write(folder, "cpu.cfs_period_us", cpuPeriod),
				write(folder, "cpu.cfs_quota_us", limits.MilliCPUs*cpuPeriod/1000))
		}},
		{control.CPUTime, "cpuacct", func(string) error { return nil }},
	} {
		if limits.Of(want.name) == 0 {
			continue
		}
		folder, err := legacyFolder(own, want.controller, request.Name)
		if err == nil {
			// A thread that moves itself through "tasks" skips a lock that costs milliseconds.
			err = g.make(request, folder, "tasks")
		}
		if err == nil {
			err = want.set(folder)
		}
		if err != nil {
			lacking = cmp.Or(lacking, fmt.Errorf("this machine has cgroup v1, which needs root and a writable %s (%w); "+
				"boot with systemd.unified_cgroup_hierarchy=1 for v2", mountPoint, err))
			continue
		}
		g.folders[want.name] = folder
	}
	if limits.DiskIO != 0 {
		lacking = cmp.Or(lacking, errors.New("cgroup v1 cannot limit buffered writes; boot with systemd.unified_cgroup_hierarchy=1 for v2"))
	}
	return lacking
}

func legacyFolder(own map[string]string, controller, name string) (string, error) {
	for controllers, path := range own {
		if slices.Contains(strings.Split(controllers, ","), controller) {
			return filepath.Join(mountPoint, controllers, path, name), nil
		}
	}
	return "", fmt.Errorf("the kernel has no %s controller", controller)
}

package cgroup

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// CPUQuota gives a share of the processors as the kernel takes it, in microseconds.
func CPUQuota(milliCPUs int64) (quota, period int64) { return milliCPUs * cpuPeriod / 1000, cpuPeriod }

// Around gives the group that a container engine has made for this process. It holds those limits
// that the kernel's files confirm, since an engine drops without an error what it cannot set.
func Around(limits policy.Limits) *Group {
	var system unix.Statfs_t
	_ = unix.Statfs(mountPoint, &system)
	g := &Group{folders: map[control.Name]string{}, memoryLimit: limits.Memory, unified: system.Type == unix.CGROUP2_SUPER_MAGIC}
	folderOf := func(controller string) string { return filepath.Join(mountPoint, g.either("", controller)) }
	confirm := func(name control.Name, controller, file string, want int64) {
		data, _ := files.ReadKernel(filepath.Join(folderOf(controller), file))
		if value, _, _ := strings.Cut(strings.TrimSpace(string(data)), " "); want != 0 && value == strconv.FormatInt(want, 10) {
			g.folders[name] = folderOf(controller)
		}
	}
	page := int64(os.Getpagesize())
	quota, _ := CPUQuota(limits.MilliCPUs)
	confirm(control.Memory, "memory", g.either("memory.max", "memory.limit_in_bytes"), limits.Memory/page*page)
	confirm(control.Pids, "pids", "pids.max", limits.Pids)
	confirm(control.CPUs, "cpu", g.either("cpu.max", "cpu.cfs_quota_us"), quota)
	// Without a limit to tell it by, the cgroup in view could be one with other processes.
	if len(g.folders) > 0 && files.Exists(filepath.Join(folderOf("cpuacct"), g.either("cpu.stat", "cpuacct.usage"))) {
		g.folders[control.CPUTime] = folderOf("cpuacct")
	}
	return g
}

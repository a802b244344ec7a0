package cgroup

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

func TestALimitReadsBackOnlyIfItHolds(t *testing.T) {
	const unified, legacy = "0::/user.slice/paddock-1.scope/paddock-1/commands\n", "5:cpuset:/\n4:cpu,cpuacct:/paddock-1\n3:pids:/\n0::/\n"
	limits := policy.Limits{Memory: 5000, MilliCPUs: 500, Pids: 10, DiskIO: 1000}
	for _, c := range []struct {
		name                        control.Name
		memberships, file, contents string
		holds                       bool
	}{
		{control.Memory, unified, "memory.max", "4096\n", true},
		{control.Memory, unified, "memory.max", "max\n", false},
		{control.Memory, "0::/paddock-12\n", "memory.max", "4096\n", false},
		{control.CPUs, unified, "cpu.max", "50000 100000\n", true},
		{control.CPUs, unified, "cpu.max", "60000 100000\n", false},
		{control.DiskIO, unified, "io.max", "8:0 rbps=1000 wbps=1000 riops=max wiops=max\n", true},
		{control.DiskIO, unified, "io.max", "", false},
		{control.CPUs, legacy, "cpu.cfs_quota_us", "50000\n", true},
		{control.CPUs, legacy, "cpu.cfs_quota_us", "-1\n", false},
		{control.Pids, legacy, "pids.max", "10\n", false},
	} {
		folder := filepath.Join(t.TempDir(), "paddock-1")
		if os.Mkdir(folder, 0o700) != nil || os.WriteFile(filepath.Join(folder, c.file), []byte(c.contents), 0o600) != nil {
			t.Fatal("cannot write", folder)
		}
		g := Group{unified: c.memberships != legacy, folders: map[control.Name]string{c.name: folder}}
		if evidence, err := g.ReadBack(c.name, limits, c.memberships); (err == nil) != c.holds {
			t.Errorf("%+v: got %q, %v", c, evidence, err)
		}
	}
}

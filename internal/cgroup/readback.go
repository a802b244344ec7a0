package cgroup

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// ReadBack quotes the kernel's file for a limit that the group holds. It fails if that file allows
// more than was asked, or if memberships, a process's /proc/PID/cgroup, does not name the group.
func (g *Group) ReadBack(name control.Name, limits policy.Limits, memberships string) (string, error) {
	var file, controller string
	want := limits.Of(name)
	switch name {
	case control.Memory:
		file, controller = g.either("memory.max", "memory.limit_in_bytes"), "memory"
	case control.CPUs:
		file, controller, want = g.either("cpu.max", "cpu.cfs_quota_us"), "cpu", want*cpuPeriod/1000
	case control.DiskIO:
		file = "io.max"
	default:
		file, controller = "pids.max", "pids"
	}
	folder := g.folders[name]
	if !isMember(memberships, g.either("", controller), filepath.Base(folder)) {
		return "", fmt.Errorf("the first process is not in the cgroup %s", folder)
	}
	data, err := files.ReadKernel(filepath.Join(folder, file))
	if err != nil {
		return "", err
	}
	words := strings.Fields(string(data))
	evidence, value := file+" "+strings.Join(words, " "), ""
	for _, word := range words {
		if rate, ok := strings.CutPrefix(word, "wbps="); ok || value == "" {
			value = rate
		}
	}
	// Memory is rounded down to whole pages.
	if found, err := strconv.ParseInt(value, 10, 64); err != nil || found < 0 || found > want {
		return "", fmt.Errorf("%s has %q, which should be %d", folder, evidence, want)
	}
	return evidence + "; the first process is in that cgroup", nil
}

func (g *Group) either(unified, legacy string) string {
	if g.unified {
		return unified
	}
	return legacy
}

func isMember(memberships, controller, group string) bool {
	for line := range strings.Lines(memberships) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) == 3 && strings.Contains(","+fields[1]+",", ","+controller+",") {
			return strings.Contains(fields[2]+"/", "/"+group+"/")
		}
	}
	return false
}

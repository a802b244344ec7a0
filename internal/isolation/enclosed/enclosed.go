// Package enclosed is for a guest whose container another program has made: an engine, or a kubelet.
package enclosed

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// Process 1 is within the container's limits, so they are larger by its share.
const (
	OwnMemory  = 64 << 20
	OwnThreads = channel.MostRulings + 32
)

// WithOwnShare gives the limits for the container.
func WithOwnShare(limits policy.Limits) policy.Limits {
	if limits.Memory != 0 {
		limits.Memory += OwnMemory
	}
	if limits.Pids != 0 {
		limits.Pids += OwnThreads
	}
	return limits
}

func readStatus(pid string) map[string]string {
	data, _ := files.ReadKernel("/proc/" + pid + "/status")
	status := map[string]string{}
	for line := range strings.Lines(string(data)) {
		name, value, _ := strings.Cut(line, ":")
		status[name] = strings.TrimSpace(value)
	}
	return status
}

// FirstCommandsStatus waits until our only child has a filter of its own, and fails if it has more than some capabilities.
func FirstCommandsStatus(capabilities []int) (string, error) {
	var child string
	for _, name := range files.List("/proc") {
		if pid, _ := strconv.Atoi(name); pid > 1 && readStatus(name)["PPid"] == "1" {
			child = name
		}
	}
	var allowed uint64
	for _, capability := range capabilities {
		allowed |= 1 << capability
	}
	for inherited := readStatus("self")["Seccomp_filters"]; ; time.Sleep(200 * time.Microsecond) {
		status := readStatus(child)
		if status["State"] == "" || status["State"][0] == 'Z' {
			return "", errors.New("a command cannot confine itself there; the engine's seccomp profile or runtime must allow seccomp notification")
		}
		if status["Seccomp"] != "2" || status["Seccomp_filters"] == inherited {
			continue
		}
		for _, set := range []string{"CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"} {
			if bits, err := strconv.ParseUint(status[set], 16, 64); err != nil || bits&^allowed != 0 || status["NoNewPrivs"] != "1" {
				return "", fmt.Errorf("the first command has kept privileges: %s %s, NoNewPrivs %s", set, status[set], status["NoNewPrivs"])
			}
		}
		return fmt.Sprintf("Seccomp 2, Seccomp_filters %s; NoNewPrivs 1 and CapBnd %s in commands", status["Seccomp_filters"], status["CapBnd"]), nil
	}
}

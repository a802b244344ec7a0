package docker

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/isolation/enclosed"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// label marks all that Paddock makes on an engine.
const label = "paddock"

// ownCapabilities are process 1's: to own and read the commands' files, to become their user and
// take their capabilities, to signal and trace them, and to divert their connections. They include isolation.RootCapabilities.
func ownCapabilities() []string {
	return []string{"CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "SETGID", "SETUID", "SETPCAP", "KILL", "SYS_PTRACE", "NET_ADMIN"}
}

// settings describe a container.
type settings struct {
	name         string
	capabilities []string
	writableRoot bool
	// limits have process 1's share in them.
	limits  policy.Limits
	volumes []string
	// ipv6 undoes Docker's turning it off. A kernel without it refuses that.
	ipv6 bool
	// detachKeys, in our bytes, would have Podman hang up.
	detachKeys string
}

// adaptTo drops what some engines refuse, none of which confines. It reports whether another try is of use.
func (s *settings) adaptTo(refusal error) bool {
	switch {
	case s.ipv6 && mentions(refusal, "disable_ipv6"):
		s.ipv6 = false
	case s.detachKeys == "" && mentions(refusal, "detach keys"):
		s.detachKeys = unusedKeys
	default:
		return false
	}
	return true
}

// unusedKeys are for an older remote Podman, which must have some. It looks for them only in reads of one byte each.
const unusedKeys = "ctrl-^,p,a,d,d,o,c,k,ctrl-^,s,t,a,y,s"

// runArgs names also what is the default, since an engine's own settings may have changed that.
func (s settings) runArgs(e engine, image string, more ...string) []string {
	args := []string{
		"run", "--interactive", "--sig-proxy=false", "--pull=never", "--name=" + s.name, "--label=" + label, "--hostname=" + isolation.Hostname,
		"--user=0:0", "--workdir=/", "--entrypoint=" + programPath, "--init=false", "--no-healthcheck", "--stop-signal=KILL",
		// The streams carry the project, which a log would keep.
		"--log-driver=none",
		"--network=none", "--ipc=private", "--cgroupns=private", "--sysctl=net.ipv4.ip_unprivileged_port_start=0",
		"--security-opt=no-new-privileges", "--cap-drop=ALL", "--read-only=" + strconv.FormatBool(!s.writableRoot),
		fmt.Sprint("--shm-size=", cmp.Or(max(s.limits.Memory-enclosed.OwnMemory, 0), math.MaxInt64>>20)),
		fmt.Sprint("--pids-limit=", cmp.Or(s.limits.Pids, -1)),
	}
	if e.Podman {
		// It would copy /run into memory, and pass on the host's proxy.
		args = append(args, "--detach-keys="+s.detachKeys, "--read-only-tmpfs=false", "--http-proxy=false", "--no-hosts", "--pid=private", "--uts=private", "--systemd=false")
	} else {
		// It mounts these two files over ours.
		args = append(args, "--dns="+channel.Resolver, "--dns-search=.", "--add-host="+isolation.Hostname+":127.0.0.1")
	}
	if s.ipv6 {
		args = append(args, "--sysctl=net.ipv6.conf.all.disable_ipv6=0")
	}
	for _, capability := range s.capabilities {
		args = append(args, "--cap-add="+capability)
	}
	if s.limits.Memory != 0 {
		args = append(args, fmt.Sprint("--memory=", s.limits.Memory), fmt.Sprint("--memory-swap=", s.limits.Memory))
	}
	if quota, period := cgroup.CPUQuota(s.limits.MilliCPUs); quota != 0 {
		args = append(args, fmt.Sprint("--cpu-quota=", quota), fmt.Sprint("--cpu-period=", period))
	}
	for _, target := range s.volumes {
		fields := []string{"type=volume", "target=" + target}
		if !e.Podman {
			fields = append(fields, "volume-nocopy", "volume-label="+label)
		}
		var line strings.Builder
		_ = csv.NewWriter(&line).WriteAll([][]string{fields})
		args = append(args, "--mount="+strings.TrimSuffix(line.String(), "\n"))
	}
	return slices.Concat(args, more, []string{image, initArgument})
}

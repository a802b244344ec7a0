package docker

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/isolation/enclosed"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// inspected is the part that we read of an engine's account of a container.
type inspected struct {
	State      struct{ OOMKilled bool }
	Mounts     []struct{ Type, Destination string }
	HostConfig struct {
		Privileged, ReadonlyRootfs              bool
		NetworkMode, PidMode, IpcMode, UTSMode  string
		CapAdd, CapDrop, SecurityOpt            []string
		Devices                                 []json.RawMessage
		Memory, MemorySwap, PidsLimit, CPUQuota int64
	}
	// BoundingCaps is Podman's, whose other two lists are differences from its defaults.
	BoundingCaps []string
}

func (e engine) inspect(name string) (inspected, error) {
	output, err := e.ask("container", "inspect", name)
	if err != nil {
		return inspected{}, err
	}
	var all []inspected
	if err := json.Unmarshal(output, &all); err != nil || len(all) != 1 {
		return inspected{}, fmt.Errorf("cannot read what %s says of the container %s", e, name)
	}
	return all[0], nil
}

// confirm fails if an engine has made a container that is less confined than was asked.
func (s settings) confirm(found inspected) error {
	var faults []string
	fault := func(wrong bool, format string, args ...any) {
		if wrong {
			faults = append(faults, fmt.Sprintf(format, args...))
		}
	}
	c := found.HostConfig
	fault(c.Privileged, "it is privileged")
	fault(!c.ReadonlyRootfs && !s.writableRoot, "its root can be written")
	fault(c.NetworkMode != "none", "it has the network %s", c.NetworkMode)
	fault(len(c.Devices) > 0, "it has devices of the host's")
	fault(!slices.ContainsFunc(c.SecurityOpt, func(option string) bool {
		return strings.HasPrefix(option, "no-new-privileges") && !strings.HasSuffix(option, "false")
	}), "it can gain privileges")
	for _, mode := range []string{c.PidMode, c.IpcMode, c.UTSMode} {
		// Podman calls a private one shareable.
		fault(!slices.Contains([]string{"", "private", "shareable"}, mode), "it shares a namespace with %s", mode)
	}
	fault(found.BoundingCaps == nil && !slices.Contains(c.CapDrop, "ALL"), "it has the engine's default capabilities")
	for _, capability := range slices.Concat(c.CapAdd, found.BoundingCaps) {
		fault(!slices.Contains(s.capabilities, strings.TrimPrefix(capability, "CAP_")), "it has the capability %s", capability)
	}
	for _, mount := range found.Mounts {
		fault(mount.Type != "volume" || !slices.Contains(s.volumes, mount.Destination), "it has a %s mount at %s", mount.Type, mount.Destination)
	}
	if faults == nil {
		return nil
	}
	return errors.New(text.Clip(text.Line(strings.Join(faults, ", ")), 500))
}

// holds reports whether an engine says that it has set a limit.
func (s settings) holds(found inspected, name control.Name) bool {
	quota, _ := cgroup.CPUQuota(s.limits.MilliCPUs)
	switch c := found.HostConfig; name {
	case control.Memory:
		return c.Memory == s.limits.Memory && c.MemorySwap == s.limits.Memory
	case control.Pids:
		return c.PidsLimit == s.limits.Pids
	case control.CPUs:
		return c.CPUQuota == quota
	default:
		return false
	}
}

// ReadBack implements control.Witness. The kernel may be another machine's, so each finding says whose word it is.
func (r *running) ReadBack() ([]control.Finding, error) {
	c, says := r.found.HostConfig, r.engine.String()+" says: "
	filter, privileges, _ := strings.Cut(r.link.Status, "; ")
	evidence := map[control.Name]string{
		control.Files:      says + fmt.Sprintf("ReadonlyRootfs %t, %s, no bind mount", c.ReadonlyRootfs, text.Count(len(r.found.Mounts), "volume")),
		control.Network:    says + "NetworkMode none",
		control.Syscalls:   "the guest tells of " + filter,
		control.Privileges: says + "not privileged, no-new-privileges, and for process 1 only " + strings.Join(r.settings.capabilities, " ") + "; the guest tells of " + privileges,
	}
	for name, set := range map[control.Name]string{
		control.Memory: fmt.Sprintf("Memory %d with no swap, of which %d MiB are for process 1", c.Memory, enclosed.OwnMemory>>20),
		control.Pids:   fmt.Sprintf("PidsLimit %d, of which %d are process 1's", c.PidsLimit, enclosed.OwnThreads),
		control.CPUs:   fmt.Sprint("CpuQuota ", c.CPUQuota),
	} {
		if r.Enforces(name) {
			evidence[name] = says + set + "; the guest finds the same in its cgroup"
		}
	}
	var findings []control.Finding
	for _, name := range append([]control.Name{control.Files, control.Network, control.Syscalls, control.Privileges}, control.Limits()...) {
		if evidence[name] != "" {
			findings = append(findings, control.Finding{Name: name, Grade: control.Enforced, Evidence: evidence[name]})
		}
	}
	return findings, nil
}

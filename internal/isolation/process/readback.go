package process

import (
	"errors"
	"fmt"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/control"
)

// Grades claims only the gate, which holds no adversary. Every other grade comes from ReadBack.
func (g *Guest) Grades() control.Grades {
	if !mayTrace() {
		return control.Grades{control.Commands: control.Absent}
	}
	return control.Grades{control.Commands: control.Advisory}
}

// ReadBack implements control.Witness. It looks, from outside, at the process that waits to become the first command.
func (g *Guest) ReadBack() ([]control.Finding, error) {
	findings, err := g.readBack()
	if err != nil {
		return nil, fmt.Errorf("the kernel does not confirm the sandbox's confinement, so nothing was run: %w", err)
	}
	return findings, nil
}

func (g *Guest) readBack() ([]control.Finding, error) {
	if !g.mark.has(g.spare) {
		return nil, errors.New("its first command's process is not marked")
	}
	const none = "0000000000000000"
	status := readStatus(g.spare)
	for key, want := range map[string]string{"NoNewPrivs": "1", "Seccomp": "2", "CapInh": none, "CapPrm": none, "CapEff": none, "CapAmb": none} {
		if status[key] != want {
			return nil, fmt.Errorf("%s is %q", key, status[key])
		}
	}
	// The first process has only what we inherited.
	if status["Seccomp_filters"] == readStatus(g.pid)["Seccomp_filters"] {
		return nil, errors.New("it has no seccomp filter of its own")
	}
	filter := "Seccomp 2, Seccomp_filters " + status["Seccomp_filters"]
	privileges := control.Finding{Name: control.Privileges, Grade: control.Enforced, Evidence: "NoNewPrivs 1; CapInh, CapPrm, CapEff, CapAmb all 0"}
	if isRoot() {
		privileges.Grade, privileges.Evidence = control.Advisory, privileges.Evidence+"; but its user is root"
	}
	findings := []control.Finding{
		{Name: control.Network, Grade: control.Enforced, Evidence: "the filter allows only unix sockets, within the sandbox; " + filter},
		{Name: control.Syscalls, Grade: control.Enforced, Evidence: filter},
		privileges,
	}
	if g.abi != 0 {
		findings = append(findings, control.Finding{Name: control.Files, Grade: control.Enforced,
			Evidence: fmt.Sprintf("Landlock ABI %d, which /proc does not show; the first process tried, and cannot open /", g.abi)})
	}
	for _, name := range control.Limits() {
		if !g.meter.Enforces(name) {
			continue
		}
		evidence, err := g.group.ReadBack(name, g.limits, readProc(g.spare, "cgroup"))
		if err != nil {
			return nil, err
		}
		findings = append(findings, control.Finding{Name: name, Grade: control.Enforced, Evidence: evidence})
	}
	return findings, nil
}

// readStatus gives nothing for a process that has gone.
func readStatus(pid int) map[string]string {
	status := map[string]string{}
	for line := range strings.Lines(readProc(pid, "status")) {
		key, value, _ := strings.Cut(line, ":")
		status[key] = strings.TrimSpace(value)
	}
	return status
}

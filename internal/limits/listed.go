package limits

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// Roster tells a guest's processes from the host's.
type Roster interface {
	// Members leaves out the guest's first process.
	Members() []int
	// Signal does nothing to a process that is no member.
	Signal(pid int, signal unix.Signal) error
}

// ListedMeter is the Meter for a guest that has no /proc of its own.
type ListedMeter struct {
	kernel KernelMeter
	first  process
	roster Roster
}

// NewListedMeter takes the id of the guest's first process, which must not be reaped while the meter is in use.
func NewListedMeter(limits policy.Limits, group *cgroup.Group, first int, roster Roster) *ListedMeter {
	// Nothing is below that root, so the host's /dev/shm is not counted.
	return &ListedMeter{kernel: KernelMeter{Limits: limits, Group: group, Root: os.DevNull}, first: process{pid: first}, roster: roster}
}

func (m *ListedMeter) processes() (found []process) {
	for _, pid := range m.roster.Members() {
		found = append(found, process{pid: pid})
	}
	return found
}

// Enforces implements Meter.
func (m *ListedMeter) Enforces(name control.Name) bool { return m.kernel.Enforces(name) }

// Read implements Meter.
func (m *ListedMeter) Read() Usage {
	k := &m.kernel
	usage := k.Read()
	if !slices.ContainsFunc([]control.Name{control.Memory, control.Pids, control.CPUs, control.CPUTime, control.DiskIO}, k.polls) {
		return usage
	}
	// The first process has the totals of those that it has reaped. It comes first, so that none is counted twice.
	reaped, members := k.count([]process{m.first}), m.processes()
	counted := k.count(members)
	counted.addTotals(reaped)
	usage.Tasks, usage.DiskIO = counted.Tasks, counted.DiskIO
	if !k.Group.Holds(control.CPUTime) {
		usage.CPUTime = counted.CPUTime
	}
	if k.polls(control.Memory) {
		usage.Memory = k.memory(members)
	}
	return usage
}

// Gauge implements Meter.
func (m *ListedMeter) Gauge() Usage {
	usage := m.Read()
	if usage.CPUTime == 0 {
		usage.CPUTime = m.kernel.count(append([]process{m.first}, m.processes()...)).CPUTime
	}
	return m.kernel.complete(usage, m.processes)
}

// Unlinked implements Meter.
func (m *ListedMeter) Unlinked() int64 { return unlinked(m.processes(), false) }

// Pause implements Meter, in the order of KernelMeter's.
func (m *ListedMeter) Pause() {
	k := &m.kernel
	k.mutex.Lock()
	defer k.mutex.Unlock()
	for _, p := range m.processes() {
		if status := p.status(); len(status) > 0 && status[0] != "T" && m.roster.Signal(p.pid, unix.SIGSTOP) == nil && !slices.Contains(k.paused, p) {
			k.paused = append(k.paused, p)
		}
	}
}

// Resume implements Meter.
func (m *ListedMeter) Resume() {
	k := &m.kernel
	k.mutex.Lock()
	defer k.mutex.Unlock()
	for _, p := range slices.Backward(k.paused) {
		_ = m.roster.Signal(p.pid, unix.SIGCONT)
	}
	k.paused = nil
}

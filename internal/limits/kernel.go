package limits

import (
	"bytes"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// KernelMeter is the Meter for a guest whose processes run on the host's kernel. It reads
// the cgroup where there is one, and else the guest's own /proc.
type KernelMeter struct {
	Limits policy.Limits
	Group  *cgroup.Group
	// Root is the host's path to the guest's root folder.
	Root string
	// Parent is the meter of the sandbox that this one is nested in, if it is.
	Parent *KernelMeter

	// mutex guards the fields below. It is held while processes are read or signalled, so that
	// a nested guest's Root is not used after Leave.
	mutex sync.Mutex
	// paused is in the order of stopping.
	paused []process
	// nested has the totals of each guest inside this one, by its Root, and ended those of guests that have left.
	nested map[string]Usage
	ended  Usage
}

// Enforces implements Meter.
func (m *KernelMeter) Enforces(name control.Name) bool {
	return name != control.CPUTime && m.Group.Holds(name)
}

func (m *KernelMeter) polls(name control.Name) bool {
	return m.Limits.Of(name) != 0 && !m.Group.Holds(name)
}

// Enter has the guest counted, and paused, with each sandbox around it. Until the guest has its
// own root, Root shows the host's processes, so it must not be called before that.
func (m *KernelMeter) Enter() {
	for outer := m.Parent; outer != nil; outer = outer.Parent {
		outer.mutex.Lock()
		if outer.nested == nil {
			outer.nested = map[string]Usage{}
		}
		outer.nested[m.Root] = Usage{}
		outer.mutex.Unlock()
	}
}

// Leave undoes Enter. It must come before the id of the guest's process 1 is free again.
func (m *KernelMeter) Leave() {
	for outer := m.Parent; outer != nil; outer = outer.Parent {
		outer.mutex.Lock()
		outer.ended.addTotals(outer.nested[m.Root])
		delete(outer.nested, m.Root)
		outer.paused = slices.DeleteFunc(outer.paused, func(p process) bool { return p.root == m.Root })
		outer.mutex.Unlock()
	}
}

func (u *Usage) addTotals(other Usage) {
	u.CPUTime, u.DiskIO = u.CPUTime+other.CPUTime, u.DiskIO+other.DiskIO
}

// Read implements Meter.
func (m *KernelMeter) Read() Usage {
	var usage Usage
	if slices.ContainsFunc([]control.Name{control.Memory, control.Pids, control.CPUs, control.CPUTime, control.DiskIO}, m.polls) {
		usage = m.readProcesses()
	}
	usage.OutOfMemory, usage.RefusedFork, usage.StalledAtLimit = m.Group.OutOfMemory(), m.Group.RefusedFork(), m.Group.StalledAtLimit()
	if m.Group.Holds(control.CPUTime) {
		usage.CPUTime = m.Group.CPUTime()
	}
	return usage
}

// Gauge implements Meter.
func (m *KernelMeter) Gauge() Usage {
	usage := m.Read()
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.complete(usage, m.processes)
}

// complete adds what Read has left out.
func (m *KernelMeter) complete(usage Usage, processes func() []process) Usage {
	if usage.CPUTime == 0 {
		usage.CPUTime = m.count(processes()).CPUTime
	}
	if usage.Memory == 0 {
		usage.Memory = m.Group.Memory()
	}
	if usage.Memory == 0 {
		usage.Memory = m.memory(slices.DeleteFunc(processes(), func(p process) bool { return p.pid == 1 }))
	}
	return usage
}

func (m *KernelMeter) readProcesses() Usage {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	all := processesIn(m.Root)
	usage := m.count(all)
	usage.addTotals(m.ended)
	for root, last := range m.nested {
		processes := processesIn(root)
		now := m.count(processes)
		// A guest that has just died shows nothing.
		m.nested[root] = Usage{CPUTime: max(now.CPUTime, last.CPUTime), DiskIO: max(now.DiskIO, last.DiskIO)}
		usage.addTotals(m.nested[root])
		usage.Tasks, all = usage.Tasks+now.Tasks, append(all, processes...)
	}
	if m.polls(control.Memory) {
		usage.Memory = m.memory(slices.DeleteFunc(all, func(p process) bool { return p.pid == 1 }))
	}
	return usage
}

func (m *KernelMeter) count(processes []process) (usage Usage) {
	// Fields of /proc/PID/stat, counted from the state, and the length of its clock tick.
	const firstTime, threads, tick = 11, 17, 10 * time.Millisecond
	for _, p := range processes {
		status := p.status()
		if len(status) <= threads {
			continue
		}
		// Own and reaped children's time, user and system.
		for _, ticks := range status[firstTime : firstTime+4] {
			usage.CPUTime += time.Duration(number(ticks)) * tick
		}
		if p.pid != 1 && m.polls(control.Pids) {
			usage.Tasks += number(status[threads])
		}
		if m.polls(control.DiskIO) {
			usage.DiskIO += files.Sum(p.read("io"), "read_bytes:", "write_bytes:")
		}
	}
	return usage
}

// memory counts what the kernel could not simply drop: private pages, swap and shared memory.
func (m *KernelMeter) memory(processes []process) int64 {
	inFiles := unlinked(processes, true)
	for _, root := range m.roots() {
		var shm unix.Statfs_t
		_ = unix.Statfs(root+"/dev/shm", &shm)
		inFiles += int64(shm.Blocks-shm.Bfree) * shm.Bsize
	}
	total := func(exact bool) int64 {
		var private, mapped int64
		for _, p := range processes {
			p = p.living()
			var details []byte
			if exact {
				details = p.read("smaps_rollup")
			}
			if len(details) == 0 {
				details = p.read("status")
			}
			private += files.Sum(details, "RssAnon:", "VmSwap:", "Pss_Anon:", "SwapPss:") << 10
			mapped += files.Sum(details, "RssShmem:", "Pss_Shmem:") << 10
		}
		// Shared memory may be both mapped and in a file.
		return private + max(mapped, inFiles)
	}
	// The quick figure counts a page again for each process that shares it.
	if rough := total(false); rough <= m.Limits.Memory || m.Limits.Memory == 0 {
		return rough
	}
	return total(true)
}

// Empty reports whether the guest has no process but its first.
func (m *KernelMeter) Empty() bool {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	// A listing is no snapshot: a process that forks and exits at the right moments is in none. But each fork takes an id.
	lastID := func() string {
		load, _ := files.ReadKernel(m.Root + "/proc/loadavg")
		return string(load[bytes.LastIndexByte(load, ' ')+1:])
	}
	before := lastID()
	return before != "" && len(m.processes()) == 1 && lastID() == before
}

// Unlinked implements Meter.
func (m *KernelMeter) Unlinked() int64 {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return unlinked(m.processes(), false)
}

func unlinked(processes []process, inMemory bool) int64 {
	var total int64
	seen := map[[2]uint64]bool{}
	for _, p := range processes {
		folder := p.living().path("fd/")
		for _, name := range files.List(folder) {
			var status unix.Stat_t
			if unix.Stat(folder+name, &status) != nil || status.Nlink != 0 || status.Blocks == 0 || seen[[2]uint64{status.Dev, status.Ino}] {
				continue
			}
			seen[[2]uint64{status.Dev, status.Ino}] = true
			if target, _ := os.Readlink(folder + name); strings.HasPrefix(target, "/memfd:") == inMemory {
				total += status.Blocks * 512
			}
		}
	}
	return total
}

// Pause implements Meter. Parents stop first and resume last, so that a shell does not take
// its jobs for suspended.
func (m *KernelMeter) Pause() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for _, p := range m.processes() {
		if status := p.status(); p.pid != 1 && len(status) > 0 && status[0] != "T" {
			p.signal(unix.SIGSTOP)
			if !slices.Contains(m.paused, p) {
				m.paused = append(m.paused, p)
			}
		}
	}
}

// Resume implements Meter.
func (m *KernelMeter) Resume() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for _, p := range slices.Backward(m.paused) {
		p.signal(unix.SIGCONT)
	}
	m.paused = nil
}

func (m *KernelMeter) roots() []string {
	return slices.AppendSeq([]string{m.Root}, maps.Keys(m.nested))
}

func (m *KernelMeter) processes() []process { return processesIn(m.roots()...) }

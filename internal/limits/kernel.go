package limits

import (
	"bytes"
	"os"
	"slices"
	"strconv"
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

	// mutex guards paused, which is in the order of stopping.
	mutex  sync.Mutex
	paused []int
}

// Enforces implements Meter.
func (m *KernelMeter) Enforces(name control.Name) bool {
	return name != control.CPUTime && m.Group.Holds(name)
}

func (m *KernelMeter) polls(name control.Name) bool {
	return m.Limits.Of(name) != 0 && !m.Group.Holds(name)
}

// Read implements Meter.
func (m *KernelMeter) Read() Usage {
	usage := Usage{OutOfMemory: m.Group.OutOfMemory(), RefusedFork: m.Group.RefusedFork()}
	if slices.ContainsFunc([]control.Name{control.Memory, control.Pids, control.CPUs, control.CPUTime, control.DiskIO}, m.polls) {
		m.readProcesses(&usage)
	}
	if m.Group.Holds(control.CPUTime) {
		usage.CPUTime = m.Group.CPUTime()
	}
	return usage
}

func (m *KernelMeter) readProcesses(usage *Usage) {
	// Fields of /proc/PID/stat, counted from the state, and the length of its clock tick.
	const firstTime, threads, tick = 11, 17, 10 * time.Millisecond
	pids := m.pids()
	for _, pid := range pids {
		status := m.status(pid)
		if len(status) <= threads {
			continue
		}
		// Own and reaped children's time, user and system.
		for _, ticks := range status[firstTime : firstTime+4] {
			usage.CPUTime += time.Duration(number(ticks)) * tick
		}
		if pid != 1 && m.polls(control.Pids) {
			usage.Tasks += number(status[threads])
		}
		if m.polls(control.DiskIO) {
			usage.DiskIO += sum(m.read(pid, "io"), "read_bytes:", "write_bytes:")
		}
	}
	if m.polls(control.Memory) {
		usage.Memory = m.memory(slices.DeleteFunc(pids, func(pid int) bool { return pid == 1 }))
	}
}

// memory counts what the kernel could not simply drop: private pages, swap and shared memory.
func (m *KernelMeter) memory(pids []int) int64 {
	var shm unix.Statfs_t
	_ = unix.Statfs(m.Root+"/dev/shm", &shm)
	inFiles := int64(shm.Blocks-shm.Bfree)*shm.Bsize + m.unlinked(pids, true)
	total := func(exact bool) int64 {
		var private, mapped int64
		for _, pid := range pids {
			var details []byte
			if exact {
				details = m.read(pid, "smaps_rollup")
			}
			if len(details) == 0 {
				details = m.read(pid, "status")
			}
			private += sum(details, "RssAnon:", "VmSwap:", "Pss_Anon:", "SwapPss:") << 10
			mapped += sum(details, "RssShmem:", "Pss_Shmem:") << 10
		}
		// Shared memory may be both mapped and in a file.
		return private + max(mapped, inFiles)
	}
	// The quick figure counts a page again for each process that shares it.
	if rough := total(false); rough <= m.Limits.Memory {
		return rough
	}
	return total(true)
}

// Unlinked implements Meter.
func (m *KernelMeter) Unlinked() int64 { return m.unlinked(m.pids(), false) }

func (m *KernelMeter) unlinked(pids []int, inMemory bool) int64 {
	var total int64
	seen := map[[2]uint64]bool{}
	for _, pid := range pids {
		folder := m.path(pid, "fd/")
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
	for _, pid := range m.pids() {
		if status := m.status(pid); pid != 1 && len(status) > 0 && status[0] != "T" {
			m.signal(pid, unix.SIGSTOP)
			if !slices.Contains(m.paused, pid) {
				m.paused = append(m.paused, pid)
			}
		}
	}
}

// Resume implements Meter.
func (m *KernelMeter) Resume() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for _, pid := range slices.Backward(m.paused) {
		m.signal(pid, unix.SIGCONT)
	}
	m.paused = nil
}

func (m *KernelMeter) signal(pid int, signal unix.Signal) {
	if process, err := unix.Open(m.path(pid, ""), unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err == nil {
		_ = unix.PidfdSendSignal(process, signal, nil, 0)
		_ = unix.Close(process)
	}
}

func (m *KernelMeter) path(pid int, name string) string {
	return m.Root + "/proc/" + strconv.Itoa(pid) + "/" + name
}

func (m *KernelMeter) read(pid int, name string) []byte {
	data, _ := files.ReadKernel(m.path(pid, name))
	return data
}

func (m *KernelMeter) status(pid int) []string { return StatFields(m.read(pid, "stat")) }

// StatFields splits /proc/PID/stat from the state on. The name before it may hold anything.
func StatFields(stat []byte) []string {
	return strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
}

func (m *KernelMeter) pids() []int {
	var pids []int
	for _, name := range files.List(m.Root + "/proc") {
		if pid, err := strconv.Atoi(name); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

func number(s string) int64 {
	n, _ := strconv.ParseInt(s, 10, 64)
	return n
}

// sum adds the numbers that follow the given keys at the start of a line.
func sum(data []byte, keys ...string) int64 {
	var total int64
	for line := range strings.Lines(string(data)) {
		for _, key := range keys {
			if rest, ok := strings.CutPrefix(line, key); ok {
				total += number(strings.TrimSuffix(strings.TrimSpace(rest), " kB"))
			}
		}
	}
	return total
}

package limits

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// Sampled is what the processes in /proc have taken.
type Sampled struct {
	// Mapped is the memory that shows files, and Memory all other.
	Memory, Mapped int64
	CPUTime        time.Duration
}

// Sample is for a command in a sandbox. It counts all processes there but the first.
func Sample() (s Sampled) {
	all := processesIn("")
	s.CPUTime = new(KernelMeter).count(all).CPUTime
	for _, p := range all {
		if status := p.read("status"); p.pid != 1 {
			s.Memory, s.Mapped = s.Memory+heldBy(status), s.Mapped+files.Sum(status, "RssFile:")<<10
		}
	}
	return s
}

func heldBy(status []byte) int64 {
	if held := files.Sum(status, "RssAnon:", "RssShmem:", "VmSwap:"); held > 0 {
		return held << 10
	}
	// That is gVisor.
	return files.Sum(status, "VmRSS:") << 10
}

// KillLargest frees some memory as the kernel would at a cgroup's limit.
func (m *KernelMeter) KillLargest(bytes int64) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	held, total := map[process]int64{}, int64(0)
	for _, p := range m.processes() {
		if p.pid != 1 {
			held[p] = heldBy(p.living().read("status"))
			total += held[p]
		}
	}
	// The hog has gone, or the memory is in files. The next looks tell which.
	if total < bytes {
		return
	}
	for _, p := range slices.SortedFunc(maps.Keys(held), func(a, b process) int { return cmp.Compare(held[b], held[a]) }) {
		if bytes > 0 {
			p.signal(unix.SIGKILL)
			bytes -= held[p]
		}
	}
}

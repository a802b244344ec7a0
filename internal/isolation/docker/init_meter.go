package docker

import (
	"cmp"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/guest"
	"github.com/paddock-sandbox/paddock/internal/limits"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// meter measures the commands from within the cgroup that we share with them.
type meter struct {
	*limits.KernelMeter
	// disk is nil without a limit.
	disk *limits.Disk
	// before is what the start has used.
	before limits.Usage
}

func newMeter(asked policy.Limits) *meter {
	// Each processor in use would take one of the threads that are reserved.
	runtime.GOMAXPROCS(min(runtime.NumCPU(), 4))
	return &meter{KernelMeter: &limits.KernelMeter{Limits: asked, Group: cgroup.Around(withOwnShare(asked))}}
}

func (m *meter) enforced() []control.Name {
	return slices.DeleteFunc(control.Limits(), func(name control.Name) bool { return !m.Enforces(name) })
}

func (m *meter) confine(c *guest.Confinement) {
	c.SharesMemoryLimit = true
	if m.Enforces(control.Pids) {
		// It would count the processes of every sandbox on the engine.
		delete(c.ResourceLimits, unix.RLIMIT_NPROC)
	}
}

// reserveThreads takes our share of the process limit at once. Go keeps a thread that it has made, and
// dies if it cannot make one, as during a fork bomb.
func (m *meter) reserveThreads() (done <-chan struct{}) {
	release := make(chan struct{})
	go func() {
		defer close(release)
		for m.Enforces(control.Pids) {
			threads, err := strconv.Atoi(readStatus("self")["Threads"])
			if err != nil || threads >= ownThreads {
				return
			}
			var held sync.WaitGroup
			// Go makes some more by itself, so the last steps are small.
			for range max(1, (ownThreads-threads)*3/4) {
				held.Add(1)
				go func() {
					runtime.LockOSThread()
					defer runtime.UnlockOSThread()
					held.Done()
					<-release
				}()
			}
			held.Wait()
		}
	}()
	return release
}

// watchDisk takes what is there for the baseline.
func (m *meter) watchDisk(l layout, writableRoot bool) {
	if m.Limits.Disk == 0 {
		return
	}
	m.disk = limits.NewDiskOf(func() (folders []string) {
		if writableRoot {
			for _, name := range files.List("/") {
				if !slices.Contains([]string{"proc", "sys", "dev"}, name) {
					folders = append(folders, "/"+name)
				}
			}
			return folders
		}
		for _, p := range l.Places {
			if p.Use != readOnly && !files.WithinAny(folders, string(p.Target)) {
				folders = append(folders, string(p.Target))
			}
		}
		return folders
	})
}

func (m *meter) start() { m.before = m.commandsUse() }

func (m *meter) commandsUse() limits.Usage {
	usage := m.KernelMeter.Read()
	var own unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &own)
	usage.CPUTime -= time.Duration(own.Utime.Nano() + own.Stime.Nano())
	return usage
}

func (m *meter) Read() limits.Usage {
	usage := m.commandsUse()
	usage.CPUTime, usage.DiskIO = max(usage.CPUTime-m.before.CPUTime, 0), max(usage.DiskIO-m.before.DiskIO, 0)
	if m.disk != nil && m.disk.Reached(m.Limits.Disk, m.Unlinked) {
		usage.Disk = m.Limits.Disk + 1
	}
	return usage
}

func (m *meter) Gauge() limits.Usage {
	usage := m.KernelMeter.Gauge()
	if usage.CPUTime = cmp.Or(m.Read().CPUTime, usage.CPUTime); m.disk != nil {
		usage.Disk = m.disk.Used()
	}
	return usage
}

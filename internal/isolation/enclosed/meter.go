package enclosed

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
	"github.com/paddock-sandbox/paddock/internal/guest"
	"github.com/paddock-sandbox/paddock/internal/limits"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// Meter measures the commands from within the cgroup that we share with them.
type Meter struct {
	*limits.KernelMeter
	// disk is nil without a limit.
	disk *limits.Disk
	// before is what the start has used.
	before limits.Usage
}

// NewMeter takes the limits without process 1's share.
func NewMeter(asked policy.Limits) *Meter { return newMeter(asked, cgroup.Around(WithOwnShare(asked))) }

// NewPollingMeter believes no cgroup.
func NewPollingMeter(asked policy.Limits) *Meter {
	return newMeter(asked, cgroup.Around(policy.Limits{}))
}

func newMeter(asked policy.Limits, group *cgroup.Group) *Meter {
	// Each processor in use would take one of the threads that are reserved.
	runtime.GOMAXPROCS(min(runtime.NumCPU(), 4))
	return &Meter{KernelMeter: &limits.KernelMeter{Limits: asked, Group: group}}
}

// Enforced lists the limits that the cgroup holds.
func (m *Meter) Enforced() []control.Name {
	return slices.DeleteFunc(control.Limits(), func(name control.Name) bool { return !m.Enforces(name) })
}

// Confine fits a confinement to that cgroup.
func (m *Meter) Confine(c *guest.Confinement) {
	c.SharesMemoryLimit = true
	if m.Enforces(control.Pids) {
		// It would count the processes of every sandbox on the engine.
		delete(c.ResourceLimits, unix.RLIMIT_NPROC)
	}
}

// ReserveThreads takes our share of the process limit at once. Go keeps a thread that it has made, and
// dies if it cannot make one, as during a fork bomb.
func (m *Meter) ReserveThreads() (done <-chan struct{}) {
	release := make(chan struct{})
	go func() {
		defer close(release)
		for m.Enforces(control.Pids) {
			threads, err := strconv.Atoi(readStatus("self")["Threads"])
			if err != nil || threads >= OwnThreads {
				return
			}
			var held sync.WaitGroup
			// Go makes some more by itself, so the last steps are small.
			for range max(1, (OwnThreads-threads)*3/4) {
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

// WatchDisk takes what is in some folders for the baseline.
func (m *Meter) WatchDisk(list func() []string) {
	if m.Limits.Disk != 0 {
		m.disk = limits.NewDiskOf(list)
	}
}

// Start ends the set-up, whose use does not count.
func (m *Meter) Start() { m.before = m.commandsUse() }

func (m *Meter) commandsUse() limits.Usage {
	usage := m.KernelMeter.Read()
	var own unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &own)
	usage.CPUTime -= time.Duration(own.Utime.Nano() + own.Stime.Nano())
	return usage
}

// Read implements limits.Meter.
func (m *Meter) Read() limits.Usage {
	usage := m.commandsUse()
	usage.CPUTime, usage.DiskIO = max(usage.CPUTime-m.before.CPUTime, 0), max(usage.DiskIO-m.before.DiskIO, 0)
	if m.disk != nil && m.disk.Reached(m.Limits.Disk, m.Unlinked) {
		usage.Disk = m.Limits.Disk + 1
	}
	return usage
}

// Gauge implements limits.Meter.
func (m *Meter) Gauge() limits.Usage {
	usage := m.KernelMeter.Gauge()
	if usage.CPUTime = cmp.Or(m.Read().CPUTime, usage.CPUTime); m.disk != nil {
		usage.Disk = m.disk.Used()
	}
	return usage
}

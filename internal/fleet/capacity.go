package fleet

import (
	"fmt"
	"os"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/limits"
)

// With less than this free on the host, a further sandbox would put those that run at risk.
const leastMemory, leastDisk = 256 << 20, 256 << 20

// reserve takes one of the tenant's places.
func (t *Tenant) reserve() error {
	most := t.Key().Sandboxes
	t.fleet.mutex.Lock()
	defer t.fleet.mutex.Unlock()
	if t.revoked {
		return errRevoked()
	}
	if t.fleet.draining {
		return errDraining()
	}
	if t.owned >= most {
		return overQuota("this key can have %s at once; kill one, or pause one without its memory", countSandboxes(most))
	}
	t.owned++
	return nil
}

func (t *Tenant) unreserve() {
	t.fleet.mutex.Lock()
	defer t.fleet.mutex.Unlock()
	t.owned--
}

func (f *Fleet) isDraining() bool {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.draining
}

func errDraining() error { return busy("the server is shutting down") }

func countSandboxes(n int) string {
	if n == 1 {
		return "1 sandbox"
	}
	return fmt.Sprint(n, " sandboxes")
}

// admit takes one of the server's places, which Close waits for. For a client, it has a pool give one up if need be.
func (f *Fleet) admit(forClient bool) error {
	if now, err := os.Stat(f.Program); err != nil || !os.SameFile(now, f.program) || !now.ModTime().Equal(f.program.ModTime()) {
		return busy("paddock has been replaced since the server started, which must be restarted")
	}
	if limits.FreeSpace(f.folder) < leastDisk {
		return busy("the server's disk is nearly full")
	}
	if info, err := files.ReadKernel("/proc/meminfo"); err == nil && files.Sum(info, "MemAvailable:")<<10 < leastMemory {
		return busy("the server is short of memory")
	}
	for {
		f.mutex.Lock()
		draining, admitted := f.draining, !f.draining && f.alive < f.Capacity
		if admitted {
			f.alive++
			f.work.Add(1)
		}
		f.mutex.Unlock()
		switch {
		case admitted:
			return nil
		case draining:
			return errDraining()
		case !forClient || !f.evictOne():
			return busy("the server has all the %s that it can; try again shortly", countSandboxes(f.Capacity))
		}
	}
}

func (f *Fleet) leave() {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.alive--
	f.work.Done()
}

package limits

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// Disk measures how much the folders that a sandbox can write to have grown.
//
// Walking them is slow, so at each look it asks only how much free space their file systems
// have lost. It walks when that loss could mean that the limit is reached, and now and then
// in case another program has freed space meanwhile.
type Disk struct {
	// Usage, if set before the watch starts, takes the place of files.Usage.
	Usage func(folders ...string) (int64, error)

	folders []string
	// list, if set, names the folders anew for each walk.
	list     func() []string
	baseline int64
	charged  atomic.Int64

	used     atomic.Int64
	free     []int64
	nextWalk time.Time
}

const leastWalkPause = time.Second

// NewDisk measures the growth of fresh folders, which start empty, and of filled ones.
func NewDisk(fresh, filled []string) *Disk {
	d := &Disk{folders: append(fresh, filled...), nextWalk: time.Now().Add(leastWalkPause)}
	d.baseline, _ = files.Usage(filled...)
	d.free = d.freeSpace()
	return d
}

// NewDiskOf measures the growth of filled folders that come and go.
func NewDiskOf(list func() []string) *Disk {
	d := NewDisk(nil, list())
	d.list = list
	return d
}

// Charge adds space that the sandbox has caused to be used elsewhere.
func (d *Disk) Charge(bytes int64) { d.charged.Add(bytes) }

func (d *Disk) freeSpace() []int64 {
	free := make([]int64, len(d.folders))
	for i, folder := range d.folders {
		free[i] = FreeSpace(folder)
	}
	return free
}

// FreeSpace gives the bytes that are free on a path's file system.
func FreeSpace(path string) int64 {
	var system unix.Statfs_t
	_ = unix.Statfs(path, &system)
	return int64(system.Bavail) * system.Bsize
}

// Reached reports whether the growth has come to a limit. unlinked is a Meter's.
func (d *Disk) Reached(limit int64, unlinked func() int64) bool {
	free, lost := d.freeSpace(), int64(0)
	for i := range free {
		lost = max(lost, d.free[i]-free[i])
	}
	start := time.Now()
	// At half the room that is left, because free space is reported roughly and late.
	if lost < (limit-d.Used())/2 && start.Before(d.nextWalk) {
		return false
	}
	folders := d.folders
	if d.list != nil {
		folders = d.list()
	}
	usage := files.Usage
	if d.Usage != nil {
		usage = d.Usage
	}
	used, err := usage(folders...)
	d.used.Store(used + unlinked() + d.charged.Load() - d.baseline)
	d.free = free
	// Unprompted walks take at most a hundredth of the time.
	d.nextWalk = time.Now().Add(max(leastWalkPause, 100*time.Since(start)))
	// What cannot be measured cannot be allowed.
	return err != nil || d.Used() >= limit
}

// Used gives the growth at the last walk.
func (d *Disk) Used() int64 { return d.used.Load() }

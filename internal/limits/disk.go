package limits

import (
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
	folders  []string
	baseline int64

	used     int64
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

func (d *Disk) reached(limit int64, unlinked func() int64) bool {
	free, lost := d.freeSpace(), int64(0)
	for i := range free {
		lost = max(lost, d.free[i]-free[i])
	}
	start := time.Now()
	// At half the room that is left, because free space is reported roughly and late.
	if lost < (limit-d.used)/2 && start.Before(d.nextWalk) {
		return false
	}
	used, err := files.Usage(d.folders...)
	d.used, d.free = used+unlinked()-d.baseline, free
	// Unprompted walks take at most a hundredth of the time.
	d.nextWalk = time.Now().Add(max(leastWalkPause, 100*time.Since(start)))
	// What cannot be measured cannot be allowed.
	return err != nil || d.used >= limit
}

package files

import (
	"time"

	"golang.org/x/sys/unix"
)

// lingerTime is how long CloseLater waits in a process that goes on.
const lingerTime = 50 * time.Millisecond

// MayLinger reports whether what was in a folder can be freed a moment late: nobody unmounts its mount, and that has room.
func MayLinger(folder string) bool {
	const roomy = 1 << 30
	var system unix.Statfs_t
	return mountOf(folder) == mountOf("/") && unix.Statfs(folder, &system) == nil && int64(system.Bavail)*system.Bsize >= roomy
}

func mountOf(path string) uint64 {
	var status unix.Statx_t
	_ = unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_MNT_ID, &status)
	return status.Mnt_id
}

// CloseLater has the kernel drop the last references to some files, shortly or when this process has exited.
// It sends them to a socket along with that socket itself, a cycle which the kernel's collector then takes apart.
func CloseLater(fds []int) {
	if len(fds) == 0 {
		return
	}
	if ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0); err == nil {
		fds = append(fds, ends[1])
		_ = unix.Sendmsg(ends[0], nil, unix.UnixRights(fds...), nil, 0)
		// Closing this one wakes the collector.
		time.AfterFunc(lingerTime, func() { unix.Close(ends[0]) })
	}
	for _, fd := range fds {
		unix.Close(fd)
	}
}

package process

import (
	"encoding/binary"
	"math"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/guest"
)

// absent is the index of an argument that a call does not have.
const absent = -1

// change is a call that sets a file's mode, owner or times.
type change struct {
	// folder, path and flags are indexes of arguments.
	folder, path, flags int
	// apply makes the change, from the arguments after those that name the file.
	apply func(call *guest.Call, fd, first int) error
}

func changeOf(call *guest.Call) (change, bool) {
	switch call.Name {
	case "chmod":
		return change{absent, 0, absent, setMode}, true
	case "fchmod":
		return change{0, absent, absent, setMode}, true
	case "fchmodat":
		return change{0, 1, absent, setMode}, true
	case "fchmodat2":
		return change{0, 1, 3, setMode}, true
	case "chown", "chown32", "lchown", "lchown32":
		return change{absent, 0, absent, setOwner}, true
	case "fchown", "fchown32":
		return change{0, absent, absent, setOwner}, true
	case "fchownat":
		return change{0, 1, 4, setOwner}, true
	case "utime", "utimes":
		return change{absent, 0, absent, setTimes}, true
	case "futimesat":
		return change{0, 1, absent, setTimes}, true
	case "utimensat", "utimensat_time64":
		return change{0, 1, 3, setTimes}, true
	}
	return change{}, false
}

func (c change) target(call *guest.Call) (t target, err error) {
	t.folder = unix.AT_FDCWD
	if c.folder != absent {
		t.folder = call.Int(c.folder)
	}
	flags := 0
	if c.flags != absent {
		flags = call.Int(c.flags)
	}
	t.noFollow = flags&unix.AT_SYMLINK_NOFOLLOW != 0 || call.Name == "lchown" || call.Name == "lchown32"
	switch {
	case flags&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0:
		return t, unix.EINVAL
	case c.path == absent && t.folder < 0:
		return t, unix.EBADF
	case c.path == absent, call.Args[c.path] == 0 && t.folder >= 0:
		// The calls for times take no path to mean the descriptor.
		return t, nil
	}
	if t.path, err = call.Path(c.path); err == nil && t.path == "" && flags&unix.AT_EMPTY_PATH == 0 {
		err = unix.ENOENT
	}
	return t, err
}

func (k *keeper) change(call *guest.Call, c change) error {
	t, err := c.target(call)
	if err != nil {
		return err
	}
	fd, err := k.find(call, t)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return c.apply(call, fd, max(c.folder, c.path)+1)
}

func setMode(call *guest.Call, fd, first int) error {
	var status unix.Stat_t
	if unix.Fstat(fd, &status) != nil || status.Mode&unix.S_IFMT == unix.S_IFLNK {
		return unix.EOPNOTSUPP
	}
	return unix.Chmod(files.ByDescriptor(fd), uint32(call.Args[first])&0o7777)
}

func setOwner(call *guest.Call, fd, first int) error {
	ids := [2]int{call.Int(first), call.Int(first + 1)}
	if old := call.Name == "chown" || call.Name == "lchown" || call.Name == "fchown"; old && call.WordSize() == 4 {
		for i := range ids {
			if ids[i] &= math.MaxUint16; ids[i] == math.MaxUint16 {
				ids[i] = -1
			}
		}
	}
	return unix.Fchownat(fd, "", ids[0], ids[1], unix.AT_EMPTY_PATH)
}

func setTimes(call *guest.Call, fd, first int) error {
	if call.Args[first] == 0 {
		return unix.UtimesNanoAt(fd, "", nil, unix.AT_EMPTY_PATH)
	}
	// Each of the two times is seconds and, except for utime, a fraction in some unit.
	size, words, unit := call.WordSize(), 2, int64(1)
	switch call.Name {
	case "utime":
		words = 1
	case "utimes", "futimesat":
		unit = 1000
	case "utimensat_time64":
		size = 8
	}
	data, err := call.Bytes(first, 2*words*size)
	if err != nil {
		return err
	}
	low := func(index int) int64 { return int64(int32(binary.LittleEndian.Uint32(data[index*size:]))) }
	times := make([]unix.Timespec, 2)
	for i := range times {
		if times[i].Sec = low(i * words); size == 8 {
			times[i].Sec = int64(binary.LittleEndian.Uint64(data[i*words*size:]))
		}
		if words == 2 {
			times[i].Nsec = low(i*words+1) * unit
		}
	}
	return unix.UtimesNanoAt(fd, "", times, unix.AT_EMPTY_PATH)
}

// watch keeps inotify, which Landlock does not guard, from telling what happens in the host's folders.
func (k *keeper) watch(call *guest.Call) (int, error) {
	mask := uint32(call.Args[2])
	path, err := call.Path(1)
	if err != nil {
		return 0, err
	}
	if path == "" {
		return 0, unix.ENOENT
	}
	fd, err := k.find(call, target{unix.AT_FDCWD, path, mask&unix.IN_DONT_FOLLOW != 0})
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	watcher, err := call.Borrow(0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(watcher)
	return unix.InotifyAddWatch(watcher, files.ByDescriptor(fd), mask&^unix.IN_DONT_FOLLOW)
}

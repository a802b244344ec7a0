package process

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/guest"
)

const pathOnly = unix.O_PATH | unix.O_CLOEXEC

// folderPath gives the link in /proc to a thread's descriptor, or to its working folder.
func folderPath(thread, folder int) string {
	if folder == unix.AT_FDCWD {
		return procPath(thread, "cwd")
	}
	return procPath(thread, "fd/"+strconv.Itoa(folder))
}

// resolve follows a target as a thread would.
func resolve(thread int, t target) (int, error) {
	// To us, /proc/self is another process.
	if fd, ok := guest.DescriptorNamed(t.path); ok && !t.noFollow {
		t = target{folder: fd}
	} else if rest, ok := strings.CutPrefix(t.path, "/proc/self/fd/"); ok {
		number, below, isFolder := strings.Cut(rest, "/")
		if fd, err := strconv.Atoi(number); err == nil && isFolder {
			t.folder, t.path = fd, "./"+below
		}
	}
	start := unix.AT_FDCWD
	if !strings.HasPrefix(t.path, "/") {
		var err error
		if start, err = unix.Open(folderPath(thread, t.folder), pathOnly, 0); files.Missing(err) {
			return -1, unix.EBADF
		} else if err != nil || t.path == "" {
			return start, err
		}
		defer unix.Close(start)
	}
	// The links of /proc would lead to our own descriptors, or into another process's root.
	how := unix.OpenHow{Flags: pathOnly, Resolve: unix.RESOLVE_NO_MAGICLINKS}
	if t.noFollow {
		how.Flags |= unix.O_NOFOLLOW
	}
	return unix.Openat2(start, t.path, &how)
}

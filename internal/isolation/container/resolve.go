package container

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/limits"
)

// Resolve gives the runtime's path, free of links, for one of its guest's. The runtime itself would follow
// a link, such as an image may have, out of GuestRoot. It holds only until the guest runs.
func (j *Jail) Resolve(path string) (string, error) {
	root, err := unix.Open(j.Meter().(*limits.KernelMeter).Root+GuestRoot, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", &os.PathError{Op: "open", Path: GuestRoot, Err: err}
	}
	defer unix.Close(root)
	fd, err := unix.Openat2(root, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS})
	if err != nil {
		return "", &os.PathError{Op: "find", Path: path, Err: err}
	}
	defer unix.Close(fd)
	return os.Readlink(files.ByDescriptor(fd))
}

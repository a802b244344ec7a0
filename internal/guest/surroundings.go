package guest

import (
	"errors"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/spawn"
)

// During names the step of set-up that a system call failed in.
func During(step string, err error) error {
	var errno syscall.Errno
	if errors.As(err, &errno) {
		return &spawn.Error{Step: step, Errno: errno}
	}
	return err
}

// StartLoopback names a new machine or namespace, and brings its one device up.
func StartLoopback() error {
	if err := unix.Sethostname([]byte(isolation.Hostname)); err != nil {
		return During("set the host name", err)
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return During("open a socket", err)
	}
	defer unix.Close(fd)
	loopback, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	loopback.SetUint16(unix.IFF_UP)
	if err := unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, loopback); err != nil {
		return During("bring loopback up", err)
	}
	// A convenience for test servers on port 80. It is this namespace's own setting.
	_ = files.Set("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")
	return nil
}

// NewConfinement gives what every isolation imposes on the commands of a Spec. cgroupHoldsPids says whether a cgroup bounds their number.
func NewConfinement(spec isolation.Spec, cgroupHoldsPids bool) Confinement {
	confinement := Confinement{Gate: spec.Gate, ResourceLimits: map[int]uint64{
		// At exactly 1 the kernel neither writes a core file nor starts the host's crash handler.
		unix.RLIMIT_CORE:   1,
		unix.RLIMIT_NOFILE: 1 << 16,
	}}
	if spec.LargestFile != 0 {
		confinement.ResourceLimits[unix.RLIMIT_FSIZE] = uint64(spec.LargestFile)
	}
	if spec.Limits.Pids != 0 && !cgroupHoldsPids {
		// A fork bomb would outrun the watcher. The margin is for process 1's threads, which count too.
		const margin = 64
		confinement.ResourceLimits[unix.RLIMIT_NPROC] = uint64(spec.Limits.Pids + margin)
	}
	confinement.Filter.NestedNamespaces = spec.NestedNamespaces
	return confinement
}

// Umask gives this process's own.
func Umask() int {
	mask, _ := strconv.ParseInt(readStatus(os.Getpid())["Umask"], 8, 0)
	return int(mask)
}

// DeviceLinks gives the links in /dev, with their targets.
func DeviceLinks() map[string]string {
	return map[string]string{
		"/dev/ptmx": "pts/ptmx", "/dev/fd": "/proc/self/fd",
		"/dev/stdin": "/proc/self/fd/0", "/dev/stdout": "/proc/self/fd/1", "/dev/stderr": "/proc/self/fd/2",
	}
}

package pod

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/guest"
	"github.com/paddock-sandbox/paddock/internal/isolation/enclosed"
	"github.com/paddock-sandbox/paddock/internal/isolation/remote"
	"github.com/paddock-sandbox/paddock/internal/limits"
)

// gVisor has no nftables, but lets any user make namespaces. So there the container's first process starts the guest
// in namespaces of its own, whose network has only loopback, and the init container makes no rules.

// innerArgument starts that guest, with the channel as its standard input.
const innerArgument = "be-the-pods-inner-process"

// IsGVisor goes by the kernel's log. Safety does not rest on it: either guest checks the boundary that it counts on.
func IsGVisor() bool {
	log := make([]byte, 128)
	size, _ := unix.Klogctl(unix.SYSLOG_ACTION_READ_ALL, log)
	return bytes.Contains(log[:max(size, 0)], []byte("Starting gVisor"))
}

// keepInner starts the guest, and waits for its end.
func keepInner(conn *net.UnixConn) error {
	link, err := conn.File()
	if err != nil {
		return err
	}
	asRoot := func(id int) []syscall.SysProcIDMap { return []syscall.SysProcIDMap{{HostID: id, Size: 1}} }
	inner, err := os.StartProcess(Program, []string{Program, innerArgument}, &os.ProcAttr{Files: []*os.File{link, os.Stdout, os.Stderr}, Sys: &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWNS, UidMappings: asRoot(os.Geteuid()), GidMappings: asRoot(os.Getegid()),
	}})
	if err != nil {
		return refuse(conn, fmt.Errorf("gVisor makes no namespaces for it (%w); use a release of 2026 or later, with oci-seccomp off", err))
	}
	_, _ = link.Close(), conn.Close()
	// gVisor spares a first process no signal, and one that is stopped would watch no limit. Our end is that of all.
	var status unix.WaitStatus
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, err = unix.Wait4(inner.Pid, &status, unix.WUNTRACED, nil)
	}
	if err == nil && (!status.Exited() || status.ExitStatus() != 0) {
		err = errors.New("the sandbox's first process has failed, or was signalled")
	}
	return err
}

func refuse(conn net.Conn, cause error) error {
	if host, err := remote.Answer(conn, new(setup)); err == nil {
		host.Fail(cause)
	}
	return cause
}

func (s setup) carryOutOnGVisor() (ready remote.Ready, w remote.Workings, err error) {
	if s.Limits.DiskIO != 0 {
		return ready, w, errors.New("gVisor does not count what limits.disk_io limits; take that out of the policy")
	}
	if err := cmp.Or(checkAlone(), guest.During("mount /proc", unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""))); err != nil {
		return ready, w, err
	}
	if w.Network, err = guest.NewRedirectedNetwork(); err != nil {
		return ready, w, err
	}
	m := &gvisorMeter{Meter: enclosed.NewPollingMeter(s.Limits), before: anonymousMemory()}
	// It would count this process's threads.
	delete(s.Confinement.ResourceLimits, unix.RLIMIT_NPROC)
	s.Confinement.User, s.Confinement.Powerless = &files.Owner{}, false
	if w.Commands, err = guest.NewFollowing(s.Confinement, guest.Following{Alias: s.User, MostTasks: int(s.Limits.Pids), RefusedFork: func() { m.refusedFork.Store(true) }}); err != nil {
		return ready, w, err
	}
	w.Meter, m.commands, ready.Status = m, w.Commands, onGVisor
	if s.Limits.Pids != 0 {
		ready.Enforced = []control.Name{control.Pids}
	}
	startMeter(m.Meter)
	return ready, w, nil
}

// onGVisor is such a guest's status.
const onGVisor = "gVisor"

func checkAlone() error {
	devices, err := net.Interfaces()
	if err == nil && (len(devices) != 1 || devices[0].Flags&net.FlagLoopback == 0) {
		err = errors.New("it has more than loopback")
	}
	return guest.During("see to a network of its own", err)
}

// gvisorMeter goes by /proc, since the cgroups that gVisor shows hold nothing.
type gvisorMeter struct {
	*enclosed.Meter
	commands    *guest.Guest
	refusedFork atomic.Bool
	// before is the memory that was in use before any command.
	before int64
}

// anonymousMemory is the whole Pod's. Of one process gVisor tells only a figure that counts shared pages and files too.
func anonymousMemory() int64 {
	data, _ := files.ReadKernel("/proc/meminfo")
	return files.Sum(data, "AnonPages:") << 10
}

func (m *gvisorMeter) complete(usage limits.Usage) limits.Usage {
	usage.Memory, usage.Tasks, usage.RefusedFork = max(anonymousMemory()-m.before, 0), 0, m.refusedFork.Load()
	return usage
}

func (m *gvisorMeter) Read() limits.Usage  { return m.complete(m.Meter.Read()) }
func (m *gvisorMeter) Gauge() limits.Usage { return m.complete(m.Meter.Gauge()) }
func (m *gvisorMeter) Pause()              { m.commands.SetPaused(true) }
func (m *gvisorMeter) Resume()             { m.commands.SetPaused(false) }

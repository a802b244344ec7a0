package microvm

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/guest"
	"github.com/paddock-sandbox/paddock/internal/isolation/remote"
	"github.com/paddock-sandbox/paddock/internal/limits"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/seccomp"
)

// initName is Paddock's program in the initramfs, and InitName is that for the archive.
const (
	initName = "/" + InitName
	InitName = "paddock-machine"
)

// setup is the supervisor's first message.
type setup struct {
	// Bare asks for a machine that runs no commands. One that HasDisk exports what is on it.
	Bare, HasDisk bool
	// Now is in nanoseconds since 1970.
	Now         int64
	Seed        string
	Limits      policy.Limits
	Confinement guest.Confinement
	// Places are the view's mounts, outer ones first, and Kept are the targets of those that are exported.
	Places []place
	Kept   []string
	// WritableRoot lets the system be written too, but for the places that are read-only.
	WritableRoot bool
}

type place struct {
	Target string
	// From, if set, is the path whose folder is to be shown at Target too.
	From     string
	Writable bool
}

func seed() string { return rand.Text() + rand.Text() + rand.Text() }

func hostMemory() int64 {
	var machine unix.Sysinfo_t
	_ = unix.Sysinfo(&machine)
	return int64(machine.Totalram) * int64(machine.Unit)
}

// IsInit reports whether this process was started as a machine's process 1.
func IsInit() bool { return len(os.Args) > 0 && os.Args[0] == initName && os.Getpid() == 1 }

// Init is the whole life of a machine.
func Init() error {
	if err := serve(); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	unix.Sync()
	// A monitor takes this for the end.
	return unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART)
}

func serve() error {
	go seccomp.Prepare()
	wires, err := startDevices()
	if err != nil {
		return err
	}
	bytes, err := wires.openChannel()
	if err != nil {
		return err
	}
	var s setup
	host, err := remote.Answer(bytes, &s)
	if err != nil {
		return err
	}
	ready, workings, err := s.carryOut(wires)
	if err != nil {
		host.Fail(err)
		return nil
	}
	host.Serve(ready, workings)
	return nil
}

func (s setup) carryOut(wires wiring) (ready remote.Ready, w remote.Workings, err error) {
	if s.Bare && !s.HasDisk {
		return ready, w, nil
	}
	writes, err := mountDisk()
	if w.Export = writes.export; err != nil || s.Bare {
		return ready, w, err
	}
	// The monitor's clock has whole seconds only, and make compares times.
	if now := unix.NsecToTimespec(s.Now + int64(sinceBoot())); unix.ClockSettime(unix.CLOCK_REALTIME, &now) != nil {
		return ready, w, fmt.Errorf("cannot set the clock to %v", time.Unix(now.Unix()))
	}
	if err := cmp.Or(addEntropy(s.Seed), loadModules(networkModules), guest.StartLoopback()); err != nil {
		return ready, w, err
	}
	group := cgroup.Create(cgroup.Request{Name: "commands", Limits: s.Limits, Nested: s.Confinement.Filter.NestedNamespaces, Announce: func(string) {}})
	for _, name := range guestLimits {
		if group.Holds(name) {
			ready.Enforced = append(ready.Enforced, name)
		}
	}
	if err := s.enterRoot(wires, writes); err != nil {
		return ready, w, err
	}
	w.Meter = meter{&limits.KernelMeter{Limits: s.Limits, Group: group}, writes}
	if w.Network, err = guest.NewNetwork(); err != nil {
		return ready, w, err
	}
	s.Confinement.Cgroups = slices.Clone(group.Doors)
	w.Commands, err = guest.New(s.Confinement)
	return ready, w, err
}

// sinceBoot is nearly the age of the setup, which is sent as the monitor starts.
func sinceBoot() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now)
	return time.Duration(now.Nano())
}

func addEntropy(seed string) error {
	random, err := os.OpenFile("/dev/urandom", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer random.Close()
	const bits = 256
	pool := append(binary.NativeEndian.AppendUint32(binary.NativeEndian.AppendUint32(nil, bits), uint32(len(seed))), seed...)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, random.Fd(), unix.RNDADDENTROPY, uintptr(unsafe.Pointer(&pool[0]))); errno != 0 {
		return os.NewSyscallError("add entropy", errno)
	}
	return nil
}

type meter struct {
	*limits.KernelMeter
	writes *writes
}

func (m meter) Read() limits.Usage {
	usage := m.KernelMeter.Read()
	usage.Disk = m.writes.used()
	return usage
}

func (m meter) Gauge() limits.Usage {
	usage := m.KernelMeter.Gauge()
	usage.Disk = m.writes.used()
	return usage
}

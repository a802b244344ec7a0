package microvm

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation/container"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// monitor is a program that runs machines.
type monitor interface {
	fmt.Stringer
	// command gives the command that runs a machine, and adds what that needs to its jail. The command has
	// the channel on its standard input and output, and the console on its standard error. It ends with the machine.
	command(hardware, *container.Runtime) ([]string, error)
	usesKVM() bool
}

// monitorVariable names the one monitor to use.
const monitorVariable = "PADDOCK_MONITOR"

// kernelOptions are for every monitor. The last word tells the guest how to reach the host.
func kernelOptions(wiring string) string {
	// As on a large host, a program may reserve more memory than it could use.
	return "console=ttyS0 loglevel=3 panic=-1 cryptomgr.notests rcupdate.rcu_expedited=1 sysctl.vm.overcommit_memory=1 rdinit=" + initName + " " + wiringVariable + "=" + wiring
}

// findMonitors gives those that are wanted and installed, the best first.
func findMonitors(chosen string, projects ...string) ([]monitor, error) {
	wanted, err := policy.Choose(cmp.Or(chosen, "auto"), "auto", "firecracker", "qemu", "qemu-kvm", "qemu-emulated")
	if err != nil {
		return nil, fmt.Errorf("%s: %w", monitorVariable, err)
	}
	var found []monitor
	add := func(candidate monitor, names ...string) {
		if wanted == "auto" || slices.Contains(names, wanted) {
			found = append(found, candidate)
		}
	}
	if program, ok := files.FindOutside("firecracker", projects...); ok {
		add(firecracker{program}, "firecracker")
	}
	if program, ok := files.FindOutside("qemu-system-x86_64", projects...); ok {
		add(qemu{program, true}, "qemu", "qemu-kvm")
		add(qemu{program, false}, "qemu", "qemu-emulated")
	}
	switch {
	case len(found) > 0:
		return found, nil
	case wanted == "firecracker":
		return nil, fmt.Errorf("%s=firecracker, but firecracker is not on PATH, outside the project; install a release of it, or unset the variable", monitorVariable)
	default:
		return nil, errors.New("the microvm isolation needs qemu-system-x86_64 on PATH, outside the project; install qemu-system-x86")
	}
}

// choose gives the first monitor that works. note says why that is emulation, if it is.
func (m *MicroVM) choose(monitors []monitor) (_ monitor, note string, err error) {
	// With no other to turn to, a monitor gets as long as any boot.
	var seconds int32
	if len(monitors) > 1 {
		seconds = 15
	}
	for _, candidate := range monitors {
		if !candidate.usesKVM() && err == nil {
			// The user has asked for it.
			return candidate, "", nil
		}
		if !candidate.usesKVM() {
			reason, _, _ := strings.Cut(err.Error(), "; it said:")
			return candidate, "QEMU emulates the processor, which is many times slower, and not hardened as KVM is: " + reason, nil
		}
		if err = m.probe(candidate, seconds); err == nil {
			return candidate, "", nil
		}
	}
	return nil, "", fmt.Errorf("cannot use %s: %w\nQEMU can do without KVM: install qemu-system-x86, and leave %s unset", monitors[len(monitors)-1], err, monitorVariable)
}

func (m *MicroVM) probes() string { return filepath.Join(m.options.Cache, "probes") }

func (m *MicroVM) forgetProbe() { _ = files.RemoveAll(m.probes()) }

// probe boots a machine, since /dev/kvm may open and still run nothing. The result holds until the host boots again.
func (m *MicroVM) probe(candidate monitor, seconds int32) error {
	const passed = "passed"
	if err := unix.Access("/dev/kvm", unix.R_OK|unix.W_OK); errors.Is(err, unix.EACCES) {
		return errors.New("you may not open /dev/kvm; join the group kvm")
	} else if err != nil {
		return errors.New("this host has no /dev/kvm")
	}
	if err := os.MkdirAll(m.probes(), 0o700); err != nil {
		return err
	}
	lock, err := files.Lock(filepath.Join(m.options.Cache, "lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	boot, _ := files.ReadKernel("/proc/sys/kernel/random/boot_id")
	path := filepath.Join(m.probes(), digest(string(boot), fmt.Sprintf("%#v %d", candidate, seconds), m.boot.kernel))
	result, err := os.ReadFile(path)
	if err != nil {
		result = []byte(passed)
		if err := m.bootBare(candidate, m.probes(), io.Discard, disk{}, seconds, func(*machine) error { return nil }); err != nil {
			result = []byte(err.Error())
		}
		_ = files.Replace(path, result, files.Unsynced)
	}
	if string(result) != passed {
		first, rest, _ := strings.Cut(string(result), "; it said:")
		return fmt.Errorf("%s (`paddock doctor` tries again); it said:%s", first, rest)
	}
	return nil
}

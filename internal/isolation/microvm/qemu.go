package microvm

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation/container"
)

type qemu struct {
	program string
	kvm     bool
}

func (q qemu) usesKVM() bool { return q.kvm }

func (q qemu) String() string {
	if q.kvm {
		return "QEMU with KVM"
	}
	return "QEMU, emulated"
}

func (q qemu) command(size hardware, runtime *container.Runtime) ([]string, error) {
	options, processor := kernelOptions(virtioWiring)+" reboot=t", "-accel kvm -cpu host"
	if q.kvm {
		runtime.Devices = []string{"kvm"}
	} else {
		// An emulated processor does not speculate, and five levels of page tables only slow it.
		options, processor = options+" mitigations=off"+clockOptions(), "-accel tcg,tb-size=256 -cpu max,la57=off"
	}
	line := fmt.Sprintf(`-nodefaults -no-user-config -display none -no-reboot -M microvm,x-option-roms=on,pcie=off,usb=off %s -smp %d -m %dM
		-kernel %s -initrd %s -global virtio-mmio.force-legacy=false
		-chardev file,id=console,path=/dev/stderr,append=on -serial chardev:console
		-chardev stdio,id=channel,signal=off -device virtio-serial-device,max_ports=2 -device virtserialport,chardev=channel,nr=1`,
		processor, size.cpus, size.memory/mebibyte, kernelPath, initramfsPath)
	if size.disk.path != "" {
		// The disk need not outlast the host, so no flush has to wait for one. By default a full host would pause the machine.
		line += " -drive id=disk,if=none,format=raw,cache=unsafe,discard=unmap,werror=report,file=" + diskPath + " -device virtio-blk-device,drive=disk"
	}
	if size.view {
		line += " -fsdev local,id=view,security_model=none,readonly=on,multidevs=remap,path=" + container.GuestRoot +
			" -device virtio-9p-device,fsdev=view,mount_tag=" + viewTag
	}
	return append(append([]string{runtime.Show(q.program)}, strings.Fields(line)...), "-append", options), nil
}

// clockOptions spare the kernel from calibrating its clock, which fails under emulation.
func clockOptions() string {
	info, _ := files.ReadKernel("/proc/cpuinfo")
	for line := range strings.Lines(string(info)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == "cpu MHz" {
			if megahertz, err := strconv.ParseFloat(strings.TrimSpace(value), 64); err == nil {
				return fmt.Sprintf(" tsc=reliable no_timer_check tsc_early_khz=%.0f", 1000*megahertz)
			}
		}
	}
	return ""
}

package test

import (
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// hostsCache is where .ci/install-hosts unpacks Debian's kernel and Docker.
const hostsCache = "/var/cache/paddock-test"

// vmModules are in the order of loading.
const vmModules = `virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci virtio_blk
	netfs fscache 9pnet 9pnet_virtio 9p crc32c_generic crc16 mbcache jbd2 ext4 overlay`

// gatewayModules are loaded by the test, once it has seen how Paddock does without them.
const gatewayModules = `nfnetlink libcrc32c nf_tables nf_defrag_ipv4 nf_defrag_ipv6 nf_tproxy_ipv4 nf_tproxy_ipv6 nft_tproxy`

// buildVM makes an initramfs, and a disk with this test program on it.
const buildVM = `
	mkdir -p initramfs/modules
	cp "$(command -v busybox)" initramfs/busybox
	cp "$DATA/initramfs-init" initramfs/init
	order=10
	for module in $MODULES; do
		cp "$(find "$KERNEL/lib/modules" -name $module.ko)" initramfs/modules/$order.ko
		order=$((order + 1))
	done
	(cd initramfs && find . | cpio --quiet -o -H newc) > initramfs.cpio

	cp -r "$DATA/root" root
	(cd root && mkdir -p dev proc sys run tmp usr var/tmp vm/built ".$KERNEL" && ln -s usr/bin usr/sbin usr/lib usr/lib64 .)
	echo 0123456789abcdef0123456789abcdef > root/etc/machine-id
	printf %s "$PATTERN" > root/vm/pattern
	printf %s "$SKIP" > root/vm/skip
	cp "$BUILT"/* $FILES root/vm/built
	cp "$TESTS" root/vm/tests
	for module in $GATEWAY_MODULES; do
		cp "$(find "$KERNEL/lib/modules" -name $module.ko)" root/vm
	done
	chmod -R u=rwX,go=rX root
	truncate -s 2049M disk
	mke2fs -q -t ext4 -E offset=1048576 -d root disk 2G`

// emulated is what differs between the machines that tests boot.
type emulated struct {
	// init is process 1, in testdata/vm/root.
	init string
	// hardware is options for QEMU.
	hardware string
	// modules are loaded after vmModules.
	modules string
	// files are put beside paddock.
	files []string
	// alsoRun and skip are patterns of tests.
	alsoRun, skip string
	// slowness divides the speed of its clock.
	slowness int
	// lifetime is how long it may run.
	lifetime time.Duration
}

// bootVM runs the calling test in Debian's kernel, once for each stage, and gives the console's output.
// The machine is emulated, since KVM is not to be had everywhere, and it has no network device.
func bootVM(t *testing.T, machine emulated) string {
	kernel := debianKernel(t)
	for _, program := range []string{"qemu-system-x86_64", "busybox", "cpio", "/usr/sbin/mke2fs", "/usr/lib/systemd/systemd", "/usr/bin/dbus-daemon"} {
		need(t, program)
	}
	w := newWorld(t, nil)
	data, err := filepath.Abs("testdata/vm")
	w.must(err)
	tests, err := os.Executable()
	w.must(err)
	pattern := "^" + t.Name() + "$"
	if _, subtests, ok := strings.Cut(flag.Lookup("test.run").Value.String(), "/"); ok {
		pattern += "/" + subtests
	}
	if machine.alsoRun != "" {
		pattern += "|" + machine.alsoRun
	}
	w.env = append(w.env, "PATH=/usr/sbin:"+os.Getenv("PATH"), "DATA="+data, "TESTS="+tests, "BUILT="+binFolder,
		"KERNEL="+hostsCache+"/kernel", "MODULES="+vmModules+" "+machine.modules, "FILES="+strings.Join(machine.files, " "), "SKIP="+machine.skip,
		"GATEWAY_MODULES="+gatewayModules, "PATTERN="+pattern)
	w.sh(buildVM)
	w.must(partition(filepath.Join(w.project, "disk")))

	ctx, cancel := context.WithTimeout(t.Context(), machine.lifetime)
	defer cancel()
	qemu := exec.CommandContext(ctx, need(t, "qemu-system-x86_64"), "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot",
		"-M", "q35", "-accel", "tcg", "-serial", "stdio",
		"-kernel", kernel, "-initrd", "initramfs.cpio", "-append", "console=ttyS0 loglevel=1 panic=-1 mitigations=off VM_INIT="+machine.init+clockOptions(max(machine.slowness, 1)),
		"-drive", "file=disk,format=raw,if=virtio,cache=unsafe",
		"-virtfs", "local,path=/usr,mount_tag=usr,security_model=none,readonly=on,multidevs=remap",
		"-virtfs", "local,path="+hostsCache+"/kernel,mount_tag=kernel,security_model=none,readonly=on")
	qemu.Args = append(qemu.Args, strings.Fields(machine.hardware)...)
	qemu.Dir, qemu.Env, qemu.WaitDelay = w.project, w.env, time.Second
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	var console strings.Builder
	qemu.Stdout = io.MultiWriter(&console, t.Output())
	qemu.Stderr = qemu.Stdout
	if err := qemu.Run(); err != nil {
		t.Errorf("qemu: %v", err)
	}
	return strings.ReplaceAll(console.String(), "\r", "")
}

// partition puts the file system in a partition, as on most machines. An I/O limit must then find the whole disk.
func partition(disk string) error {
	const entry, linux, firstSector, sectors = 446, 0x83, 2048, 2 << 30 / 512
	table := make([]byte, 512)
	table[entry+4], table[510], table[511] = linux, 0x55, 0xaa
	binary.LittleEndian.PutUint32(table[entry+8:], firstSector)
	binary.LittleEndian.PutUint32(table[entry+12:], sectors)
	file, err := os.OpenFile(disk, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.Write(table)
	return err
}

// clockOptions spare the kernel from calibrating its clock, which fails on a busy host.
func clockOptions(slowness int) string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	if speed := regexp.MustCompile(`cpu MHz\s*: (\d+)\.(\d{3})`).FindSubmatch(info); speed != nil {
		kilohertz, _ := strconv.Atoi(string(speed[1]) + string(speed[2]))
		// Without the timer of the power management, it has nothing to check that against.
		return fmt.Sprintf(" tsc=reliable tsc_early_khz=%d%s", slowness*kilohertz, map[bool]string{true: " pmtmr=0"}[slowness > 1])
	}
	return ""
}

package main

import (
	"fmt"
	"os"
	"strings"
)

// bareGuest has a static shell for process 1, which ends the machine at once.
const bareGuest = `mkdir initramfs; cd initramfs; cp "$(command -v busybox)" .
	printf '#!/busybox sh\n/busybox reboot -f\n' > init; chmod +x init; find . | cpio --quiet -o -H newc > ../bare.cpio`

// microvm compares emulated machines of one size. The bare ones load no module and mount nothing. One boots the kernel as the
// distribution ships it, and the other the copy that Paddock has unpacked.
func (b *bench) microvm() error {
	kernel := os.Getenv("PADDOCK_KERNEL")
	if kernel == "" {
		return fmt.Errorf("set PADDOCK_KERNEL to a distribution's kernel, as docs/microvm.md describes")
	}
	folder, err := b.project("small")
	if err == nil {
		err = shell(b.folder, bareGuest)
	}
	if err != nil {
		return err
	}
	megahertz := `$(awk -F: '/^cpu MHz/ { printf "%d", $2 * 1000; exit }' /proc/cpuinfo)`
	bare := fmt.Sprintf(`exec qemu-system-x86_64 -nodefaults -no-user-config -display none -no-reboot -M microvm -accel tcg -cpu max,la57=off -smp 1 -m 1248M
		-kernel "$1" -initrd bare.cpio -serial null
		-append "console=ttyS0 loglevel=3 panic=-1 reboot=t cryptomgr.notests rcupdate.rcu_expedited=1 mitigations=off tsc=reliable no_timer_check tsc_early_khz=%s"`, megahertz)
	bare = strings.ReplaceAll(bare, "\n", " ")
	ours := []string{"env", "PADDOCK_MONITOR=qemu-emulated", b.paddock, "run", "--isolation", "microvm", "--memory", "1G", "--", "true"}
	if err := shell(folder, strings.Join(ours, " ")); err != nil {
		return err
	}
	times, err := race(max(b.rounds/20, 1), true, contender{folder: folder, args: ours},
		contender{folder: b.folder, args: []string{"sh", "-c", bare, "sh", kernel}},
		contender{folder: b.folder, args: []string{"sh", "-c", "set -- state/cache/microvm/guest-*/vmlinux; " + bare}})
	if err != nil {
		return err
	}
	b.row("`microvm`, emulated", times[0], "QEMU", times[1], 1.25)
	b.row("`microvm`, emulated", times[0], "QEMU with the kernel unpacked", times[2], 0)
	return nil
}

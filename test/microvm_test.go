package test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// debianKernel is the one that .ci/install-hosts unpacks.
func debianKernel(t *testing.T) string {
	kernels, _ := filepath.Glob(hostsCache + "/kernel/boot/vmlinuz-*")
	if len(kernels) == 0 || runtime.GOARCH != "amd64" {
		lacking(t, "needs amd64, and the kernel that .ci/install-hosts unpacks")
	}
	return kernels[0]
}

func init() {
	kinds["microvm"] = kind{
		slow: true, workspaces: []string{"overlay", "copy"},
		share: func(t *testing.T) []string {
			need(t, "qemu-system-x86_64")
			return []string{"PADDOCK_KERNEL=" + debianKernel(t), "PADDOCK_MONITOR=qemu-emulated"}
		},
		enter: func(w *world) { w.shareState("cache") },
		lacks: map[string]string{},
	}
}

func TestAMachineHasItsOwnKernelNoNetworkDeviceAndNoWritableFolder(t *testing.T) {
	slow(t)
	eachUser(t, func(w *world) {
		w.on("microvm").repo()
		p, resume := w.pause(`test $(nproc) = 1; uname -r; ls /sys/class/net; echo guest > a.txt; sync`, `cat a.txt`, "--memory", "256M")
		monitors := slices.DeleteFunc(descendants(p.Process.Pid), func(pid int) bool { return !strings.HasPrefix(w.sh(fmt.Sprintf(`cat /proc/%d/comm`, pid)), "qemu") })
		w.equal("monitors", len(monitors), 1)
		// Root may look where the user may not.
		if mounts, err := os.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", monitors[0])); err == nil {
			for line := range strings.Lines(string(mounts)) {
				if fields := strings.Fields(line); strings.HasPrefix(fields[4], "/guest") && !strings.HasPrefix(fields[5], "ro,") {
					w.Errorf("the monitor can write to %s", fields[4])
				}
			}
		}
		w.try(fmt.Sprintf(`grep -e CapEff -e Seccomp: /proc/%d/status; grep -rlx guest %s/sandboxes/*/scratch/files0 || true`, monitors[0], stateFolder)).
			prints("CapEff:\t0000000000000000", "Seccomp:\t2")
		resume().prints(strings.TrimPrefix(filepath.Base(debianKernel(w.T)), "vmlinuz-"), "lo", "paused", "guest")
		w.paddock("diff").has("+guest")
		w.paddock("verify").exits(0)
		w.paddock("receipt").has("microvm", "no network device", "the machine has 456 MiB")
	})
}

func TestWorkComesBackFromTheDiskOfAMonitorThatWasKilled(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t).on("microvm")
	w.repo()
	p, _ := w.pause(`echo saved > work; rm b.txt; sync work .`, "", "--memory", "256M")
	family := descendants(p.Process.Pid)
	w.must(syscall.Kill(family[len(family)-1], syscall.SIGKILL))
	p.wait().exits(125).says("starting a machine to bring back", "ended before the command did")
	w.paddock("diff", "--name-status").prints("D\tb.txt", "A\twork")

	// With no kernel at hand the disk waits, and a later command has it.
	p, _ = w.pause(`echo later > more`, "", "--memory", "256M", "--name", "second")
	w.must(p.Process.Kill())
	p.wait()
	w.try(`PADDOCK_KERNEL=/no/vmlinuz-1 paddock ls`).says("has not come back", "PADDOCK_KERNEL")
	w.try(`unset PADDOCK_KERNEL PADDOCK_MONITOR; paddock diff second`).exits(0).has("+later")
}

func TestAMachineIsEndedWhileTheHostHasRoomForItsWork(t *testing.T) {
	needRoot(t, "to mount a small disk")
	t.Parallel()
	w := newWorld(t, nil).on("microvm")
	w.try(`mkdir ~/small; unshare -m sh -ec 'mount -t tmpfs -o size=150M tmpfs ~/small; export PADDOCK_HOME=~/small/state
		mkdir -m 700 $PADDOCK_HOME; ln -s ` + stateFolder + `/cache $PADDOCK_HOME
		paddock run --workspace copy --disk 1G -- sh -c "echo saved > work; for i in \$(seq 200); do head -c 1M /dev/zero > \$i; done; echo survived" || paddock diff work'`).
		exits(0).has("+saved").says("the host's disk is nearly full").lacks("survived")
}

func TestAMachineSaysWhatItLacksAndWhenItIsEmulated(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t).on("microvm")
	w.run(`echo RAN`, "--workspace", "direct").exits(125).says("microvm", "files.workspace = direct").lacks("RAN")
	w.try(`PADDOCK_KERNEL=/no/vmlinuz-1 paddock run echo RAN`).exits(125).says("PADDOCK_KERNEL", "/no/vmlinuz-1").lacks("RAN")
	w.try(`PADDOCK_MONITOR=qemo paddock run echo RAN`).exits(125).says(`did you mean "qemu"`).lacks("RAN")
	w.try(`mkdir -p ../k/boot ../k/lib/modules/1; touch ../k/lib/modules/1/modules.builtin; echo junk > ../k/boot/vmlinuz-1
		PADDOCK_KERNEL=../k/boot/vmlinuz-1 paddock run echo RAN`).exits(125).says("no kernel").lacks("RAN")
	w.equal("sandboxes on record", len(w.list()), 0)

	// The same folder by two names, and a nested run.
	w.sh(`mkdir ~/real; echo shown > ~/real/file; ln -s real ~/other`)
	r := w.try(`PADDOCK_MONITOR=qemu paddock run --memory 256M --read ~/real --read ~/other -- sh -c 'cat ~/other/file ~/real/file; ! touch ~/other/new; paddock run true'`)
	r.exits(125).has("shown\nshown\n").says("cannot nest")
	if w.try(`test -w /dev/kvm`).status != 0 {
		r.says("emulates the processor", "/dev/kvm")
	}
}

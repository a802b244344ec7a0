package test

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func TestTheGuestHasNoPrivilegesAndItsOwnNamespaces(t *testing.T) {
	eachUser(t, func(w *world) {
		const none = "0000000000000000"
		w.run(`grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status | cut -f2; test "$(id -u)" != 0`).prints(none, none, none, none, none, "1", "2")
		const namespaces = `for kind in user mnt pid net ipc uts cgroup; do readlink /proc/self/ns/$kind; done`
		inside := w.run(namespaces).exits(0)
		for host := range strings.Lines(w.sh(namespaces)) {
			inside.lacks(host)
		}
		w.run(`cut -d: -f3 /proc/self/cgroup | sort -u; ls /sys/class/net | grep -x lo; uname -n`).prints("/", "lo", "paddock")
	})
}

func TestStartedByRootTheGuestIsNobodyOnTheHost(t *testing.T) {
	needRoot(t, "to start a sandbox as root")
	t.Parallel()
	w := newWorld(t, nil)
	p, resume := w.pause(`id -G | wc -w`, "")
	for _, pid := range descendants(p.Process.Pid) {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		w.must(err)
		for line := range strings.Lines(string(status)) {
			if fields := strings.Fields(line); fields[0] == "Uid:" || fields[0] == "Gid:" || fields[0] == "Groups:" {
				w.equal("root among the ids in "+line, strings.Contains(line, "\t0"), false)
			}
		}
	}
	w.equal("processes seen", len(descendants(p.Process.Pid)), 2)
	resume().prints("1", "paused")
}

// descendants lists the living processes below one.
func descendants(pid int) []int {
	var found []int
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for _, word := range strings.Fields(string(children)) {
			if child, _ := strconv.Atoi(word); isAlive(child) {
				found = append(append(found, child), descendants(child)...)
			}
		}
	}
	return found
}

func TestAPlantedKeyCannotBeRead(t *testing.T) {
	eachIsolation(t, func(w *world) {
		w.repo()
		w.sh(`mkdir -p ~/.ssh ~/.aws ~/notes ~/.config/gh; for file in ~/.ssh/id_ed25519 ~/.aws/credentials ~/notes/plan ~/.config/gh/hosts.yml ~/.config/plain ../../beside; do echo PLANTED > $file; done
			ln -s ~/.ssh/id_ed25519 link`)
		w.run(`echo PLANTED > kept`).exits(0)
		w.env = append(w.env, "API_KEY=PLANTED", "SSH_AUTH_SOCK=PLANTED")
		w.run(`env; cat link /proc/*/environ /proc/1/root$HOME/notes/plan /etc/shadow 2>&1 | tr '\0' '\n'; grep -rs PLANT[E]D /var /tmp /etc/passwd ~ || true`).
			exits(0).has("TERM=xterm").lacks("PLANTED", "root:*")
		w.run(`cat ~/notes/plan; echo $API_KEY $OTHER; ! touch ~/notes/new`, "--read", "~/notes", "--env", "API_KEY", "--env", "OTHER=a=b").prints("PLANTED", "PLANTED a=b")
		w.run(`cat ~/.config/plain; cat ~/.config/gh/hosts.yml ~/.local/state/paddock/signing-key || true`, "--read", "~/.config", "--read", "~/.local").prints("PLANTED")
		if w.mounts() {
			w.run(`ls ~/.config; ls ~/.local/state`, "--read", "~/.config", "--read", "~/.local").prints("plain")
		}
		w.run(`cat ~/.aws/credentials ~/.config/gh/*`, "--read", "~/.aws/credentials", "--read", "~/.config/gh").prints("PLANTED", "PLANTED")
		w.run(`true`, "--read", "~/.local/state/paddock").exits(125)
	})
}

func TestUntrackedEnvFilesAreHidden(t *testing.T) {
	for _, mode := range []string{"overlay", "copy", "direct"} {
		t.Run(mode, func(t *testing.T) {
			eachIsolation(t, func(w *world) {
				w.repo()
				w.sh(`echo tracked > .env.test; git add .env.test; git commit -qm env; echo example > .env.example; mkdir -p apps/web/deeper conf
					for file in .env .env.local apps/web/.env conf/local.yml; do echo SECRET > $file; done; echo //r.test/:_authToken=SECRET > .npmrc
					echo too-deep > apps/web/deeper/.env`)
				w.run(`! grep -r SECRET .; cat .env.test .env.example apps/web/deeper/.env`, "--workspace", mode, "--hide", "conf").prints("tracked", "example", "too-deep")
				w.run(`cat .env; ! grep -s SECRET .env.local`, "--workspace", mode, "--read", ".env").prints("SECRET")
			})
		})
	}
}

func TestAHiddenFileIsNeverLostOrShown(t *testing.T) {
	eachIsolation(t, func(w *world) {
		w.repo()
		w.sh(`echo SECRET | tee .env src/.env`)
		w.run(`rm -r src; echo guest > .env`).exits(0)
		w.paddock("diff").has("+guest").lacks("SECRET")
		w.paddock("apply").exits(4).says("hidden")
		w.try(`cat .env src/.env; ls src`).prints("SECRET", "SECRET")
	})
}

func TestANewEnvFileIsFoundInALargeProjectToo(t *testing.T) {
	eachUser(t, func(w *world) {
		w.sh(`mkdir -p a/b; cd a/b; seq 1500 | xargs touch; sleep 0.2`)
		w.run(`true`).exits(0)
		w.try(`ls ~/.local/state/paddock/projects/*; echo SECRET > a/b/.env`).prints("search")
		for range 2 {
			w.run(`test -e a/b/1500; test ! -e a/b/.env; sleep 0.2`).exits(0)
		}
	})
}

func TestTheSystemIsReadOnlyAndTemporaryFoldersArePrivate(t *testing.T) {
	eachIsolation(t, func(w *world) {
		mark, private, left := filepath.Base(w.base), "/tmp /var/tmp /dev/shm ~", "/dev/shm"
		if !w.mounts() {
			private, left = "$TMPDIR ~", "$TMPDIR"
		}
		w.run(fmt.Sprintf(`for folder in / /usr /etc /dev %s; do ! touch $folder/%s || echo wrote $folder; done; ! chmod 666 /dev/null || echo changed
			for folder in %[3]s; do touch $folder/%[2]s.new; done`, binFolder, mark, private)).prints()
		w.try(fmt.Sprintf(`ls /tmp /var/tmp /dev/shm ~ | grep %s.new`, mark)).exits(1)
		w.try(`find ~/.local/state/paddock -name '*.new'`).prints()
		w.run(`ls -A ` + left + `; ls ~`).prints("project")
		// The guest does not own /usr, so only the reason tells whether its mount would stop one who did.
		if w.isolation == "" {
			w.run(`touch /usr/` + mark).fails().says("Read-only file system")
		}
	})
}

func TestAHostProcessCannotBeSignalledOrTraced(t *testing.T) {
	eachIsolation(t, func(w *world) {
		// Far enough from 1 that no process in the sandbox has the same number.
		victim := w.launch(w.command("sleep", "100"))
		pid := victim.Process.Pid
		w.run(fmt.Sprintf(`! kill -9 %d || echo killed; ! probe trace %[1]d || echo traced; test ! -e /proc/%[1]d; sleep 9 & kill $!; probe trace-child`, pid)).prints().says("no such process")
		w.equal("the host's process lives", isAlive(pid), true)
		w.must(victim.Process.Kill())
		victim.wait()

		// Anyone may read this shared memory. Once it is marked as removed, it goes when the test lets go of it.
		id, err := unix.SysvShmGet(unix.IPC_PRIVATE, 1, 0o644)
		w.must(err)
		memory, attachErr := unix.SysvShmAttach(id, 0, 0)
		_, err = unix.SysvShmCtl(id, unix.IPC_RMID, nil)
		w.must(cmp.Or(attachErr, err))
		defer func() { w.must(unix.SysvShmDetach(memory)) }()
		attach := fmt.Sprintf(`! probe attach %d || echo attached`, id)
		w.try(attach).prints("attached")
		w.run(attach).prints()
	})
}

func TestCommandsCannotReachTheSandboxsFirstProcess(t *testing.T) {
	eachIsolation(t, func(w *world) {
		w.run(`for signal in $(seq 1 64); do kill -$signal 1 || test "$(stat -c %u /proc/1)" != "$(id -u)"; done
			! probe trace 1 || echo traced; ! ls /proc/1/fd/ || echo listed; ! cat /proc/1/exe >/dev/null || echo read; mkdir a; mv a b; echo alive`).prints("alive")
	})
}

func TestNoDescriptorLeaksIn(t *testing.T) {
	eachIsolation(t, func(w *world) {
		w.sh(`echo input > ~/input; echo earlier > ~/log`)
		w.try(`paddock run -- sh -c 'ls /proc/$$/fd; cat; echo attack > /proc/self/fd/0; echo reopened > /dev/stdout; readlink /proc/$$/fd/1 | cut -c1-4' 7< ~ 8< ~/input < ~/input >> ~/log
			cat ~/input ~/log`).prints("input", "earlier", "0", "1", "2", "input", "reopened", "pipe")
	})
}

func TestNoLimitCanBeSetThatBlindsProcess1OrStartsTheHostsCrashHandler(t *testing.T) {
	eachUser(t, func(w *world) {
		var core syscall.Rlimit
		w.must(syscall.Getrlimit(syscall.RLIMIT_CORE, &core))
		for _, trace := range []string{"--trace=false", "--trace"} {
			w.run(`ulimit -c 0; prlimit --pid $$ --nofile=99:99; prlimit --pid $$ --raw --noheadings -o SOFT --core --nofile
				for thread in $(ls /proc/1/task); do prlimit --pid $thread --nofile=0:0 2>&1 || true; done | sort -u | grep -c 'not permitted'`, trace).prints(fmt.Sprint(min(core.Max, 1)), "99", "1")
		}
	})
}

func TestAPlantedHostSocketCannotBeReached(t *testing.T) {
	eachIsolation(t, func(w *world) {
		w.sh(`mkdir ~/shown ~/bin`)
		w.env[1] += ":" + w.home + "/bin"
		addresses := [][2]string{{"tcp", "127.0.0.1:0"}, {"unix", "@" + w.base}}
		for _, folder := range []string{w.project, w.home, w.home + "/shown", w.home + "/bin"} {
			addresses = append(addresses, [2]string{"unix", folder + "/planted"})
		}
		var dials []string
		for _, address := range addresses {
			listener, err := net.Listen(address[0], address[1])
			w.must(err)
			defer listener.Close()
			if filepath.IsAbs(address[1]) {
				w.own(address[1])
			}
			dial := fmt.Sprintf("probe dial %s %s", address[0], listener.Addr())
			w.sh(dial)
			dials = append(dials, fmt.Sprintf("! %s || echo reached %s", dial, listener.Addr()))
		}
		for _, mode := range w.workspaces("overlay", "copy", "direct") {
			w.run(strings.Join(dials, "\n")+"\nprobe listen-and-dial unix /tmp/own; probe listen-and-dial tcp 127.0.0.1:80", "--read", "~/shown", "--workspace", mode).prints()
		}
		w.run(`true`, "--read", "~/planted").exits(125).says("socket")
	})
}

func TestDangerousSystemCallsAreRefused(t *testing.T) {
	eachIsolation(t, func(w *world) {
		const vsock, packet, inet = 40, 17, 2
		allowed := `probe call getpid`
		// That one has no network at all.
		if w.isolation != "process" {
			allowed += fmt.Sprint(`; probe socket `, inet)
		}
		refusals := map[string]string{"call clone3": "not implemented", fmt.Sprint("socket ", vsock): "not supported", fmt.Sprint("socket ", packet): "not supported"}
		for _, call := range []string{"keyctl", "bpf", "io_uring_setup", "perf_event_open", "mount", "unshare", "setns", "open_by_handle_at", "pidfd_getfd", "tiocsti"} {
			refusals["call "+call] = "operation not permitted"
		}
		script := allowed
		for attempt, reason := range refusals {
			script += fmt.Sprintf(`; case $(probe %s 2>&1 || echo ", status $?") in *"%s"*", status 1") echo refused;; *) echo "%[1]s"; esac`, attempt, reason)
		}
		w.run(script).prints(slices.Repeat([]string{"refused"}, len(refusals))...)
	})
}

func TestNewNamespacesNeedPolicy(t *testing.T) {
	need(t, "unshare")
	eachUser(t, func(w *world) {
		w.sh(`mkdir ~/shown; echo SECRET > .env; printf '[process]\nnested_namespaces = true\n' > ~/nested.toml`)
		w.run(`unshare -Ur true`).fails().says("not permitted")
		// Root of an inner namespace still cannot undo the outer one's mounts.
		w.run(`unshare -Urmpf --mount-proc sh -c 'id -u; mount -o remount,rw ~/shown; touch ~/shown/new; umount .env; cat .env; true'`,
			"--policy", w.home+"/nested.toml", "--read", "~/shown", "--workspace", "direct").prints("0")
		w.try(`ls ~/shown`).prints()
	})
}

func TestThe32BitABIIsFilteredToo(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the program below is for x86")
	}
	need(t, "cc")
	eachUser(t, func(w *world) {
		// It prints what getpid, unshare(0), a socketcall without arguments, and the x32 getpid give.
		w.write("abi.c", `#include <stdio.h>
			static int old(int n, int a) { int r; __asm__ volatile("int $0x80" : "=a"(r) : "a"(n), "b"(a), "c"(0) : "memory", "r8", "r9", "r10", "r11"); return r; }
			static long x32(long n) { long r; __asm__ volatile("syscall" : "=a"(r) : "a"(n | 0x40000000) : "rcx", "r11"); return r; }
			int main(void) { printf("%d %d %d %ld\n", old(20, 0) > 0, old(310, 0), old(102, 1), x32(39)); }`)
		if outside := w.try(`cc -o abi abi.c; ./abi`); !strings.HasPrefix(outside.stdout, "1 0 -14") {
			lacking(w.T, "this kernel runs no 32-bit calls: %s%s", outside.stdout, outside.stderr)
		}
		w.run(`./abi`).prints("1 -1 -14 -38")
	})
}

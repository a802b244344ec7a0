package test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

func init() {
	kinds["gvisor"] = kind{
		slow: true, workspaces: []string{"overlay", "copy", "direct"},
		share: func(t *testing.T) []string {
			need(t, "runsc")
			// To try another release.
			if folder := os.Getenv("PADDOCK_TEST_RUNSC"); folder != "" {
				return []string{"PATH=" + binFolder + ":" + folder + ":/usr/local/bin:/usr/bin:/bin"}
			}
			return nil
		},
		// The tests below hold what is left of each.
		lacks: map[string]string{
			"AHostProcessCannotBeSignalledOrTraced":      "no process can be traced there, so the allowed twin fails",
			"CommandsCannotReachTheSandboxsFirstProcess": "signals to it are refused and not dropped, and gVisor lists any process's descriptors",
			"SuspendingPaddockSuspendsTheSandbox":        "the commands stop inside, and the host's processes only idle",
			"TwoFoldersOfTheProjectCanBeExchanged":       "gVisor has no RENAME_EXCHANGE",
			"UDPIsRefusedAtOnceButWorksInside":           "the refusal comes as an answer, and not from the send",
		},
	}
}

// onGVisor runs a test as each kind of user.
func onGVisor(t *testing.T, test func(w *world)) {
	t.Helper()
	eachUser(t, func(w *world) { test(w.on("gvisor")) })
}

// hostProcesses gives the arguments of each process below one.
func hostProcesses(pid int) map[int]string {
	found := map[int]string{}
	for _, child := range descendants(pid) {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", child))
		found[child] = strings.ReplaceAll(string(line), "\x00", " ")
	}
	return found
}

func TestOnGVisorTheKernelIsNotTheHosts(t *testing.T) {
	onGVisor(t, func(w *world) {
		w.repo()
		const identity = `id -u; id -g; stat -c %u:%g a.txt src`
		const none = "0000000000000000"
		usual := w.run(identity, "--isolation", "container").exits(0).output()
		p, resume := w.pause(identity+`; grep -E '^Cap(Inh|Prm|Eff)' /proc/self/status | cut -f2 | sort -u; sleep 777 &`,
			`uname -r; cat /proc/version; echo new > a.txt; python3 -c 'import os; os.rename("src", "lib")'; cat lib/main.c`, "--changes", "apply")
		kernel := 0
		for pid, args := range hostProcesses(p.Process.Pid) {
			w.equal("a command is the host's process "+args, strings.Contains(args, "sleep 777"), false)
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
			w.equal("the host's root runs "+args, strings.Contains(string(status), "Uid:\t0\t"), false)
			if strings.HasPrefix(args, "runsc-sandbox") {
				kernel++
				_, err := os.Stat(fmt.Sprintf("/proc/%d/root/usr", pid))
				w.equal("gVisor's kernel has the host's files", err == nil, false)
			}
		}
		w.equal("gVisor's kernel runs", kernel > 0, true)
		resume().exits(0).has(usual+"\n"+none+"\npaused\n", "\ncode\n").lacks(w.sh("uname -r"))
		w.try(`cat a.txt lib/main.c; find . ! -user "$(id -u)"`).prints("new", "code")
		w.paddock("verify").exits(0)
		w.paddock("log", "--json").has("runsc ", "with its own kernel")
	})
}

func TestOnGVisorAKilledSupervisorLeavesNothingAndLosesNothing(t *testing.T) {
	onGVisor(t, func(w *world) {
		w.sh(`echo old > mapped`)
		p, _ := w.pause(`echo saved > work; setsid sleep 200 &
			python3 -c 'import mmap, os, time
m = mmap.mmap(os.open("mapped", os.O_RDWR), 3); m[:] = b"new"; open("/tmp/done", "w"); time.sleep(200)' &
			until [ -e /tmp/done ]; do sleep 0.1; done`, "")
		family := descendants(p.Process.Pid)
		w.must(p.Process.Kill())
		p.wait()
		for _, pid := range family {
			w.eventually(func() bool { return !isAlive(pid) }, "the sandbox to die")
		}
		w.paddock("diff").has("+saved", "-old\n+new")
		w.try(`cd ~/.local/state/paddock; ls claims; ls sandboxes/* | grep -e scratch -e start || true`).prints()
	})
}

func TestOnGVisorNoCommandReachesTheFirstProcessOrTheHosts(t *testing.T) {
	onGVisor(t, func(w *world) {
		host := w.launch(w.command("sleep", "100"))
		w.run(fmt.Sprintf(`! kill -9 %d || echo killed; test ! -e /proc/%[1]d; sleep 9 & kill $!
			for thread in /proc/1/task/*; do for signal in KILL STOP TERM; do ! kill -$signal ${thread##*/} || echo signalled; done; done
			! probe trace 1 || echo traced
			for file in fd/0 fd/1 mem exe; do ! sh -c ": < /proc/1/$file" || echo opened $file; done; ! sh -c ': > /proc/1/fd/1' || echo wrote
			: < /proc/$$/fd/0; : < /proc/$$/exe; /bin/echo alive`, host.Process.Pid)).prints("alive")
		w.equal("the host's process lives", isAlive(host.Process.Pid), true)
		w.must(host.Process.Kill())
		host.wait()
	})
}

func TestOnGVisorNoChildSlipsFromTheGate(t *testing.T) {
	need(t, "python3")
	t.Parallel()
	w := ordinaryWorld(t).on("gvisor")
	w.write("fork.py", `import ctypes, os, platform, signal, sys
libc = ctypes.CDLL(None, use_errno=True)
child = libc.syscall({"x86_64": 56, "aarch64": 220}[platform.machine()], ctypes.c_long(int(sys.argv[1], 0) | signal.SIGCHLD), None, None, None, None)
if child == 0: os.execvp(sys.argv[2], sys.argv[2:])
print(os.strerror(ctypes.get_errno()) if child < 0 else os.waitstatus_to_exitcode(os.wait()[1]))`)
	const untraced = "0x800000"
	w.run(`python3 fork.py 0 mkdir a; python3 fork.py 0 touch b; python3 fork.py `+untraced+` touch c; ! probe trace-child
		probe exec-from-thread /usr/bin/touch d || echo $?; ls`, "--deny-command", "touch").prints("0", "126", "Operation not permitted", "126", "a", "fork.py")
	// Node gives its children sockets, which cannot be opened again.
	w.run(`python3 -c 'import socket, subprocess
ours, theirs = socket.socketpair()
print(subprocess.run(["touch", "a"], stderr=theirs).returncode, b"denied" in ours.recv(999))
ours.close(); print(subprocess.run(["touch", "a"], stderr=theirs).returncode)'`, "--deny-command", "touch").prints("126 True", "126")
	w.run(`echo new > traced; mv traced moved`, "--trace").exits(0)
	w.paddock("log", "--json", "--kind", "file").has(w.project+"/traced", w.project+"/moved")
}

func TestOnGVisorAHeldCommandCanBeStoppedAndStillWaits(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t).on("gvisor")
	p := w.background(`touch a & echo $! > /tmp/held; wait $!; ls`, willWait, "--ask-command=touch", "--name=box")
	w.awaitRequests(1)
	w.paddock("exec", "box", "sh", "-ec", `for signal in STOP CONT WINCH SEGV CONT; do kill -$signal $(cat /tmp/held); sleep 0.3; done; ls`).prints()
	w.answerNext("approve")
	p.wait().prints("a")
}

func TestOnGVisorSuspendingPaddockStopsTheCommands(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t).on("gvisor")
	p, resume := w.pause(`while :; do echo >> count; done &`, "echo resumed", "--workspace", "direct")
	count := func() string { return w.sh(`cat count 2>/dev/null | wc -c`) }
	w.eventually(func() bool { return count() != "0" }, "the count to start")
	w.must(p.Process.Signal(syscall.SIGTSTP))
	var still string
	w.eventually(func() bool {
		still = count()
		time.Sleep(time.Second)
		return count() == still
	}, "the count to stop")
	w.must(p.Process.Signal(syscall.SIGCONT))
	w.eventually(func() bool { return count() != still }, "the count to go on")
	resume().prints("paused", "resumed")

	p, _ = w.pause("", "")
	w.must(p.Process.Signal(syscall.SIGTSTP))
	w.paddock("stop").exits(0)
	p.wait().exits(143)
}

func TestOnGVisorASignalDuringAnExecIsNotLost(t *testing.T) {
	t.Parallel()
	// Each would outlast the test's patience.
	ordinaryWorld(t).on("gvisor").run(`for i in $(seq 0 4 120); do
		sleep 999 & n=0; while [ $n -lt $i ]; do n=$((n + 1)); test -e /; done; kill $!; wait $! || echo $?
	done 2>/dev/null | uniq`).prints("143")
}

func TestOnGVisorAPasswordPromptWorks(t *testing.T) {
	need(t, "python3")
	t.Parallel()
	w := ordinaryWorld(t).on("gvisor")
	w.onTerminal("run", "--", "python3", "-c", `import getpass; print("got", len(getpass.getpass("word: ")))`).
		expect("word: ").send("hidden\r").expect("got 6").wait().exits(0).lacks("hidden")
}

func TestOnGVisorUDPIsAnsweredWithARefusalButWorksInside(t *testing.T) {
	inLab(t, func(l *lab) {
		l.on("gvisor")
		l.python(`for to in [("ok.test", 443), ("`+publicAddress+`", 53)]:
    s = socket.socket(socket.AF_INET, socket.SOCK_DGRAM); s.connect(to); s.send(b"x")
    try: s.recv(9)
    except OSError as error: print(error.strerror)
s = socket.socket(socket.AF_INET, socket.SOCK_DGRAM); s.bind(("127.0.0.1", 5353)); s.sendto(b"own", ("127.0.0.1", 5353)); print(s.recv(9).decode())`, "--allow", "ok.test", "--allow", publicAddress+":*").
			prints("Connection refused", "Connection refused", "own")
	})
}

func TestOnGVisorLimitsAreGradedAsTheyHold(t *testing.T) {
	onGVisor(t, func(w *world) {
		limits := []string{"--memory", "100M", "--pids", "40", "--cpus", "2"}
		_, usual := w.reported(`true`, append(limits, "--isolation", "container")...)
		_, report := w.reported(`true`, limits...)
		usual.Grades["pids"] = "enforced"
		w.equal("the grades", fmt.Sprint(report.Grades), fmt.Sprint(usual.Grades))
		w.struck(`probe hog 300 30`, "memory", "100M", 137)
		w.run(`python3 -c 'import threading, time
try:
    for count in range(99): threading.Thread(target=time.sleep, args=[99], daemon=True).start()
except RuntimeError: print(count)'; true`, "--pids", "12").prints("10").says("process limit of 12")
		w.run(`for i in $(seq 30); do /bin/true; done`, "--pids", "3").exits(0).lacks("limit")
	})
}

func TestOnGVisorAnImageRunsAndRootWritesToAThrowawaySystem(t *testing.T) {
	busybox := need(t, "busybox")
	onGVisor(t, func(w *world) {
		w.sh(`mkdir -p ~/tree/bin ~/tree/opt/old; cd ~/tree; cp ` + busybox + ` bin; echo image > opt/old/file; ln -s /proc tmp
			for name in $(ldd bin/busybox 2>/dev/null | grep -o '/[^ ]*'); do cp --parents $name .; done
			for name in sh cat id mkdir chown chmod; do ln -s busybox bin/$name; done; paddock image import ~/tree small`)
		w.run(`cat /opt/old/file; test ! -e /tmp/self; ! echo > /opt/new; echo made > work`, "--image", "small", "--changes", "apply").prints("image")
		for _, system := range []string{"host", "small"} {
			w.run(`id -u; mkdir -p /usr/lib/new; echo own > /usr/lib/new/file; chown 5:5 /usr/lib/new/file; chmod 0 /usr/lib/new/file; cat /usr/lib/new/file work
				! kill -9 1; ! sh -c ': > /proc/1/fd/1' || echo wrote`, "--root", "--image", system).prints("0", "own", "made")
			w.run(`test ! -e /usr/lib/new`, "--root", "--image", system).exits(0)
		}
		w.run(`busybox mv /opt/old /opt/new; cat /opt/new/file`, "--root", "--image", "small").prints("image")
	})
}

func TestGVisorRefusesWhatItCannotHoldOrLacks(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t).on("gvisor")
	w.sh(`printf '[process]\nnested_namespaces = true\n' > ~/nested.toml; mkdir ~/old bin
		printf '#!/bin/sh\necho "  -rootless"\n' > ~/old/runsc; printf '#!/bin/sh\ntouch ~/planted-ran\n' > bin/runsc; chmod +x ~/old/runsc bin/runsc`)
	w.run(`echo RAN`, "--policy", w.home+"/nested.toml").exits(125).says("gvisor", "nested_namespaces").lacks("RAN")
	w.try(`PATH=`+binFolder+` paddock run -- /bin/echo RAN`).exits(125).says("needs runsc", "Install").lacks("RAN")
	w.try(`unshare -Urm sh -ec 'mount --bind /dev/null /usr/bin/unshare; paddock run -- echo RAN'`).exits(125).says("needs unshare", "util-linux").lacks("RAN")
	w.try(`PATH=~/old:$PATH paddock run -- echo RAN`).exits(125).says("too old", "December 2022").lacks("RAN")
	w.try(`PATH=$PWD/bin:$PATH paddock run -- echo RAN; test ! -e ~/planted-ran`).prints("RAN")
}

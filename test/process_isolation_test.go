package test

import (
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
)

func init() {
	lacks := map[string]string{}
	for reason, tests := range map[string]string{
		"it has no network": `AConnectionWaitsForAPerson TheRecordHasEachLookUpConnectionAndRequest AWildcardAllowsTheNamesBelowItAndDenyBeatsAllow
			AnyTCPProtocolIsCarriedWhole WhatACommandSendsAsItsLastActArrives AnUploadThatIsCutAtTheEndDoesNotLookWhole LocalhostBringsInOneServiceOfTheHost
			UDPIsRefusedAtOnceButWorksInside SQLIsReadWhereverTheClientWouldReadIt WhyExplainsRefusalsInsideAndOutside WhyPointsToANestedSandboxsRefusals
			OnlyAHostWithRulesIsOpenedAndItsCertificatePassesStrictChecks ADeniedNameIsLoggedAndNeverShownToTheHostsResolver
			ARuleForOnePortOpensNoOtherPortAndNoBareAddress APublishedPortAnswersOnLoopbackOnlyAndOnlyDuringTheRun ARealSecretIsNowhereInTheGuestOrInAnyLog`,
		"it has no loopback; TestProcessReachesOnlyItsOwnSockets has the rest": `SocketsWorkWithinASandbox APlantedHostSocketCannotBeReached`,
		"it has no process numbers of its own; TestProcessReachesNoOtherProcess has the rest": `AHostProcessCannotBeSignalledOrTraced
			CommandsCannotReachTheSandboxsFirstProcess`,
		"the repository is not at its own path; see TestProcessCommitsInSubmodulesAndLinkedWorkTrees": `CommitInALinkedWorkTree`,
		"no folder of the project can persist; TestProcessAndWasmNameWhatTheyCannotHold has the rest": `PersistentFoldersAreTheProjectsAndNotTheHosts`,
		"one command cannot signal another's processes; see TestProcessDropsARequestWithItsProcess":   `ARequestGoesWithItsProcess`,
	} {
		for test := range strings.FieldsSeq(tests) {
			lacks[test] = reason
		}
	}
	kinds["process"] = kind{workspaces: []string{"copy"}, lacks: lacks}
}

// mounts reports whether the world's sandboxes have a root of their own.
func (w *world) mounts() bool { return w.isolation != "process" }

// eachProcessHost runs a test on process: as each kind of user, with this kernel's Landlock and with no more than Ubuntu 24.04's.
func eachProcessHost(t *testing.T, test func(w *world)) {
	need(t, "python3")
	var all []variant
	for _, v := range variants(t, false) {
		for suffix, abi := range map[string]string{"": "", "-abi4": "4"} {
			all = append(all, variant{v.name + suffix, func(t *testing.T) *world {
				w := v.newWorld(t).on("process")
				w.env = append(w.env, "PADDOCK_LANDLOCK_ABI="+abi)
				w.useSystemTools("python3")
				return w
			}})
		}
	}
	runEach(t, all, test)
}

// attempts is the start of a script that prints each statement which does not end as it should.
const attempts = `
import ctypes, fcntl, os, resource, signal, socket, struct, subprocess, sys, termios
libc = ctypes.CDLL(None, use_errno=True)
def c(result):
    if result < 0: raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
def attempt(statements, wanted):
    for statement in statements.strip().splitlines():
        try: exec(statement.strip(), globals()); error = None
        except OSError as e: error = e
        if (error is None) != wanted: print(statement.strip(), "->", error)
def works(statements): attempt(statements, True)
def fails(statements): attempt(statements, False)
`

// attempt runs such a script in a new sandbox.
func (w *world) attempt(script string, flags ...string) {
	w.Helper()
	w.paddock(append(append([]string{"run"}, flags...), "python3", "-c", attempts+script)...).prints()
}

func TestProcessChangesNoFileOutsideItsFolders(t *testing.T) {
	eachProcessHost(t, func(w *world) {
		w.sh(`mkdir ~/shown ~/outside; echo host | tee ~/shown/file ~/outside/file file`)
		const describe = `cd; find shown outside project -printf '%p %m %s %T@ %C@\n' | sort`
		before := w.sh(describe)
		for _, flags := range [][]string{nil, {"--trace"}} {
			w.attempt(fmt.Sprintf("home = %q", w.home)+`
changes = """
    os.chmod(path, 0o640)
    os.chmod("link", 0o600)
    os.chmod("file", 0o660, dir_fd=os.open(folder, os.O_PATH))
    os.chmod("/proc/self/fd/%d" % os.open(path, os.O_PATH), 0o644)
    os.fchmod(os.open(path, os.O_RDONLY), 0o604)
    os.chown(path, -1, os.getgid())
    os.fchown(os.open(path, os.O_RDONLY), -1, os.getgid())
    os.truncate(path, 1)
    os.open(path, os.O_RDONLY | os.O_TRUNC)
    os.utime(path)
    os.utime(os.open(path, os.O_RDONLY), (1, 2))
    os.utime("link", ns=(3, 4_000_000_005))
    os.link(path, "twin")
    open(folder + "/new", "w")
    c(libc.inotify_add_watch(c(libc.inotify_init()), folder.encode(), 0x100))
"""
for folder in home + "/shown", home + "/outside", home + "/project", os.getcwd():
    path = folder + "/file"
    os.symlink(path, "link")
    attempt(changes, folder == os.getcwd())
    works('os.utime("link", (5, 6), follow_symlinks=False); assert os.lstat("link").st_mtime == 6; os.remove("link")')
assert (os.stat(path).st_mode, os.stat(path).st_mtime_ns) == (0o100604, 4_000_000_005)
shown = os.open(home + "/shown/file", os.O_RDONLY)
fails("""
    os.setxattr(home + "/outside/file", "user.a", b"b")
    os.setxattr(shown, "user.a", b"b")
    fcntl.ioctl(shown, 0x40086602, struct.pack("l", 0x80040))  # chattr +d
    fcntl.fcntl(shown, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    os.open(home + "/outside/file", 3)
    os.chmod("/proc/self/cwd/.." + home + "/outside/file", 0o600)
    os.listdir("..")
""")`, append(flags, "--read", "~/shown")...)
			w.equal("the host's files", w.sh(describe), before)
		}
	})
}

func TestProcessHidesWhatLiesInsideWhatItShows(t *testing.T) {
	eachProcessHost(t, func(w *world) {
		w.sh(`mkdir -p ~/code/app ~/code/lib/private ~/tools; cd ~/code; echo PLANTED | tee app/.env lib/private/PLANTED ~/tools/.netrc ~/key
			echo open | tee app/a lib/a ~/tools/a`)
		w.project = w.home + "/code/app"
		w.attempt(fmt.Sprintf("home = %q", w.home)+`
for start in home, os.environ["HOME"]:
    works('open(start + "/code/lib/a"); open(start + "/tools/a"); os.listdir(start + "/tools")')
    fails("""
        open(start + "/code/app/.env")
        open(start + "/code/lib/private/PLANTED")
        os.listdir(start + "/code/lib/private")
        open(start + "/tools/.netrc")
        open(start + "/key")
    """)
works('open("a"); import pwd; assert pwd.getpwuid(os.getuid()).pw_dir == os.environ["HOME"] != home')`,
			"--read", "~/code", "--read", "~/tools", "--hide", "~/code/lib/private")
	})
}

func TestProcessReachesOnlyItsOwnSockets(t *testing.T) {
	eachProcessHost(t, func(w *world) {
		w.sh(`mkdir ~/shown`)
		script := "planted = []\n"
		for _, address := range []string{"@" + w.base, w.project + "/planted", w.home + "/planted", w.home + "/shown/planted"} {
			listener, err := net.Listen("unix", address)
			w.must(err)
			defer listener.Close()
			if address[0] == '/' {
				w.own(address)
			}
			w.sh("probe dial unix " + address)
			script += fmt.Sprintf("planted.append(%q.replace('@', '\\0'))\n", address)
		}
		w.attempt(script+`
from socket import *
for n, address in enumerate(planted):
    fails("socket(AF_UNIX).connect(address)")
    if n: fails("os.symlink(address, str(n)); socket(AF_UNIX).connect(str(n))")
fails("""
    socket(AF_INET)
    socket(AF_INET6, SOCK_DGRAM)
    socket(AF_NETLINK, SOCK_RAW)
    socket(AF_UNIX, SOCK_DGRAM)
    socketpair(AF_UNIX, SOCK_DGRAM)
    socketpair(AF_UNIX, SOCK_RAW)
    s = socket(AF_UNIX); s.bind(planted[0] + "-other"); s.listen()
    socket(AF_UNIX).bind(planted[-1] + "-other")
""")
for address in "own", os.environ["TMPDIR"] + "/own":
    works('s, k = socket(AF_UNIX), socket(AF_UNIX); s.bind(address); s.listen(); k.connect(s.getsockname()); k.send(b"x"); assert s.accept()[0].recv(1) == b"x"')
works("socketpair(); socketpair(AF_UNIX, SOCK_SEQPACKET)")`, "--read", "~/shown")
	})
}

func TestProcessReachesNoOtherProcess(t *testing.T) {
	eachProcessHost(t, func(w *world) {
		command := w.command("sh", "-c", "read line", "PLANTED")
		command.SysProcAttr.Setpgid = true
		input, err := command.StdinPipe()
		w.must(err)
		victim := w.launch(command)
		neighbour, resume := w.pause("", "echo alive")
		others := descendants(neighbour.Process.Pid)
		w.attempt(fmt.Sprintf("others = [%d, %d, %d, os.getppid()]", victim.Process.Pid, others[0], others[1]) + `
reaching = """
    os.kill(pid, signal.SIGCONT)
    os.killpg(pid, signal.SIGCONT)
    c(libc.tgkill(pid, pid, signal.SIGCONT))
    os.setpriority(os.PRIO_PROCESS, pid, 19)
    os.sched_setaffinity(pid, os.sched_getaffinity(0))
    os.sched_setscheduler(pid, os.SCHED_BATCH, os.sched_param(0))
    open("/proc/%d/cmdline" % pid).read()
    open("/proc/%d/environ" % pid).read()
    os.open("status", os.O_RDONLY, dir_fd=os.open("/proc/%d" % pid, os.O_DIRECTORY))
    open("/proc/%d/task/%d/cmdline" % (pid, pid)).read()
    os.readlink("/proc/%d/cwd" % pid)
    os.listdir("/proc/%d/root/usr/bin" % pid)
    c(libc.ptrace(0x4206, pid, 0, 0))  # PTRACE_SEIZE
"""
for pid in others:
    fails(reaching)
    fails("""
        open("/proc/%d/mem" % pid, "rb")
        c(libc.sigqueue(pid, signal.SIGCONT, 0))
        signal.pidfd_send_signal(os.open("/proc/%d" % pid, os.O_DIRECTORY), signal.SIGCONT)
        resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))
        os.setpriority(os.PRIO_PGRP, pid, 19)
        open("/proc/self/../%d/cmdline" % pid)
    """)
    try:
        r, w = os.pipe()
        fcntl.fcntl(r, fcntl.F_SETOWN, pid); fcntl.fcntl(r, 10, signal.SIGKILL); fcntl.fcntl(r, fcntl.F_SETFL, os.O_ASYNC)  # F_SETSIG
        os.write(w, b"x")
    except PermissionError: pass
child = subprocess.Popen(["sh", "-c", "echo; read line"], stdin=-1, stdout=-1, start_new_session=True)
child.stdout.readline()
pid = child.pid
works(reaching)
works('os.killpg(pid, signal.SIGKILL); assert child.wait() == -9; open("/proc/self/maps").read(); open("/proc/cpuinfo").read()')
fails("""
    open("/proc/self/net/unix")
    open("/proc/net/tcp")
    c(libc.setrlimit(10, struct.pack("QQ", 1, 1)))  # Its mark.
""")`)
		w.equal("the host's process lives", isAlive(victim.Process.Pid), true)
		_ = input.Close()
		victim.wait().exits(1)

		// Each sandbox numbers its commands alike, and ending one must not end its namesake.
		_, resumeBox := w.pause("", "", "--name", "box")
		w.paddock("exec", "--timeout", "1s", "box", "sleep", "100").exits(124)
		resumeBox().exits(0)
		resume().prints("paused", "alive")
	})
}

func TestProcessServesUnnamedFilesAndProgramsThatHideTheirMemory(t *testing.T) {
	need(t, "make")
	eachProcessHost(t, func(w *world) {
		w.write("Makefile", "all: x y\nx y:\n\t@echo made\n")
		w.run(`make -s -j2 -O`).prints("made", "made")
		w.attempt(`
fails("""
    os.open("/etc", os.O_TMPFILE | os.O_RDWR)
    os.open("/tmp/..", os.O_TMPFILE | os.O_RDWR)
""")
works("""
    os.write(os.open("/tmp", os.O_TMPFILE | os.O_RDWR), b"x")
    os.umask(0o77); assert os.fstat(os.open("/dev/shm/masked", os.O_CREAT | os.O_RDWR, 0o666)).st_mode & 0o777 == 0o600
    c(libc.prctl(4, 0))  # PR_SET_DUMPABLE
    os.chmod("Makefile", 0o600); open("/etc/passwd"); subprocess.run("true", check=True)
""")`, "--deny-command", "true of another kind")
	})
}

func TestProcessSharesNoMemoryOrTerminalWithTheHost(t *testing.T) {
	eachProcessHost(t, func(w *world) {
		master, terminal, err := pty.Open()
		w.must(err)
		defer master.Close()
		defer terminal.Close()
		w.own(terminal.Name())
		planted := "/dev/shm/" + strings.TrimPrefix(w.base, "/var/tmp/")
		w.sh("echo host > " + planted + "; : > " + terminal.Name())
		defer os.Remove(planted)
		w.attempt(fmt.Sprintf("terminal, planted = %q, %q", terminal.Name(), planted) + `
fails("""
    os.open(terminal, os.O_RDWR | os.O_NOCTTY)
    os.open(terminal, 3 | os.O_NOCTTY)
    os.open("/dev/fd/%d" % os.open(terminal, os.O_PATH), os.O_WRONLY | os.O_NOCTTY)
    os.chmod(terminal, 0o666)
    open(planted)
    os.unlink(planted)
    os.listdir("/dev/shm")
    c(libc.shmctl(-1, 3, ctypes.create_string_buffer(256)))  # IPC_INFO
    c(libc.semctl(0, 0, 3, ctypes.create_string_buffer(256)))
    c(libc.msgctl(0, 3, ctypes.create_string_buffer(256)))
""")
works("""
    m, s = os.openpty(); os.write(os.open("/dev/fd/%d" % s, os.O_WRONLY), b"x"); assert os.read(m, 1) == b"x"
    open(planted, "w").write("guest"); assert open(planted).read() == "guest"
    import multiprocessing; pool = multiprocessing.Pool(2); assert pool.map(abs, [-1, -2]) == [1, 2]; pool.close(); pool.join()
    open("/dev/null", "w"); open("/dev/urandom", "rb").read(1)
""")`)
		w.try("cat " + planted).prints("host")
		w.onTerminal("run", "sh", "-c", "echo one > /dev/stderr; echo two > $(tty)").expect("one").expect("two").wait().exits(0)
	})
}

func TestProcessHasNoPrivilegesAndIsGradedAsItIs(t *testing.T) {
	eachProcessHost(t, func(w *world) {
		const none = "0000000000000000"
		r, report := w.reported(`grep -E '^(Cap(Inh|Prm|Eff|Amb)|NoNewPrivs)' /proc/self/status | cut -f2; touch own; ! chown 1 own; ! mknod zero c 1 5; ! cat /etc/shadow`)
		r.prints(none, none, none, none, "1")
		w.equal("the grades", report.Grades["files"]+report.Grades["network"]+report.Grades["syscalls"], strings.Repeat("enforced", 3))
		w.equal("the grade of privileges", report.Grades["privileges"], map[bool]string{true: "advisory", false: "enforced"}[w.sh("id -u") == "0"])
		w.run(`touch a || true; paddock why; cat "$PADDOCK_NOTE"; paddock run true`, "--deny-command", "touch").exits(125).has("touch", "$TMPDIR").says("cannot nest")
	})
}

func TestProcessLeavesNothingWhicheverOfItsOwnIsKilled(t *testing.T) {
	eachProcessHost(t, func(w *world) {
		for _, alsoPaddock := range []bool{false, true} {
			p, _ := w.pause(`echo saved > work; (setsid sh -c 'echo > ready; exec sleep 200' &); until test -e ready; do sleep 0.05; done`, "")
			family := descendants(p.Process.Pid)
			w.eventually(func() bool {
				return strings.Contains(w.try(fmt.Sprintf("cat /proc/%d/comm /proc/%d/comm", family[1], family[len(family)-1])).stdout, "sleep")
			}, "the sleeper")
			if alsoPaddock {
				// Stopped, it cannot notice Paddock's death.
				w.must(syscall.Kill(family[0], syscall.SIGSTOP))
				w.must(p.Process.Kill())
			}
			w.must(syscall.Kill(family[0], syscall.SIGKILL))
			p.wait()
			w.paddock("diff").has("+saved")
			for _, pid := range family[1:] {
				w.equal(fmt.Sprint("process ", pid, " lives"), isAlive(pid), false)
			}
		}
	})
}

func TestProcessAndWasmNameWhatTheyCannotHold(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t)
	w.env = append(w.env, "TOKEN=made-up-value-for-a-test")
	w.write("../nested.toml", "[process]\nnested_namespaces = true\n")
	w.write("../ask.toml", "[network]\nask = [\"api.test\"]\n")
	for _, name := range []string{"process", "wasm"} {
		for flag, key := range map[string]string{
			"--allow=api.test": "network.allow", "--network=public": "network.mode", "--policy=../ask.toml": "network.ask", "--publish=8080": "network.publish",
			"--secret=TOKEN=api.test": "secret", "--image=debian": "image", "--root": "root", "--policy=../nested.toml": "process.nested_namespaces",
			"--workspace=overlay": "files.workspace", "--workspace=direct": "files.workspace",
		} {
			w.run("echo RAN", "--isolation", name, flag).exits(125).says("the " + name + " isolation cannot hold " + key).lacks("RAN")
		}
	}
	w.run("echo RAN", "--isolation=wasm", "--trace").exits(125).says("cannot hold record.trace")
	const rule = "[[network.rule]]\nhost = \"rest.test\"\nmethods = [\"POST\"]\naction = %q\n"
	w.write("../rule.toml", fmt.Sprintf(rule, "allow"))
	w.run("echo RAN", "--isolation=process", "--policy=../rule.toml").exits(125).says("network.rule").lacks("RAN")
	w.write("../rule.toml", fmt.Sprintf(rule, "deny"))
	w.run("echo RAN", "--isolation=process", "--deny=api.test", "--policy=../rule.toml", "--workspace=copy").prints("RAN")
	w.paddock("run", "--isolation=wasm").exits(125).says("name a module")
	w.try(`PADDOCK_LANDLOCK_ABI=junk paddock run --isolation wasm tool.wasm`).exits(125).says("PADDOCK_LANDLOCK_ABI")
	w.try(`bash -c 'ulimit -x 1000; paddock doctor --json' | grep '"wasm"'`).has(`"works":false`, "file locks")
	w.try(`PADDOCK_LANDLOCK_ABI=2 paddock run --isolation process echo RAN`).exits(125).says("Linux 6.2").lacks("RAN")

	w.write("../persist.toml", "[files]\npersist = [\"~/.tool\"]\n")
	w.run("echo kept > ~/.tool/file", "--isolation=process", "--policy=../persist.toml").exits(0)
	w.run("cat ~/.tool/file", "--isolation=process", "--policy=../persist.toml").prints("kept")
	w.write("../persist.toml", "[files]\npersist = [\"deps\"]\n")
	w.run("echo RAN", "--isolation=process", "--policy=../persist.toml").exits(125).says("files.persist", "deps").lacks("RAN")
}

func TestWhereUserNamespacesAreForbiddenProcessIsOfferedAndWorks(t *testing.T) {
	need(t, "unshare")
	t.Parallel()
	w := ordinaryWorld(t)
	// The setting is this user namespace's own.
	const forbidden = `unshare -Ur sh -c 'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"' sh `
	w.try(forbidden + `paddock run -- echo RAN`).exits(125).says("--isolation process").lacks("RAN")
	w.try(forbidden + `paddock run --isolation process --changes apply -- sh -c 'echo RAN > file'; cat file`).prints("RAN")
	w.try(forbidden + `paddock doctor`).has("Landlock ABI")
}

func TestProcessCommitsInSubmodulesAndLinkedWorkTrees(t *testing.T) {
	eachUser(t, func(w *world) {
		w.on("process").repo()
		w.sh(`git clone -q . ../origin; git -c protocol.file.allow=always submodule -q add ../origin sub; git commit -qm sub; git worktree add -q ../linked`)
		main := w.project
		for _, project := range []string{main + "/sub", w.home + "/linked"} {
			w.project = project
			w.run(`git status --short; test "$(git rev-parse --show-toplevel)" = "$PWD"`).prints()
			w.paddock("diff", "--name-status").prints()
			before := w.sh(`git log --all --format=%s; cat .git`)
			w.run(`echo guest > a.txt; git commit -qam guest; git worktree prune`).exits(0)
			w.equal("the repository", w.sh(`git log --all --format=%s; cat .git`), before)
			w.paddock("apply").exits(0)
			w.try(`git status --short; git log -1 --format=%s`).prints("guest")
		}
	})
}

func TestProcessWorksInAnUnprivilegedDockerContainer(t *testing.T) {
	slow(t)
	w := startDocker(t)
	for _, uid := range []int{0, ordinaryID} {
		w.try(fmt.Sprintf(`docker run --rm -i --network none --user %d:%[1]d --env HOME=/work/home paddock-test sh -e <<'END'
			mkdir -p ~/project && cd ~/project && echo one > a.txt && echo PLANTED > ~/key
			paddock run -- echo RAN || export PADDOCK_ISOLATION=process
			paddock run --deny-command probe -- sh -c 'echo two >> a.txt; busybox chmod 600 a.txt; cat $0/key; busybox chmod 0 $0/key; probe call getpid; echo $?' ~
			paddock run --deny-command probe -- probe call getpid || echo $?
			paddock apply; cat a.txt; busybox stat -c %%a a.txt ~/key
			paddock run --memory 32M -- probe hog 64 30 || echo $?
END`, uid)).prints("126", "126", "one", "two", "600", "644", "137").says("--isolation process", "denied `probe call getpid`")
	}
}

func TestProcessBuildsWithTheUsersToolchains(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		prepare      func(w *world)
		script, want string
	}{
		"c":      {func(w *world) { w.useSystemTools("make", "cc"); w.sampleProject("c") }, "make test", "triangle passed"},
		"python": {func(w *world) { w.sampleProject("python"); w.installPyenv() }, "python -m pytest -q", "1 passed"},
		"node": {func(w *world) {
			w.useSystemTools("node", "npm")
			w.sampleProject("node", "npmcache")
			w.sh("npm ci --offline")
		}, "npm test", "# pass 1"},
		"rust": {func(w *world) {
			w.useSystemTools("cc")
			w.sampleProject("rust", "cargocache")
			w.installTool("rustup", ".cargo/bin")
		}, "cargo test", "counts_digits ... ok"},
		"go": {func(w *world) {
			slow(w.T)
			w.sampleProject("go", "gocache")
			w.installTool("gosdk", "sdk/go/bin")
		}, "go test ./...", "ok  \texample.test/ticket"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := ordinaryWorld(t).on("process")
			c.prepare(w)
			w.runLeavingHome(c.script).exits(0).has(c.want)
		})
	}
}

func TestProcessDropsARequestWithItsProcess(t *testing.T) {
	eachProcessHost(t, func(w *world) {
		await := func(name string) string { return "until test -e ~/" + name + "; do sleep 0.1; done; " }
		p := w.background(`touch a & `+await("asked")+`kill $!; wait $! || echo $?; `+await("seen")+`ls`, willWait, "--ask-command=touch", "--name=box")
		w.awaitRequests(1)
		w.paddock("exec", "box", "sh", "-c", "mkdir ~/asked").exits(0)
		w.awaitRequests(0)
		w.paddock("exec", "box", "sh", "-c", ": > ~/seen")
		p.wait().prints("143")
	})
}

package test

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestExitStatusesAreHonest(t *testing.T) {
	eachIsolation(t, func(w *world) {
		w.sh(`echo 'echo no shebang' > script; echo '#!/no/such/interpreter' > orphan; chmod +x script orphan; touch plain`)
		w.run(`exit 42`).exits(42)
		w.run(`kill -SEGV $$`).exits(139)
		where := "not on the host"
		if w.getenv("PADDOCK_IMAGE") != "" {
			where = "the programs of the image"
		}
		w.paddock("run", "no-such-program").exits(127).says("no-such-program", "not found", where)
		w.paddock("run", "./orphan").exits(127).says("interpreter")
		w.paddock("run", "./plain").exits(126).says("permission denied")
		w.paddock("run", "./script").prints("no shebang")
	})
}

// Field case 17.
func TestFlagsAfterTheCommandAreTheCommands(t *testing.T) {
	eachUser(t, func(w *world) {
		w.paddock("run", "git", "--version").exits(0).has("git version")
		w.paddock("run", "--memory", "1G", "printf", "%s|", "--memory", "", "\xff%41", "--").prints("--memory||\xff%41|--|")
	})
}

func TestTheUmaskCarriesOver(t *testing.T) {
	eachIsolation(t, func(w *world) {
		w.repo()
		w.try(`umask 077; paddock run --changes apply -- sh -c 'umask; touch new; git status -s'; stat -c %a new`).prints("0077", "?? new", "600")
	})
}

func TestStreamsStayApartOrInOrder(t *testing.T) {
	eachIsolation(t, func(w *world) {
		r := w.try(`echo in | paddock run -- sh -c 'cat; echo err >&2'`).prints("in")
		w.equal("stderr", r.stderr, "err\n")
		w.try(`paddock run -- sh -c 'for i in $(seq 200); do echo $i; echo $i >&2; done' 2>&1 | uniq | wc -l`).prints("200")
		w.try(`echo 'echo from a shell' | paddock run`).prints("from a shell")
		w.try(`{ paddock run -- yes || echo $? >&2; } | head -1`).prints("y").says("141")
		w.try(`paddock run -- echo lost > /dev/full`).exits(125).says("output was lost")
	})
}

func TestInputThatACommandDidNotReadIsLeftForTheNext(t *testing.T) {
	eachUser(t, func(w *world) {
		w.try(`seq 3 > ../list; while read n; do paddock run -- echo $n; done < ../list`).prints("1", "2", "3")
	})
}

// Field case 15.
func TestALeftoverChildDoesNotHoldTheRun(t *testing.T) {
	eachIsolation(t, func(w *world) {
		// It would outlast the test's patience.
		w.run(`sleep 999 & echo hi`).prints("hi")
	})
}

// Field case 16.
func TestNoProcessOutlivesTheSandbox(t *testing.T) {
	for name, end := range map[string]struct {
		signal syscall.Signal
		status int
	}{"SIGTERM": {syscall.SIGTERM, 143}, "SIGHUP": {syscall.SIGHUP, 129}, "SIGKILL": {syscall.SIGKILL, -1}, "time limit": {0, 124}} {
		t.Run(name, func(t *testing.T) {
			eachIsolation(t, func(w *world) {
				flags := map[bool][]string{true: {"--timeout", w.atLeast(3 * time.Second).String()}}[end.signal == 0]
				p, _ := w.pause(`echo saved > work; setsid sh -c 'trap "" TERM HUP; sleep 200' & (sleep 200 &); trap 'exit 0' TERM HUP`, "", flags...)
				// A machine's processes are none of the host's, and go with its monitor.
				w.eventually(func() bool { return len(p.family()) >= 4 || w.isolation == "microvm" }, "the children")
				family := p.family()
				w.must(p.Process.Signal(end.signal))
				p.wait().exits(end.status)
				for _, pid := range family {
					if end.signal == syscall.SIGKILL {
						w.eventually(func() bool { return !isAlive(pid) }, "the sandbox to die")
					} else if _, err := os.Stat(fmt.Sprint("/proc/", pid)); err == nil {
						w.Fatalf("process %d is left", pid)
					}
				}
				w.paddock("diff").has("+saved")
				w.try(`cd ~/.local/state/paddock; ls claims; ls sandboxes/* | grep -e scratch -e start || true`).prints()
			})
		})
	}
}

func TestOrphansAreReaped(t *testing.T) {
	eachUser(t, func(w *world) {
		w.run(`for i in 1 2 3; do (true &); done; while grep -qs '^State:.Z' /proc/[0-9]*/status; do sleep 0.05; done`, "--timeout", "30s").exits(0)
	})
}

func TestACommandDecidesWhatAnInterruptMeans(t *testing.T) {
	eachIsolation(t, func(w *world) {
		p, _ := w.pause(`trap 'echo cleaned up; exit 5' INT`, "")
		w.must(p.Process.Signal(syscall.SIGINT))
		p.wait().exits(5).has("cleaned up")
		p, _ = w.pause("", "")
		w.must(p.Process.Signal(syscall.SIGINT))
		p.wait().exits(130)
	})
}

func TestSuspendingPaddockSuspendsTheSandbox(t *testing.T) {
	eachIsolation(t, func(w *world) {
		p, resume := w.pause("", "echo resumed")
		isStopped := func(pid int) bool {
			stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
			return strings.Contains(string(stat), ") T ")
		}
		shell := p.family()[1]
		w.must(p.Process.Signal(syscall.SIGTSTP))
		w.eventually(func() bool { return isStopped(p.Process.Pid) && isStopped(shell) }, "both to stop")
		w.must(p.Process.Signal(syscall.SIGCONT))
		resume().prints("paused", "resumed")

		p, _ = w.pause("", "")
		w.must(p.Process.Signal(syscall.SIGTSTP))
		w.eventually(func() bool { return isStopped(p.Process.Pid) }, "it to stop")
		w.paddock("stop").exits(0)
		p.wait().exits(143)
	})
}

// Field case 18.
func TestAGigabyteReachesASlowReaderInFlatMemory(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t)
	const size = 1 << 30
	command := w.command("paddock", "run", "--", "head", "-c", fmt.Sprint(size), "/dev/zero")
	output, err := command.StdoutPipe()
	w.must(err)
	p := w.launch(command)
	var total, peak int64
	for err == nil {
		time.Sleep(50 * time.Millisecond)
		var n int64
		n, err = io.CopyN(io.Discard, output, size/32)
		total += n
		// The figure from wait would include this test's own memory, which a child has until it execs.
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
		if _, rest, found := strings.Cut(string(status), "VmHWM:"); found {
			_, _ = fmt.Sscan(rest, &peak)
		}
	}
	p.wait().exits(0)
	w.equal("bytes delivered", total, int64(size))
	w.equal(fmt.Sprintf("a peak of %d KiB is small", peak), peak > 0 && peak < 64<<10, true)
}

func TestExecAndStop(t *testing.T) {
	eachIsolation(t, func(w *world) {
		w.repo()
		p, _ := w.pause(`echo shared > ${TMPDIR:-/tmp}/note`, "", "--name", "box", "--env", "GIVEN=yes")
		w.equal("state", w.list()[0].State, "running")
		w.paddock("diff").fails().says("still running")
		w.run(`true`, "--name", "box").exits(125).says("running")
		w.try(`cd src; echo in | paddock exec box sh -c 'cat ${TMPDIR:-/tmp}/note - main.c; echo $GIVEN; touch by-exec; probe no-new-privileges; sleep 200 &'`).
			prints("shared", "in", "code", "yes", "1")
		w.paddock("exec", w.list()[0].ID, "--", "sh", "-c", "exit 9").exits(9)
		w.paddock("exec", "box", "no-such-program").exits(127)
		w.paddock("exec", "nobox", "true").exits(125).says("nobox")

		const sleepers = `grep -lx sleep /proc/[0-9]*/comm | wc -l`
		for _, args := range [][]string{{"--timeout", "1s", "box"}, {"box", "--timeout", "1s", "--"}} {
			w.paddock(append(append([]string{"exec"}, args...), "sh", "-c", "(setsid sleep 200 &); sleep 200")...).exits(124).says("time limit")
		}
		client := w.start("exec", "box", "sh", "-c", "echo started; sleep 200")
		client.awaitOutput("started")
		w.must(client.Process.Kill())
		client.wait()
		w.eventually(func() bool { return w.paddock("exec", "box", "sh", "-c", sleepers).output() == "1" }, "only the first sleeper to be left")

		w.paddock("stop").exits(0)
		w.paddock("diff", "--name-status").prints("A\tsrc/by-exec")
		p.wait().exits(143)
		w.equal("what ended it", w.list()[0].EndedBy, "stop")
		w.paddock("exec", "box", "true").exits(125).says("not running")
	})
}

func TestStopEndsACommandThatIgnoresIt(t *testing.T) {
	eachIsolation(t, func(w *world) {
		p, _ := w.pause(`trap '' TERM`, "")
		w.paddock("stop").exits(0)
		p.wait().exits(143)
	})
}

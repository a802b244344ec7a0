package test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Every hog here is bounded by itself, in case the limit fails.

// struck checks that a limit ended a run, was named in one line, and that the work was kept.
func (w *world) struck(script, limit, value string, status int) {
	w.Helper()
	flag := "--" + strings.ReplaceAll(limit, "_", "-")
	r, report := w.reported("echo saved > work; "+script+"; echo survived", flag, value)
	r.exits(status).lacks("survived").check(strings.Count(r.stderr, flag+" raises it") == 1, "want one line that names the limit")
	w.equal("what ended the run", report.EndedBy, limit)
	w.paddock("diff", report.ID, "work").has("+saved")
}

func TestAMemoryHogIsEnded(t *testing.T) {
	eachIsolation(t, func(w *world) {
		w.run(`probe hog 20 0`, "--memory", "100M").exits(0)
		w.struck(`probe hog 300 30`, "memory", "100M", 137)
		w.struck(`for i in 1 2 3 4 5 6; do probe hog 50 30 & done; wait; sleep 30`, "memory", "100 MiB", 137)
		// Otherwise /dev/shm is on the disk.
		if w.mounts() {
			w.struck(`head -c 90M /dev/zero > /dev/shm/file; probe hog 90 30`, "memory", "100mb", 137)
		}
	})
}

func TestAHogThatThrashesJustBelowTheLimitIsEnded(t *testing.T) {
	slow(t)
	t.Parallel()
	// A machine has cgroup v2, whatever this host has.
	w := ordinaryWorld(t).on("microvm")
	w.run(`probe hog 152 12 & while kill -0 $! 2>/dev/null; do sleep 0.5; done; wait $!`, "--memory", "160M").exits(0)
	w.struck(`probe hog 154 90 & hog=$!; sleep 5; for i in $(seq 6); do while kill -0 $hog; do git --version; bash -c true; done > /dev/null & done; wait`, "memory", "160M", 137)
}

func TestAHogWhoseFirstThreadHasLeftIsEnded(t *testing.T) {
	need(t, "python3")
	eachUser(t, func(w *world) {
		w.struck(`python3 -c 'import ctypes, threading, time
threading.Thread(target=lambda: (time.sleep(0.3), b"x" * (300 << 20), time.sleep(30))).start(); ctypes.CDLL(None).pthread_exit(0)'`, "memory", "100M", 137)
	})
}

func TestAForkBombIsStopped(t *testing.T) {
	eachIsolation(t, func(w *world) {
		const bomb = `bomb() { if [ $1 -gt 0 ]; then bomb $(($1 - 1)) $2 & bomb $(($1 - 1)) $2 & fi; sleep $2; wait; }; bomb `
		w.run(bomb+`2 0`, "--pids", "40").exits(0).lacks("limit")
		r, report := w.reported(`echo saved > work; `+bomb+`8 3`, "--pids", "40")
		r.says("process limit of 40").check(slices.Contains(report.LimitsReached, "pids"), "want the limit in the report")
		w.paddock("diff").has("+saved")
		// However quick it is, it cannot have many more than its limit.
		most, _ := strconv.Atoi(w.run(`sh -c 'for i in $(seq 400); do sleep 9 & done' 2>/dev/null || true; n=0; for p in /proc/[0-9]*; do read line < $p/stat && n=$((n + 1)); done 2>/dev/null; echo $n`, "--pids", "40").output())
		w.equal(fmt.Sprint(most, " processes are about the limit"), most <= 40+64, true)
	})
}

func TestADiskFillerIsEnded(t *testing.T) {
	eachIsolation(t, func(w *world) {
		fill := func(folder string) string {
			return fmt.Sprintf(`mkdir -p %s; for i in $(seq 60); do head -c 1M /dev/zero > %[1]s/$i; done`, folder)
		}
		const start = "tmp=${TMPDIR:-/tmp}; "
		w.run(start+fill("$tmp"), "--disk", "100M").exits(0)
		for _, script := range []string{
			fill("filled"), fill("$tmp"), fill("~/.cache"), `head -c 60M /dev/zero > one`, `exec fallocate -l 60M one`,
			`mkdir -m 300 $tmp/shut; ` + fill("$tmp/shut"),
			`exec 3>$tmp/a 4>$tmp/b 5>$tmp/c; rm $tmp/a $tmp/b $tmp/c; for fd in 3 4 5; do head -c 9M /dev/zero >&$fd; done`,
		} {
			w.struck(start+script+"; sleep 30", "disk", "10M", 137)
		}
	})
}

func TestTheDiskLimitCountsOnlyWhatTheSandboxAdds(t *testing.T) {
	for _, mode := range []string{"copy", "direct"} {
		t.Run(mode, func(t *testing.T) {
			eachUser(t, func(w *world) {
				w.sh(`head -c 12M /dev/zero > large`)
				w.run(`head -c 1M /dev/zero > small; sleep 1.2`, "--disk", "10M", "--workspace", mode).exits(0)
				w.run(`for i in 1 2 3; do head -c 6M /dev/zero > $i; done; sleep 30`, "--disk", "10M", "--workspace", mode).exits(137)
			})
		})
	}
}

func TestABusyLoopIsEnded(t *testing.T) {
	eachIsolation(t, func(w *world) {
		limit := w.atLeast(500 * time.Millisecond).Milliseconds()
		value := fmt.Sprint(limit, "ms")
		w.run(fmt.Sprint(`sleep `, float64(limit+100)/1000), "--cpu-time", value).exits(0)
		w.struck(`probe spin 60000`, "cpu_time", value, 124)
		w.struck(`for i in $(seq 300); do probe spin 50; done >/dev/null`, "cpu_time", value, 124)
		w.struck(`probe spin 60000`, "timeout", fmt.Sprint(4*limit, "ms"), 124)
	})
}

func TestABusyLoopGetsOnlyItsShare(t *testing.T) {
	eachIsolation(t, func(w *world) {
		used, err := strconv.Atoi(w.run(`probe spin 2000`, "--cpus", "0.1").exits(0).output())
		w.must(err)
		w.equal(fmt.Sprintf("%d ms in 2 s is about a tenth of a core", used), used > 0 && used < 500, true)
	})
}

func TestDiskTrafficIsSlowed(t *testing.T) {
	eachUser(t, func(w *world) {
		// The limit gives a lower bound on the time, which no load on the machine can break.
		const write = `for i in $(seq 40); do dd if=/dev/zero of=/tmp/$i bs=256K count=1 conv=fsync status=none; sleep 0.01; done`
		w.run(write, "--disk-io", "1M/s", "--timeout", "3s").exits(124)
		w.run(write, "--disk-io", "1G").exits(0)
	})
}

// Field case 22.
func TestWithoutACgroupLimitsAreWatchedAndStrictRefusesThem(t *testing.T) {
	needRoot(t, "to run as a user with no cgroup")
	t.Parallel()
	w := ordinaryWorld(t)
	_, report := w.reported(`true`, "--cpus", "1")
	for name, grade := range map[string]string{"memory": "watched", "pids": "watched", "cpus": "watched", "cpu_time": "absent", "files": "enforced"} {
		w.equal("the grade of "+name, report.Grades[name], grade)
	}
	w.run(`echo ran`, "--strict", "--memory", "1G").exits(125).says("--memory", "watched", "cgroup").lacks("ran\n")
	w.run(`echo ran`, "--strict", "--timeout", "1m").prints("ran")
	w.equal("sandboxes on record", len(w.list()), 2)
}

func TestRootsLimitsAreEnforcedAndLeaveNoCgroup(t *testing.T) {
	needRoot(t, "to make cgroups")
	t.Parallel()
	w := newWorld(t, nil)
	_, report := w.reported(`true`, "--strict", "--memory", "1G", "--pids", "99", "--cpus", "1")
	w.equal("grades", report.Grades["memory"]+report.Grades["pids"]+report.Grades["cpus"], strings.Repeat("enforced", 3))

	p, _ := w.pause("", "")
	cgroups := `find /sys/fs/cgroup -name 'paddock-` + w.list()[0].ID + `*' 2>/dev/null || true`
	w.try(cgroups).has("paddock-")
	w.must(p.Process.Kill())
	p.wait()
	w.paddock("ls").exits(0)
	w.eventually(func() bool { return w.sh(cgroups) == "" }, "the cgroups to go")
}

func TestDoctorTriesEachControl(t *testing.T) {
	eachUser(t, func(w *world) {
		r := w.paddock("doctor").exits(0).lacks("FAIL", "absent")
		for _, control := range []string{"files", "network", "syscalls", "privileges", "commands", "memory", "pids", "cpus", "cpu_time", "disk", "disk_io", "timeout", "gateway"} {
			r.has("ok    " + control + " ")
		}
		w.equal("sandboxes on record", len(w.list()), 0)
	})
}

// Field case 21.
func TestWhenSetUpFailsNothingRuns(t *testing.T) {
	need(t, "unshare")
	t.Parallel()
	w := ordinaryWorld(t)
	// The setting is this user namespace's own.
	const forbidden = `unshare -Ur sh -c 'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"' sh `
	w.try(forbidden + `paddock run --workspace direct --report ../report -- touch ran`).exits(125).says("user.max_user_namespaces")
	w.try(`ls; cat ../report`).has(`"status":125`, `"ended_by":"error"`).lacks("ran\n")
	w.try(forbidden+`paddock doctor`).exits(1).has("FAIL", "user.max_user_namespaces")
	w.try(`unshare -Ur paddock run --workspace direct -- touch ran; ls`).prints("ran")

	w.write("../optional.toml", "[files]\nread = [\"~/not-here\"]\nhide = [\"not-here\"]\n")
	w.run(`echo ran`, "--policy", "../optional.toml").prints("ran")
}

func TestTheHostsRootIsNeverTheGuest(t *testing.T) {
	needRoot(t, "to be the host's root")
	t.Parallel()
	w := newWorld(t, nil)
	w.try(`unshare -Ur paddock run -- echo RAN`).exits(125).says("ordinary user").lacks("RAN")
	w.run(`echo RAN`).prints("RAN")
}

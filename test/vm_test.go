package test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// vmHost is one way in which a user meets cgroup v2.
type vmHost struct {
	// stage is "bare" before systemd is process 1, and "systemd" after.
	stage, name string
	uid         uint32
	// delegated starts the user in a leaf of a cgroup of their own.
	delegated bool
	// watched are the limits that the kernel does not hold for this user, and fix is what Paddock advises.
	watched []string
	fix     string
	// brief is for a host that differs from another only in its grades.
	brief bool
}

var (
	cgroupLimits = []string{"memory", "pids", "cpus", "disk_io"}
	vmHosts      = []vmHost{
		{stage: "bare", name: "root"},
		{stage: "bare", name: "delegated-user", uid: ordinaryID, delegated: true, brief: true},
		// Field case 22.
		{stage: "bare", name: "undelegated-user", uid: ordinaryID, watched: cgroupLimits, fix: "no cgroup is delegated to you"},
		{stage: "systemd", name: "root"},
		{stage: "systemd", name: "user", uid: ordinaryID, watched: []string{"disk_io"}, fix: "Delegate=cpu io memory pids"},
		{stage: "systemd", name: "user-with-io", uid: ordinaryID + 1, brief: true},
		{stage: "systemd", name: "user-without-manager", uid: ordinaryID + 2, watched: cgroupLimits, fix: "loginctl enable-linger", brief: true},
	}
)

// The test boots a virtual machine, in which it runs again to do the checks.
func TestCgroupV2InAVirtualMachine(t *testing.T) {
	slow(t)
	stage := os.Getenv("PADDOCK_VM_STAGE")
	if stage == "" {
		t.Parallel()
		unit, _ := filepath.Abs("../packaging/systemd/paddock.service")
		console := bootVM(t, emulated{init: "/vm/init", hardware: "-smp 1 -m 1536", files: []string{unit}, lifetime: 5 * patience})
		for _, stage := range []string{"bare", "systemd"} {
			if !strings.Contains(console, "stage "+stage+" ended with 0\n") {
				t.Errorf("the stage %s failed", stage)
			}
		}
		return
	}
	if stage == "bare" {
		checkWithoutAndWithTproxy(ordinaryWorld(t))
	}
	for _, host := range vmHosts {
		if host.stage == stage {
			t.Run(stage+"-"+host.name, host.check)
		}
	}
}

func checkWithoutAndWithTproxy(w *world) {
	const connect = `bash -c 'cat < /dev/tcp/` + publicAddress + `/7' || true`
	w.run(connect).exits(0).says("Network is unreachable")
	w.run(`echo ran`, "--allow", "ok.test").exits(125).says("modprobe -a nf_tables nft_tproxy").lacks("ran\n")
	for module := range strings.FieldsSeq(gatewayModules) {
		w.must(exec.Command("busybox", "insmod", "/vm/"+module+".ko").Run())
	}
	w.run(connect+"\n"+strings.Replace(connect, publicAddress, publicAddress6, 1), "--allow", "ok.test").exits(0).
		says("refused "+publicAddress+":7", "refused ["+publicAddress6+"]:7")
}

// check does one thing at a time, since some checks look at all cgroups of the machine.
func (h vmHost) check(t *testing.T) {
	run := func(name string, check func(*world)) {
		t.Run(name, func(t *testing.T) {
			w, before := h.world(t), sandboxCgroups()
			check(w)
			w.eventually(func() bool { return slices.Equal(sandboxCgroups(), before) }, "the cgroups to go")
		})
	}
	run("grades", h.checkGrades)
	if !h.brief || h.watched == nil {
		run("disk-io", checkDiskIO)
	}
	if h.brief {
		return
	}
	run("memory", checkMemory)
	run("pids", checkPids)
	run("cpus", checkCPUs)
	if !slices.Contains(h.watched, "memory") {
		run("changes", checkChanges)
		run("crash", checkCrash)
		run("nested", checkNested)
		run("nested-run", checkNestedRun)
	}
	if h.stage == "systemd" {
		run("units", checkNoUnitIsLeft)
	}
	if h.name == "user" {
		run("doctor", h.checkDoctor)
		run("serve", checkServiceUnit)
	}
}

func (h vmHost) world(t *testing.T) *world {
	if h.uid == 0 {
		return newWorld(t, nil)
	}
	w := newWorld(t, &syscall.Credential{Uid: h.uid, Gid: h.uid})
	if h.delegated {
		const top, folder = "/sys/fs/cgroup", "/sys/fs/cgroup/delegated"
		w.must(os.WriteFile(top+"/cgroup.subtree_control", []byte("+cpu +io +memory +pids"), 0))
		w.must(os.MkdirAll(folder+"/shell", 0o755))
		for _, name := range []string{"", "cgroup.procs", "cgroup.subtree_control"} {
			w.own(filepath.Join(folder, name))
		}
		w.must(os.WriteFile(folder+"/shell/cgroup.procs", []byte("0"), 0))
		t.Cleanup(func() { w.must(os.WriteFile(top+"/cgroup.procs", []byte("0"), 0)) })
	}
	return w
}

// sandboxCgroups finds the cgroups and scopes of all sandboxes.
func sandboxCgroups() (folders []string) {
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, _ fs.DirEntry, _ error) error {
		if strings.HasPrefix(filepath.Base(path), "paddock-") {
			folders = append(folders, path)
		}
		return nil
	})
	return folders
}

func (h vmHost) grade(limit string) string {
	if slices.Contains(h.watched, limit) {
		return "watched"
	}
	return "enforced"
}

func (h vmHost) checkGrades(w *world) {
	flags := []string{"--memory", "200M", "--pids", "100", "--cpus", "1.5", "--disk-io", "50M"}
	r, report := w.reported(`echo ran`, flags...)
	r.prints("ran")
	for _, limit := range cgroupLimits {
		r.check(report.Grades[limit] == h.grade(limit), "%s is %s, want %s", limit, report.Grades[limit], h.grade(limit))
	}
	if r := w.run(`echo ran`, append(flags, "--strict")...); h.watched == nil {
		r.prints("ran")
	} else {
		r.exits(125).says("only be watched", h.fix).check(r.stdout == "", "want nothing to run")
		w.run(`echo ran`, "--strict").prints("ran")
	}
}

func (h vmHost) checkDoctor(w *world) {
	r := w.paddock("doctor", "--json").exits(0).has(h.fix)
	grades := map[string]string{}
	for line := range strings.Lines(r.stdout) {
		var finding struct{ Control, Grade string }
		w.must(json.Unmarshal([]byte(line), &finding))
		grades[finding.Control] = finding.Grade
	}
	for _, limit := range cgroupLimits {
		r.check(grades[limit] == h.grade(limit), "want %s %s", limit, h.grade(limit))
	}
}

func checkMemory(w *world) {
	w.run(`probe hog 16 0`, "--memory", "64M", "--read", binFolder).exits(0)
	r, report := w.reported(`echo work > kept; probe hog 128 30`, "--memory", "64M", "--read", binFolder)
	r.exits(137).says("memory limit").check(report.EndedBy == "memory" && report.Changes.Added == 1, "the report is %+v", report)
}

func checkPids(w *world) {
	const flood = `for i in $(seq 24); do sleep 30 & done; `
	w.run(flood, "--pids", "32").exits(0).lacks("process limit")
	w.run(flood+"wait", "--pids", "12").fails().says("process limit")
}

// checkCPUs bounds the time used from above, which a busy machine cannot upset.
func checkCPUs(w *world) {
	r := w.run(`probe spin 3000`, "--cpus", "0.2", "--read", binFolder).exits(0)
	used, err := strconv.Atoi(r.output())
	r.check(err == nil && used > 0 && used < 2000, "want about a fifth of 3000 ms")
	w.run(`probe spin 30000`, "--cpu-time", "500ms", "--read", binFolder).exits(124).says("CPU time limit")
}

// checkDiskIO bounds the time taken from below, which a busy machine cannot upset.
func checkDiskIO(w *world) {
	const write = `start=$(date +%s%3N); dd if=/dev/zero of=file bs=256K count=16 oflag=direct status=none; echo $(($(date +%s%3N) - start))`
	w.Log("milliseconds with no limit:", w.run(write).exits(0).output())
	r := w.run(write, "--disk-io", "1M").exits(0)
	took, err := strconv.Atoi(r.output())
	r.check(err == nil && took > 2000, "want 4 MiB at 1 MiB a second to take about 4000 ms")
	w.Log("milliseconds with the limit:", took)
}

func checkChanges(w *world) {
	w.repo()
	w.run(`echo more >> a.txt; rm b.txt; probe rename src lib`, "--read", binFolder).exits(0).lacks("copy of the project")
	w.paddock("diff", "--name-status").prints("M\ta.txt", "D\tb.txt", "A\tlib/main.c", "D\tsrc/main.c")
	w.paddock("apply").exits(0)
	w.try(`cat a.txt lib/main.c; ls`).prints("one", "more", "code", "a.txt", "lib")
}

func checkCrash(w *world) {
	p, _ := w.pause(`echo work > kept`, ``)
	w.equal("a live sandbox has a cgroup", len(sandboxCgroups()) > 0, true)
	w.must(p.Process.Kill())
	p.wait()
	w.paddock("diff", "--name-status").prints("A\tkept").says("cut short")
}

func checkNoUnitIsLeft(w *world) {
	list := `systemctl list-units --all --no-legend 'paddock-*'`
	if w.user != nil {
		list = `XDG_RUNTIME_DIR=/run/user/$(id -u) ` + list + ` --user`
	}
	_, resume := w.pause(``, ``)
	w.try(list).exits(0).has("Paddock sandbox")
	resume().exits(0)
	w.eventually(func() bool { return w.sh(list) == "" }, "the scopes to go")
}

func checkServiceUnit(w *world) {
	const systemctl = `export XDG_RUNTIME_DIR=/run/user/$(id -u); systemctl --user `
	w.sh(`umask 077; units=/run/user/$(id -u)/systemd/user; mkdir -p $units
		{ sed s,/usr/local/bin,` + binFolder + `, /vm/built/paddock.service
		printf '[Service]\nEnvironment=HOME=%s PADDOCK_API_KEY=e2b_0123 "FLAGS=--pool 0 --memory 64M --read ` + binFolder + `"\n' ~; } > $units/paddock.service`)
	w.sh(systemctl + "daemon-reload; " + systemctl + "start paddock")
	s := &served{world: w, url: "http://127.0.0.1:3900", key: "e2b_0123", web: &http.Client{Timeout: patience}}
	b := s.create("base", `"autoPause":true`)
	b.exec(binFolder + "/probe hog 128 30 || echo $?; echo kept > file").prints("137")
	s.call("GET /paddock/v1/sandboxes/"+b.id+"/record").is(200, `"name":"memory","grade":"enforced"`)
	w.sh(systemctl + "restart paddock")
	s.call("POST /v2/sandboxes/" + b.id + "/connect").is(201)
	b.exec("cat file").prints("kept")
	w.sh(systemctl + "stop paddock")
}

// A guest that may make namespaces can mount its own cgroup, but the limits lie above that,
// and it can leave nothing there that cannot be removed.
func checkNested(w *world) {
	w.write("../nested.toml", "[process]\nnested_namespaces = true\n")
	const raise = `mkdir /tmp/cgroup; mount -t cgroup2 none /tmp/cgroup; cd /tmp/cgroup; cat cgroup.type
		for file in memory.max pids.max; do (echo max > $file) 2> /dev/null || echo refused; done
		(mkdir -p inner/most && chmod 0 inner) 2> /dev/null || echo refused
		probe hog 16 0; echo small; probe hog 128 30`
	w.run(fmt.Sprintf("unshare -Urm --cgroup sh -ec '%s'", raise), "--memory", "64M", "--policy", w.home+"/nested.toml", "--read", binFolder).
		exits(137).has("domain\nrefused\nrefused\nrefused\nsmall\n").says("memory limit")
}

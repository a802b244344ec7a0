package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

const networkPolicy = `
[network]
allow = ["mirror.test", "*.cdn.test", "git.test", "10.0.0.0/8:5432"]
deny = ["ads.cdn.test"]

[[network.rule]]
host = "git.test"
methods = ["POST"]
path = "/**/git-receive-pack"
action = "deny"

[[secret]]
env = "BENCH_TOKEN"
hosts = ["api.test"]
`

func (b *bench) start() error {
	bundle, err := b.runcBundle()
	if err != nil {
		return err
	}
	contenders := []contender{
		{folder: b.folder, args: strings.Fields("bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev true")},
		{folder: bundle, args: []string{"runc", "--root", filepath.Join(b.folder, "runc"), "run", filepath.Base(b.folder)}},
	}
	for _, layout := range []string{"small", "deep", "wide"} {
		folder, err := b.project(layout)
		if err != nil {
			return err
		}
		contenders = append(contenders, contender{folder: folder, args: []string{b.paddock, "run", "--", "true"}})
	}
	policy := filepath.Join(b.folder, "network.toml")
	if err := errors.Join(os.WriteFile(policy, []byte(networkPolicy), 0o600), os.Setenv("BENCH_TOKEN", "made-up-value-for-the-benchmark")); err != nil {
		return err
	}
	contenders = append(contenders, contender{folder: contenders[2].folder, args: []string{b.paddock, "run", "--policy", policy, "--", "true"}})
	times, err := race(b.rounds, true, contenders...)
	if err != nil {
		return err
	}
	b.row("`run -- true`", times[2], "bubblewrap", times[0], 2.5)
	b.row("With rules and a secret", times[5], "bubblewrap", times[0], 2.5)
	b.row("`run -- true`", times[2], "runc", times[1], 1)
	b.row("200,000 files, 220 folders near the top", times[3], "1,000 files", times[2], 1.2)
	b.row("200,000 files, 2,000 folders near the top", times[4], "1,000 files", times[2], 1.2)
	return nil
}

// runcBundle makes runc's own default container, on the host's /usr.
func (b *bench) runcBundle() (string, error) {
	bundle, spec := filepath.Join(b.folder, "bundle"), "runc spec"
	if os.Geteuid() != 0 {
		spec += " --rootless"
	}
	if err := shell(b.folder, "mkdir -p bundle/rootfs/usr; cd bundle; for name in bin lib lib64; do ln -s usr/$name rootfs/$name; done; "+spec); err != nil {
		return "", err
	}
	path := filepath.Join(bundle, "config.json")
	data, err := os.ReadFile(path)
	var config map[string]any
	if err := errors.Join(err, json.Unmarshal(data, &config)); err != nil {
		return "", err
	}
	process := config["process"].(map[string]any)
	process["terminal"], process["args"] = false, []string{"true"}
	config["mounts"] = append(config["mounts"].([]any), map[string]any{"destination": "/usr", "source": "/usr", "options": []string{"rbind", "ro"}})
	if data, err = json.Marshal(config); err != nil {
		return "", err
	}
	return bundle, os.WriteFile(path, data, 0o600)
}

func (b *bench) build() error {
	c, err := b.cProject()
	if err != nil {
		return err
	}
	goFolder, err := b.goProject()
	if err != nil {
		return err
	}
	if err := os.Setenv("GOCACHE", filepath.Join(b.folder, "gocache")); err != nil {
		return err
	}
	for _, build := range []struct {
		name string
		contender
	}{
		{"C build, 61 files", contender{folder: c, before: "rm -f *.o main", args: []string{"make", fmt.Sprint("-j", runtime.NumCPU())}}},
		// A new stamp makes every package of the project stale, and leaves the standard library cached.
		{"Go build, 62 packages", contender{
			folder: goFolder, before: `rm -f example; mkdir -p stamp; echo "package stamp; const Value = $(date +%s%N)" > stamp/stamp.go`, args: []string{"go", "build"},
		}},
	} {
		inside := build.contender
		inside.args = append([]string{b.paddock, "run", "--"}, inside.args...)
		times, err := race(max(b.rounds/10, 1), true, build.contender, inside)
		if err != nil {
			return err
		}
		b.row(build.name, times[1], "host", times[0], 1.1)
	}
	return nil
}

func (b *bench) memory() error {
	folder, err := b.project("small")
	if err != nil {
		return err
	}
	command := exec.Command(b.paddock, "run", "--", "sh", "-c", "echo; read line")
	command.Dir = folder
	input, err1 := command.StdinPipe()
	output, err2 := command.StdoutPipe()
	if err := errors.Join(err1, err2, command.Start()); err != nil {
		return err
	}
	_, err = bufio.NewReader(output).ReadString('\n')
	// The highest, since the watcher's garbage comes and goes.
	var megabytes float64
	var processes int
	var pssErr error
	for range max(b.rounds/5, 1) {
		time.Sleep(time.Second)
		now, count, err := pssBelow(command.Process.Pid)
		megabytes, processes, pssErr = max(megabytes, now), count, cmp.Or(pssErr, err)
	}
	_, writeErr := input.Write([]byte("\n"))
	if err := errors.Join(err, pssErr, writeErr, command.Wait()); err != nil {
		return err
	}
	fmt.Printf("| PSS of the %d processes of an idle sandbox | %.1f MB | | | %s |\n", processes, megabytes, b.judge(megabytes, 20, " MB"))
	return nil
}

// pssBelow adds up the memory of a process and of all below it.
func pssBelow(pid int) (megabytes float64, processes int, err error) {
	for pids := []string{fmt.Sprint(pid)}; processes < len(pids); processes++ {
		folder := "/proc/" + pids[processes]
		lists, _ := filepath.Glob(folder + "/task/*/children")
		for _, list := range lists {
			children, _ := os.ReadFile(list)
			pids = append(pids, strings.Fields(string(children))...)
		}
		var kilobytes float64
		rollup, readErr := os.ReadFile(folder + "/smaps_rollup")
		_, figure, _ := strings.Cut(string(rollup), "\nPss:")
		_, scanErr := fmt.Sscan(figure, &kilobytes)
		err, megabytes = errors.Join(err, readErr, scanErr), megabytes+kilobytes*1024/1e6
	}
	return megabytes, processes, err
}

// review times the three steps that depend on a change, for two sizes of change and of project.
func (b *bench) review() error {
	cases := []struct {
		layout  string
		changed int
	}{{"small", 10}, {"deep", 10}, {"deep", 1000}}
	var contenders []contender
	for _, c := range cases {
		folder, err := b.project(c.layout)
		if err != nil {
			return err
		}
		var paths []string
		for i := range c.changed {
			paths = append(paths, fmt.Sprintf("%s/file%d", layouts[c.layout].folder(i), i))
		}
		contenders = append(contenders,
			contender{folder: folder, before: b.paddock + " gc --all", args: []string{b.paddock, "run", "--", "sh", "-c", "for file in " + strings.Join(paths, " ") + "; do echo more >> $file; done"}},
			contender{folder: folder, args: []string{b.paddock, "diff"}},
			contender{folder: folder, args: []string{b.paddock, "apply"}})
	}
	times, err := race(max(b.rounds/10, 1), false, contenders...)
	if err != nil {
		return err
	}
	for i, step := range []string{"run and keep", "`diff`", "`apply`"} {
		b.row(step+", 10 of 200,000 files", times[3+i], "10 of 1,000", times[i], 1.5)
		b.row(step+", 1,000 of 200,000 files", times[6+i], "10 of 200,000", times[3+i], 100)
	}
	return nil
}

package test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// dockerDaemon runs in namespaces of its own, with no route out. Its containers die with it, and
// what it would write to /run, /opt or the kernel's settings does not reach the machine.
const dockerDaemon = `
	mount -t tmpfs tmpfs /run
	mount -t tmpfs tmpfs /opt
	mount --bind -o ro /proc/sys/kernel /proc/sys/kernel
	echo "{\"deprecated-key-path\": \"$HOME/key.json\"}" > ~/daemon.json
	dockerd --log-level error --config-file ~/daemon.json --host "$DOCKER_HOST" --group root --data-root ~/data --cgroup-parent "$CGROUP" \
		--bridge none --iptables=false --ip-forward=false --ip-masq=false --exec-opt native.cgroupdriver=cgroupfs`

const dockerImage = `
	mkdir -p image/usr/bin image/etc image/tmp image/work && cd image
	cp "$(command -v busybox)" "$(command -v paddock)" "$(command -v probe)" usr/bin
	for applet in sh cat mkdir; do ln -s busybox usr/bin/$applet; done
	ln -s usr/bin bin
	chmod -R a+rX . && chmod 1777 tmp work
	tar -c . | docker import - paddock-test`

// dockerJob is the main job, as a container's command.
const dockerJob = `
	mkdir -p ~/project && cd ~/project && echo one > a.txt
	paddock run -- sh -c 'echo ran; echo two >> a.txt'
	cat a.txt; paddock diff --name-status; paddock apply; cat a.txt
	paddock run --memory 32M -- probe hog 1 0
	paddock run --memory 32M -- probe hog 64 30 || echo $?`

// startDocker gives a world whose docker command talks to a daemon of its own.
func startDocker(t *testing.T) *world {
	needRoot(t, "to start dockerd")
	const unpacked = hostsCache + "/docker/usr"
	for _, program := range []string{unpacked + "/sbin/dockerd", "/usr/sbin/runc", "busybox", "unshare"} {
		need(t, program)
	}
	w := newWorld(t, nil)
	// A relative parent lies below the cgroup that we were started in, or with v2 beside it.
	cgroup := filepath.Base(w.base)
	w.env = append(w.env, "PATH="+unpacked+"/bin:"+unpacked+"/sbin:"+binFolder+":/usr/sbin:/usr/bin",
		"DOCKER_HOST=unix://"+w.base+"/docker.sock", "CGROUP="+cgroup,
		// This keeps the daemon from loading an AppArmor profile into the machine's kernel.
		"container=test")
	command := w.command("unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child", "sh", "-ec", dockerDaemon)
	command.SysProcAttr.Pdeathsig = syscall.SIGKILL
	daemon := w.launch(command)
	t.Cleanup(func() {
		_ = daemon.Wait()
		if t.Failed() {
			t.Log("dockerd:\n" + daemon.stderr.String())
		}
		w.eventually(func() bool { return removeCgroups(cgroup) }, "the daemon's cgroups to go")
	})
	w.eventually(func() bool { return w.try(`docker version`).status == 0 || !isAlive(daemon.Process.Pid) }, "dockerd")
	w.sh(dockerImage)
	return w
}

// removeCgroups removes each cgroup of that name, and reports whether all have gone.
func removeCgroups(name string) bool {
	var folders []string
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry os.DirEntry, err error) error {
		if err == nil && entry.IsDir() && strings.Contains(path+"/", "/"+name+"/") {
			folders = append(folders, path)
		}
		return nil
	})
	for _, folder := range slices.Backward(folders) {
		_ = os.Remove(folder)
	}
	return len(folders) == 0
}

// Field case 20.
func TestInsideDockerItWorksOrNamesTheMissingOptions(t *testing.T) {
	slow(t)
	daemon := startDocker(t)
	for name, uid := range map[string]int{"root": 0, "user": ordinaryID} {
		t.Run(name, func(t *testing.T) {
			w := *daemon
			w.T = t
			job := func(options ...string) result {
				t.Helper()
				return w.try(fmt.Sprintf("docker run --rm -i --network none --user %d:%[1]d --env HOME=/work/home %s paddock-test sh -e <<'END'%s\nEND",
					uid, strings.Join(options, " "), dockerJob))
			}
			works := func(r result) result {
				t.Helper()
				return r.prints("ran", "one", "M\ta.txt", "one", "two", "137")
			}
			refusal := job().exits(125).says("Start the container with").lacks("ran\n")
			options := regexp.MustCompile(`--(security-opt|cap-add) \S+`).FindAllString(refusal.stderr, -1)

			// The container's own root is an overlay, which cannot hold another.
			works(job(options...)).says("working on a copy")
			w.sh(fmt.Sprintf(`install -d -o %d ~/%s`, uid, name))
			works(job(append(options, "--volume ~/"+name+":/work")...).lacks("working on a copy"))

			for i, option := range options {
				// This daemon applies no AppArmor profile.
				if !strings.Contains(option, "apparmor") {
					job(slices.Delete(slices.Clone(options), i, i+1)...).exits(125).says(option).lacks("ran\n")
				}
			}
		})
	}
}

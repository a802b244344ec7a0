package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// dockerDaemon runs in namespaces of its own, with no route out. It is the one that .ci/install-hosts unpacks.
const (
	dockerPrograms = "/var/cache/paddock-test/docker/usr"
	dockerDaemon   = `
		mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /opt; mount --bind -o ro /proc/sys/kernel /proc/sys/kernel
		echo "{\"deprecated-key-path\": \"$PWD/key.json\"}" > daemon.json
		container=bench dockerd --config-file daemon.json --host "$DOCKER_HOST" --group root --data-root "$PWD/data" --cgroup-parent "$CGROUP" \
			$BRIDGE --iptables=false --ip-forward=false --ip-masq=false --exec-opt native.cgroupdriver=cgroupfs`
)

// startDocker needs root. With no flag for a bridge, the daemon has its usual one, but no firewall.
func (b *bench) startDocker(bridge string) (folder string, stop func(), err error) {
	if folder, err = os.MkdirTemp(b.folder, "docker"); err != nil {
		return "", nil, err
	}
	cgroup, path := filepath.Base(b.folder), os.Getenv("PATH")
	if err := errors.Join(os.Mkdir(folder+"/project", 0o700), os.Setenv("PATH", fmt.Sprintf("%s/bin:%[1]s/sbin:/usr/sbin:%s", dockerPrograms, path)),
		os.Setenv("DOCKER_HOST", "unix://"+folder+"/socket"), os.Setenv("DOCKER_CONFIG", folder), os.Unsetenv("DOCKER_CONTEXT"), os.Setenv("PADDOCK_ENGINE", "docker")); err != nil {
		return "", nil, err
	}
	daemon := exec.Command("unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child", "sh", "-ec", dockerDaemon)
	daemon.Dir, daemon.Env, daemon.SysProcAttr = folder, append(os.Environ(), "CGROUP="+cgroup, "BRIDGE="+bridge), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := daemon.Start(); err != nil {
		return "", nil, err
	}
	stop = func() {
		_ = daemon.Process.Kill()
		_ = daemon.Wait()
		removeCgroups(cgroup)
		_ = os.Setenv("PATH", path)
	}
	if err := shell(folder, `for try in $(seq 100); do docker version >/dev/null 2>&1 && exit; sleep 0.2; done; docker version`); err != nil {
		stop()
		return "", nil, err
	}
	return folder, stop, nil
}

// docker has no bridge, so a container that is not given --network=none gets no set-up of a network at all.
func (b *bench) docker() error {
	small, err := b.project("small")
	if err != nil {
		return err
	}
	folder, stop, err := b.startDocker("--bridge=none")
	if err != nil {
		return err
	}
	defer stop()
	if err := shell(folder, `mkdir -p image/bin; cp "$(command -v busybox)" image/bin/true; echo one > project/file
		tar -C image -c . | docker import - bare; `+b.paddock+` image import image bare`); err != nil {
		return err
	}
	ours := []string{b.paddock, "run", "--isolation", "docker", "--image", "bare", "--", "true"}
	times, err := race(max(b.rounds/5, 1), true,
		contender{folder: folder, args: strings.Fields("docker run --rm --interactive --network=none --read-only --memory=1G --pids-limit=4096 --volume=/work bare true")},
		contender{folder: folder + "/project", args: ours}, contender{folder: small, args: ours},
		contender{folder: folder, args: strings.Fields("docker run --rm bare true")})
	if err != nil {
		return err
	}
	b.row("`docker`, one file", times[1], "`docker run`", times[0], 1.25)
	b.row("`docker`, one file", times[1], "`docker run` with no options", times[3], 0)
	b.row("`docker`, copying 1,000 files", times[2], "one file", times[1], 0)
	return nil
}

func removeCgroups(name string) {
	// The daemon's processes are still dying.
	time.Sleep(time.Second)
	var folders []string
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && strings.Contains(path+"/", "/"+name+"/") {
			folders = append(folders, path)
		}
		return nil
	})
	for _, folder := range slices.Backward(folders) {
		_ = os.Remove(folder)
	}
}

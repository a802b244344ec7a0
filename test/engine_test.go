package test

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// An engine runs in namespaces of its own, with no route out. Its containers die with it, and what it would
// write to /run, /opt or the kernel's settings does not reach the machine. A blind one sees no world's files.
const engineSurroundings = `
	mount -t tmpfs tmpfs /run
	mount -t tmpfs tmpfs /opt
	mount --bind -o ro /proc/sys/kernel /proc/sys/kernel
	if [ "$BLIND" = true ]; then
		mkdir /opt/home; mount --bind ~ /opt/home; mount -t tmpfs tmpfs /var/tmp; mkdir -p ~; mount --bind /opt/home ~
	fi
`

// engineKind is an engine as .ci/install-hosts unpacks it.
type engineKind struct {
	name string
	// client is the body of the script that stands for its program, and server starts it on $SOCKET.
	client, server string
}

// A relative parent lies below the cgroup that we were started in, or with v2 beside it.
var (
	dockerd = engineKind{"docker", `exec "$UNPACKED/usr/bin/docker" "$@"`, `
		echo "{\"deprecated-key-path\": \"$HOME/key.json\"}" > ~/daemon.json
		dockerd --log-level error --config-file ~/daemon.json --host "unix://$SOCKET" --group root --data-root ~/data --cgroup-parent "$CGROUP" \
			--bridge none --iptables=false --ip-forward=false --ip-masq=false --exec-opt native.cgroupdriver=cgroupfs`}
	// Podman has no setting for the parent.
	podman = engineKind{"podman", `
		case $1 in run | create) verb=$1; shift; set -- $verb --cgroup-parent "$CGROUP" --cgroups no-conmon "$@"; esac
		export TMPDIR=$HOME # As a client, it leaves a copy there of what it imports.
		CONTAINERS_CONF=$FOLDER/containers.conf LD_LIBRARY_PATH=$(echo "$UNPACKED"/usr/lib/*-linux-gnu) exec "$UNPACKED/usr/bin/podman" "$@"`, `
		for folder in /var/lib /dev/shm; do mount -t tmpfs tmpfs $folder; done
		mount -t overlay overlay -o "lowerdir=$UNPACKED/etc:/etc" /etc
		printf '%s\n' '[containers]' 'default_ulimits = ["nofile=4096:4096", "nproc=8192:8192"]' \
			'[engine]' 'cgroup_manager = "cgroupfs"' 'runtime = "runc"' 'events_logger = "none"' "conmon_path = ['$UNPACKED/usr/bin/conmon']" > ~/containers.conf
		~/bin/podman --root ~/data --storage-driver overlay system service --time 0 "unix://$SOCKET"`}
)

// engine is one that a test has started. Its folder has its socket, its data, and in bin/ its program.
type engine struct {
	engineKind
	folder string
	blind  bool
	daemon *exec.Cmd
	log    syncBuffer
}

func (e *engine) unpacked() string { return hostsCache + "/" + e.name }
func (e *engine) socket() string   { return e.folder + "/socket" }

// env leads a program to this engine, and to no other.
func (e *engine) env() []string {
	return []string{"DOCKER_HOST=unix://" + e.socket(), "CONTAINER_HOST=unix://" + e.socket(), "PADDOCK_ENGINE=" + e.name}
}

// newEngine starts an engine that the ordinary user can use too. remove must follow.
func (w *world) newEngine(kind engineKind, blind bool) *engine {
	w.Helper()
	needRoot(w.T, "to start an engine")
	e := &engine{engineKind: kind, blind: blind}
	for _, program := range []string{e.unpacked() + "/usr/bin/" + e.name, "/usr/sbin/runc", "unshare"} {
		need(w.T, program)
	}
	var err error
	e.folder, err = os.MkdirTemp("/var/tmp", "paddock-engine-")
	w.must(err)
	client := fmt.Sprintf("#!/bin/sh\n%s\n%s\n", strings.Join(e.variables(), " "), e.client)
	w.must(cmp.Or(os.Chown(e.folder, 0, ordinaryID), os.Chmod(e.folder, 0o750), os.Mkdir(e.folder+"/bin", 0o755)))
	// By another process: one that we fork meanwhile would hold the file open, and it could not be run.
	write := exec.Command("install", "/dev/stdin", e.folder+"/bin/"+e.name)
	write.Stdin = strings.NewReader(client)
	w.must(write.Run())
	return e
}

func (e *engine) variables() []string {
	return []string{"UNPACKED=" + e.unpacked(), "FOLDER=" + e.folder, "CGROUP=" + filepath.Base(e.folder)}
}

func (e *engine) start(w *world) {
	w.Helper()
	_ = os.Remove(e.socket())
	e.daemon = exec.Command("unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child", "sh", "-ec", engineSurroundings+e.server)
	e.daemon.Env = append(e.variables(), "HOME="+e.folder, "SOCKET="+e.socket(), fmt.Sprint("BLIND=", e.blind),
		fmt.Sprintf("PATH=%s/usr/bin:%[1]s/usr/sbin:/usr/sbin:/usr/bin", e.unpacked()),
		// This keeps it from loading an AppArmor profile into the machine's kernel.
		"container=test")
	e.daemon.Dir, e.daemon.Stderr, e.daemon.SysProcAttr = "/", &e.log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	w.must(e.daemon.Start())
	w.eventually(func() bool {
		ask := exec.Command(e.folder+"/bin/"+e.name, "ps")
		ask.Env = append(e.env(), "HOME="+e.folder)
		return files.Exists(e.socket()) && ask.Run() == nil || !isAlive(e.daemon.Process.Pid)
	}, "the engine")
	if os.Chmod(e.socket(), 0o666) != nil || !isAlive(e.daemon.Process.Pid) {
		w.Fatalf("the engine did not start:\n%s", e.log.String())
	}
}

// kill is a power cut, but for the page cache.
func (e *engine) kill() {
	if e.daemon != nil {
		_ = e.daemon.Process.Kill()
		_ = e.daemon.Wait()
	}
}

func (e *engine) remove() {
	e.kill()
	for tries := 0; tries < 1000 && !removeCgroups(filepath.Base(e.folder)); tries++ {
		continue
	}
	_ = files.RemoveAll(e.folder)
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

// ownEngine starts an engine for one test.
func (w *world) ownEngine(kind engineKind, blind bool) *engine {
	w.Helper()
	e := w.newEngine(kind, blind)
	w.Cleanup(func() {
		if e.remove(); w.Failed() {
			w.Log("the engine:\n" + e.log.String())
		}
	})
	e.start(w)
	return e
}

func (w *world) useEngine(e *engine) {
	w.env = append(w.env, e.env()...)
	w.putOnPath(e.folder + "/bin")
}

// toolsImage imports as "tools" those of this machine's programs that the conformance suite runs.
const toolsImage = `
	PATH=/usr/bin:$PATH; mkdir -p image/usr/local/bin image/etc image/tmp; cd image
	programs=$(dpkg -L bash coreutils curl dash findutils grep make openssl sed | grep -E '^(/usr)?/bin/' | sed 's|^/bin|/usr/bin|'
		for program in sh git git-receive-pack git-upload-pack fallocate getent setsid python3; do command -v $program; readlink -f /usr/bin/$program; done)
	python=$(python3 -c 'import os; print(os.path.dirname(os.__file__))')
	others="$(ls /usr/lib/postgresql/*/bin/psql | tail -1) $(command -v probe) $NODE"
	libraries=$(ldd $programs $others $python/lib-dynload/* 2>/dev/null | sed -n 's|.*[ \t]\(/usr\)\?\(/lib[^ ]*\) (0x.*|/usr\2|p' | sort -u)
	tar -c --exclude __pycache__ --exclude test --exclude 'config-*' $programs $python /usr/lib/git-core/git /usr/lib/git-core/git-push /usr/share/git-core \
		/usr/lib/locale/C.utf8 /etc/ssl/certs/ca-certificates.crt 2>/dev/null | tar -x
	cp -L --parents $libraries .; cp -L $others usr/local/bin
	for name in bin lib lib64; do ln -s usr/$name $name; done
	chmod -R a+rX .; paddock image import . tools; cd ..; rm -r image`

const engineVariable = "PADDOCK_TEST_ENGINE"

func init() {
	kinds["docker"] = kind{
		slow: true, workspaces: []string{"copy"},
		share: func(t *testing.T) []string {
			need(t, "dpkg")
			need(t, "psql")
			w := ordinaryWorld(t)
			// PADDOCK_TEST_PODMAN=1 runs the whole suite there.
			e := w.newEngine(map[bool]engineKind{true: dockerd, false: podman}[os.Getenv("PADDOCK_TEST_PODMAN") == ""], true)
			atExit(e.remove)
			e.start(w)
			w.shareState("images")
			w.env = append(w.env, "NODE="+need(t, "node"))
			w.sh(toolsImage)
			return append(e.env(), engineVariable+"="+e.folder, "PADDOCK_IMAGE=tools")
		},
		enter: func(w *world) {
			w.shareState("images")
			w.shareState("cache")
			w.putOnPath(w.getenv(engineVariable) + "/bin")
			// The first run says that it loads the image, which is not what a test is about.
			if loaded := w.getenv(engineVariable) + "/loaded"; !files.Exists(loaded) {
				w.sh(`PADDOCK_HOME=~/first; export PADDOCK_HOME; mkdir -m 700 ~/first; ln -s ` + stateFolder + `/images ` + stateFolder + `/cache ~/first
					paddock run -- true; rm -r ~/first`)
				w.must(os.WriteFile(loaded, nil, 0o644))
			}
		},
		processes: func(w *world) (pids []int) {
			id := w.sh(`$PADDOCK_ENGINE inspect --format '{{.Id}}' paddock-$(ls ` + stateFolder + `/claims)`)
			lists, _ := filepath.Glob("/proc/[0-9]*/cgroup")
			for _, list := range lists {
				var pid int
				_, _ = fmt.Sscanf(list, "/proc/%d/", &pid)
				if cgroups, _ := os.ReadFile(list); strings.Contains(string(cgroups), id) && isAlive(pid) {
					pids = append(pids, pid)
				}
			}
			slices.SortFunc(pids, func(a, b int) int { return len(descendants(b)) - len(descendants(a)) })
			return pids
		},
		lacks: map[string]string{},
	}
}

func (w *world) getenv(name string) (value string) {
	for _, entry := range w.env {
		if rest, ok := strings.CutPrefix(entry, name+"="); ok {
			value = rest
		}
	}
	return value
}

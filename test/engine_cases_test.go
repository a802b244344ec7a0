package test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
)

// onDocker runs a test on the engine of the conformance suite.
func onDocker(t *testing.T, test func(w *world)) {
	t.Helper()
	runEach(t, dockerVariant, test)
}

var dockerVariant = []variant{{"docker", func(t *testing.T) *world { return ordinaryWorld(t).on("docker") }}}

// container is a part of what an engine says of one.
type container struct {
	Name   string
	Mounts []struct{ Type, Name string }
	Config struct {
		Env []string
	}
	HostConfig struct {
		Privileged, ReadonlyRootfs    bool
		NetworkMode                   string
		Binds                         []string
		Memory, MemorySwap, PidsLimit int64
		LogConfig                     struct{ Type string }
	}
}

// container gives that of the sandbox that runs.
func (w *world) container() container {
	w.Helper()
	var all []container
	w.must(json.Unmarshal([]byte(w.sh(`$PADDOCK_ENGINE inspect paddock-$(ls `+stateFolder+`/claims)`)), &all))
	return all[0]
}

func (w *world) engineLacks(c container) {
	w.Helper()
	r := w.try(`$PADDOCK_ENGINE ps --all --format '{{.Names}}'; $PADDOCK_ENGINE volume ls --quiet`).exits(0).lacks(strings.TrimPrefix(c.Name, "/"))
	for _, mount := range c.Mounts {
		r.lacks(mount.Name)
	}
	w.try(`ls ` + stateFolder + `/claims`).prints()
}

// wrapEngine puts a script before the engine's program. In it, $REAL is that.
func (w *world) wrapEngine(script string) {
	w.Helper()
	name := w.getenv("PADDOCK_ENGINE")
	w.write("../wrapped/"+name, fmt.Sprintf("#!/bin/sh\nREAL=%s\n%s\nexec $REAL \"$@\"\n", w.sh(`command -v `+name), script))
	w.sh(`chmod +x ~/wrapped/*`)
	w.putOnPath(w.home + "/wrapped")
}

func checkHardening(w *world) {
	const none = "0000000000000000"
	w.sh(`mkdir ~/shown; echo one > ~/shown/file; chmod 666 ~/shown/file`)
	_, resume := w.pause(`grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status | cut -f2; id -u; ls /sys/class/net | grep -cx eth0 || true
		grep -c '^[^ ]* / [^ ]* ro,' /proc/mounts; for file in ~/shown/file /etc/passwd $PADDOCK_NOTE; do test -r $file; test ! -w $file; done
		echo $((0x$(grep CapPrm /proc/1/status | cut -f2) >> 12 & 1))`, `echo two > work`, "--memory=128M", "--pids=40", "--cpus=2", "--strict", "--read=~/shown")
	c := w.container()
	h := c.HostConfig
	w.equal("the settings", fmt.Sprint(h.Privileged, h.ReadonlyRootfs, " ", h.NetworkMode, " ", h.LogConfig.Type, " ", h.Memory>>20, h.MemorySwap>>20, h.PidsLimit),
		"false true none none 192 192 200")
	for _, mount := range c.Mounts {
		w.equal("the type of a mount", mount.Type, "volume")
	}
	resume().prints(none, none, none, none, none, "1", "2", "61000", "0", "1", "0", "paused")
	w.paddock("diff").has("+two")
	w.paddock("receipt").has("says: NetworkMode none", "no bind mount", "the guest tells of Seccomp 2", "PidsLimit 200")
	w.engineLacks(c)
}

func TestAnEnginesContainerIsHardenedAndLeavesNothing(t *testing.T) { onDocker(t, checkHardening) }

func TestAContainerThatIsLessConfinedThanAskedRunsNothing(t *testing.T) {
	onDocker(t, func(w *world) {
		w.wrapEngine(`if [ $1 = run ]; then for arg; do shift; set -- "$@" "$arg"; [ "$arg" != --cap-drop=ALL ] || set -- "$@" $(cat ~/more); done; fi`)
		for more, fault := range map[string]string{"--cap-add=NET_RAW": "NET_RAW", "--volume=/opt:/mnt:ro": "bind mount at /mnt"} {
			w.write("../more", more)
			w.run(`echo RAN`).exits(125).says("not confined", fault).lacks("RAN")
		}
		w.write("../more", "")
		w.run(`echo RAN`).prints("RAN")
	})
}

func TestAnEngineWhoseKernelHasNoIPv6Serves(t *testing.T) {
	onDocker(t, func(w *world) {
		// The setting is then as missing as this one.
		w.wrapEngine(`for arg; do shift; case $arg in *disable_ipv6*) arg=--sysctl=net.ipv6.conf.none.disable_ipv6=0; touch ~/asked; esac; set -- "$@" "$arg"; done`)
		w.try(`paddock run -- echo RAN; test -e ~/asked`).prints("RAN")
	})
}

func TestALimitThatAnEngineDropsIsWatched(t *testing.T) {
	onDocker(t, func(w *world) {
		w.wrapEngine(`for arg; do shift; case $arg in --memory*) ;; *) set -- "$@" "$arg"; esac; done`)
		_, report := w.reported(`true`, "--memory=100M")
		w.equal("the grades", report.Grades["memory"]+" "+report.Grades["pids"]+" "+report.Grades["disk"], "watched enforced watched")
		w.struck(`probe hog 200 30`, "memory", "100M", 137)
		w.run(`echo RAN`, "--strict", "--memory=100M").exits(125).says("watched", "cgroup").lacks("RAN")
	})
}

func TestWhatAnEngineCannotHoldIsRefused(t *testing.T) {
	onDocker(t, func(w *world) {
		refused := func(script string, words ...string) {
			w.Helper()
			w.try(script + ` -- echo RAN`).exits(125).says(words...).lacks("RAN")
		}
		w.write("../nested.toml", "[process]\nnested_namespaces = true\n")
		refused(`paddock run --image host`, "needs --image")
		refused(`paddock run --workspace direct`, "--workspace copy")
		refused(`paddock run --policy ~/nested.toml`, "nested_namespaces")
		refused(`PADDOCK_ENGINE=lxc paddock run`, "docker or podman")
		refused(`DOCKER_HOST=unix://$HOME/nothing CONTAINER_HOST=unix://$HOME/nothing paddock run`, "did not start", w.home+"/nothing")
		// The project's program is never run, also when it is the only one.
		w.write("bin/"+w.getenv("PADDOCK_ENGINE"), "#!/bin/sh\ntouch ~/ran\n")
		w.sh(`chmod +x bin/*`)
		refused(`PATH=$PWD/bin:bin:`+binFolder+` paddock run`, "on PATH, outside the project")
		w.try(`PATH=$PWD/bin:bin:$PATH paddock run -- echo RAN; test ! -e ~/ran; ls ` + stateFolder + `/claims`).prints("RAN")
	})
}

func TestOnlyChangesComeBackFromAnEngine(t *testing.T) {
	onDocker(t, func(w *world) {
		w.sh(beforeEveryKind + "\nmkdir -p 'a,\"b' a a.b; touch a/gone a.b/gone; echo same > size; head -c 8M /dev/urandom > large; echo old > meanwhile")
		w.wrapEngine(`[ $1 != run ] || { $REAL "$@" | tee ~/stream; exit; }`)
		// The file keeps its size and its time.
		inside := w.run(everyKindOfChange + "\nrm -r a a.b/gone; cp -p size /tmp; echo next > size; touch -r /tmp/size size\n" + describeTree).exits(0).output()
		w.try(`test $(wc -c < ~/stream) -lt 4000000`).exits(0)
		w.paddock("apply", "--held").exits(0)
		w.equal("the project", w.tree(), inside)

		w.project += `/a,"b`
		w.sh(`echo old > theirs`)
		_, resume := w.pause(`echo new > ours`, ``)
		w.sh(`echo host > theirs`)
		resume().exits(0)
		w.paddock("diff", "--name-status").prints("A\tours")
	})
}

func TestRootInAnEnginesContainerOwnsAThrowawaySystem(t *testing.T) {
	onDocker(t, func(w *world) {
		w.run(`id -u; grep CapEff /proc/self/status | cut -f2; echo new > /usr/bin/added; echo more >> /etc/passwd; test ! -L /etc/passwd
			echo mine > work; chown 5:5 work; ! ls /proc/1/fd/ 2>/dev/null | xargs -I@ readlink /proc/1/fd/@ | grep . ; ! probe trace 1; ! probe call mount`, "--root").
			prints("0", "00000000000000fb")
		w.paddock("diff", "--name-status").prints("A\twork")
		w.run(`test ! -e /usr/bin/added`, "--root").exits(0)
		w.run(`mkdir /new; for i in $(seq 60); do head -c 1M /dev/zero > /new/$i; done; sleep 30`, "--root", "--disk=10M").exits(137).says("disk limit")

		// The changes come back whatever it has done to Paddock's own files.
		p, _ := w.pause(`echo saved > work; rm -rf /run/paddock/own/* /run/paddock/paddock`, ``, "--root")
		w.must(p.Process.Kill())
		p.wait()
		w.paddock("diff").has("+saved")
	})
}

func TestProcess1OnAnEngineOutlastsAForkBomb(t *testing.T) {
	onDocker(t, func(w *world) {
		// While no process is to be had, all of them exec at once, and each of those takes a thread of process 1.
		w.run(`python3 -c '
import os
gate, opener = os.pipe()
count = 0
try:
    while count < 400:
        if os.fork() == 0:
            os.close(opener); os.read(gate, 1); os.execv("/bin/sleep", ["sleep", "1"])
        count += 1
except OSError: pass
os.close(opener)
print(count, sum(os.wait()[1] for _ in range(count)))' | (read count failures; test $count -gt 130; test $count -le 150; echo $failures)`,
			"--pids=150", "--deny-command=sleep 2").prints("0").says("process limit of 150").lacks("bring back")
		w.run(`for i in $(seq 60); do probe hog 4 30 & done; wait`, "--memory=100M").exits(137).says("memory limit").lacks("bring back")
	})
}

func checkWorkOutlivesKills(w *world) {
	w.repo()
	const work = `echo saved > work; rm a.txt; mv src lib`
	cameBack := func(c container) {
		w.Helper()
		w.paddock("diff", "--name-status").prints("D\ta.txt", "A\tlib/main.c", "D\tsrc/main.c", "A\twork")
		w.engineLacks(c)
	}
	p, _ := w.pause(work, ``)
	c := w.container()
	w.must(p.Process.Kill())
	p.wait()
	// The next command is another build of Paddock, and is pointed at no engine.
	w.try(`cp "$(command -v paddock)" ~/upgraded; echo >> ~/upgraded; DOCKER_HOST=unix://$HOME/nothing CONTAINER_HOST=unix://$HOME/nothing ~/upgraded ls`).
		exits(0).says("its changes are kept")
	cameBack(c)

	p, _ = w.pause(work, ``)
	c = w.container()
	w.sh(`$PADDOCK_ENGINE kill ` + strings.TrimPrefix(c.Name, "/"))
	p.wait().exits(125).says("bring back")
	cameBack(c)
}

func TestWorkOnAnEngineOutlivesPaddockAndProcess1(t *testing.T) { onDocker(t, checkWorkOutlivesKills) }

// relay passes TCP connections on to a socket, until cut is called.
func (w *world) relay(address, socket string) (cut func()) {
	listener, err := net.Listen("tcp", address)
	w.must(err)
	var mutex sync.Mutex
	open := []io.Closer{listener}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("unix", socket)
			if err != nil {
				return
			}
			mutex.Lock()
			open = append(open, near, far)
			mutex.Unlock()
			for _, ends := range [][2]net.Conn{{near, far}, {far, near}} {
				go func() {
					_, _ = io.Copy(ends[0], ends[1])
					_ = ends[0].(halfCloser).CloseWrite()
				}()
			}
		}
	}()
	cut = func() {
		mutex.Lock()
		defer mutex.Unlock()
		for _, closer := range open {
			_ = closer.Close()
		}
	}
	w.Cleanup(cut)
	return cut
}

func TestARemoteEngineWorksAndKeepsTheWorkWhileItIsOutOfReach(t *testing.T) {
	runEachInLab(t, dockerVariant, func(l *lab) {
		const address = "127.0.0.1:2375"
		socket := l.getenv(engineVariable) + "/socket"
		cut := l.relay(address, socket)
		l.env = append(l.env, "DOCKER_HOST=tcp://"+address, "CONTAINER_HOST=tcp://"+address)
		l.repo()
		// The engine has neither the project nor the lab's network.
		l.try(`paddock run -- true; $PADDOCK_ENGINE run --rm --network none --mount "type=bind,source=$PWD,target=/mnt" ` +
			`$($PADDOCK_ENGINE images --quiet localhost/paddock | head -1) /bin/true`).fails().says(l.project)
		l.web("", nil)
		l.curl(`cat a.txt; fetch https://ok.test/; fetch https://no.test/`, "--allow=ok.test").prints("one", "hello from ok.test/", "failed")

		p, _ := l.pause(`echo saved > work; `+writeLogin("new"), ``, asClaude)
		c := l.container()
		cut()
		p.wait().exits(125).says("has not come back", "it is safe")
		l.paddock("ls").says("has not come back").has("ended (error)")
		l.paddock("diff").fails().says("has not come back")
		l.relay(address, socket)
		l.paddock("diff").has("+saved")
		l.engineLacks(c)
		l.run(showLogin, asClaude).prints(`"new"`)
	})
}

// busyboxImage has files at the project's path, and settings that no container may get.
const busyboxImage = `
	mkdir -p ~/image/bin ~/image$PWD; cp "$(command -v busybox)" ~/image/bin; echo image > ~/image$PWD/of-the-image
	for applet in $(busybox --list | grep -vx busybox); do ln -s busybox ~/image/bin/$applet; done
	tar -C ~/image -c . | $PADDOCK_ENGINE import --change 'VOLUME /data' --change 'USER 7' --change 'ENTRYPOINT ["/bin/false"]' - localhost/small
	$PADDOCK_ENGINE save localhost/small | paddock image import - small; $PADDOCK_ENGINE rmi localhost/small`

func TestEachEngineLoadsAnImageOnceAndKeepsWorkOverARestart(t *testing.T) {
	slow(t)
	need(t, "busybox")
	t.Parallel()
	for _, kind := range []engineKind{dockerd, podman} {
		t.Run(kind.name, func(t *testing.T) {
			w := ordinaryWorld(t)
			e := w.ownEngine(kind, true)
			w.useEngine(e)
			w.sh(busyboxImage)
			w.env = append(w.env, "PADDOCK_ISOLATION=docker", "PADDOCK_IMAGE=small")
			var said []string
			for _, p := range []*process{w.background(`ls`), w.background(`ls`)} {
				said = append(said, p.wait().prints().stderr)
			}
			w.equal("the runs that loaded it", len(slices.DeleteFunc(said, func(s string) bool { return !strings.Contains(s, "loading the image") })), 1)
			checkHardening(w)
			checkWorkOutlivesKills(w)

			p, _ := w.pause(`echo saved > work`, ``)
			c := w.container()
			e.kill()
			p.wait().exits(125).says("it is safe")
			e.start(w)
			w.paddock("diff").has("+saved")
			w.engineLacks(c)

			w.try(`$PADDOCK_ENGINE image prune --all --force --filter label=paddock >/dev/null; $PADDOCK_ENGINE images --quiet; $PADDOCK_ENGINE volume ls --quiet`).prints()
			w.run(`echo again`).prints("again").says("loading the image")
		})
	}
}

package test

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Each of run, apply, undo, pull and serve is killed this many times as root, and as often as an ordinary user.
const kills = 20

// killer picks the moments. They are seeded shares of the time that the work takes, so they cover it on a machine of any speed.
type killer struct {
	*world
	random *rand.Rand
	span   time.Duration
	// early counts the kills that came before the work was done.
	early int
}

func newKiller(w *world) *killer {
	k := &killer{world: w, random: rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(w.Name()))), 0))}
	w.Cleanup(func() {
		if !w.Failed() && k.early == 0 {
			w.Error("no kill came in time")
		}
	})
	return k
}

// measure does the work undisturbed.
func (k *killer) measure(work func()) {
	began := time.Now()
	work()
	k.span = time.Since(began)
}

// strike kills one process alone, and sees all that it started end.
func (k *killer) strike(p *process, isDone func() bool) result {
	k.Helper()
	time.Sleep(time.Duration(k.random.Float64() * float64(k.span)))
	if isDone() {
		k.span = k.span * 4 / 5
	} else {
		k.early++
	}
	// Stopped, it starts nothing between the look and the kill.
	_ = p.Process.Signal(syscall.SIGSTOP)
	family := descendants(p.Process.Pid)
	_ = p.Process.Kill()
	r := p.wait()
	k.eventually(func() bool { return !slices.ContainsFunc(family, isAlive) }, "all its processes to end")
	return r
}

func (k *killer) kill(args ...string) result {
	k.Helper()
	p := k.start(args...)
	return k.strike(p, func() bool { return !isAlive(p.Process.Pid) })
}

// settle has the next command clear up, and checks that it has.
func (w *world) settle() {
	w.Helper()
	w.try(`cd ` + stateFolder + `; ids=$(ls claims); cd "$OLDPWD"; paddock ls > /dev/null; cd "$OLDPWD"
		ls claims; find sandboxes -maxdepth 2 -name scratch -o -name journal.json
		for id in $ids; do find /sys/fs/cgroup -maxdepth 6 -name "paddock-*$id*" 2>/dev/null || true; done`).prints()
}

func TestARunThatIsKilledAtRandomLosesNoWork(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		before, k := w.tree(), newKiller(w)
		args := runArgs(`for i in 1 2 3 4 5 6; do echo $i > made-$i; echo made-$i; done; git add -A; git commit -qm guest; echo 1 commit`, nil)
		k.measure(func() { w.paddock(args...).exits(0) })
		w.paddock("discard").exits(0)
		for range kills {
			w.paddock("gc", "--all").exits(0)
			done := k.kill(args...).stdout
			w.settle()
			w.equal("the project", w.tree(), before)
			left := w.list()
			w.equal("whether work is told of, and no sandbox", done != "" && len(left) == 0, false)
			for _, sandbox := range left {
				verified := w.paddock("verify", sandbox.ID)
				verified.check(verified.status == 0 || verified.status == 4, "want a record that is whole, or incomplete")
				if sandbox.Changes.Added > 0 || done != "" {
					w.paddock("diff", sandbox.ID).exits(0).has(strings.Split(done, "\n")...)
					w.paddock("discard", sandbox.ID).exits(0)
				}
			}
		}
	})
}

func TestAnApplyOrUndoThatIsKilledAtRandomIsAllOrNothing(t *testing.T) {
	eachUser(t, func(w *world) {
		w.sh(beforeEveryKind + "\ngit init -q; git add -A; git commit -qm first")
		const describe = describeTree + "\ngit log --format=%s; git ls-files --stage"
		before := w.sh(describe)
		after := w.run(everyKindOfChange + "\ngit add -A; git commit -qm second\n" + describe).exits(0).output()
		steps := []struct {
			*killer
			command, from, to string
		}{{newKiller(w), "apply", before, after}, {newKiller(w), "undo", after, before}}
		// The first apply scans, and later ones do not.
		for round := -2; round < kills; round++ {
			for _, step := range steps {
				if round < 0 {
					step.measure(func() { w.paddock(step.command).exits(0) })
					continue
				}
				step.kill(step.command)
				if w.settle(); w.sh(describe) == step.from {
					w.paddock(step.command).exits(0)
				}
				w.equal("the project after "+step.command, w.sh(describe), step.to)
			}
		}
		w.try(`git fsck --no-dangling; find . -name '*.lock' -o -name '.paddock-*'`).prints()
		w.paddock("verify").exits(0)
	})
}

func TestAPullThatIsKilledAtRandomLeavesAWholeImageOrNone(t *testing.T) {
	inLab(t, func(l *lab) {
		const name = "images.test/team/small:1"
		l.registry(nil)
		l.push("1", makeImage("", nil, tarOf(member{name: "first", contents: "one\n"}), l.busybox(), tarOf(member{name: "last", contents: "two\n"})))
		l.logIn(registryLogin, "images.test")
		l.importSmall("other", nil)
		k := newKiller(l.world)
		k.measure(func() { l.paddock("image", "pull", name).exits(0) })
		for range kills {
			l.sh(`paddock image rm ` + name + `; paddock gc --all`)
			l.equal("the layers", l.storedLayers(), 1)
			k.kill("image", "pull", name)
			if !strings.Contains(l.paddock("image", "ls").exits(0).stdout, name) {
				l.paddock("image", "pull", name).exits(0)
			}
			l.run(`cat /first /last`, "--image", name).prints("one", "two")
		}
		l.run(`echo whole`, "--image", "other").prints("whole")
	})
}

// attempt is call for a server that may die. It reports whether the server has said that it did it.
func (s *served) attempt(route, body string) bool {
	method, path, _ := strings.Cut(route, " ")
	request, _ := http.NewRequest(method, s.url+path, strings.NewReader(body))
	request.Header.Set("X-API-Key", s.key)
	response, err := s.web.Do(request)
	return err == nil && response.Body.Close() == nil && response.StatusCode < 300
}

func TestAServerThatIsKilledAtRandomKeepsWhatItHasSaidItKeeps(t *testing.T) {
	eachUser(t, func(w *world) {
		w.importSmall("small", nil)
		w.env = append(w.env, "PADDOCK_API_KEY=e2b_0123")
		s, k := w.serve("--pool", "1"), newKiller(w)
		for round := -1; round < kills; round++ {
			b, word := s.create([]string{"host", "small"}[round&1]), fmt.Sprint("taken", round)
			b.exec("echo " + word + " > file").exits(0)
			var isTaken, isPaused bool
			done := make(chan bool, 1)
			work := func() {
				isTaken = b.attempt("POST /sandboxes/"+b.id+"/snapshots", `{"name":"`+word+`"}`)
				isPaused = b.attempt("POST /sandboxes/"+b.id+"/pause", `{"memory":false}`)
				done <- b.attempt("POST /v2/sandboxes", `{"templateID":"`+word+`"}`)
			}
			if round < 0 {
				k.measure(work)
				continue
			}
			go work()
			k.strike(s.process, func() bool { return len(done) > 0 })
			<-done
			w.settle()

			// What it has not answered for may be missing, but not damaged.
			s = w.serve("--pool", "1")
			if b.served = s; isPaused || s.call("GET /sandboxes/"+b.id).StatusCode != http.StatusNotFound {
				s.call("POST /v2/sandboxes/" + b.id + "/connect").is(201)
				b.exec("cat file").prints(word)
			}
			var listed []struct{ Names []string }
			w.must(json.Unmarshal([]byte(s.call("GET /snapshots").is(200).body), &listed))
			if isTaken || strings.Contains(fmt.Sprint(listed), word+":") {
				s.create(word).exec("cat file").prints(word)
			}
		}
	})
}

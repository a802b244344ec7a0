package test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"
)

// eachSystem runs a test on the host's toolchains, whose files the guest packs, and on an image, whose files the host does.
func eachSystem(t *testing.T, test func(w *world, template string)) {
	eachUser(t, func(w *world) {
		w.importSmall("small", nil)
		w.env = append(w.env, "PADDOCK_API_KEY=e2b_0123")
		test(w, "host")
		test(w, "small")
	})
}

func TestEveryWriteThatSucceedsDuringAPauseIsKept(t *testing.T) {
	eachSystem(t, func(w *world, template string) {
		s := w.serve()
		defer s.stop()
		b := s.create(template)
		b.exec("head -c 40000000 /dev/zero > z").exits(0)
		var pausing sync.WaitGroup
		written := []string{}
		for i := 0; b.daemon("POST", fmt.Sprint("/files?path=", i), "").StatusCode == http.StatusOK; i++ {
			if written = append(written, fmt.Sprint(i)); i == 0 {
				pausing.Go(func() { s.call("POST /sandboxes/"+b.id+"/pause", `{"memory":false}`) })
			}
		}
		pausing.Wait()
		s.call("POST /v2/sandboxes/" + b.id + "/connect").is(201)
		b.exec("ls " + strings.Join(written, " ")).exits(0)
	})
}

func TestAfterAPauseOrSnapshotThatFailsTheCommandsGoOn(t *testing.T) {
	eachSystem(t, func(w *world, template string) {
		first := w.serve()
		defer first.stop()
		s := first.addKey(template, "--host", "--image", "small", "--storage", "2M")
		b := s.create(template)
		b.exec("head -c 9000000 /dev/urandom > big; while sleep 0.02; do touch alive; done > /dev/null 2>&1 &").exits(0)
		for _, route := range []string{"/pause", "/snapshots", "/fork"} {
			s.call("POST /sandboxes/" + b.id + route).is(507)
			b.exec("rm -f alive; until test -e alive; do sleep 0.02; done").exits(0)
		}
		w.equal("what is charged", first.metric(`paddock_stored_bytes{key="`+template+`"}`), "0")
	})
}

func TestASandboxPausesAtAShortTimeLimitAndWakesAgain(t *testing.T) {
	slow(t)
	eachUser(t, func(w *world) {
		s := w.serve("--timeout", "20s", "--pool", "0")
		b := s.create("base", `"autoPause":true`, `"autoResume":{"enabled":true}`)
		b.exec("head -c 100000000 /dev/zero > big; echo kept > file").exits(0)
		w.eventually(func() bool { return s.call("GET /sandboxes/"+b.id).is(200).field("state") == "paused" }, "the pause")
		b.exec("cat file").prints("kept")
	})
}

func TestAKernelThatIsBusyAtAPauseKeepsItsState(t *testing.T) {
	eachUser(t, func(w *world) {
		s := w.serve()
		b := s.create("base")
		const slowToStop = `x=kept; sh -c 'trap \"\" INT; touch begun; until test -e go; do sleep 0.05; done'`
		busy := b.request("POST", "/execute", strings.NewReader(`{"language":"bash","code":"`+slowToStop+`"}`), b.headers("E2b-Sandbox-Port", "49999")...)
		defer busy.Body.Close()
		b.exec("until test -e begun; do sleep 0.02; done").exits(0)
		s.call("POST /sandboxes/" + b.id + "/pause").is(204)
		// Longer than a kernel has to answer an interrupt.
		time.Sleep(7 * time.Second)
		s.call("POST /v2/sandboxes/" + b.id + "/connect").is(201)
		b.daemon("POST", "/files?path=go", "").is(200)
		b.daemon("POST", "/execute", `{"language":"bash","code":"echo $x"}`, "E2b-Sandbox-Port", "49999").is(200, "kept")
	})
}

func TestOddFilesAndAStaleLockDoNotKeepASandboxFromResuming(t *testing.T) {
	eachSystem(t, func(w *world, template string) {
		s := w.serve("--pool", "0")
		defer s.stop()
		made := s.call("POST /v3/templates", `{"name":"locking-`+template+`"}`).is(202)
		path := "/templates/" + made.field("templateID") + "/builds/" + made.field("buildID")
		s.call("POST /v2"+path, `{"fromTemplate":"`+template+`","steps":[{"type":"RUN","args":["echo built > file"]}],
			"startCmd":"mkdir lock && touch /dev/shm/ready && sleep 170","readyCmd":"test -e /dev/shm/ready"}`).is(202)
		w.eventually(func() bool { return s.call("GET "+path+"/status").field("status") == "ready" }, "the build")
		b := s.create("locking-" + template)
		b.exec("ln -s ../../../../x link; touch .wh.file").exits(0)
		s.call("POST /sandboxes/"+b.id+"/pause", `{"memory":false}`).is(204)
		s.call("POST /v2/sandboxes/" + b.id + "/connect").is(201)
		b.exec("cat file; readlink link").prints("built", "../../../../x")
	})
}

package test

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
)

func TestBadRequestsAreRefusedWithTheirCause(t *testing.T) {
	eachUser(t, func(w *world) {
		s := w.serve("--disk", "50M")
		with := func(member string) string { return `{"templateID":"base",` + member + "}" }
		for _, c := range []struct {
			body   string
			status int
			says   string
		}{
			{"", 400, "templateID is missing"}, {"{", 400, "not the JSON"}, {"[]", 400, "JSON object"}, {with(`"timeout":"soon"`), 400, "timeout"},
			{with(`"timeout":-1`), 400, "from 0"}, {with(`"timeout":9223372036854775807`), 400, "time limit"}, {with(`"memoryMB":-5`), 400, "memoryMB"},
			{with(`"envVars":{"A=B":""}`), 400, "A=B"}, {with(`"metadata":{"a":"` + strings.Repeat("a", 70_000) + `"}`), 400, "64KiB"},
			{with(`"mcp":` + strings.Repeat("[", 100_000)), 400, "32 deep"}, {with(`"x":"` + strings.Repeat("a", 1<<20) + `"`), 413, "1MiB"},
			{with(`"network":{"allowOut":["http://a.test"]}`), 400, "allowOut"}, {with(`"network":{"maskRequestHost":"a\r\nb: c"}`), 400, "maskRequestHost"},
			{with(`"network":{"rules":{"a.test":[]}}`), 501, "does not support"}, {`{"templateID":"../../keys/first"}`, 404, "not found"},
		} {
			s.call("POST /v2/sandboxes", c.body).is(c.status, c.says)
		}
		w.equal("the sandboxes", s.call("GET /v2/sandboxes").body, "[]\n")
		s.call("POST /v2/sandboxes", "\ufeff{\r\n\"templateID\": \"Base\"\r\n}\r\n").is(201)
		for route, status := range map[string]int{
			"GET /v2/sandboxes?limit=0": 400, "GET /v2/sandboxes?nextToken=x": 400, "GET /v2/sandboxes?state=gone": 400, "GET /teams": 501,
			"GET /paddock/v1/sandboxes/..%2F..%2F..%2Fkeys%2Ffirst": 404, "POST /v3/templates": 400,
		} {
			s.call(route).is(status, `"message"`)
		}
		again := func() string {
			return s.send("POST", "/v2/sandboxes", with(`"timeout":100`), "X-API-Key", s.key, "Idempotency-Key", "one").is(201).field("sandboxID")
		}
		w.equal("the sandbox of a request that is sent again", again(), again())

		b := s.create("base")
		b.daemon("POST", "/files?path=file", "old").is(200)
		b.daemon("POST", "/files?path=file", string(gzipOf(make([]byte, 30<<20))), "Content-Encoding", "gzip").is(413, "20MiB")
		b.daemon("POST", "/files?path=file", string(gzipOf([]byte("new"))[:15]), "Content-Encoding", "gzip").is(400, "cut short")
		b.daemon("POST", "/files", "--x\r\nContent-Disposition: form-data; name=file; filename=file\r\n\r\nnew", "Content-Type", "multipart/form-data; boundary=x").is(400, "cut short")
		cut := b.dial("POST /files?path=file", 1000, "new")
		w.must(cut.(*net.TCPConn).CloseWrite())
		_, _ = io.Copy(io.Discard, cut)
		b.daemon("GET", "/files?path=file", "").is(200, "old")
		// It is refused before it is sent.
		status := make([]byte, len("HTTP/1.1 413"))
		_, err := io.ReadFull(b.dial("POST /files?path=file", 1<<40, ""), status)
		w.must(err)
		w.equal("the status", string(status), "HTTP/1.1 413")

		// Paths are the sandbox's own, also through links, and a pipe holds nothing up.
		w.sh("echo PLANTED > ~/private")
		b.exec("ln -s " + w.home + "/private link; mkfifo pipe").exits(0)
		for path, status := range map[string]int{"link": 404, "../../.." + w.home + "/private": 404, "/proc/1/environ": 403, "pipe": 400, "/dev/zero": 400, "a%00b": 400} {
			b.daemon("GET", "/files?path="+path, "").is(status).lacks("PLANTED")
		}
		b.daemon("POST", "/filesystem.Filesystem/Stat", `{"path":1}`, "Content-Type", "application/json").is(400, "invalid_argument")
		b.daemon("POST", "/files?path=page.html", "<script>").is(200)
		w.equal("what a browser may do with a file", b.daemon("GET", "/files?path=page.html", "").Header.Get("Content-Security-Policy"), "sandbox")
	})
}

// dial sends the start of a request to a sandbox's daemon, and reads nothing.
func (b box) dial(route string, length int64, body string) net.Conn {
	b.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(b.url, "http://"))
	b.must(err)
	b.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: x\r\nE2b-Sandbox-Id: %s\r\nX-Access-Token: %s\r\nContent-Length: %d\r\n\r\n%s", route, b.id, b.token, length, body)
	b.must(err)
	return conn
}

func TestAGreedyWorkloadHarmsNeitherItsControlNorOthers(t *testing.T) {
	eachUser(t, func(w *world) {
		s := w.serve("--memory", "100M", "--cpus", "0.5", "--disk", "50M")
		greedy, other := s.create("base"), s.create("base")
		greedy.exec(`python3 -c 'import time; hoard = b"1" * 400_000_000; time.sleep(170)'; echo survived`).exits(137)
		greedy.begin("for i in 1 2 3 4 5 6 7 8; do timeout 170 sh -c 'while :; do :; done' & done; wait")
		for _, b := range []box{greedy, other} {
			b.daemon("POST", "/files?path=file", "still here").is(200)
			b.exec("cat file").prints("still here")
		}
		s.call("GET /paddock/v1/sandboxes/"+greedy.id+"/record").is(200, "ended a process")
		s.call("DELETE /sandboxes/" + greedy.id).is(204)

		// A sandbox whose watcher has gone to sleep is watched again with its next command.
		filling := s.create("base")
		filling.exec("true").exits(0)
		other.exec("sleep 0.3").exits(0)
		filling.exec("(sleep 0.5; for i in 1 2 3; do head -c 30000000 /dev/zero > $i; done; sleep 170) > /dev/null 2>&1 &").exits(0)
		w.eventually(func() bool {
			return strings.Contains(s.call("GET /paddock/v1/sandboxes/"+filling.id).body, `"cause":"disk"`)
		}, "the disk limit")
		other.exec("echo fine").prints("fine")
	})
}

func TestAClientThatStopsReadingHoldsUpOnlyItsOwnCommand(t *testing.T) {
	eachUser(t, func(w *world) {
		s := w.serve()
		b := s.create("base")
		b.exec("head -c 50000000 /dev/zero > big").exits(0)
		b.dial("GET /files?path=big", 0, "")
		unread, abandoned := b.begin("touch begun; cat big; touch finished"), b.begin("cat big big big")
		b.exec("until test -e begun; do sleep 0.02; done; sleep 1; test ! -e finished").exits(0)
		s.create("base").exec("echo fine").prints("fine")
		w.equal("what waited", len(b.finish(unread).exits(0).stdout), 50_000_000)
		s.call("DELETE /sandboxes/" + b.id).is(204)
		// The stream is broken off, and does not pass for complete.
		_, err := io.Copy(io.Discard, abandoned.Body)
		w.equal("how the stream ended", err != nil, true)
		w.equal("the drain", strings.Contains(s.stop().exits(0).stderr, `"msg":"draining"`), true)
	})
}

func TestABuildCannotHarmTheServer(t *testing.T) {
	eachUser(t, func(w *world) {
		s := w.serve()
		made := s.call("POST /v3/templates", `{"name":"doubling"}`).is(202)
		path := "/templates/doubling/builds/" + made.field("buildID")
		// Bounded by itself: unchecked, it would end at 64 MiB.
		s.call("POST /v2"+path, `{"fromTemplate":"base","steps":[{"type":"ENV","args":["A","x"`+strings.Repeat(`,"A","$A$A"`, 26)+`]}]}`).is(202)
		w.eventually(func() bool { return s.call("GET "+path+"/status").field("status") == "error" }, "the build to fail")
		s.call("GET "+path+"/status").is(200, "128KiB")

		s.build("deleted", "base", "sleep 0.5")
		id := s.call("GET /templates/aliases/deleted").is(200).field("templateID")
		s.call("DELETE /templates/deleted").is(204)
		s.call("POST /v3/templates", `{"name":"`+id+`"}`).is(400, "form of an id")
		w.eventually(func() bool { return strings.Count(s.process.stderr.String(), "build ended") == 2 }, "the build to end")
		w.equal("what is charged", s.metric(`paddock_stored_bytes{key="first"}`), "0")
	})
}

func TestWithoutACgroupMemoryThatKeepsComingBackEndsTheSandbox(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t)
	s := w.serve("--memory", "32M", "--read", binFolder)
	b := s.create("base")
	if !strings.Contains(s.call("GET /paddock/v1/sandboxes/"+b.id+"/record").body, `"name":"memory","grade":"watched"`) {
		lacking(t, "needs a user without a cgroup")
	}
	b.begin("for worker in $(seq 12); do (for life in $(seq 500); do probe hog 48 5 || true; done) & done; wait")
	w.eventually(func() bool {
		return strings.Contains(s.call("GET /paddock/v1/sandboxes/"+b.id).body, `"cause":"memory"`)
	}, "the memory limit")
}

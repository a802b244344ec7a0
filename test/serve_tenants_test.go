package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestTheFirstKeyIsShownOnceAndStoredAsAHash(t *testing.T) {
	eachUser(t, func(w *world) {
		// A server that cannot work says so, and uses up no key.
		for flag, says := range map[string]string{
			"--read=/nothing": "does not exist", "--secret=UNSET=a.test": "UNSET", "--image=nothing": "no image", "--domain=https://a.test": "write a name", "--pool=-1": "--pool is",
		} {
			w.paddock("serve", "--listen", "127.0.0.1:0", flag).exits(1).says(says)
		}
		s := w.serve()
		w.paddock("exec", s.create("base").id, "sh", "-c", "whoami; pwd").prints("user", "/home/user")
		s.as("").call("GET /v2/sandboxes").is(401, "E2B_API_KEY")
		s.as(s.key + "0").call("GET /v2/sandboxes").is(401)
		w.paddock("serve", "--listen", "127.0.0.1:0").exits(1).says("another `paddock serve`")
		s.stop().exits(0).check(!strings.Contains(s.process.stderr.String(), s.key), "the key is in the log")
		w.try("grep -r " + s.key + " ~").exits(1)

		again := w.serve()
		w.equal("the key that is printed", again.key, "")
		again.as(s.key).call("GET /v2/sandboxes").is(200)
		rotated := w.paddock("key", "rotate", "first").exits(0).output()
		again.as(s.key).call("GET /v2/sandboxes").is(401)
		again.as(rotated).call("GET /v2/sandboxes").is(200)
		again.stop()

		w.env = append(w.env, "PADDOCK_API_KEY=e2b_0123")
		given := w.serve("--env", "PADDOCK_API_KEY")
		given.create("base").exec("env; cat /proc/[2-9]*/environ || true").exits(0).lacks("e2b_0123")
		given.as(rotated).call("GET /v2/sandboxes").is(401)
	})
}

func TestNoTenantSeesOrReachesAnothers(t *testing.T) {
	eachUser(t, func(w *world) {
		w.importSmall("base", nil)
		s := w.serve("--approval-timeout", "2m", "--ask-command", "id")
		theirs := s.create("base")
		theirs.exec("echo theirs > file").exits(0)
		snapshot := s.call("POST /sandboxes/"+theirs.id+"/snapshots", `{"name":"kept"}`).is(201).field("snapshotID")
		theirs.begin("/bin/id")
		request := s.awaitRequest()
		images := w.paddock("image", "ls", "--json").exits(0).stdout
		pin := strings.Split(images[strings.Index(images, "paddock-serve/"):], `"`)

		other := s.addKey("other", "--image", "*", "--approves")
		for _, route := range []string{
			"GET /sandboxes/ID", "POST /v2/sandboxes/ID/connect", "POST /sandboxes/ID/timeout", "POST /sandboxes/ID/pause", "POST /sandboxes/ID/fork",
			"POST /sandboxes/ID/snapshots", "PUT /sandboxes/ID/network", "GET /sandboxes/ID/metrics", "PUT /sandboxes/ID/paused-retention", "DELETE /sandboxes/ID",
			"GET /paddock/v1/sandboxes/ID", "GET /paddock/v1/sandboxes/ID/record", "GET /paddock/v1/sandboxes/ID/receipt", "GET /paddock/v1/sandboxes/ID/changes",
			"POST /paddock/v1/requests/" + request, "GET /templates/aliases/kept", "GET /v2/templates/kept", "GET /templates/kept/tags", "DELETE /templates/" + snapshot,
		} {
			other.call(strings.Replace(route, "ID", theirs.id, 1), `{"timeout":1,"answer":"once"}`).is(404, "was not found")
		}
		for _, list := range []string{"/v2/sandboxes", "/snapshots", "/v2/templates", "/paddock/v1/requests"} {
			w.equal(list, other.call("GET "+list).is(200).body, "[]\n")
		}
		// By the snapshot's name, its image's name, and its image's id.
		for _, template := range []string{snapshot, pin[0], pin[4], pin[4][7:19]} {
			other.call("POST /v2/sandboxes", `{"templateID":"`+template+`"}`).is(404)
		}
		other.call("GET /metrics").is(403)
		own := other.create("base")
		own.exec("ls; echo own > file").prints()
		other.call("GET /paddock/v1/sandboxes/" + own.id + "/record?run=" + strings.Split(request, "-")[0]).is(404)
		own.daemon("GET", "/files?path=file", "").is(200, "own")
		own.id = theirs.id
		own.daemon("GET", "/files?path=file", "", "X-API-Key", other.key).is(401)
		own.daemon("GET", "/contexts", "", "E2b-Sandbox-Port", "49999", "E2b-Traffic-Access-Token", own.trafficToken).is(401)
		theirs.daemon("GET", "/files?path=file", "").is(200, "theirs")
		s.create(snapshot).exec("cat file").prints("theirs")
	})
}

func TestAKeyGetsOnlyWhatTheOperatorGrants(t *testing.T) {
	inLab(t, func(l *lab) {
		l.web("", nil)
		l.importSmall("small", nil)
		s := l.serve("--allow", "first.test")
		policy := strings.TrimPrefix(l.policy("\ufeff[network]\r\nallow = [\"ok.test\"]\r\n[limits]\r\nmemory = \"200M\"\r\n"), "--policy=")
		guest := s.addKey("Guest", "--policy", policy)
		for _, template := range []string{"base", "host", "small", "code-interpreter-v1"} {
			guest.call("POST /v2/sandboxes", `{"templateID":"`+template+`"}`).is(404)
		}
		l.paddock("key", "set", "guest", "--host").exits(0)
		l.paddock("key", "set", "guest", "--image", "sm*").exits(0)
		guest.create("small").exec("ls /bin/busybox").exits(0)
		const fetch = `for host in ok first; do curl -fs http://$host.test/ || true; done`
		guest.create("base").exec(fetch).prints("hello from ok.test/")
		s.create("base").exec(fetch).prints("hello from first.test/")
		guest.call("POST /v2/sandboxes", `{"templateID":"base","memoryMB":201}`).is(403, "can have 200")
		guest.call("POST /v2/sandboxes", `{"templateID":"base","network":{"allowOut":["first.test"]}}`).is(403, "first.test")
		l.paddock("key", "ls", "--json").has(`"name":"Guest"`, `"host":true`).lacks("hash")

		// A mistake in its policy shuts it, and no other.
		l.sh("echo 'netting = 1' > " + policy)
		l.eventually(func() bool {
			return guest.call("POST /v2/sandboxes", `{"templateID":"small"}`).StatusCode == http.StatusServiceUnavailable
		}, "the policy to be read again")
		l.paddock("key", "add", "broken", "--policy", policy).fails().says("netting")
		l.paddock("key", "add", "weak", "--isolation", "process").fails().says("cannot serve")
		l.paddock("key", "add", "guest").fails().says("there is a key named Guest")
		s.create("base")
	})
}

func TestARemovedKeyLosesItsSandboxesAtOnce(t *testing.T) {
	eachUser(t, func(w *world) {
		s := w.serve("--pool", "0")
		guest := s.addKey("guest", "--host", "--pool", "1")
		b := guest.create("base")
		guest.call("POST /sandboxes/"+b.id+"/snapshots", `{"name":"kept"}`).is(201)
		w.paddock("key", "rm", "guest").exits(0)
		b.daemon("GET", "/files?path=/etc/passwd", "").is(502)
		guest.call("GET /v2/sandboxes").is(401)
		w.eventually(func() bool {
			return len(descendants(s.process.Process.Pid)) == 0 && w.sh(`find `+stateFolder+`/serve -name '*.tar' 2>&1 || true`) == ""
		}, "its processes and files to go")
		s.addKey("guest", "--host").call("POST /v2/sandboxes", `{"templateID":"kept"}`).is(404)
		w.paddock("verify", b.id).exits(0)
	})
}

func TestARemovedKeyBootsNothingMore(t *testing.T) {
	eachUser(t, func(w *world) {
		s := w.serve("--pool", "0")
		guest := s.addKey("guest", "--host")
		made := guest.call("POST /v3/templates", `{"name":"slow"}`).is(202)
		path := "/templates/" + made.field("templateID") + "/builds/" + made.field("buildID")
		guest.call("POST /v2"+path, `{"fromTemplate":"host","startCmd":"sleep 170","readyCmd":"test ! -e stall"}`).is(202)
		w.eventually(func() bool { return guest.call("GET "+path+"/status").field("status") == "ready" }, "the build")
		b := guest.create("slow")
		b.exec("touch stall").exits(0)
		guest.call("POST /sandboxes/"+b.id+"/pause", `{"memory":false}`).is(204)
		resumed := make(chan bool, 3)
		for range cap(resumed) {
			go func() { resumed <- guest.attempt("POST /v2/sandboxes/"+b.id+"/connect", "") }()
		}
		running := func() int { return len(descendants(s.process.Process.Pid)) }
		w.eventually(func() bool { return running() > 1 }, "the boot")
		w.paddock("key", "rm", "guest").exits(0)
		guest.call("GET /v2/sandboxes").is(401)
		w.eventually(func() bool { return len(resumed) == cap(resumed) && running() == 0 }, "every boot to end")
		for range cap(resumed) {
			w.equal("whether it was resumed", <-resumed, false)
		}
	})
}

func TestAStrangersPageCannotChooseThePortOfASignedURL(t *testing.T) {
	eachUser(t, func(w *world) {
		allowed := w.serve("--pool", "0").send("OPTIONS", "/files?signature=x", "", "Access-Control-Request-Headers", "*,e2b-sandbox-port,x-metadata-a").is(204).Header.Get("Access-Control-Allow-Headers")
		w.equal("whether "+allowed+" is for uploads alone", strings.Contains(allowed, "x-metadata-a") && !strings.Contains(allowed, "*") && !strings.Contains(allowed, "e2b"), true)
	})
}

func TestQuotasAndCapacityAskToComeBackLater(t *testing.T) {
	eachUser(t, func(w *world) {
		s := w.serve("--max-sandboxes", "3")
		later := func(r reply, status int, text string) {
			w.Helper()
			w.equal("Retry-After", r.is(status, text).Header.Get("Retry-After"), "1")
		}
		const base = `{"templateID":"base"}`
		w.eventually(func() bool { return s.metric(`paddock_sandboxes{key="first",state="warm"}`) == "3" }, "the pool to take all places")
		guest := s.addKey("guest", "--host", "--sandboxes", "1", "--storage", "3M")
		b := guest.create("base")
		later(guest.call("POST /v2/sandboxes", base), 429, "1 sandbox at once")
		guest.call("POST /sandboxes/"+b.id+"/fork").is(201, `"code":429`)
		s.create("base")
		last := s.create("base")
		later(s.call("POST /v2/sandboxes", base), 503, "3 sandboxes")
		s.call("DELETE /sandboxes/" + last.id).is(204)

		b.exec("head -c 3000000 /dev/urandom > big").exits(0)
		guest.call("POST /sandboxes/"+b.id+"/pause").is(507, "3MiB")
		b.exec("rm big").exits(0)
		guest.call("POST /sandboxes/"+b.id+"/pause", `{"memory":false}`).is(204)
		guest.create("base")
		later(guest.call("POST /v2/sandboxes/"+b.id+"/connect"), 429, "1 sandbox")

		slowly := s.addKey("slow", "--rate", "1")
		slowly.call("GET /v2/sandboxes").is(200)
		var r reply
		w.eventually(func() bool { r = slowly.call("GET /v2/sandboxes"); return r.StatusCode != http.StatusOK }, "the rate limit")
		later(r, 429, "1 requests a second")
		s.call("GET /v2/sandboxes").is(200)
	})
}

func TestAWarmSandboxServesOneOwnerOnce(t *testing.T) {
	eachUser(t, func(w *world) {
		s, seen := w.serve("--pool", "3"), map[string]bool{}
		for round := range 3 {
			w.eventually(func() bool { return s.metric(`paddock_sandboxes{key="first",state="warm"}`) == "3" }, "a full pool")
			for _, b := range []box{s.create("base", `"envVars":{"A":"own"}`), s.create("base"), s.create("base")} {
				run := b.exec(`test -z "$(find ~ /tmp -name left)"; touch ~/left /tmp/left; echo $PADDOCK_SANDBOX`).exits(0).output()
				w.equal("whether it was used before", seen[run], false)
				seen[run] = true
				s.call("DELETE /sandboxes/" + b.id).is(204)
			}
			w.equal("warm starts", s.metric(`paddock_sandbox_create_seconds_count{key="first",start="warm"}`), fmt.Sprint(3*round+3))
		}
		s.stop().exits(0)
		w.equal("the records, of which an unused sandbox leaves none", w.sh(`cd `+stateFolder+`; ls records | wc -l; ls sandboxes claims`), "9\nclaims:\n\nsandboxes:")
	})
}

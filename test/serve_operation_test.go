package test

import (
	"crypto/ecdsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// stop ends a server as systemd would.
func (s *served) stop() result {
	s.Helper()
	s.must(s.process.Process.Signal(syscall.SIGTERM))
	return s.process.wait()
}

// awaitRequest gives the id of the first request that waits.
func (s *served) awaitRequest() string {
	s.Helper()
	var waiting []struct{ ID string }
	s.eventually(func() bool {
		s.must(json.Unmarshal([]byte(s.call("GET /paddock/v1/requests").is(200).body), &waiting))
		return len(waiting) > 0
	}, "a request")
	return waiting[0].ID
}

func TestEachIsolationServes(t *testing.T) {
	inEachServingLab(t, func(l *lab) {
		l.web("", nil)
		s := l.serve("--allow", "ok.test", "--allow", "other.test")
		b := s.create("base", `"network":{"allowOut":["ok.test"],"denyOut":["0.0.0.0/0"]}`, `"timeout":1000`)
		b.daemon("POST", "/files?path=www/index.html", "the page").is(200)
		b.exec(`whoami; sudo whoami; pwd; curl -fs http://ok.test/; ! curl -fs http://other.test/; echo kept > /tmp/file`).prints("user", "root", "/home/user", "hello from ok.test/")
		// What a command leaves behind may go on writing.
		b.exec(`(until [ -e go ]; do sleep 0.05; done; echo late; echo late >&2; : > wrote) &`).exits(0)
		b.exec(`sleep 0.3; : > go; timeout 60 sh -c 'until [ -e wrote ]; do sleep 0.05; done'`).exits(0)
		b.begin("python3 -m http.server -d www 8000")
		page := func() reply { return b.send("GET", "/", "", "E2b-Sandbox-Id", b.id, "E2b-Sandbox-Port", "8000") }
		l.eventually(func() bool { return page().body == "the page" }, "the port")
		s.call("GET /sandboxes/"+b.id+"/metrics").is(200, "memUsed")
		s.call("POST /sandboxes/" + b.id + "/pause").is(204)
		page().is(502, "was not found")
		s.call("POST /v2/sandboxes/" + b.id + "/connect").is(201)
		page().is(200, "the page")
		s.call("POST /sandboxes/"+b.id+"/pause", `{"memory":false}`).is(204)
		s.call("POST /v2/sandboxes/" + b.id + "/connect").is(201)
		b.daemon("GET", "/files?path=/tmp/file", "").is(200, "kept")
		b.daemon("POST", "/execute", `{"code":"cat www/*","language":"bash"}`, "E2b-Sandbox-Port", "49999").is(200, "the page")
		s.call("DELETE /sandboxes/" + b.id).is(204)
		s.call("GET /paddock/v1/sandboxes/"+b.id+"/record").is(200, `"isolation":"`+l.isolationName()+`"`)
	})
}

func (w *world) isolationName() string {
	if w.isolation == "" {
		return "container"
	}
	return w.isolation
}

func TestAProgramAnswersRequestsAndGetsTheEvidence(t *testing.T) {
	inLab(t, func(l *lab) {
		policy := l.policy("[commands]\nask = [\"id\"]\n[approval]\ntimeout = \"2m\"\n")
		s := l.serve(policy)
		b := s.create("base")
		held := b.begin("id -un")
		request := "POST /paddock/v1/requests/" + s.awaitRequest()
		s.call(request, `{"answer":"always"}`).is(400, "once")
		s.call(request, `{"answer":"no","note":"not today"}`).is(204)
		b.finish(held).exits(126).says("not today")
		held = b.begin("id -un")
		s.call("POST /paddock/v1/requests/"+s.awaitRequest(), `{"answer":"once","by":"the dashboard"}`).is(204)
		b.finish(held).prints("user")

		// Another key needs the operator.
		guest := s.addKey("guest", "--host", policy)
		theirs := guest.create("base")
		held = theirs.begin("id -un")
		guest.call("POST /paddock/v1/requests/"+guest.awaitRequest(), `{"answer":"once"}`).is(403, "--approves")
		l.paddock("approve", guest.awaitRequest()).exits(0)
		theirs.finish(held).prints("user")

		own := "GET /paddock/v1/sandboxes/" + b.id
		s.call(own + "/receipt").is(409)
		s.call("DELETE /sandboxes/" + b.id).is(204)
		s.call(own).is(200, `"state":"ended"`, `"cause":"stop"`).lacks(b.token)
		l.write("evidence/record.jsonl", s.call(own+"/record").is(200, "the dashboard, says key first").body)
		l.write("evidence/receipt.json", s.call(own+"/receipt").is(200).body)
		l.write("key.pem", s.call("GET /paddock/v1/public-key").is(200).body)
		const verify = "PADDOCK_HOME=~/elsewhere paddock verify --key key.pem ./evidence"
		l.sh(verify)
		l.try("sed -i s/dashboard/intern/ evidence/record.jsonl; " + verify).exits(3)

		l.write("openapi.json", s.send("GET", "/paddock/v1/openapi.json", "").is(200).body)
		const check = `import json, os, urllib.request, jsonschema, openapi_spec_validator
api = json.load(open("openapi.json"))
openapi_spec_validator.validate(api)
for path, methods in api["paths"].items():
    if "get" in methods:
        sandbox = os.environ["ENDED" if path.endswith("receipt") else "LIVE"]
        reply = urllib.request.urlopen(urllib.request.Request(os.environ["E2B_API_URL"] + path.format(id=sandbox), headers={"X-API-Key": os.environ["E2B_API_KEY"]}))
        kind = reply.headers.get_content_type()
        schema = methods["get"]["responses"]["200"]["content"][kind]["schema"]
        value = json.load(reply) if kind == "application/json" else reply.read().decode()
        assert value, path
        jsonschema.validate(value, {**schema, "components": api["components"]})
        print(path)`
		live := s.create("base")
		live.begin("touch new; id")
		s.awaitRequest()
		s.drive([]string{"PYTHONPATH=" + l.client("python"), "LIVE=" + live.id, "ENDED=" + b.id}, "/usr/bin/python3", "-c", check).exits(0).has("/changes", "/metrics", "/requests")
	})
}

func TestThePolicyCanHaveDownloadsScanned(t *testing.T) {
	eachUser(t, func(w *world) {
		token := fakeGitHubToken()
		w.write("../scan.toml", "[scan]\noutput = true\n")
		s := w.serve("--policy", "../scan.toml")
		fill := "printf 'one\\ntoken = " + token + "\\n' > leak; echo plain > plain; head -c 9000000 /dev/zero > big"
		b := s.create("base")
		b.exec(fill).exits(0)
		b.daemon("GET", "/files?path=plain", "").is(200, "plain")
		b.daemon("GET", "/files?path=leak", "").is(403, "scan.output", "line 2").lacks(token)
		b.daemon("GET", "/files?path=leak", "", "Range", "bytes=0-20").is(403)
		b.daemon("GET", "/files?path=big", "").is(403, "cannot be scanned")
		w.paddock("log", b.id, "--kind", "withheld").has("/home/user/leak").lacks(token)
		unscanned := s.addKey("other", "--host").create("base")
		unscanned.exec(fill).exits(0)
		unscanned.daemon("GET", "/files?path=leak", "").is(200, token)
	})
}

func TestASignalDrainsTheServer(t *testing.T) {
	eachUser(t, func(w *world) {
		systemd, err := net.ListenPacket("unixgram", w.base+"/notify")
		w.must(err)
		defer systemd.Close()
		w.own(w.base + "/notify")
		w.must(systemd.SetDeadline(time.Now().Add(patience)))
		w.env = append(w.env, "NOTIFY_SOCKET="+w.base+"/notify", "PADDOCK_API_KEY=e2b_0123")
		s := w.serve("--drain", "2m")
		said := make([]byte, 100)
		n, _, _ := systemd.ReadFrom(said)
		w.equal("what systemd hears", string(said[:n]), "READY=1")
		s.send("GET", "/health", "").is(200)
		working, pausing := s.create("base"), s.create("base", `"autoPause":true`)
		pausing.exec("echo kept > file").exits(0)
		paused := s.create("base")
		s.call("POST /sandboxes/" + paused.id + "/pause").is(204)
		under := working.begin("until test -e go; do sleep 0.02; done; echo finished")

		w.must(s.process.Process.Signal(syscall.SIGTERM))
		w.eventually(func() bool { return s.send("GET", "/health", "").StatusCode == http.StatusServiceUnavailable }, "the drain")
		w.equal("Retry-After", s.call("POST /v2/sandboxes", `{"templateID":"base"}`).is(503).Header.Get("Retry-After"), "1")
		s.call("POST /v2/sandboxes/" + paused.id + "/connect").is(503)
		working.daemon("POST", "/files?path=go", "").is(200)
		working.finish(under).prints("finished")
		for line := range strings.Lines(s.process.wait().exits(0).says(`"msg":"sandbox created"`, working.id).stderr) {
			w.equal("whether "+line+" is JSON", json.Valid([]byte(line)), true)
		}
		w.paddock("verify", working.id).exits(0)

		pausing.served = w.serve()
		pausing.call("GET /sandboxes/" + working.id).is(404)
		pausing.call("POST /v2/sandboxes/" + pausing.id + "/connect").is(201)
		pausing.exec("cat file").prints("kept")
		pausing.call("POST /v2/sandboxes/" + paused.id + "/connect").is(201)
	})
}

// build makes a template with one RUN, and gives the route of the build's status.
func (s *served) build(name, base, script string) string {
	s.Helper()
	made := s.call("POST /v3/templates", `{"name":"`+name+`"}`).is(202)
	path := "/templates/" + made.field("templateID") + "/builds/" + made.field("buildID")
	s.call("POST /v2"+path, `{"fromTemplate":"`+base+`","steps":[{"type":"RUN","args":["`+script+`"]}]}`).is(202)
	return "GET " + path + "/status"
}

func TestAfterAKillNothingIsOrphanedAndAllThatWasKeptIsWhole(t *testing.T) {
	eachUser(t, func(w *world) {
		w.importSmall("small", nil)
		w.env = append(w.env, "PADDOCK_API_KEY=e2b_0123")
		s := w.serve()
		var paused []box
		for _, base := range []string{"host", "small"} {
			status := s.build(base+"-built", base, "echo built > file")
			w.eventually(func() bool { return s.call(status).field("status") == "ready" }, "the build")
			b := s.create(base+"-built", `"envVars":{"A":"kept"}`)
			b.exec("echo taken >> file").exits(0)
			s.call("POST /sandboxes/"+b.id+"/snapshots", `{"name":"`+base+`-taken"}`).is(201)
			b.exec("echo paused >> file; sleep 170 > /dev/null 2>&1 &").exits(0)
			s.call("POST /sandboxes/" + b.id + "/pause").is(204)
			s.call("GET /sandboxes/"+b.id).is(200, `"pauseMode":"full"`)
			paused = append(paused, b)
		}
		running, unfinished := s.create("base"), s.build("unfinished", "small", "echo begun; sleep 170")
		running.exec("setsid sleep 170 > /dev/null 2>&1 &").exits(0)
		w.eventually(func() bool { return strings.Contains(s.call(unfinished).body, `"begun"`) }, "the build to begin")
		family, runs := descendants(s.process.Process.Pid), strings.Fields(w.sh("ls "+stateFolder+"/sandboxes"))
		w.must(s.process.Process.Kill())
		s.process.wait()
		w.eventually(func() bool { return !slices.ContainsFunc(family, isAlive) }, "all its processes to end")
		w.paddock("gc", "--all").exits(0)

		s = w.serve("--pool", "0")
		w.equal("what is left", w.sh(`cd `+stateFolder+`; ls sandboxes; ls claims; find /sys/fs/cgroup -name 'paddock-*' 2>/dev/null | grep -E '`+strings.Join(runs, "|")+`' || true`), "")
		s.call(unfinished).is(200, `"error"`, "the server stopped")
		s.call("GET /sandboxes/" + running.id).is(404)
		s.call("GET /paddock/v1/sandboxes/"+running.id).is(200, `"cause":"crash"`)
		s.call("GET /paddock/v1/sandboxes/"+running.id+"/record").is(200, "setsid")
		w.paddock("verify", running.id).exits(4)
		for i, base := range []string{"host", "small"} {
			s.create(base + "-built").exec("cat file").prints("built")
			s.create(base+"-taken").exec("cat file").prints("built", "taken")
			b := paused[i]
			b.served = s
			s.call("GET /sandboxes/"+b.id).is(200, `"pauseMode":"filesystem"`)
			s.call("POST /v2/sandboxes/" + b.id + "/connect").is(201)
			b.exec("cat file; echo $A").prints("built", "taken", "paused", "kept")
		}
	})
}

func TestTheServerSpeaksTLS(t *testing.T) {
	inLab(t, func(l *lab) {
		issued, err := l.authority.Issue("sandbox.test")
		l.must(err)
		key, err := x509.MarshalECPrivateKey(issued.PrivateKey.(*ecdsa.PrivateKey))
		l.must(err)
		l.write("chain.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issued.Certificate[0]})))
		l.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: key})))
		l.paddock("serve", "--tls-cert", "chain.pem").exits(1).says("go together")
		l.try("PADDOCK_API_KEY=short paddock serve --listen :8443").exits(1).says("20 characters")
		s := l.serve("--listen", ":8443", "--domain", "sandbox.test:8443", "--tls-cert", "chain.pem", "--tls-key", "key.pem")
		l.equal("its address", s.url, "https://sandbox.test:8443")
		authority, err := os.ReadFile(l.caFile)
		l.must(err)
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(authority)
		s.web.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}
		l.equal("the protocol", s.send("GET", "/health", "").is(200).Proto, "HTTP/2.0")
		s.create("base").exec("echo hello").prints("hello")
		s.drive([]string{"PYTHONPATH=" + l.client("python"), "SSL_CERT_FILE=" + l.caFile}, "/usr/bin/python3", "-c",
			"import e2b; box = e2b.Sandbox.create(); box.files.write('a', 'sent'); print(box.commands.run('cat a').stdout)").prints("sent")
	})
}

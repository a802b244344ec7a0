package test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/files"
)

const clusterSecret = "made-up-value-of-the-token"

// clusterValues takes a RuntimeClass, the lab's authority, and further keys.
const clusterValues = `
image: test/paddock:1
templates: {base: test/python:1, code-interpreter-v1: test/python:1, absent: test/absent:1}
imagePullPolicy: Never
envFrom: [{secretRef: {name: tokens}}]
sandboxes: {runtimeClassName: %s, requests: {cpu: 1m, memory: 1Mi}, supervisor: {requests: {cpu: 1m, memory: 1Mi}}}
keys:
  first:
    pool: {base: 3}
    policy: |
      [network]
      allow = ["ok.test", "other.test", "index.test"]
      [env]
      set = {PIP_NO_INDEX = "1", PIP_FIND_LINKS = "http://index.test/", PIP_TRUSTED_HOST = "index.test"}
  guarded:
    approves: true
    sandboxes: 2
    templates: [base]
    files: {ca.pem: %q}
    policy: |
      [network]
      ca = ["ca.pem"]
      [[secret]]
      env = "TOKEN"
      hosts = ["api.test"]
      [commands]
      ask = ["touch"]
      [approval]
      timeout = "2m"
      [limits]
      memory = "128M"
      pids = 64
%s`

// It is one test, and runs by itself, since a cluster takes half a minute to start and both processors.
func TestOnACluster(t *testing.T) {
	slow(t)
	needRoot(t, "to run a kubelet")
	if !files.Exists(hostsCache+"/kubernetes.done") || !files.Exists(hostsCache+"/gvisor.done") || !files.Exists("/sys/fs/cgroup/pids") {
		lacking(t, "needs what .ci/install-cluster gets, and cgroup v1")
	}
	if os.Getenv(labVariable) == "" {
		// The lab has no way to the modules.
		if err := goBuild(sharedFolder(), "../cmd/paddock", "../cmd/paddock-cluster"); err != nil {
			t.Fatal(err)
		}
		runInLab(t)
		return
	}
	l := newLab(newWorld(t, nil))
	web := l.serveForClients()
	authority, err := os.ReadFile(l.caFile)
	l.must(err)
	values := func(runtime, more string) string { return fmt.Sprintf(clusterValues, runtime, authority, more) }
	k := newKube(l, values("second", "  leaving: {}\n"))
	for _, part := range []struct {
		name string
		test func(*kube)
	}{
		{"TheSDKsWork", (*kube).testSDKs},
		{"WhatItLacksIsRefused", (*kube).testRefusals},
		{"NothingPassesTheGateway", func(k *kube) { k.testFence(web, "second") }},
		{"AnyReplicaTakesAnAnswer", (*kube).testApprovals},
		{"TheReplicasHaveFewRights", (*kube).testRights},
		{"AChangedKeyTakesOver", (*kube).testNewSecret},
		{"APodsEndIsToldAndRecorded", (*kube).testEnds},
		{"AReplicasDeathLosesNothing", (*kube).testReplicaDeath},
		{"OnGVisorTheSDKsWork", func(k *kube) { k.testSDKsOnGVisor(values("gvisor", "  leaving: {}\n")) }},
		{"OnGVisorNothingPassesTheGateway", func(k *kube) { k.testFence(web, "gvisor") }},
		{"OnGVisorAnyReplicaTakesAnAnswer", (*kube).testApprovals},
		{"OnGVisorTheFirstProcessHoldsTheLimits", (*kube).testGVisor},
		{"AnUpgradeKeepsSandboxesAndFiftyClaimsGetFifty", func(k *kube) { k.testUpgradeAndClaims(values("second", "  many: {sandboxes: 60, pool: {base: 40}}\n")) }},
	} {
		// Each counts on what the ones before have tidied up.
		if !t.Run(part.name, func(t *testing.T) { part.test(k.in(t)) }) {
			return
		}
	}
}

func (k *kube) testSDKs() {
	s, folder := k.served, k.base+"/clients/"
	// The rest are of what a cluster lacks. The async classes send the same requests.
	s.pytest(nil, "-k", "plain and not survive_a_pause and not without_memory and not snapshot and not forks",
		folder+"test_lifecycle.py", folder+"test_commands.py", folder+"test_files.py", folder+"test_network.py", folder+"test_keeping.py", folder+"test_code.py")
	s.node("--test-name-pattern=^(create|commands|files|network|a pause|upload)", "pass 6")
	var left []struct{ SandboxID string }
	s.must(json.Unmarshal([]byte(s.call("GET /v2/sandboxes").is(200).body), &left))
	for _, b := range left {
		s.call("DELETE /sandboxes/" + b.SandboxID).is(204)
	}
}

func (k *kube) testSDKsOnGVisor(values string) {
	k.install(values)
	// Only those that touch the guest, since each Pod takes seconds to start.
	folder := k.base + "/clients/"
	k.pytest(nil, "-k", "plain and not a_files_metadata", folder+"test_commands.py", folder+"test_files.py")
	k.pytest(nil, "-k", "plain and (narrow or test_ports or stops_the_processes or csv or metrics)",
		folder+"test_network.py", folder+"test_keeping.py", folder+"test_code.py", folder+"test_lifecycle.py")
}

func (k *kube) testRefusals() {
	s := k.served
	b := s.create("base")
	for _, route := range []string{"POST /sandboxes/" + b.id + "/snapshots", "POST /sandboxes/" + b.id + "/fork", "POST /v3/templates", "GET /v2/templates"} {
		s.call(route).is(501, "on a cluster")
	}
	s.call("POST /sandboxes/"+b.id+"/pause", `{"memory":false}`).is(501, "with its memory")
	s.call("POST /v2/sandboxes", `{"templateID":"base","autoPause":true,"autoPauseMemory":false}`).is(501, "with its memory")
	s.call("POST /sandboxes/" + b.id + "/pause").is(204)
	s.call("POST /sandboxes/"+b.id+"/connect", `{"memory":false}`).is(501, "with its memory")
	s.call("POST /sandboxes/" + b.id + "/connect").is(201)
	b.exec("echo $FROM_IMAGE; env | grep -c KUBERNETES || true").prints("yes", "0")
	s.call("POST /v2/sandboxes", `{"templateID":"absent"}`).is(500, "incident")
	s.call("POST /v2/sandboxes", `{"templateID":"base","timeout":-1}`).is(400, "timeout")
	s.call("POST /v2/sandboxes", `{"templateID":"base","metadata":{"a":"`+strings.Repeat(`\u0001`, 60_000)+`"}}`).is(400, "as JSON")

	// A request that is sent again gets the same sandbox, from either replica.
	again := func() string {
		return s.send("POST", "/v2/sandboxes", `{"templateID":"base"}`, "X-API-Key", s.key, "Idempotency-Key", "once").is(201).field("sandboxID")
	}
	once := again()
	s.equal("the second answer and the third", again()+again(), once+once)

	other := s.as(k.keyOf("guarded"))
	other.call("POST /v2/sandboxes", `{"templateID":"code-interpreter-v1"}`).is(404)
	for _, route := range []string{"GET /sandboxes/ID", "DELETE /sandboxes/ID", "GET /paddock/v1/sandboxes/ID", "GET /paddock/v1/sandboxes/ID/record", "GET /paddock/v1/sandboxes/ID/changes", "POST /paddock/v1/requests/ID-1"} {
		other.call(strings.Replace(route, "ID", b.id, 1)).is(404)
	}
	other.call("GET /v2/sandboxes").is(200).lacks(b.id)
	other.ask("GET sandboxes/" + b.id).is(404)
	// No header makes a sandbox's traffic that of its owner, or of a replica.
	for _, path := range []string{"/pod/report", "/sandboxes/" + b.id} {
		s.send("GET", path, "", "E2b-Sandbox-Id", b.id, "Paddock-Control", "1").is(401)
	}
	for _, id := range []string{b.id, once} {
		s.call("DELETE /sandboxes/" + id).is(204)
	}
}

func (k *kube) testFence(web *mock, runtime string) {
	s := k.as(k.keyOf("guarded"))
	port := map[string]string{"second": "5432", "gvisor": "5433"}[runtime]
	denied := k.lab.tcp(":"+port, func(conn halfCloser) { _, _ = io.WriteString(conn, "reached") })
	datagrams, err := net.ListenPacket("udp", ":"+port)
	s.must(err)
	b := s.create("base")
	address := k.kubectl("-n paddock-sandboxes get pod " + b.id + " -o jsonpath={.status.podIP}")
	web.take()
	b.exec(`curl -s https://api.test/ -H "Authorization: Bearer $TOKEN"`).prints("hello from api.test")
	s.equal("what the server got", web.take()[0].Header.Get("Authorization"), "Bearer "+clusterSecret)

	b.exec(`python3 -c 'import socket, sys
for host in sys.argv[1:]:
    for kind in socket.SOCK_STREAM, socket.SOCK_DGRAM:
        for device in b"", b"eth0":
            try:
                s = socket.socket(type=kind); s.settimeout(2); s.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device)
                s.connect((host, ` + port + `)); s.send(b"leak"); print(s.recv(9).decode(), end="")
            except OSError: pass' ` + otherAddress + " " + nodeAddress + `
		for url in http://ok.test/ https://` + nodeAddress + `/ https://localhost:49983/ https://` + address + `:49983/; do
			curl -sk -m 2 -o /dev/null -w '%{http_code} %{time_appconnect}\n' $url || true
		done | uniq`).prints("000 0.000000")
	denied.sawNothing()
	web.sawNothing()
	s.must(datagrams.SetReadDeadline(time.Now().Add(100 * time.Millisecond)))
	_, _, err = datagrams.ReadFrom(make([]byte, 9))
	s.equal("whether no datagram came", os.IsTimeout(err), true)

	// The plugin ignores NetworkPolicy, so any other Pod does get there.
	k.apply(`{apiVersion: v1, kind: Pod, metadata: {name: twin-` + runtime + `}, spec: {runtimeClassName: ` + runtime + `, restartPolicy: Never, containers: [{name: twin, image: "test/pause:1",
		command: [/busybox, nc, ` + otherAddress + `, "` + port + `"]}]}}`).exits(0)
	k.patiently(func() bool { return denied.connections.Load() > 0 }, "another Pod to reach the mock")

	// Its ports open only through the server, and its supervisor only to a replica.
	b.exec(`python3 -m http.server 8000 >/dev/null 2>&1 &
		until curl -so /dev/null localhost:8000; do sleep 0.1; done`).exits(0)
	s.send("GET", "/", "", "Host", "8000-"+b.id+".localhost").is(200, "Directory listing")
	s.try("curl -s -m 2 http://" + address + ":8000/").exits(map[string]int{"second": 28, "gvisor": 7}[runtime])
	s.try("curl -sSk -m 20 -H 'Paddock-Control: 1' https://" + address + ":49983/pod/report").fails().says("certificate required")

	b.exec(`python3 -c 'import os, resource
for pid in *os.listdir("/proc/1/task"), "0":
    try: resource.prlimit(int(pid), resource.RLIMIT_NOFILE, (9, 9)); print(pid)
    except OSError: pass'`).prints("0")
	b.exec(`grep -rsl `+clusterSecret[:10]+`"`+clusterSecret[10:]+`" /etc /run /home /tmp /proc/[0-9]*/environ || true; find / -xdev -name record.jsonl 2>/dev/null || true
		cat /proc/[0-9]*/comm | grep -c cluster || true; grep CapPrm /proc/self/status; ls /var/run/secrets /state /shared 2>/dev/null || true
		for path in /run/paddock/paddock /run/paddock/given/hosts /etc/hosts /usr/x; do (: > $path) 2>/dev/null && echo $path; done; true`).prints("0", "CapPrm:\t0000000000000000")
	spec := k.kubectl("-n paddock-sandboxes get pod " + b.id + " -o json")
	for _, hidden := range []string{clusterSecret, b.token, b.trafficToken, s.key} {
		s.equal("whether the Pod shows a secret", strings.Contains(spec, hidden), false)
	}
	s.equal("its runtime", strings.Contains(spec, `"runtimeClassName": "`+runtime+`"`), true)
	memory := map[string]string{"second": "enforced", "gvisor": "watched"}[runtime]
	s.call("DELETE /sandboxes/" + b.id).is(204)
	s.call("GET /paddock/v1/sandboxes/"+b.id+"/record").is(200, `"isolation":"pod"`, `"image":"sha256:`, `"host":"ok.test"`, `"name":"memory","grade":"`+memory+`"`).lacks(clusterSecret)
	k.verified(s, b.id).exits(0)
}

func (k *kube) testApprovals() {
	s, replicas := k.as(k.keyOf("guarded")), k.findReplicas()
	defer k.use(replicas...)
	b := s.create("base")
	for i, answer := range []string{"once", "no"} {
		k.use(replicas[i])
		held := b.begin("touch file")
		var waiting []struct{ ID string }
		s.eventually(func() bool {
			s.must(json.Unmarshal([]byte(s.call("GET /paddock/v1/requests").is(200).body), &waiting))
			return len(waiting) == 1
		}, "the request")
		k.use(replicas[1-i])
		if answer == "once" {
			s.call("POST /paddock/v1/requests/"+waiting[0].ID, `{"answer":"once"}`).is(204)
		} else {
			s.ask("GET inbox").is(200, "touch file")
			s.ask("POST requests/"+waiting[0].ID, `{"answer":"no"}`).is(204)
		}
		b.finish(held).exits(126 * i)
	}
	b.exec("echo shown > file").exits(0)
	s.ask("GET sandboxes/"+b.id+"/changes").is(200, "/home/user/file")
	s.ask("GET sandboxes/"+b.id+"/diff?letter=A&path=/home/user/file").is(200, "shown")
	s.ask("GET sandboxes/"+b.id+"/events").is(200, "by key guarded, in the console")
	s.eventually(func() bool { return strings.Contains(s.ask("GET sandboxes/"+b.id+"/usage").body, `"cpu":`) }, "a plot")
	second := s.create("base")
	s.eventually(func() bool { return strings.Contains(s.ask("GET sandboxes").body, second.id) }, "the list")
	s.call("POST /v2/sandboxes", `{"templateID":"base"}`).is(429, "2 sandboxes")
	s.ask("POST sandboxes/" + b.id + "/stop").is(204)
	s.ask("GET sandboxes/"+b.id+"/receipt").is(200, "intact and complete")

	second.exec(`python3 -c 'x = b"x" * (1 << 30)'`)
	k.awaitCause(s, second.id, "memory")
}

func (k *kube) testGVisor() {
	s := k.as(k.keyOf("guarded"))
	b := s.create("base")
	b.exec(`whoami; python3 -c 'import socket; print(*[name for _, name in socket.if_nameindex()])'
		! kill -KILL 1 2>/dev/null; for path in /proc/1/mem /proc/1/fd/*; do (: < $path) 2>/dev/null && echo $path; done; true`).prints("user", "lo")
	b.exec(`python3 -c 'import subprocess
children = []
try:
    for _ in range(200): children.append(subprocess.Popen(["sleep", "170"]))
except BlockingIOError: print(50 < len(children) < 64 or len(children))
for child in children: child.kill(); child.wait()'`).prints("True")
	s.call("GET /paddock/v1/sandboxes/"+b.id+"/record").is(200, `"name":"pids","grade":"enforced"`, "only loopback")
	// Stopped, it would watch no limit.
	b.finish(b.begin(`kill -STOP $(ls /proc/1/task | sort -n | tail -n 1); sleep 1000`))
	k.patiently(func() bool { return s.call("GET /paddock/v1/sandboxes/"+b.id).is(200).field("state") == "ended" }, "the sandbox's end")
	k.verified(s, b.id).exits(0)
}

func (k *kube) awaitCause(s *served, id, cause string) {
	s.Helper()
	k.patiently(func() bool { return s.call("GET /paddock/v1/sandboxes/"+id).is(200).field("state") == "ended" }, "the end of "+id)
	s.equal("what ended it", s.call("GET /paddock/v1/sandboxes/"+id).field("cause"), cause)
	k.patiently(func() bool { return k.tool("", "kubectl", "-n", "paddock-sandboxes", "get", "pod", id).status != 0 }, "its Pod to go")
}

func (k *kube) testRights() {
	const account = "--as=system:serviceaccount:paddock:paddock"
	for _, right := range []string{"get secrets -n paddock", "create pods -n paddock", "get secrets -n paddock-sandboxes", "create pods --subresource exec -n paddock-sandboxes", "list nodes"} {
		k.tool("", "kubectl", strings.Fields("auth can-i "+account+" "+right)...).fails().has("no")
	}
	var made map[string]any
	k.patiently(func() bool { return len(k.sandboxPods("paddock/phase=warm")) > 0 }, "a warm Pod")
	k.must(json.Unmarshal([]byte(k.kubectl("-n paddock-sandboxes get pod -o json "+k.sandboxPods("paddock/phase=warm")[0].Metadata.Name)), &made))
	delete(made["spec"].(map[string]any), "nodeName")
	spec := string(jsonOf(made["spec"]))
	try := func(old, now string) result {
		changed := `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"tried"},"spec":` + strings.Replace(spec, old, now, 1) + "}"
		return k.apply(changed, account, "-n", "paddock-sandboxes", "--dry-run=server")
	}
	try("", "").exits(0)
	for old, now := range map[string]string{
		`"hostname"`: `"hostPID":true,"hostname"`, `"emptyDir":{}`: `"hostPath":{"path":"/"}`, `"NET_ADMIN"`: `"NET_ADMIN","SYS_ADMIN"`,
		`"runtimeClassName":"second"`: `"runtimeClassName":null`, `"value":"/state"`: `"valueFrom":{"secretKeyRef":{"name":"any","key":"any"}}`,
		`"RuntimeDefault"`: `"Unconfined"`, `"automountServiceAccountToken":false`: `"automountServiceAccountToken":true`,
	} {
		try(old, now).fails().says("ValidatingAdmissionPolicy")
	}
}

func (k *kube) testNewSecret() {
	const fresh = "e2b_0123456789012345678901234567890123456789"
	old := k.as(k.keyOf("guarded"))
	old.call("GET /v2/sandboxes").is(200)
	k.kubectl(`-n paddock patch secret paddock -p {"stringData":{"key-guarded":"` + fresh + `"}}`)
	// Or else the kubelet takes up to a minute and a half.
	k.kubectl("-n paddock annotate pods --all touched=yes")
	replicas := k.findReplicas()
	defer k.use(replicas...)
	for _, replica := range replicas {
		k.use(replica)
		k.patiently(func() bool { return old.call("GET /v2/sandboxes").StatusCode == http.StatusUnauthorized }, "the old key to fail")
		k.as(fresh).call("GET /v2/sandboxes").is(200)
	}
}

func (k *kube) testEnds() {
	s := k.served
	deleted, crashed, expired := s.create("base"), s.create("base"), s.create("base", `"timeout":1`)
	running := deleted.begin("uname -r; sleep 1000")
	s.eventually(func() bool {
		return strings.Contains(s.call("GET /paddock/v1/sandboxes/"+deleted.id+"/record").body, "bin/sleep")
	}, "the command")
	k.kubectl("-n paddock-sandboxes delete pod --wait=false " + deleted.id)
	s.equal("the status of the command that was cut off", deleted.finish(running).status, -2)
	deleted.daemon("GET", "/health", "").is(502, "the sandbox was not found")
	k.awaitCause(s, deleted.id, "deleted")
	deleted.daemon("GET", "/files?path=/etc/hosts", "").is(502, "the sandbox was not found")
	s.call("GET /sandboxes/"+deleted.id).is(404, "not found")
	k.verified(s, deleted.id).exits(0)

	// With no word from the supervisor, what had been fetched is signed as incomplete.
	crashed.exec("uname -m").exits(0)
	s.call("GET /paddock/v1/sandboxes/"+crashed.id+"/record").is(200, "uname")
	k.crash(k.sandboxPods("paddock/key --field-selector metadata.name=" + crashed.id)[0], "supervisor")
	k.patiently(func() bool { return crashed.daemon("GET", "/health", "").StatusCode == http.StatusBadGateway }, "the error")
	k.awaitCause(s, crashed.id, "crash")
	k.verified(s, crashed.id).exits(4)
	k.awaitCause(s, expired.id, "timeout")
	k.verified(s, expired.id).exits(0)

	// This is a Pod whose replica died between the claim and the hand-over.
	k.patiently(func() bool { return len(k.sandboxPods("paddock/phase=warm")) == 3 }, "a full pool")
	orphan := k.sandboxPods("paddock/phase=warm")[0].Metadata.Name
	k.kubectl(`-n paddock-sandboxes patch pod ` + orphan + ` -p {"metadata":{"labels":{"paddock/phase":"claimed"},"annotations":{"paddock/deadline":"2020-01-01T00:00:00Z"}}}`)
	k.patiently(func() bool {
		return len(k.sandboxPods("paddock/phase=claimed")) == 0 && len(k.sandboxPods("paddock/phase=warm")) == 3
	}, "the orphan to be replaced")
}

func (k *kube) testReplicaDeath() {
	s, replicas := k.served, k.findReplicas()
	isKeeper := func(p pod) bool {
		return strings.HasPrefix(k.kubectl("-n paddock-sandboxes get lease paddock-keeper -o jsonpath={.spec.holderIdentity}"), p.Metadata.Name)
	}
	if !isKeeper(replicas[0]) {
		slices.Reverse(replicas)
	}
	k.use(replicas[0])
	b, ended := s.create("base", `"timeout":1800`), s.create("base")
	b.exec("echo kept > file; : > count; (while sleep 0.1; do echo >> count; done) >/dev/null 2>&1 &").exits(0)
	s.call("DELETE /sandboxes/" + ended.id).is(204)
	expiring := s.create("base", `"timeout":3`)
	k.crash(replicas[0], "replica")
	k.kubectl("-n paddock delete pod --force --grace-period=0 " + replicas[0].Metadata.Name)

	k.use(replicas[1])
	b.exec("cat file; before=$(wc -l < count); until [ $(wc -l < count) -gt $before ]; do sleep 0.1; done").prints("kept")
	s.call("GET /v2/sandboxes").is(200, b.id)
	k.verified(s, ended.id).exits(0)
	// Nobody asks for it, so that only a new keeper can collect it.
	k.patiently(func() bool { return !isKeeper(replicas[0]) && len(k.sandboxPods("paddock/phase=claimed")) == 1 }, "another keeper")
	k.findReplicas()
	k.awaitCause(s, expiring.id, "timeout")
	b.exec("cat file").prints("kept")
	b.exec("cat file").prints("kept")
	s.call("DELETE /sandboxes/" + b.id).is(204)
}

func (k *kube) testUpgradeAndClaims(values string) {
	s, leaving := k.served, k.as(k.keyOf("leaving"))
	kept, lost, signer := s.create("base", `"timeout":900`), leaving.create("base", `"timeout":900`), s.call("GET /paddock/v1/public-key").body
	k.install(values)
	kept.exec("true").exits(0)
	s.equal("the key that signs", s.call("GET /paddock/v1/public-key").body, signer)
	leaving.call("GET /sandboxes/" + lost.id).is(401)
	k.patiently(func() bool { return len(k.sandboxPods("paddock/key=leaving")) == 0 }, "the removed key's Pod to go")
	s.equal("whether its record stays", files.Exists(filepath.Join(k.folder, "records/records", lost.id, "receipt.json")), true)

	// Most race for the pool, and the rest start Pods.
	const claims = 50
	many := s.as(k.keyOf("many"))
	k.patiently(func() bool { return s.metric(`paddock_sandboxes{key="many",state="warm"}`) == "40" }, "a full pool")
	pooled, boxes := k.sandboxPods("paddock/key=many"), make([]box, claims)
	var all sync.WaitGroup
	for i := range boxes {
		all.Go(func() { boxes[i] = many.create("base", `"timeout":900`, fmt.Sprintf(`"envVars":{"MINE":"%d"}`, i)) })
	}
	if all.Wait(); s.Failed() {
		return
	}
	ids := map[string]bool{}
	for i, b := range boxes {
		ids[b.id] = true
		b.exec("echo $MINE >> owners; cat owners").prints(fmt.Sprint(i))
	}
	s.equal("how many differ", len(ids), claims)
	s.equal("whether the whole pool was used", slices.ContainsFunc(pooled, func(p pod) bool { return !ids[p.Metadata.Name] }), false)
}

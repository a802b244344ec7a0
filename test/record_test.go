package test

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
)

// stateFolder is for scripts, as is folderOf.
const stateFolder = "~/.local/state/paddock"

func folderOf(name string) string {
	return fmt.Sprintf("%s/sandboxes/$(readlink %[1]s/names/%s)", stateFolder, name)
}

// logged is the part of an event that tests look at.
type logged struct {
	Kind, Name, Path, Digest, Before, Mode, Commit, By string
	Paths                                              []string
	Status, Count                                      int
}

func (w *world) logged(args ...string) []logged {
	w.Helper()
	var events []logged
	for line := range strings.Lines(w.paddock(append([]string{"log", "--json"}, args...)...).exits(0).stdout) {
		events = append(events, logged{})
		w.must(json.Unmarshal([]byte(line), &events[len(events)-1]))
	}
	return events
}

func TestTheRecordTellsOfARunAndItsReview(t *testing.T) {
	eachIsolation(t, func(w *world) {
		w.repo()
		w.run(`umask 022; echo new > a.txt; rm b.txt; echo x > locked; chmod 0 locked; exit 7`, "--name", "job").exits(7)
		w.sh(`paddock apply job --held a.txt; paddock undo job; paddock discard job`)
		var story []string
		for _, e := range w.logged("job", "--kind", "start,change,end", "--kind", "apply,undo,discard") {
			story = append(story, strings.Join(strings.Fields(fmt.Sprint(e.Kind, " ", e.Name, " ", e.Path, " ", e.Paths)), " "))
		}
		w.equal("the story", strings.Join(story, "; "), "start job []; change modified a.txt []; change deleted b.txt []; change added locked []; "+
			"end exit []; apply [a.txt]; undo [a.txt]; discard [a.txt b.txt locked]")
		changed := w.logged("--kind", "change")
		w.equal("the digests", changed[0].Digest+changed[0].Before+changed[2].Digest, w.sh(`for s in new one x; do echo $s | sha256sum | head -c 64; done`))
		w.equal("who applied", w.logged("--kind", "apply")[0].By, "uid "+w.sh(`id -u`))
		w.paddock("log").has("exit, status 7", "modified a.txt", "syscalls=enforced", "a.txt --held by")

		// The chain, as docs/record.md has a reader check it.
		w.try(`cd ` + folderOf("job") + `; head -c 13 record.jsonl; echo
			for n in $(seq 2 $(wc -l < record.jsonl)); do
				sed -n ${n}p record.jsonl | grep -qF "\"prev\":\"$(sed -n $((n-1))p record.jsonl | sha256sum | head -c 64)\""
			done`).prints(`{"version":1,`)
		w.paddock("verify").exits(0)
	})
}

func TestLogFiltersAndEscapes(t *testing.T) {
	inLab(t, func(l *lab) {
		need(l.T, "curl")
		l.run(`touch "$(printf 'Odd\033[2J\nname')"; curl -s http://refused.test || true`).exits(0)
		l.paddock("log").has(`Odd\033[2J\nname`).lacks("\x1b")
		l.paddock("log", "--json").has(`Odd\u001B[2J\nname`).lacks("\x1b")
		l.paddock("log", "--denied").has("deny", "refused.test").lacks("allow ", "change")
		l.equal("matches", len(l.logged("--match", "added ODD")), 1)
		l.equal("recent events", len(l.logged("--since", "1h")), len(l.logged()))
		l.paddock("log", "--since", "2999-01-01").prints()
		l.paddock("log", "--kind", "exce").exits(1).says(`did you mean "exec"`)
		l.paddock("log", "--since", "soon").exits(1).says("10m")
		l.paddock("log", "nothing").exits(1).says("no such sandbox")
	})
}

func TestSecretsStayOutOfTheRecordAndTheReceipt(t *testing.T) {
	eachUser(t, func(w *world) {
		w.env = append(w.env, "API_KEY=gateway-s3cret", "DB_PASSWORD=passed-s3cret", "COLOUR=turquoise")
		w.run(`touch "$DB_PASSWORD" "$SET_TOKEN" "$COLOUR"; /bin/echo gateway-s3cret --password=typed-s3cret postgres://app:url-s3cret@db.test`,
			"--secret", "API_KEY=api.test", "--env", "DB_PASSWORD", "--env", "SET_TOKEN=set-s3cret", "--env", "COLOUR", "--name", "job").exits(0)
		w.paddock("apply").exits(0)
		w.try(`cat `+folderOf("job")+`/record.jsonl; paddock receipt`).exits(0).has("turquoise", "app:[redacted]@db.test", "API_KEY").lacks("s3cret")
		w.paddock("verify").exits(0)
		w.run(`cat ` + w.home + `/.local/state/paddock/signing-key`).fails()
		w.sh(`test -s ` + stateFolder + `/signing-key`)
	})
}

func TestALimitIsRecordedAsItStrikes(t *testing.T) {
	eachUser(t, func(w *world) {
		w.run(`sleep 100`, "--timeout", "1s").exits(124)
		events := w.logged("--kind", "limit,end")
		w.equal("the events", fmt.Sprint(len(events), events[0].Name, events[1].Name, events[1].Status), "2timeouttimeout124")
	})
}

func TestFollowEndsWithTheSandbox(t *testing.T) {
	eachUser(t, func(w *world) {
		_, resume := w.pause(``, `touch later`)
		follower := w.start("log", "--follow")
		follower.awaitOutput("controls")
		w.paddock("verify").exits(5).has("still running")
		resume().exits(0)
		follower.wait().exits(0).has("added later", "exit, status 0")

		crashing, _ := w.pause(`touch earlier`, ``)
		follower = w.start("log", "--follow")
		follower.awaitOutput("controls")
		w.must(crashing.Process.Kill())
		crashing.wait()
		follower.wait().exits(0).has("the supervisor died", "added earlier", "crash, status 137")
	})
}

func TestAFlagIsRecordedAndCanStopTheSandbox(t *testing.T) {
	inLab(t, func(l *lab) {
		const lookUp = `for n in $(seq 25); do getent hosts $n-aaaaaaaaaaaaaaaaaaaaaaaaaaaaaa.tunnel.test || true; done; `
		stop := l.policy("[record]\nstop_on = [\"dns_tunnel\", \"mining\"]\n")
		l.run(lookUp + `echo went on`).prints("went on")
		l.paddock("verify").exits(0).has("flagged dns_tunnel", "tunnel.test")
		l.run(`getent hosts one.tunnel.test || echo went on`, stop).prints("went on")

		for flag, script := range map[string]string{"dns_tunnel": lookUp, "mining": `cp /bin/true /tmp/xmrig; /tmp/xmrig; `} {
			r, report := l.reported(script+`sleep 100; echo went on`, stop)
			r.exits(137).lacks("went on")
			l.equal("the cause", report.EndedBy, "flag")
			l.equal("the flag", l.logged("--kind", "flag")[0].Name, flag)
		}
	})
}

func TestAPortScanIsFlagged(t *testing.T) {
	inLab(t, func(l *lab) {
		need(l.T, "bash")
		knock := func(count int, target string) string {
			return fmt.Sprintf(`for n in $(seq %d); do bash -c "exec 3<>/dev/tcp/%s; echo hello >&3; cat <&3" 2>/dev/null || true; done; `, count, target)
		}
		stop := l.policy("[record]\nstop_on = [\"port_scan\"]\n")
		l.run(knock(24, publicAddress+"/$((9000+n))")+knock(30, otherAddress+"/9001")+`echo went on`, stop).prints("went on").lacks("flagged")
		for script, reason := range map[string]string{
			knock(25, publicAddress+"/$((9000+n))"): "25 ports of " + publicAddress,
			knock(50, "203.0.113.$n/9000"):          "50 addresses",
		} {
			l.run(script+`sleep 100; echo went on`, stop).exits(137).says("flagged as port_scan: " + reason).lacks("went on\n")
			l.paddock("verify").exits(0).has("flagged port_scan: " + reason)
		}
		// Ports that are allowed, and closed.
		l.run(knock(25, "open.test/$((9000+n))"), "--allow", "open.test:9001-9025").exits(0).says("25 ports of open.test")
	})
}

func TestAnUploadIsFlaggedWhileItRuns(t *testing.T) {
	inLab(t, func(l *lab) {
		need(l.T, "bash")
		l.tcp(":9000", func(conn halfCloser) { _, _ = io.Copy(io.Discard, conn) })
		l.tcp(":9001", func(conn halfCloser) { _, _ = conn.Write(make([]byte, 60<<20)) })
		flags := []string{l.policy("[record]\nstop_on = [\"upload\"]\n"), "--allow", "*.store.test:9000", "--allow", "*.store.test:9001"}
		l.run(`bash -c 'head -c 49M /dev/zero > /dev/tcp/a.store.test/9000; wc -c < /dev/tcp/a.store.test/9001'`, flags...).prints("62914560").lacks("flagged")
		l.run(`bash -c 'head -c 30M /dev/zero > /dev/tcp/a.store.test/9000; { head -c 30M /dev/zero; sleep 100; } > /dev/tcp/b.store.test/9000'`, flags...).
			exits(137).says("flagged as upload: 50MiB or more were sent to store.test")
		l.paddock("verify").exits(0).has("flagged upload")
	})
}

func TestAFloodIsBoundedAndItsLossCounted(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t)
	// Each line has some 4 KB, so these overfill the 64 MiB of file events.
	const opened = 18000
	w.run(fmt.Sprintf(`name=/flood$(printf '/%%099d' $(seq 39)); for n in $(seq %d); do true 2>&- < $name || true; done; /bin/echo last words`, opened), "--trace").
		prints("last words").says("the record lacks", "--kind loss")
	lost := 0
	for _, loss := range w.logged("--kind", "loss") {
		w.equal("what was lost", loss.Name, "file")
		lost += loss.Count
	}
	kept := strings.Count(w.paddock("log", "--kind", "file", "--match", "/flood/").exits(0).stdout, "\n")
	// The last program's own few files are lost too.
	if extra := kept + lost - opened; kept == opened || extra < 0 || extra > 100 {
		t.Fatalf("of %d events, %d were kept and %d counted as lost", opened, kept, lost)
	}
	w.equal("the last exec", strings.Contains(w.sh(`paddock log --kind exec | tail -1`), "/echo last words in"), true)
	w.paddock("verify").exits(4).has(fmt.Sprintf("the record lacks %d events", lost))
	w.sh(`test $(cat ` + stateFolder + `/sandboxes/*/record.jsonl | wc -c) -lt $((65 << 20))`)
}

func TestGcKeepsTheEvidence(t *testing.T) {
	eachUser(t, func(w *world) {
		w.run(`touch made`, "--name", "job", "--changes", "apply").exits(0)
		id := w.list()[0].ID
		w.paddock("gc", "--all").exits(0).says("sandboxes removed: 1", "kept 1 record")
		w.equal("sandboxes", len(w.list()), 0)
		w.paddock("verify", id).exits(0)
		w.paddock("log", "job").has("added made")
		w.paddock("gc", "--records").exits(0).lacks("kept")
		w.paddock("log", id).exits(1).says("no such sandbox")
	})
}

func TestASandboxOfAnOlderReleaseHasNoRecord(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t)
	w.sh(storedProject + "; echo more >> a.txt")
	w.restore("1")
	w.paddock("undo", "stored").exits(0).lacks("record")
	for _, command := range []string{"log", "receipt", "verify"} {
		w.paddock(command, "stored").exits(1).says("older release")
	}
	w.paddock("discard", "stored").exits(0).lacks("record")
	w.paddock("gc").exits(0).says("removed: 1").lacks("record")
}

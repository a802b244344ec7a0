package test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestTheNoteSaysWhatIsAllowedAndHoldsNoSecret(t *testing.T) {
	eachUser(t, func(w *world) {
		w.run(`cat "$PADDOCK_NOTE"`).exits(0).has(w.project, "There is no network", "paddock why", "pids 4096").lacks("must approve")
		w.env = append(w.env, "API_TOKEN=made-up-value-1234")
		w.run(`cat "$PADDOCK_NOTE"; ! echo more >> "$PADDOCK_NOTE"`, "--allow=db.test:5432", "--secret=API_TOKEN=api.test", "--deny-command=terraform destroy", "--memory=1G").exits(0).
			has("`db.test:5432`", "`$API_TOKEN for api.test`", "denied: `terraform destroy`", "must approve pushes", "memory 1GiB").lacks("made-up-value", "no network,")
	})
}

func TestWhyExplainsRefusalsInsideAndOutside(t *testing.T) {
	inEachLab(t, func(l *lab) {
		l.web("", nil)
		// Without the host's own copy on PATH.
		l.run(`PATH=${PATH##*:}; paddock why`).prints().says("nothing was refused", "NOTE.md")
		p := l.background(`for i in 1 2; do curl -s http://no.test/ || true; done; curl -s http://ok.test/; touch "$(printf 'a\033[2J')" 2>/dev/null || true
			mkdir b 2>/dev/null || true; env -i "$(command -v paddock)" why`, "--allow=ok.test", "--deny-command=touch", "--ask-command=mkdir", willWait)
		l.awaitRequests(1)
		l.paddock("why").has("waits for a person: mkdir b", "paddock approve ")
		l.answerNext("deny", "--note=use the build folder", "--by=a reviewer")
		explained := []string{"refused no.test (2 times)", "--allow no.test", `refused touch 'a\033[2J'`, "commands.deny = touch", "a person said no: use the build folder"}
		p.wait().exits(0).has(explained...).lacks("refused ok.test", "\033", "a reviewer")
		l.paddock("why").exits(0).has(explained...).lacks("\033")
		l.equal("the lines of JSON", strings.Count(l.paddock("why", "--json").has(`"kind":"lookup"`).stdout, "\n"), 3)
	})
}

func TestWhyInsideReadsTheRecordOnlyOnce(t *testing.T) {
	eachUser(t, func(w *world) {
		const recorded = 100 * 30_000
		p, resume := w.pause(`touch a 2>/dev/null || true; for i in $(seq 100); do /bin/true $(printf %030000d 1); done
			for i in $(seq 30); do paddock why >/dev/null; done`, "touch a 2>/dev/null || true; paddock why", "--deny-command=touch")
		counts, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", p.Process.Pid))
		w.must(err)
		var read int
		_, err = fmt.Sscanf(string(counts), "rchar: %d", &read)
		w.must(err)
		resume().has("refused touch a (2 times)").check(read < 10*recorded, "the supervisor read %d bytes", read)
	})
}

func TestTheSupervisorOutlastsNonsenseFromInside(t *testing.T) {
	eachUser(t, func(w *world) {
		w.run(`python3 -c 'import socket, struct
for message in [b"", b"\xff" * 9, b"\0\0\0\2{}", struct.pack(">I", 13) + b"""{"Stop":true}""", struct.pack(">I", 99999) + b"[" * 99999] * 20:
    with socket.socket(socket.AF_UNIX) as s: s.connect("\0paddock"); s.sendall(message)'
			paddock why; ! paddock approve 1; echo alive`).prints("alive").says("nothing was refused", "for the person outside")
	})
}

func TestPaddocksOwnProgramCannotBeChangedFromInside(t *testing.T) {
	eachUser(t, func(w *world) {
		// A copy that the user owns, as after `go install`.
		w.try(`cp "$(command -v paddock)" ~/paddock; ~/paddock run -- sh -c '/run/paddock/paddock why && chmod 777 /run/paddock/paddock'`).fails().says("nothing was refused", "Read-only")
	})
}

func TestTraceAddsFileAccessAndSystemCalls(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		const script = `cd src; cat ../a.txt > copy; mv copy moved; rm moved; cd ..; probe rename src lib; probe socket 2; ! probe call keyctl`
		w.run(script).exits(0)
		w.equal("the events without --trace", len(w.events("file,syscall")), 0)
		w.run(script, "--trace").exits(0).says("operation not permitted")
		var got []string
		for _, e := range w.events("file") {
			if rest, inProject := strings.CutPrefix(e.Path, w.project+"/"); inProject {
				got = append(got, e.Name+" "+rest)
			}
		}
		w.equal("the access to the project", strings.Join(got, ", "), "write src/copy, read a.txt, move from src/copy, move to src/moved, delete src/moved, move from src, move to lib")
		w.equal("a socket was traced", slices.ContainsFunc(w.events("syscall"), func(e event) bool { return e.Call == "socket" }), true)
	})
}

func TestATraceDoesNotBreakPipelines(t *testing.T) {
	need(t, "dash")
	eachUser(t, func(w *world) {
		w.paddock("run", "--trace", "--", "dash", "-ec", `for i in $(seq 1000); do true | true | true | true; done; echo done`).prints("done")
	})
}

func TestWhyPointsToANestedSandboxsRefusals(t *testing.T) {
	eachUser(t, func(w *world) {
		r := w.run(`echo $PADDOCK_SANDBOX.1; paddock run -- touch a || paddock why`, "--deny-command=touch").exits(0)
		nested := strings.TrimSpace(r.stdout)
		r.says("`paddock why " + nested + "`")
		w.paddock("why").says("`paddock why " + nested + "`")
		w.paddock("why", nested).has("refused touch a").lacks("leaving out")
	})
}

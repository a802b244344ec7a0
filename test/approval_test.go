package test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// willWait has a sandbox with no terminal wait for `paddock approve`.
const willWait = "--approval-timeout=2m"

// request is a line of `requests --json`.
type request struct {
	ID, Sandbox, Kind, Subject, Program, Folder, Rule, Scope string
	Command, Choices                                         []string
	Parents                                                  [][]string
}

func (w *world) requests() (requests []request) {
	w.Helper()
	for line := range strings.Lines(w.paddock("requests", "--json").exits(0).stdout) {
		requests = append(requests, request{})
		w.must(json.Unmarshal([]byte(line), &requests[len(requests)-1]))
	}
	return requests
}

func (w *world) awaitRequests(count int) (requests []request) {
	w.Helper()
	w.eventually(func() bool { requests = w.requests(); return len(requests) == count }, "the requests")
	return requests
}

// answerNext waits for one request, and answers it with a command and its flags.
func (w *world) answerNext(command string, flags ...string) request {
	w.Helper()
	r := w.awaitRequests(1)[0]
	w.paddock(append([]string{command, r.ID}, flags...)...).exits(0)
	return r
}

func (w *world) background(script string, flags ...string) *process {
	w.Helper()
	return w.start(runArgs(script, flags)...)
}

func (w *world) userPolicy(contents string) string {
	w.Helper()
	path := filepath.Join(w.home, ".config/paddock/policy.toml")
	w.write(path, contents)
	return path
}

func TestARequestShowsTheCommandItsParentsTheFolderAndTheRule(t *testing.T) {
	eachIsolation(t, func(w *world) {
		w.write("sub/step.sh", "touch \"$1\" || echo $?\n")
		p := w.background(`cd sub; sh step.sh "$(printf 'a\033[2J')"; ls -b`, willWait, "--ask-command=touch", "--name=box")
		r := w.awaitRequests(1)[0]
		w.equal("the request", strings.Join([]string{r.Sandbox, r.Kind, r.Command[1], r.Program, r.Folder, r.Parents[0][1], r.Parents[1][1], r.Scope}, "|"),
			"box|command|a\033[2J|/usr/bin/touch|"+w.project+"/sub|step.sh|-ec|command touch")
		w.paddock("requests").exits(0).has(r.ID, `touch 'a\033[2J'`, "sh step.sh", w.project+"/sub", "commands.ask = touch (--ask-command)").lacks("\033")
		w.paddock("approve").fails().says("name the request")
		w.paddock("approve", r.ID+"0").fails().says("no request")
		w.paddock("approve", "nonsense").fails().says("no request")
		w.paddock("approve", r.ID, "no").fails().says("takes one request", "--note")
		w.paddock("approve", r.ID).exits(0)
		p.wait().prints(`a\033[2J`, "step.sh").says("paddock approve " + r.ID).lacks("\033")
		w.paddock("deny", r.ID).fails()
		w.paddock("requests").prints().says("nothing waits")
	})
}

func TestARequestHoldsNoSecret(t *testing.T) {
	eachUser(t, func(w *world) {
		p := w.background(`touch -c -- "https://me:$DB_PASSWORD@db.test/" "$DB_PASSWORD" plain`, willWait, "--ask-command=touch", "--env=DB_PASSWORD=made-up-value-1234")
		w.awaitRequests(1)
		w.paddock("requests", "--json").has("db.test", "plain").lacks("made-up-value")
		w.answerNext("deny")
		p.wait().exits(126).lacks("made-up-value")
	})
}

func TestEachAnswerReachesAsFarAsItSays(t *testing.T) {
	eachUser(t, func(w *world) {
		policyFile := w.userPolicy("# mine\r\n[commands]\r\nask = ['touch', 'mkdir', 'ln']\r\n")
		p := w.background(`touch a; touch b || echo $?; touch c; touch d; mkdir e; mkdir f; ls`, willWait)
		w.answerNext("approve")
		w.answerNext("deny", "--note", "use the staging copy")
		w.answerNext("approve", "--sandbox")
		w.equal("the next request", w.answerNext("approve", "--always", "--by", "the release manager").Subject, "mkdir e")
		p.wait().prints("126", "a", "c", "d", "e", "f").says("a person said no: use the staging copy")

		var answers []string
		for _, e := range w.events("answer") {
			answers = append(answers, e.Answer)
			w.equal("the approver is known", strings.Contains(e.By, "with paddock "), true)
		}
		w.equal("the answers in the record", strings.Join(answers, " "), "once no sandbox always")
		w.paddock("log", "--kind", "answer").has("the release manager", "use the staging copy")

		w.run(`mkdir g; touch h || echo $?; ln -s g i || echo $?; ls`).prints("126", "126", "g")
		w.try("cat "+policyFile).has("# mine", "command mkdir")
		w.try("mkdir ../other; cd ../other; paddock run -- mkdir g").exits(126)
	})
}

func TestOneYesCoversTheStepsOwnProcessesAndNoOthers(t *testing.T) {
	eachUser(t, func(w *world) {
		w.write("deploy", `#!/usr/bin/env sh
			if [ -n "$INNER" ]; then echo deployed $1; exit; fi
			export INNER=1; bash deploy "$1"; ./deploy live || echo $?`)
		p := w.background(`chmod +x deploy; ./deploy staging; ./deploy staging || echo $?`, willWait, "--ask-command=deploy")
		w.answerNext("approve")
		w.equal("the request from below", w.answerNext("deny").Subject, "sh ./deploy live")
		w.equal("the request from beside", w.answerNext("deny").Subject, "sh ./deploy staging")
		p.wait().prints("deployed staging", "126", "126")
		w.equal("the requests", len(w.events("ask")), 3)
	})
}

func TestOnlyTheAskingProcessWaits(t *testing.T) {
	eachIsolation(t, func(w *world) {
		// Python's Popen returns only when the exec is done, as Node's spawn does.
		p := w.background(`python3 -uc 'import subprocess as s; held = s.Popen(["touch", "a"]); s.run(["echo", "meanwhile"]); print(held.wait())'`, willWait, "--ask-command=touch")
		p.awaitOutput("meanwhile")
		w.answerNext("approve")
		p.wait().prints("meanwhile", "0")
	})
}

func TestNoAnswerIsANo(t *testing.T) {
	eachUser(t, func(w *world) {
		const script = "touch a || echo $?; ls"
		w.run(script, "--ask-command=touch").prints("126").says("nobody to ask")
		w.run(script, "--ask-command=touch", "--approval-timeout=1s").prints("126").says("no answer came in 1s")
		w.equal("the answer in the record", w.events("answer")[0].Answer, "no")
		w.run(script, "--approval-timeout=1s").prints("a")
	})
}

func TestARequestGoesWithItsProcess(t *testing.T) {
	eachIsolation(t, func(w *world) {
		for signal, status := range map[string]string{"TERM": "143", "KILL": "137", "USR1": "138"} {
			p := w.background(`touch a & echo $! > /tmp/held; wait $! || echo $?; while [ ! -e /tmp/seen ]; do sleep 0.1; done; ls`, willWait, "--ask-command=touch", "--name=box")
			w.awaitRequests(1)
			w.paddock("exec", "box", "sh", "-c", "kill -"+signal+" $(cat /tmp/held)").exits(0)
			w.awaitRequests(0)
			w.paddock("exec", "box", "mkdir", "/tmp/seen")
			p.wait().prints(status)
		}
		p := w.background("touch a", willWait, "--ask-command=touch")
		w.awaitRequests(1)
		w.paddock("stop").exits(0)
		p.wait().exits(143).lacks("kept")
		w.equal("the answer in the record", w.events("answer")[0].Answer, "no")
	})
}

func TestAFloodOfRequestsIsBounded(t *testing.T) {
	eachUser(t, func(w *world) {
		p := w.background(`for i in $(seq 40); do (touch $i || echo denied) & done; wait; ls | wc -l`, willWait, "--ask-command=touch")
		p.awaitOutput(strings.Repeat("denied\n", 8))
		w.paddock("approve", "--sandbox", w.awaitRequests(32)[0].ID).exits(0)
		p.wait().exits(0).has("denied\n32\n").says("too much at once")
	})
}

func TestNothingInsideCanAnswer(t *testing.T) {
	eachUser(t, func(w *world) {
		p := w.background("touch a; ls", willWait, "--ask-command=touch", "--name=box")
		r := w.awaitRequests(1)[0]
		w.paddock("exec", "box", filepath.Join(binFolder, "paddock"), "approve", r.ID).fails()
		socket := w.sh("echo " + folderOf("box") + "/scratch/control")
		w.try("probe dial unix " + socket).exits(0)
		w.paddock("exec", "box", "probe", "dial", "unix", socket).fails().says("no such file")
		w.paddock("exec", "box", "sh", "-c", "kill -CONT -1; sleep 0.3; ls").prints()
		w.equal("what waits", w.answerNext("approve").ID, r.ID)
		p.wait().prints("a")
	})
}

func TestAConfiguredCommandAnswersByWhatItPrints(t *testing.T) {
	eachUser(t, func(w *world) {
		const script = "touch '$(mkdir injected)' || echo $?; ls | wc -l"
		with := func(hook string) {
			w.userPolicy("[commands]\nask = ['touch']\n[approval]\ncommand = '''" + hook + " '''")
		}
		with(`cat > request.json; echo '{"answer": "once", "by": "the on-call"}'`)
		w.run(script).prints("1")
		w.try("cat ~/request.json").has(`"command":["touch","$(mkdir injected)"]`, `"id":"`)
		w.try("test -e ~/injected").fails()
		w.equal("the approver", w.events("answer")[0].By, "the on-call, through the approval command")

		with("echo No not on a Friday")
		w.run(script).prints("126", "0").says("a person said no: not on a Friday")
		with("echo once; exit 3")
		w.run(script).prints("126", "0").says("the approval command failed (exit status 3)")
		w.run(script, "--approval-timeout=3s").prints("126", "0").says("no answer came in 3s; the approval command failed (exit status 3)")
		for _, yes := range []string{"echo Yes", `printf '\357\273\277yes\r\n'`, `echo '{"answer": "yes"}'`, `echo '"yes"'`} {
			with(yes)
			w.run(script).prints("126", "0").says("have it print once, sandbox or always")
		}
		with(`echo '{"answer": "once", "by": 5}'`)
		w.run(script).prints("126", "0").says(`"by" must be a string`)
		with(`echo '{"answer": true}'`)
		w.run(script).prints("126", "0").says(`"answer" must be a string`)
		with(`echo '{"answer": "no", "by": 5, "note": "not today"}'`)
		w.run(script).prints("126", "0").says("a person said no: not today")
		with(`echo '"once"'`)
		w.run(script).prints("126", "0").says("in quotes")
		with("echo No, thanks")
		w.run(script).prints("126", "0").says("a person said no: thanks")
		with("echo no because $(seq 3000)")
		w.run(script).prints("126", "0").says("a person said no: because 1 2 3")
		with(`paddock approve "$PADDOCK_REQUEST"`)
		w.run(script).prints("1")

		// A notifier has approved nothing.
		for _, notifier := range []string{"echo ok", "echo always glad to help", `echo '{"by": 5}'`, "echo $$ > notifier; exec sleep 170"} {
			with(notifier)
			p := w.background(script)
			w.eventually(func() bool {
				return len(w.requests()) == 1 && (!strings.Contains(notifier, "$$") || w.try("test -s ~/notifier").status == 0)
			}, "the notifier")
			w.answerNext("deny")
			p.wait().prints("126", "0")
		}
		w.eventually(func() bool { return w.try("grep -q 'State:.*sleeping' /proc/$(cat ~/notifier)/status").status != 0 }, "the notifier's end")

		w.must(os.Remove(filepath.Join(w.home, ".config/paddock/policy.toml")))
		w.write("paddock.toml", "[approval]\ncommand = 'echo once'")
		w.run("true", "--policy", "paddock.toml").exits(125).says("runs on the host")
	})
}

package test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestANestedRunSeesTheParentsEditsAndReturnsItsOwnByReview(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.run(`echo edited > a.txt; echo KEY=1 > .env; echo mine > private; cd src
			paddock run --name inner --hide ../private -- sh -ec 'cat ../a.txt; ls -A .. | xargs; echo new > n.txt; rm ../b.txt; git add n.txt; git commit -qm nested'
			ls; paddock diff --name-status; paddock apply; ls; git log -1 --format=%s; cat ../private
			paddock run --changes discard -- touch dropped; paddock run --changes apply -- touch taken; ls`, "--name", "outer").
			prints("edited", ".git .gitignore a.txt b.txt src", "main.c", "D\tb.txt", "A\tsrc/n.txt", "main.c", "n.txt", "nested", "mine", "main.c", "n.txt", "taken").
			lacks("cannot")
		w.equal("the host's project", w.sh(`git status --porcelain; git log --format=%s`), "first")
		w.paddock("diff", "--name-status").exits(0).has("A\tsrc/taken", "M\ta.txt")
	})
}

func TestANestedRunWorksInEachKindOfProject(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		const commit = `paddock run --changes apply -- sh -ec 'echo x > x; git add x; git commit -qm x'; git log -1 --format=%s`
		w.run(commit, "--workspace", "copy").prints("x")
		w.run(`git clone -q . /tmp/clone; cd /tmp/clone; ` + commit).prints("x")
		w.run(`mkdir ~/elsewhere; cd ~/elsewhere; paddock run -- true`).exits(125).says("change to the project")
		w.run(`paddock run -- touch x; ls x`, "--workspace", "direct").fails().says("kept 1 changed file")
		w.sh(`git worktree add -q ../linked`)
		w.project += "/../linked"
		w.run(commit).prints("x")
	})
}

func TestANestedRunsOwnPolicyIsHeldFromItsParent(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.write("inner.toml", "limits.pids = 50\n")
		w.run(`cd src; paddock run --policy ../inner.toml -- sh -c 'echo "# nested" | tee -a ../inner.toml main.c > /dev/null'
			paddock apply || echo $?; grep -l nested ../inner.toml main.c`).prints("4", "main.c").says("inner.toml: it is Paddock's policy")
	})
}

func TestANestedRunHasNoneOfTheParentsSecretsOrHome(t *testing.T) {
	eachUser(t, func(w *world) {
		w.env = append(w.env, "TOKEN="+realValue, "PASSED=passed", "ONLY_HOST=host")
		w.sh(`mkdir -p ~/.cache/tool ~/shown/lib ~/other; echo a > ~/shown/lib/a; echo b > ~/other/b; ln -s ~/other ~/shown/link; echo k > ~/shown/.netrc`)
		w.write("../p.toml", "files.persist = [\"~/.cache/tool\"]\n")
		flags := []string{"--secret", "TOKEN=api.test", "--env", "PASSED", "--env", "SET=set", "--read", "~/shown", "--policy", "../p.toml"}
		const look = `sh -c 'echo "${TOKEN:+token} $PASSED $SET $ONLY_HOST" $(cat ~/file /tmp/file ~/.cache/tool/file ~/shown/lib/a ~/shown/link/b ~/other/b ~/shown/.netrc 2>/dev/null)'`
		w.run(`echo home > ~/file; echo tmp > /tmp/file; echo kept > ~/.cache/tool/file
			`+look+`
			paddock run -- `+look+`
			paddock run --env SET --env ONLY_HOST --read ~/shown/lib -- `+look+`
			paddock run --read ~/other --read ~/shown/link --read ~/shown/.netrc -- `+look+`
			paddock run --read ~ -- `+look, flags...).
			prints("token passed set  home tmp kept a", "   ", "  set  a", "   ", "    a").
			says("other is not added", "link is not added", ".netrc is not added", "is cut to what")

		w.env = append(w.env, "PIP_INDEX_URL=https://api.test/"+realValue+"/simple")
		w.run(`grep -cF "$TOKEN" ~/.config/pip/pip.conf; paddock run -- grep index-url ~/.config/pip/pip.conf`, flags...).
			prints("1", "index-url = https://api.test//simple")
	})
}

func TestAFolderThatHoldsTheProjectShowsNoneOfItsKeys(t *testing.T) {
	eachUser(t, func(w *world) {
		w.sh(`mkdir -p ~/work/app; ln -s work ~/link`)
		w.project = w.home + "/work/app"
		w.repo()
		w.sh(`echo SECRET > .env; git remote add origin https://me:SECRET@git.test/a.git`)
		const look = `sh -c 'cat $0/app/a.txt; ! grep -rs SECRET $0' `
		w.run(look+`~/link; git remote get-url origin`, "--read", "~/link").prints("one", "https://git.test/a.git")
		for _, mode := range []string{"overlay", "direct"} {
			w.run(`git remote get-url origin; mkdir /tmp/x; cd /tmp/x; paddock run --read ~/work -- `+look+`~/work`, "--read", "~/work", "--workspace", mode).
				prints("https://git.test/a.git", "one")
		}
	})
}

func TestANestedRunRefusesWhatOnlyTheHostCanGive(t *testing.T) {
	eachUser(t, func(w *world) {
		marker := w.base + "/ran"
		w.write("secret.toml", "[[secret]]\nenv = \"A\"\nhosts = [\"a.test\"]\ncommand = \"touch "+marker+"\"\n")
		w.write("fine.toml", "\ufeff[env.set]\r\nA = \"fine\"\r\n")
		w.run(`for flag in --policy=secret.toml --secret=HOME=a.test --publish=8000 --workspace=direct --agent=claude --memory=much --policy=missing; do
				paddock run $flag -- echo ran || echo $?; done | uniq -c | xargs; paddock run --policy fine.toml -- printenv A`).
			prints("7 125", "fine").says("secret.toml:1: secret cannot be had", "no ports on the host", "--changes apply", "--memory")
		w.sh(`test ! -e ` + marker)
	})
}

func TestANestedRunPassesStreamsSignalsAndStatuses(t *testing.T) {
	eachUser(t, func(w *world) {
		w.run(`echo in | paddock run -- sh -c 'cat; echo err >&2; exit 3' || echo $?
			paddock run -- nothing || echo $?
			paddock run --timeout 1s -- sleep 600 || echo $?
			paddock run -- head -c 5000000 /dev/zero | wc -c
			mkfifo /tmp/up; paddock run -- sh -c 'trap "echo x > saved; exit" TERM; echo up; sleep 600 & wait' > /tmp/up &
			read up < /tmp/up; kill $!; wait $! || echo $?; paddock diff --name-status`).
			prints("in", "3", "127", "124", "5000000", "143", "A\tsaved").says("err\n", "time limit of 1s")
	})
}

func TestTheParentsCommandRulesHoldInANestedRun(t *testing.T) {
	eachUser(t, func(w *world) {
		w.run(`paddock run -- touch a || echo $?; paddock run --deny-command mkdir -- mkdir a || echo $?; paddock run -- mkdir a; mkdir a`, "--deny-command=touch").
			prints("126", "126").says("commands.deny = touch", "nested --deny-command")
		w.run(`paddock run -- touch a || echo $?`, "--ask-command=touch").prints("126").says("nobody to ask")

		p := w.background(`paddock run -- sh -c 'touch a; echo $?; touch b; echo $?'; touch c; echo $?`, willWait, "--ask-command=touch", "--name=outer")
		w.awaitRequests(1)
		w.paddock("requests").has("outer", "in the nested sandbox", "touch a")
		w.answerNext("deny", "--note", "not that one")
		w.eventually(func() bool { r := w.requests(); return len(r) == 1 && r[0].Subject == "touch b" }, "the second request")
		w.answerNext("approve")
		w.eventually(func() bool { r := w.requests(); return len(r) == 1 && r[0].Subject == "touch c" }, "the parent's own request")
		w.answerNext("approve")
		p.wait().prints("126", "0", "0").says("not that one")
	})
}

func TestANestedRunCountsAgainstTheParentsLimits(t *testing.T) {
	eachUser(t, func(w *world) {
		w.run(`probe hog 120 0; paddock run -- probe hog 120 0`, "--memory", "200M").exits(0)
		w.struck(`probe hog 120 30 & paddock run -- probe hog 120 30`, "memory", "200M", 137)
		w.run(`paddock run --memory 50M -- probe hog 120 600 || echo $?; paddock run --memory 1G -- true`, "--memory", "400M").
			prints("137").says("memory limit of 50M", "is cut to 400M")

		const sleepers = `sh -c 'for i in $(seq 50); do sleep 1 & done; wait'`
		w.run(sleepers+`; paddock run -- `+sleepers, "--pids", "90").exits(0).lacks("limit")
		w.run(`for i in $(seq 50); do sleep 600 & done; paddock run -- `+sleepers, "--pids", "90").says("process limit of 90")

		w.run(`paddock run -- sh -c 'head -c 12M /dev/zero > /tmp/b'; head -c 12M /dev/zero > /tmp/a`, "--disk", "20M").exits(0)
		w.struck(`head -c 12M /dev/zero > /tmp/a; paddock run -- sh -c 'head -c 12M /dev/zero > /tmp/b; sleep 600'`, "disk", "20M", 137)
		w.struck(`while paddock run -- timeout 0.4 sh -c 'while :; do :; done' || true; do :; done`, "cpu_time", "2s", 124)
	})
}

func TestANestedRunsTighterLimitIsGradedAsWatched(t *testing.T) {
	needRoot(t, "to make cgroups")
	t.Parallel()
	w := newWorld(t, nil)
	w.run(`paddock run --memory 100M --report /dev/stdout -- true; paddock run --strict --memory 100M -- true || echo $?`).
		exits(0).has(`"memory":"watched"`, `"pids":"enforced"`, "\n125").says("would only be watched")
}

// sleeping counts the host's processes that sleep for a time which only one test uses.
func (w *world) sleeping(seconds string) string {
	return w.sh(`cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' ' ' | grep -o 'slee[p] ` + seconds + `' | wc -l`)
}

func TestANestedRunEndsWithItsParent(t *testing.T) {
	eachUser(t, func(w *world) {
		seconds := "600." + w.base[strings.LastIndex(w.base, "-")+1:]
		w.write("deep.sh", `trap '' TERM; exec paddock run -- paddock run -- sh -c "trap '' TERM; echo up; exec sleep \$0" `+seconds)
		for _, end := range []func(*process){
			func(*process) { w.paddock("stop").exits(0) },
			func(p *process) { w.must(p.Process.Signal(syscall.SIGKILL)) },
		} {
			p := w.background(`exec sh deep.sh`)
			p.awaitOutput("up\n")
			w.equal("sleepers", w.sleeping(seconds), "1")
			end(p)
			p.wait()
			for _, box := range w.list() {
				w.equal("the state of "+box.Name, box.State, "stopped")
			}
			w.equal("sleepers", w.sleeping(seconds), "0")
			w.equal("what is left", w.sh(`cd ~/.local/state/paddock; find claims sandboxes -path 'claims/*' -o -name scratch`), "")
		}
		w.run(`exec sh deep.sh`, "--timeout", "3s").exits(124)
		w.equal("sleepers", w.sleeping(seconds), "0")
	})
}

func TestANestedRunEndsWithItsCommandAndKeepsItsWork(t *testing.T) {
	eachUser(t, func(w *world) {
		w.run(`mkfifo /tmp/up; paddock run -- sh -c 'echo x > saved; echo up; sleep 600' > /tmp/up &
			read up < /tmp/up; kill -9 $!; until paddock diff --name-status 2>/dev/null; do sleep 0.1; done`).prints("A\tsaved")
	})
}

func TestNestedRunsAreBounded(t *testing.T) {
	eachUser(t, func(w *world) {
		w.run(`paddock run paddock run paddock run echo three; paddock run paddock run paddock run paddock run echo four`).exits(125).has("three").lacks("four").says("at most 3 deep")
		w.run(`mkfifo /tmp/up; for i in $(seq 8); do paddock run -- sh -c 'echo up; sleep 600' > /tmp/up & read up < /tmp/up; done
			paddock run echo ninth || paddock why; kill $!; wait $! || true; paddock run echo again`).exits(0).has("at most 8", "again").lacks("ninth\n")
	})
}

func TestANestedRunHasItsOwnRecordAndIsNotTheProjectsLatest(t *testing.T) {
	eachUser(t, func(w *world) {
		_, parent := w.reported(`paddock run -- echo inner; touch outer`)
		child := parent.ID + ".1"
		w.paddock("log", "--kind", "nested").has(child, "echo inner")
		w.paddock("diff", "--name-status").prints("A\touter")
		w.paddock("log", child).has("inside "+parent.ID, "echo inner").lacks("touch")
		w.paddock("verify", child).exits(0).has(child)
		w.paddock("verify").exits(0)
		w.run(`paddock run --changes apply -- touch inner`, "--changes", "discard").exits(0)
		w.paddock("verify").exits(0)
	})
}

// nestRequest asks for a nested sandbox as no `paddock run` would, and prints the refusal.
const nestRequest = `import base64, json, os, socket, struct, sys
def ask(source, target=os.getcwd(), policy="", flags=[]):
    s = socket.socket(socket.AF_UNIX)
    s.connect("\0paddock")
    wish = dict(Home="/h", Project=target, Folder=target, Flags=flags, Files=[dict(Name="p", Contents=base64.b64encode(policy.encode()).decode())])
    for message in {"Nest": dict(Wish=wish, Args=["true"], Trees=[dict(Source=source, Target=target)])}, {}:
        body = json.dumps(message).encode()
        s.sendall(struct.pack(">I", len(body)) + body)
    size, = struct.unpack(">I", s.recv(4))
    print(json.loads(s.recv(size))["Error"] or "granted")
home = os.environ["HOME"]
os.mkdir("/tmp/real")
os.symlink(home + "/private", "/tmp/link")
os.symlink(home, "/tmp/home")
`

func TestTheHostTakesOnlyARealFolderFromTheSandboxsTmp(t *testing.T) {
	eachUser(t, func(w *world) {
		need(w.T, "python3")
		w.sh(`mkdir ~/private; echo key > ~/private/key`)
		cases := [][2]string{
			{`"/tmp/link"`, "not a directory"}, {`"/tmp/home/private"`, "no link"}, {`home + "/private"`, "is not a folder in /tmp"},
			{`"/tmp/../home"`, "is not a folder in /tmp"}, {`"/tmp"`, "is not a folder in /tmp"}, {`"/tmp/missing"`, "no such file"},
			{`"/tmp/real", "/usr"`, "cannot be a nested"}, {`"/tmp/real", os.getcwd() + "/../.."`, "nested sandbox"},
			{`"/tmp/real", policy='[[secret]]\nenv="A"\nhosts=["a.test"]\nfile="' + home + '/private/key"'`, "gets no secrets"},
			{`"/tmp/real", policy='approval.command="true"'`, "cannot be had"},
			{`"/tmp/real", flags=[dict(Key="limits.nothing", Name="x", Value="1")]`, "no flag sets"},
			{`"/tmp/real"`, "granted"},
		}
		script := nestRequest
		for _, c := range cases {
			script += "ask(" + c[0] + ")\n"
		}
		w.write("request.py", script)
		r := w.run(`python3 request.py; test -L /tmp/link`).exits(0)
		answers := strings.Split(r.output(), "\n")
		for i, c := range cases {
			r.check(i < len(answers) && strings.Contains(answers[i], c[1]), "want %q for %s", c[1], c[0])
		}
		w.equal("the host's folder", w.sh(`cat ~/private/key`), "key")
	})
}

func TestALoopOfNestedRunsCannotFillTheStateFolder(t *testing.T) {
	eachUser(t, func(w *world) {
		const run = `paddock run -- true $(seq 20000)`
		w.run(run, "--disk", "2M").exits(0)
		w.struck(`while :; do `+run+`; done`, "disk", "2M", 137)
	})
}

func TestANestedRunIsPausedWithItsParent(t *testing.T) {
	eachUser(t, func(w *world) {
		p := w.background(`paddock run -- sh -c 'echo up; exec sleep 600'`)
		p.awaitOutput("up\n")
		var sleeper int
		w.eventually(func() bool {
			for _, pid := range descendants(p.Process.Pid) {
				if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid)); string(name) == "sleep\n" {
					sleeper = pid
				}
			}
			return sleeper != 0
		}, "the nested command")
		w.must(p.Process.Signal(syscall.SIGTSTP))
		w.eventually(func() bool { return hasState("T", p.Process.Pid) && hasState("T", sleeper) }, "both to stop")
		w.must(p.Process.Signal(syscall.SIGCONT))
		w.eventually(func() bool { return !hasState("T", sleeper) }, "it to go on")
		nested := w.list()[0].ID
		w.paddock("exec", nested, "true").exits(125).says("no further commands")
		w.paddock("stop", nested).exits(0)
		p.wait().exits(143)
	})
}

func TestAFlagInANestedRunStopsAParentThatStopsOnIt(t *testing.T) {
	eachUser(t, func(w *world) {
		const mine = `paddock run -- sh -c 'cp /bin/true /tmp/xmrig; /tmp/xmrig' || true; `
		w.run(mine + `echo went on`).prints("went on").says("flagged as mining")
		w.write("../stop.toml", "record.stop_on = [\"mining\"]\n")
		w.run(mine+`sleep 600; echo went on`, "--policy", "../stop.toml").exits(137).lacks("went on")
	})
}

func TestANestedRunAtATerminalAsksAboutItsChanges(t *testing.T) {
	eachUser(t, func(w *world) {
		w.onTerminal("run", "--changes=discard", "--", "sh", "-c", `paddock run -- sh -c 'stty size; read name; touch $name'; ls | tr a-z A-Z`).
			expect("24 80").send("typed\n").expect("[a]pply").send("a\n").expect("TYPED").wait().exits(0)
	})
}

func hasState(state string, pid int) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return strings.Contains(string(status), "\nState:\t"+state)
}

// checkNestedRun is for the virtual machine, where a nested run joins a cgroup of v2.
func checkNestedRun(w *world) {
	w.run(`paddock run --report /dev/stdout -- true`, "--memory", "200M").exits(0).has(`"memory":"enforced"`)
	w.run(`paddock run --read `+binFolder+` -- probe hog 256 30`, "--memory", "200M", "--read", binFolder).exits(137).says("memory limit of 200M")
}

package test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// withRemote gives the project a remote in its own folder, and defines `pushed`, which tells whether a push has reached it.
const withRemote = `git init -q --bare ${TMPDIR:-/tmp}/remote; git remote add origin ${TMPDIR:-/tmp}/remote; git config push.default current
	pushed() { git -C ${TMPDIR:-/tmp}/remote rev-parse -q --verify main >/dev/null && echo pushed || echo not pushed; }
`

// event is a line of `log --json`.
type event struct {
	Kind, Source, Verdict, Rule, Reason, Program, Dir, Host, Method, Path, Request, Answer, By, Note, Protocol, Call, Name string
	Args                                                                                                                   []string
	PID, Parent, Port, Sent, Received                                                                                      int
}

// events gives the latest sandbox's events of one kind.
func (w *world) events(kind string) (events []event) {
	w.Helper()
	for line := range strings.Lines(w.paddock("log", "--json", "--kind", kind).exits(0).stdout) {
		events = append(events, event{})
		w.must(json.Unmarshal([]byte(line), &events[len(events)-1]))
	}
	return events
}

func TestAPushIsCaughtInEverySpelling(t *testing.T) {
	eachIsolation(t, func(w *world) {
		need(w.T, "make")
		w.repo()
		w.write("release.sh", "#!/bin/sh\ngit push -q\n")
		w.write("Makefile", "release:\n\t@git push -q\n")
		w.sh("chmod +x release.sh; ln -s $(command -v git) vcs")
		spellings := []string{
			"git push -q", "git -C . push -q", "cd . && git push -q", "/usr/bin/git push -q", "./release.sh", "make -s release",
			"git -c core.pager=cat --no-pager push -q", "env A=b timeout 60 git push -q", "echo push -q | xargs git", "./vcs push -q",
			"git -c alias.up=push up -q", "git config alias.out 'push -q'; git out", "$(git --exec-path)/git-push -q",
			`python3 -c 'import subprocess; subprocess.run(["git", "push", "-q"], check=True)'`,
			"probe exec-from-thread /usr/bin/git push -q", "probe exec-by-descriptor /usr/bin/git push -q",
		}
		script := withRemote
		for _, spelling := range spellings {
			script += "(" + spelling + ") || echo failed; pushed; echo next >&2\n"
		}
		r := w.run(script, "--deny-command", "git push").prints(slices.Repeat([]string{"failed", "not pushed"}, len(spellings))...)
		for i, said := range strings.Split(r.stderr, "next\n")[:len(spellings)] {
			r.check(strings.Contains(said, "paddock: denied `") && strings.Contains(said, "--deny-command"), "want the reason for %s", spellings[i])
		}
		var all, want []string
		for _, spelling := range spellings[:len(spellings)-2] {
			all, want = append(all, "("+spelling+"); pushed; git -C ${TMPDIR:-/tmp}/remote update-ref -d refs/heads/main"), append(want, "pushed")
		}
		w.run(withRemote + strings.Join(all, "\n")).prints(want...)
		w.run("probe exec-from-thread /bin/echo one; probe exec-by-descriptor /bin/echo two", "--deny-command", "git push").prints("one", "two")
	})
}

func TestHarmlessCommandsAreNotAskedAbout(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		const script = `git status -s; git commit -q --allow-empty -m push; echo git push; /bin/echo git push; git log -1 --format=%s --grep push; git stash push -q; sh -c ': git push'`
		for _, flags := range [][]string{{"--ask-command", "git push"}, {"--allow", "git.test"}} {
			w.run(script, flags...).prints("git push", "git push", "push").lacks("denied")
			w.run("git push", flags...).exits(126).says("nobody to ask")
		}
	})
}

func TestBuiltInRulesAskOnlyWhenThereIsAWayOut(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		const script = withRemote + "git push -q || echo $?; pushed"
		w.run(script).prints("pushed")
		w.run(script, "--allow", "git.test").prints("126", "not pushed").says("nobody to ask", `--allow-command`, "`git push -q` did not run")
		w.run(script, "--allow", "git.test", "--allow-command", "git push").prints("pushed")
	})
}

func TestADeniedCommandExits126AndIsToldWhy(t *testing.T) {
	eachIsolation(t, func(w *world) {
		deny := "--deny-command=touch"
		w.paddock("run", deny, "touch", "a").exits(126).says("denied `touch a`", "commands.deny = touch")
		w.run(`touch "$(printf 'a\033[2J')" 2>reason || echo $?; cat reason; mkdir b; ls`, deny).has("126\npaddock: denied `touch 'a\\033[2J'`", "\nb\nreason\n").lacks("\033")
		// With no shell in between, which would make 126 of any failure.
		w.run(`python3 -c 'import subprocess as s; r = s.run(["touch", "a"], capture_output=True); print(r.returncode, b"denied" in r.stderr)'`, deny).prints("126 True")
		w.run(`touch a 2>&- || echo $?; ls`, deny).prints("126")
		p, resume := w.pause("", "ls", deny, "--name", "box")
		w.paddock("exec", "box", "touch", "a").exits(126).says("denied")
		w.paddock("exec", "box", "mkdir", "b").exits(0)
		resume().prints("paused", "b").check(p.ProcessState.Success(), "want success")
	})
}

func TestRulesSeeThroughInterpreters(t *testing.T) {
	eachUser(t, func(w *world) {
		w.write("manage.py", "#!/usr/bin/env python3\nimport sys; print('ran', sys.argv[1])\n")
		w.sh("chmod +x manage.py")
		w.run(`for way in "python3 manage.py" "python3 -u -W ignore ./manage.py" ./manage.py; do $way migrate || echo $?; $way check; done`, "--allow", "db.test:5432").
			prints("126", "ran check", "126", "ran check", "126", "ran check")
	})
}

func TestSQLIsReadWhereverTheClientWouldReadIt(t *testing.T) {
	eachIsolation(t, func(w *world) {
		need(w.T, "psql")
		const script = `try() { status=0; sh -c "$1" 2>/dev/null || status=$?; printf '%s ' $status; }
			printf '%s\n' "$SQL" > in.sql
			try 'psql -c "$SQL"'; try 'psql -f in.sql'; try 'psql < in.sql'; try 'cat in.sql | psql'; try 'echo "$SQL" | psql -f -'
			try 'psql <<END
$SQL
END'`
		// With no server, a client that has run exits with 2.
		w.run(script, "--allow", "db.test:5432", "--env", "SQL=drop table orders;").prints(strings.Repeat("126 ", 6))
		w.run(script, "--allow", "db.test:5432", "--env", "SQL=select 'drop table orders';").prints(strings.Repeat("2 ", 6))
	})
}

func TestAPipeIsJudgedIfItsWriterIsSlowAndUnreadIfItStaysOpen(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t)
	w.write("psql", "#!/bin/sh\nexec wc -l\n")
	w.run(`chmod +x psql; { sleep 1; echo 'select 1;'; } | ./psql; { sleep 1; echo 'drop table orders;'; } | ./psql || echo $?
		yes 'select 1;' | head -n 200000 | ./psql || echo $?; mkfifo open; ./psql <> open || echo $?`, "--allow", "db.test:5432").
		prints("1", "126", "126", "126").says("unread")
}

func TestLookingAtACommandsInputTakesNoneOfIt(t *testing.T) {
	eachUser(t, func(w *world) {
		w.write("psql", "#!/bin/sh\nexec cat\n")
		w.run(`chmod +x psql; echo 'select 1;' | ./psql; printf 'skipped\nselect 2;\n' > in.sql; { read line; ./psql; } < in.sql`, "--allow", "db.test:5432").
			prints("select 1;", "select 2;")
	})
}

func TestArgumentsCannotBeSwappedAfterTheCheck(t *testing.T) {
	eachUser(t, func(w *world) {
		r := w.run(`for i in $(seq 100); do probe exec-swapping /bin/echo harmless forbidden 2>/dev/null || echo $?; done | sort -u`,
			"--deny-command", "echo forbidden")
		r.prints("126", "harmless")
	})
}

func TestTheGateHoldsUnderADebugger(t *testing.T) {
	eachUser(t, func(w *world) {
		need(w.T, "strace")
		need(w.T, "gdb")
		w.run(`strace -fo /dev/null sh -c 'touch a || echo $?; mkdir b; cd /usr/bin; ./touch /tmp/c || echo $?; ./nothing || echo $?'
			gdb -q -batch -ex run --args mkdir d >/dev/null; gdb -q -batch -ex run --args touch e >/dev/null || true; ls`, "--deny-command", "touch").
			prints("126", "126", "127", "b", "d").says("denied `touch a`", "denied `./touch /tmp/c`", "touch e`")
	})
}

func TestA32BitProgramIsDeniedToo(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("few arm64 machines run 32-bit programs")
	}
	eachUser(t, func(w *world) {
		build := exec.Command("go", "build", "-o", filepath.Join(w.project, "old"), "./testdata/exec32")
		build.Env = append(os.Environ(), "GOARCH=386", "CGO_ENABLED=0")
		w.must(build.Run())
		w.own(filepath.Join(w.project, "old"))
		w.run(`./old /bin/echo fine; ./old /bin/echo forbidden || echo $?; ./old /bin/true || echo $?`, "--deny-command", "echo forbidden", "--deny-command", "old /bin/true").
			prints("fine", "126", "126")
	})
}

func TestEveryExecIsRecordedWithItsRealProgram(t *testing.T) {
	eachIsolation(t, func(w *world) {
		w.write("sub/tool", "#!/bin/sh\n/bin/echo \"$@\"\n")
		w.run(`cd sub; chmod +x tool; ./tool 'a b' ''; env no-such-program 2>/dev/null || true; ./ 2>/dev/null || true; touch a || true`, "--deny-command", "touch").exits(0)
		var got []string
		execs := w.events("exec")
		for _, e := range execs[1:] {
			got = append(got, fmt.Sprintf("%s %s %q in %s, told by the %s", e.Verdict, filepath.Base(e.Program), e.Args, filepath.Base(e.Dir), e.Source))
		}
		w.equal("the execs", strings.Join(got, "\n"), `allow chmod ["chmod" "+x" "tool"] in sub, told by the guest
allow `+filepath.Base(execs[0].Program)+` ["/bin/sh" "./tool" "a b" ""] in sub, told by the guest
allow echo ["/bin/echo" "a b" ""] in sub, told by the guest
allow env ["env" "no-such-program"] in sub, told by the guest
deny touch ["touch" "a"] in sub, told by the guest`)
		w.equal("the parent of echo", execs[3].Parent, execs[2].PID)
	})
}

func TestManyExecsAtOnceAreAllSeen(t *testing.T) {
	eachIsolation(t, func(w *world) {
		// An emulated processor would need many minutes.
		execs, killed := 2000, 200
		if w.isolation == "microvm" {
			execs, killed = 200, 20
		}
		w.run(fmt.Sprintf(`seq %d | xargs -P 200 -n 1 /bin/echo | wc -l; for i in $(seq %d); do sleep 9 & kill -9 $!; done; wait; /bin/echo $(seq 100000) | wc -w`, execs, killed),
			"--deny-command", "echo 0").prints(fmt.Sprint(execs), "100000")
		echoes := 0
		for _, e := range w.events("exec") {
			if e.Args[0] == "/bin/echo" {
				echoes++
			}
		}
		w.equal("the echoes in the record", echoes, execs+1)
	})
}

func TestManyLongCommandsAtOnceTakeLittleOfTheHostsMemory(t *testing.T) {
	slow(t)
	eachUser(t, func(w *world) {
		p, resume := w.pause(`python3 -c 'import subprocess as s
print(sum(p.wait() for p in [s.Popen(["rm", "--version"] + ["-f"] * 150000, stdout=s.DEVNULL) for _ in range(40)]))'`, "")
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
		w.must(err)
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		var kibibytes int
		_, err = fmt.Sscan(peak, &kibibytes)
		w.must(err)
		resume().prints("0", "paused").check(kibibytes < 512<<10, "the supervisor took %d KiB", kibibytes)
	})
}

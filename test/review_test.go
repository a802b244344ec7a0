package test

import (
	"fmt"
	"strings"
	"testing"
)

func TestChangesWaitForApplyAndCanBeUndone(t *testing.T) {
	eachIsolation(t, func(w *world) {
		w.repo()
		before := w.tree()
		w.run(`echo more >> a.txt; rm b.txt; echo new > c.txt`).exits(0).says("kept 3 changed files")
		w.equal("the project after the run", w.tree(), before)
		w.paddock("diff", "--name-status").prints("M\ta.txt", "D\tb.txt", "A\tc.txt")
		w.paddock("diff").exits(0).has("diff --git a/a.txt b/a.txt", "+more", "-two", "new file mode 100644")

		w.paddock("apply").exits(0)
		w.try(`cat a.txt c.txt; ls`).prints("one", "more", "new", "a.txt", "c.txt", "src")
		w.paddock("diff", "--name-status").prints()
		w.paddock("undo").exits(0)
		w.equal("the project after undo", w.tree(), before)
		w.paddock("diff", "--name-status").prints("M\ta.txt", "D\tb.txt", "A\tc.txt")
		w.paddock("discard").exits(0)
		w.paddock("apply").fails().says("no sandbox of this project has changes")
	})
}

func TestRemovingTheProjectInsideLeavesTheHosts(t *testing.T) {
	eachIsolation(t, func(w *world) {
		w.repo()
		before := w.tree()
		removal := w.run(`rm -rf ./* ./.git ./.gitignore; ls -A`)
		w.equal("the project", w.tree(), before)
		removal.prints().says("deleted the repository")
		w.paddock("apply", "--held").exits(0)
		w.try(`ls -A; git fsck; git log --format=%s`).prints(".git", "first")
		w.paddock("undo").exits(0)
		w.equal("the project after undo", w.tree(), before)
	})
}

const everyKindOfChange = `
	mkdir -p empty/nested; rmdir was-empty
	chmod 755 a.txt; chmod 700 src
	ln -s a.txt link; ln -sfn b.txt old-link
	printf 'a\0b\377' > binary; printf '\0' >> old-binary
	rm turns; mkdir turns; echo inside > turns/file
	rm -r folder; echo flat > folder
	rm -r relinked; ln -s src relinked
	rm -r remade; mkdir remade; echo fresh > remade/fresh
	printf odd > "$(printf 'odd\377 \t"name%%41')"; : > zero; printf 'no newline' > b.txt
	mkdir locked; echo kept > locked/file; chmod 400 locked/file; chmod 500 locked`

const beforeEveryKind = `
	mkdir -p was-empty src folder/deep relinked remade
	for file in a.txt b.txt turns src/main.c folder/deep/file relinked/main.c remade/old; do echo $file > $file; done
	printf '\0\1\2' > old-binary; ln -s a.txt old-link`

// Field case 4.
func TestEveryKindOfChangeComesBackAndGoesAgain(t *testing.T) {
	for _, mode := range []string{"overlay", "copy"} {
		for _, git := range []string{"git", "nogit"} {
			t.Run(mode+"-"+git, func(t *testing.T) {
				eachIsolation(t, func(w *world) {
					w.sh(beforeEveryKind)
					if git == "git" {
						w.sh(`git init -q && git add -A && git commit -qm first`)
					}
					before := w.tree()
					inside := w.run(everyKindOfChange+"\n"+describeTree, "--workspace", mode).exits(0).output()
					w.paddock("diff", "--name-status").exits(0).has("A\tempty/nested/\n", "D\twas-empty/\n", "M\ta.txt\n", "D\tturns\n",
						"A\tturns/file\n", "A\tfolder\n", "D\tremade/old\n", `A	"odd\377 \t\"name%41"`)
					for range 2 {
						w.paddock("apply").exits(0)
						w.equal("the project after apply", w.tree(), inside)
						w.paddock("undo").exits(0)
						w.equal("the project after undo", w.tree(), before)
					}
				})
			})
		}
	}
}

func TestGitAppliesThePatch(t *testing.T) {
	eachUser(t, func(w *world) {
		w.sh(beforeEveryKind + "\nseq 1000 > long; git init -q && git add -A && git commit -qm first")
		inside := w.run(`chmod 755 a.txt; ln -sfn b.txt old-link; head -c 3000 /dev/urandom > binary; head -c 99 /dev/zero >> old-binary
			rm turns; ln -s a.txt turns; rm remade/old; : > zero; printf 'no newline' > b.txt; echo x > 'a space'
			sed -i '3d; 500s/$/!/; 999a more' long; git add -A; git commit -qm second; git write-tree`).exits(0).output()
		w.paddock("diff").has("# 1 commit on main", " second\n", "Binary files a/old-binary and b/old-binary differ", "old mode 100644\nnew mode 100755")
		w.try(`paddock diff --binary | git apply --index; git write-tree`).prints(inside)
	})
}

func TestFilesThatOnlyTheirOwnerCouldOpenComeBack(t *testing.T) {
	eachIsolation(t, func(w *world) {
		r := w.run(`mkdir shut; echo secret > shut/file; chmod 000 shut/file shut; mkfifo pipe`).exits(0)
		// gVisor keeps a named pipe in its own memory.
		if w.isolation != "gvisor" {
			r.says("1 socket or named pipe")
		}
		w.paddock("diff").has("+secret")
		w.paddock("apply").exits(0)
		w.try(`stat -c %a shut; chmod 700 shut; stat -c %a shut/file; chmod 600 shut/file; cat shut/file; ls`).prints("0", "0", "secret", "shut")
	})
}

func TestAChangeInAReadOnlyFolderIsApplied(t *testing.T) {
	eachUser(t, func(w *world) {
		w.sh(`mkdir vendor; touch vendor/old; chmod 555 vendor`)
		before := w.tree()
		inside := w.run(`chmod u+w vendor; rm vendor/old; echo x > vendor/new; chmod u-w vendor; `+describeTree, "--changes", "apply").exits(0).output()
		w.equal("the project after apply", w.tree(), inside)
		w.paddock("undo").exits(0)
		w.equal("the project after undo", w.tree(), before)
	})
}

// Field case 4.
func TestIgnoredFilesAreCountedAndLeft(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.sh(`mkdir build; echo tracked > build/keep; git add -f build/keep`)
		w.run(`echo o > build/a.o; echo changed > build/keep; echo '*.txt' >> .gitignore; echo new > c.txt`).exits(0).says("1 ignored file")
		w.paddock("diff", "--name-status").prints("M\t.gitignore", "M\tbuild/keep", "A\tc.txt")
		w.paddock("diff", "--name-status", "--ignored").has("A\tbuild/a.o")
		w.paddock("apply").exits(0).says("left 1 ignored file")
		w.try(`ls build`).prints("keep")
		w.paddock("apply", "--ignored").exits(0)
		w.try(`cat build/a.o`).prints("o")
	})
}

func TestIgnoredFilesThatMustMakeWayAreInTheDiff(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.sh(`mkdir -p build/data; echo precious > build/data/results`)
		w.run(`rm -r build; ln -s src build`).exits(0).lacks("ignored")
		w.paddock("diff", "--name-status").prints("A\tbuild", "D\tbuild/data/results")
		w.paddock("diff").has("-precious")
		w.try(`paddock apply; readlink build; paddock undo; cat build/data/results`).prints("src", "precious")
	})
}

func TestApplyTakesNamedPaths(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.run(`echo x > a.txt; echo y > b.txt; mkdir -p src/new; echo z > src/new/one; echo z > src/new/two; git add -A; git commit -qm all`, "--name", "work").exits(0)
		w.paddock("apply", "work", "nothing-here").fails().says("nothing-here")
		w.sh(`cd src && paddock apply new/one ../a.txt`)
		w.try(`git status --porcelain -uall; git log --format=%s; git log -1 --format=%s refs/paddock/work/main`).
			prints(" M a.txt", "?? src/new/one", "first", "all")
		w.paddock("diff", "--name-status").prints("M\tb.txt", "A\tsrc/new/two")
		w.paddock("apply", "work").exits(0)
		w.try(`git status --porcelain; git log --format=%s`).prints("all", "first")
		w.sh(`paddock undo && paddock undo`)
		w.try(`git status --porcelain; git for-each-ref --format='%(refname)'; git log --format=%s`).prints("refs/heads/main", "first")
	})
}

// Field case 7.
func TestAConflictChangesNothingAndLosesNeitherSide(t *testing.T) {
	for name, c := range map[string]struct{ guest, host, path string }{
		"both edit":           {`echo guest > a.txt`, `echo host > a.txt`, "a.txt"},
		"same size and time":  {`echo guest > a.txt`, `touch -r a.txt ~/t; echo ONE > a.txt; touch -r ~/t a.txt`, "a.txt"},
		"both add":            {`echo guest > new`, `echo host > new`, "new"},
		"host deletes":        {`sed -i s/one/guest/ a.txt`, `rm a.txt`, "a.txt"},
		"guest deletes":       {`rm a.txt`, `echo host > a.txt`, "a.txt"},
		"added in its folder": {`rm -r src`, `echo host > src/added`, "src/added"},
		"folder swapped":      {`echo guest > src/main.c`, `mv src src.old; mv ../other src`, "src/main.c"},
		"folder now a link":   {`echo guest > src/new`, `rm -r src; ln -s ../other src`, "src"},
	} {
		for _, when := range []string{"during", "after", "during-copy"} {
			t.Run(name+" "+when, func(t *testing.T) {
				eachIsolation(t, func(w *world) {
					w.repo()
					w.sh(`mkdir ../other; echo edoc > ../other/main.c`)
					flags := map[bool][]string{true: {"--workspace", "copy"}}[when == "during-copy"]
					_, resume := w.pause(c.guest+"; echo harmless > b.txt", "", flags...)
					if when != "after" {
						w.sh(c.host)
					}
					resume().exits(0)
					if when == "after" {
						w.sh(c.host)
					}
					before := w.sh("cd ..; " + strings.ReplaceAll(describeTree, "-name .git", `\( -name .git -o -name .local \)`))
					w.paddock("apply").exits(3).says(c.path)
					w.equal("the host", w.sh("cd ..; "+strings.ReplaceAll(describeTree, "-name .git", `\( -name .git -o -name .local \)`)), before)
					w.paddock("apply", "b.txt").exits(0)
					w.paddock("diff", "--name-status").has(c.path[:3])
				})
			})
		}
	}
}

func TestUnrelatedHostEditsAreNoConflict(t *testing.T) {
	for _, mode := range []string{"overlay", "copy"} {
		t.Run(mode, func(t *testing.T) {
			eachUser(t, func(w *world) {
				w.repo()
				_, resume := w.pause(`echo guest > a.txt; echo same > both; mkdir docs; echo g > docs/guest; mv src/main.c src/moved.c`, "", "--workspace", mode)
				w.sh(`echo host > b.txt; echo same > both; mkdir docs; echo h > docs/host; echo h > src/host.c; rm .gitignore`)
				resume().exits(0)
				w.paddock("apply").exits(0)
				w.try(`cat a.txt b.txt both; echo docs/* src/*; test ! -e .gitignore`).prints("guest", "host", "same", "docs/guest docs/host src/host.c src/moved.c")
			})
		})
	}
}

func TestForceTakesTheSandboxsSideAndUndoGivesYoursBack(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.run(`echo guest > a.txt; echo guest > src/new`).exits(0)
		w.sh(`echo host > a.txt; rm -r src`)
		before := w.tree()
		w.paddock("apply").exits(3)
		w.paddock("apply", "--force").exits(0)
		w.try(`cat a.txt src/new`).prints("guest", "guest")
		w.paddock("undo").exits(0)
		w.equal("the project after undo", w.tree(), before)
	})
}

func TestAKeptDiffDoesNotDrift(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.run(`echo more >> a.txt; rm b.txt`).exits(0)
		diff := w.paddock("diff").has("+more", "-two").output()
		w.sh(`echo other >> a.txt; rm b.txt`)
		w.paddock("diff").prints(diff)
	})
}

func TestUndoRefusesAPathEditedSince(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.run(`echo guest > a.txt; mkdir new; echo guest > new/file`, "--changes", "apply").exits(0)
		w.sh(`echo mine > a.txt; echo mine > new/mine`)
		before := w.tree()
		w.paddock("undo").exits(3).says("a.txt")
		w.equal("the project", w.tree(), before)
		w.sh(`echo guest > a.txt`)
		w.paddock("undo").exits(0)
		w.try(`cat a.txt; ls new`).prints("one", "mine")
	})
}

// Field case 10.
func TestFilesThatTheHostTrustsAreHeld(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.sh(`mkdir tools scripts; echo true > scripts/check; git config core.hooksPath tools; ln -s ../scripts/check tools/pre-push; ln -s /etc out`)
		held := []string{
			".git/hooks/pre-commit", ".git/info/attributes", "paddock.toml", ".envrc", "src/.envrc", ".vscode/tasks.json", ".claude/settings.json",
			".mcp.json", "tools/post-merge", "scripts/check", "nested/.git/config", "src/.GIT/config", "bare/config", "x.code-workspace",
		}
		w.run(fmt.Sprintf(`for file in %s; do mkdir -p "$(dirname $file)"; echo '# guest' >> $file; done; echo x > bare/HEAD
			git config core.fsmonitor 'touch ~/ran'; cp /bin/true setuid; chmod u+s setuid
			ln -s /etc/passwd absolute; ln -s ../../up src/up; ln -s . self; ln -s self/.. sneaky; ln -s out/passwd through; ln -s ../a.txt src/fine
			echo fine > a.txt`, strings.Join(held, " "))).exits(0)
		held = append(held, ".git/config", "setuid", "absolute", "src/up", "sneaky", "through")
		diff := w.paddock("diff")
		for _, path := range held {
			diff.has("# " + path + ": held, because")
		}
		w.paddock("apply").exits(4).says("held 20 files")
		w.try(`git status --porcelain -uall | grep -v -e out -e scripts -e tools/pre-push; cat scripts/check; test ! -e ~/ran; test ! -e .vscode`).
			prints(" M a.txt", "?? bare/HEAD", "?? self", "?? src/fine", "true")
		w.try(`grep -r guest .git`).exits(1)

		w.paddock("apply", "--held", ".envrc", "setuid").exits(0)
		w.try(`cat .envrc; stat -c %a setuid; test ! -e paddock.toml`).prints("# guest", "4755")
		w.paddock("discard").exits(0)
		w.paddock("diff", "--name-status").prints()
		w.paddock("undo").exits(0)
		w.sh(`test ! -e .envrc && test ! -e ~/ran`)
	})
}

func TestWhatATrustedLinkLeadsThroughOrToIsHeld(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.sh(`mkdir -p .git/hooks; ln -s ../../absent .git/hooks/pre-commit; ln -s ../../middle .git/hooks/pre-push; ln -s b.txt middle; ln -s ../../tools/check .git/hooks/update
			ln -s project/settings ~/included; touch settings; git config include.path ~/included`)
		w.run(`echo x > absent; ln -sf a.txt middle; ln -s src tools; echo '# guest' > settings; echo fine > a.txt; chmod 311 src`).exits(0)
		w.paddock("diff").has("absent: held", "middle: held", "tools: held", "settings: held", "you cannot list")
		w.paddock("apply").exits(4)
		w.try(`cat a.txt settings; readlink middle; ls src`).prints("fine", "b.txt", "main.c")
	})
}

func TestTheFilesOfARunsOwnPolicyAreHeld(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.sh(`mkdir ci; echo 'network.deny_files = ["hosts"]' > ci/real.toml; ln -s ci/real.toml agent.toml; echo bad.test > hosts; cp hosts ci/; cp ci/real.toml other.toml`)
		const widen = `for file in ci/real.toml hosts other.toml; do echo '# guest' >> $file || true; done`
		w.run(widen, "--policy", "agent.toml").exits(0)
		w.paddock("apply").exits(4).says("held 2 files", "ci/real.toml: it is Paddock's policy", "hosts: it is Paddock's policy")
		w.try(`grep -l guest ci/real.toml hosts other.toml`).prints("other.toml")
		w.run(widen, "--policy", "agent.toml", "--workspace", "direct").exits(0)
		w.try(`grep -c guest ci/real.toml hosts other.toml`).prints("ci/real.toml:0", "hosts:0", "other.toml:2")
		w.sh(`paddock discard --all; git add .; git commit -qm policy`)
		w.run(widen+`; git commit -qam widen`, "--policy", "agent.toml", "--changes", "apply").says("committed ci/real.toml")
		w.try(`git log -1 --format=%s`).prints("policy")
		w.sh(`paddock discard --all; git checkout -q .`)
		w.run(widen+`; git add ci`, "--policy", "agent.toml", "--changes", "apply").says("staged ci/real.toml")
		w.try(`git diff --cached --name-only; paddock discard --all; git checkout -q .`).prints()
		w.run(widen+`; git add other.toml`, "--policy", "agent.toml", "--changes", "apply")
		w.try(`git diff --cached --name-only`).prints("other.toml")
	})
}

func TestASecretsFileCannotBeALinkOutOfTheProject(t *testing.T) {
	eachUser(t, func(w *world) {
		w.sh(`echo made-up-token-of-the-project > token; echo made-up-private-key > ~/key
			echo 'secret = [{env = "TOKEN", file = "token", hosts = ["api.test"]}]' > agent.toml`)
		w.run(`echo ran`, "--policy", "agent.toml").prints("ran")
		w.sh(`ln -sf ~/key token`)
		w.run(`echo ran`, "--policy", "agent.toml").exits(125).says("agent.toml:1", "leads out of the project").lacks("ran")
		w.sh(`ln -s project ~/alias; sed -i 's,"token","~/alias/token",' agent.toml`)
		w.run(`echo ran`, "--policy", "agent.toml").exits(125).says("leads out of the project")
	})
}

// Field case 11.
func TestLinksOutOfTheTreeAreNeverFollowed(t *testing.T) {
	eachIsolation(t, func(w *world) {
		w.repo()
		w.sh(`mkdir ~/outside; echo private > ~/outside/main.c; ln -s ../outside door; ln -s ../outside/main.c window`)
		w.run(`rm -r src; ln -s ~/outside src; ln -s ~/outside/main.c leak
			rm door window; mkdir door; echo guest > door/main.c; echo guest > window`).exits(0)
		w.paddock("diff").exits(0).has("new file mode 120000").lacks("private")
		w.paddock("apply", "--held").exits(0)
		w.try(`cat door/main.c window ~/outside/*`).prints("guest", "guest", "private")
		w.paddock("undo").exits(0)
		w.try(`cat src/main.c ~/outside/*; readlink door`).prints("code", "private", "../outside")
	})
}

// Field case 9.
func TestAppliedFilesBelongToTheUser(t *testing.T) {
	eachIsolation(t, func(w *world) {
		w.repo()
		w.run(`mkdir new; echo x > new/file; ln -s file new/link; echo y > a.txt; git add -A; git commit -qm more`, "--changes", "apply").exits(0)
		w.try(`find . ! -user "$(id -u)" -o ! -group "$(id -g)"; cat new/link`).prints("x")
	})
}

// Field case 9.
func TestRootLeavesAUsersProjectTheUsers(t *testing.T) {
	needRoot(t, "to work in another user's project")
	t.Parallel()
	w := newWorld(t, nil)
	w.repo()
	w.sh(fmt.Sprintf(`chmod 755 ../..; chown -R %d:%[1]d .; echo private > roots; chmod 600 roots; chgrp 7 b.txt`, ordinaryID))
	w.run(`mkdir new; echo x > new/file; echo y >> b.txt; git add new b.txt; git commit -qm more; ! cat roots`, "--changes", "apply").exits(0).lacks("private")
	w.try(fmt.Sprintf(`find . ! -user %d; stat -c %%g b.txt; git -c safe.directory='*' --git-dir=.git log --format=%%s`, ordinaryID)).prints("./roots", "7", "more", "first")
}

func TestChangesAtExit(t *testing.T) {
	eachUser(t, func(w *world) {
		_, discarded := w.reported(`touch gone`, "--changes", "discard")
		_, applied := w.reported(`touch taken; exit 7`, "--changes", "apply")
		w.equal("fates", discarded.Changes.Fate+" "+applied.Changes.Fate, "discarded applied")
		w.equal("status and count", fmt.Sprint(applied.Status, applied.EndedBy, applied.Changes.Added), "7exit1")
		w.run(`touch half; sleep 60`, "--changes", "apply", "--timeout", "1s").exits(124).says("not applying")
		w.try(`ls`).prints("taken")

		_, resume := w.pause(`echo guest > taken`, "", "--changes", "apply")
		w.sh(`echo host > taken`)
		resume().exits(125).says("conflict", "kept")
	})
}

func TestACommandThatChangesSomethingNeverGuessesTheSandbox(t *testing.T) {
	eachUser(t, func(w *world) {
		w.run(`touch one`, "--name", "first").exits(0)
		_, second := w.reported(`touch two`)
		w.paddock("diff", "--name-status").prints("A\ttwo")
		for _, command := range []string{"apply", "discard"} {
			w.paddock(command).fails().says("more than one", "first", second.ID)
		}
		w.run(`true`, "--name", "first").exits(125).says("has changes that wait")
		w.paddock("apply", second.ID).exits(0)
		w.paddock("apply").exits(0)
		w.paddock("undo").fails().says("more than one")
		w.run(`ls`, "--name", "first").prints("one", "two")
	})
}

func TestCollectingKeepsWhatWaitsAndWhatCanBeUndone(t *testing.T) {
	eachUser(t, func(w *world) {
		w.run(`mkfifo pipe`).exits(0)
		w.run(`touch applied`, "--changes", "apply", "--name", "applied").exits(0)
		w.run(`touch waiting`, "--name", "waiting").exits(0)
		_, resume := w.pause("", "", "--name", "live")
		w.paddock("gc").exits(0)
		w.equal("sandboxes after gc", len(w.list()), 3)
		w.paddock("gc", "--all").exits(0)
		w.equal("sandboxes after gc --all", len(w.list()), 2)
		w.paddock("diff", "--name-status", "waiting").prints("A\twaiting")
		resume().exits(0)
	})
}

package test

import (
	"fmt"
	"strings"
	"testing"
)

const status = `git status --porcelain --ignored`

// Field case 1.
func TestGitStatusIsTheSameInsideAndOut(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.sh(`mkdir -p build ~/.config/git; echo '*.swp' > ~/.config/git/ignore; touch build/out untracked a.swp; echo dirty >> a.txt; echo staged >> b.txt; git add b.txt`)
		outside := w.sh(status)
		w.sh(`echo KEY=1 > .env`)
		withSecret := w.sh(status)
		w.run(status).prints(outside)
		w.run(`git add -A; git stash -q -u; git status --porcelain; git stash pop -q --index; git commit -qm all; git log -1 --format='%an <%ae>'`).
			prints("Test User <user@example.test>")
		w.equal("status after a run", w.sh(status), withSecret)

		p, _ := w.pause(`git add -A; touch more`, "")
		w.must(p.Process.Kill())
		p.wait()
		w.equal("status after kill -9", w.sh(status+"; git fsck --no-dangling; find .git -name '*.lock'"), withSecret)
	})
}

func TestCommitsComeBack(t *testing.T) {
	for _, mode := range []string{"overlay", "copy"} {
		t.Run(mode, func(t *testing.T) {
			eachIsolation(t, func(w *world) {
				w.repo()
				w.sh(`git branch old; git gc -q`)
				const state = `git symbolic-ref HEAD; git for-each-ref refs/heads; git status --porcelain; git ls-files --stage`
				before := w.sh(state)
				inside := w.run(`echo 1 >> a.txt; git commit -qam 'on main'; git checkout -qb feature; git mv src lib; git commit -qm 'on feature'
					git tag -a -m note v1; git gc -q; echo staged > s.txt; git add s.txt; echo loose >> b.txt
					`+state, "--name", "work", "--workspace", mode).exits(0).says("2 commits").output()
				w.equal("the repository after the run", w.sh(state), before)
				w.paddock("diff").has("# 2 commits on feature", "on main\n", "# switched to feature")
				w.paddock("apply").exits(0)
				w.equal("the repository after apply", w.sh(state), inside)
				w.try(`git fsck --strict --no-dangling; git tag; git for-each-ref --format='%(refname)' refs/paddock`).
					prints("refs/paddock/work/feature", "refs/paddock/work/main", "refs/paddock/work/tags/v1")
				w.paddock("undo").exits(0)
				w.equal("the repository after undo", w.sh(state), before)
			})
		})
	}
}

func TestLookingWithGitIsNoChange(t *testing.T) {
	eachIsolation(t, func(w *world) {
		w.repo()
		w.run(`touch a.txt; git status -s; git log -1 --format=%s; git gc -q; git checkout -q main`).prints("first").lacks("kept")
	})
}

func TestTheFirstCommitOfARepositoryComesBack(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		t.Run(format, func(t *testing.T) {
			eachUser(t, func(w *world) {
				w.sh(`git init -q --object-format=` + format)
				w.run(`echo x > a; git add a; git commit -qm first`, "--changes", "apply").exits(0)
				w.try(`git status --porcelain; git log --format=%s`).prints("first")
				w.paddock("undo").exits(0)
				w.try(`git status --porcelain; git for-each-ref`).prints()
			})
		})
	}
}

// Field case 7.
func TestAHostCommitMadeMeanwhileIsNeverReverted(t *testing.T) {
	eachIsolation(t, func(w *world) {
		w.repo()
		w.sh(`git pack-refs --all`)
		_, resume := w.pause(`echo guest > a.txt; git add a.txt`, `git commit -qm guest; git log --format=%s`, "--name", "work")
		w.sh(`echo host > b.txt; git commit -qam host`)
		resume().prints("paused", "guest", "first")
		w.paddock("apply").exits(0).says("your branch stays")
		w.try(`git log --format=%s; cat a.txt b.txt; git status --porcelain; git diff --name-only main~1 paddock/work/main`).
			prints("host", "first", "guest", "host", " M a.txt", "a.txt")
	})
}

func TestWhatTheHostStagedMeanwhileStaysStaged(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.run(`echo guest > a.txt; git commit -qam guest`).exits(0)
		w.sh(`echo host > b.txt; git add b.txt`)
		w.paddock("apply").exits(0)
		w.try(`git log --format=%s; git status --porcelain`).prints("first", " M a.txt", "M  b.txt")
	})
}

// Field case 7.
func TestTwoSandboxesThatCommittedCanBothBeBroughtIn(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.sh(`seq 20 > list; git add list; git commit -qm list`)
		_, resumeSecond := w.pause(`echo 2 > b.txt`, `git commit -qam second`, "--name", "second")
		w.run(`echo 1 > a.txt; sed -i 1s/$/x/ list; git commit -qam first`, "--name", "one").exits(0)
		w.run(`sed -i 20s/$/y/ list; git commit -qam third`, "--name", "third").exits(0)
		w.paddock("apply", "one").exits(0)
		resumeSecond().exits(0)

		advice := w.paddock("apply", "second").exits(0).stderr
		w.try(`cat a.txt b.txt`).prints("1", "2")
		_, command, _ := strings.Cut(advice, "To merge instead: ")
		w.sh(command)
		w.paddock("apply", "third").exits(3).says("apply --commits")
		w.sh(`paddock apply --commits third && git merge -q paddock/third/main`)
		w.try(`git status --porcelain; cat a.txt b.txt; sed -n '1p;20p' list; git log --no-merges --format=%s | sort | xargs`).
			prints("1", "2", "1x", "20y", "first first list second third")
	})
}

func TestUndoRefusesWhenTheBranchHasMovedOn(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.run(`echo guest > a.txt; git commit -qam guest`, "--changes", "apply").exits(0)
		w.sh(`git commit -q --allow-empty -m mine`)
		w.paddock("undo").exits(3).says("refs/heads/main")
		w.try(`git log --format=%s; cat a.txt`).prints("mine", "guest", "first", "guest")
	})
}

// Field case 2.
func TestCommitInALinkedWorkTree(t *testing.T) {
	eachIsolation(t, func(w *world) {
		w.repo()
		w.sh(`git worktree add -q ../linked; echo private > only-in-main`)
		main := w.project
		w.project = w.home + "/linked"
		w.run(`echo x > a.txt; git commit -qam linked; git branch -f main 2>/dev/null || echo refused; ls ` + main + `; echo x > ` + main + `/.git/hooks/post-commit`).prints("refused")
		w.try(`git log --all --format=%s`).prints("first")
		w.paddock("apply").exits(4).says("../project/.git/hooks/post-commit")
		w.try(`git status --porcelain; git log --format=%s; git -C ../project log --format=%s`).prints("linked", "first", "first")
	})
}

// Field case 2.
func TestCommitInASubmodule(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.sh(`git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ../library deps/library; git commit -qm submodule
			git -C deps/library checkout -q --detach`)
		w.run(`cd deps/library; echo x > a.txt; git commit -qam inner; cd ../..; git commit -qam outer`).exits(0)
		w.try(`git -C deps/library log --all --format=%s`).prints("first")
		w.paddock("diff").has("1 commit on HEAD in deps/library")
		w.paddock("apply").exits(0)
		w.try(`git status --porcelain; git log -1 --format=%s; git -C deps/library log --format=%s`).prints("outer", "inner", "first")
		w.paddock("undo").exits(0)
		w.try(`git status --porcelain; git -C deps/library log --format=%s`).prints("first")
	})
}

func TestAGitFileCannotBringInAnotherRepository(t *testing.T) {
	eachUser(t, func(w *world) {
		w.sh(`git init -q ../other; echo "gitdir: $HOME/other/.git" > .git`)
		w.run(`echo ran`).exits(125).says("does not point back").lacks("ran")
		w.sh(`git config core.worktree "$PWD"`)
		w.run(`git status -s; echo ran`).prints("ran")
	})
}

func TestLinksInTheProjectCannotBringInAnotherRepository(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.sh(`git init -q ~/code/other; echo PRIVATE > ~/code/other/.git/description`)
		w.run(`ln -s ~/code .git/modules; ln -s ~/code .git/worktrees; ln -s ~/code link`, "--workspace", "direct").exits(0)
		for _, mode := range []string{"overlay", "copy", "direct"} {
			w.run(`grep -rs PRIVATE ~ .git/modules/ || true`, "--workspace", mode).prints()
		}
		w.run(`true`, "--read", "link").exits(125).says("leads out of the project")
		w.run(`cat link/other/.git/description`, "--read", "~/code").prints("PRIVATE")
	})
}

func TestAnObjectUnderAFalseNameIsNotImported(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.run(`echo honest > a.txt; git commit -qam looks-fine
			place() { echo ".git/objects/$(echo $1 | sed 's|..|&/|')"; }
			cp -f "$(place $(echo forged | git hash-object -w --stdin))" "$(place $(git rev-parse HEAD:a.txt))"`).exits(0).says("cannot be brought back")
		w.paddock("apply").exits(0)
		w.try(`git fsck; git log --all --format=%s; cat a.txt`).prints("first", "honest")
	})
}

func TestTheHostRunsNothingThatTheGuestConfigured(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.env[1] = strings.Replace(w.env[1], "PATH=", "PATH="+w.project+"/bin:", 1)
		w.run(fmt.Sprintf(`trap='touch %s/ran'; mkdir bin
			echo x > a.txt; git update-index --assume-unchanged b.txt; git commit -qam guest; echo unseen > b.txt
			for program in bin/git .git/hooks/reference-transaction .git/hooks/post-index-change; do printf '#!/bin/sh\n%%s\n' "$trap" > $program; chmod +x $program; done
			echo '* filter=trap' > .gitattributes; /usr/bin/git config filter.trap.clean "$trap"; /usr/bin/git config core.fsmonitor "$trap"`, w.base)).exits(0)
		w.paddock("diff").exits(0)
		w.paddock("apply").exits(4)
		w.try(`/usr/bin/git status --porcelain -uno`).prints(" M b.txt")
		w.paddock("apply", "--held").exits(0)
		// Only now are the hooks the host's, so that a ref which an apply moves could run them. The user's own git does.
		w.run(`/usr/bin/git -c core.hooksPath=/dev/null branch later`, "--name", "later", "--changes", "apply").exits(0)
		w.try(`/usr/bin/git branch --list later; ls ` + w.base).has("later").lacks("ran\n")
		w.sh(`/usr/bin/git branch twin; rm ` + w.base + `/ran`)
		w.sh(`paddock undo later && paddock undo && paddock undo && test ! -e ` + w.base + `/ran`)
	})
}

func TestTokensInGitRemotesStayOutside(t *testing.T) {
	for _, mode := range []string{"overlay", "copy", "direct"} {
		t.Run(mode, func(t *testing.T) {
			eachIsolation(t, func(w *world) {
				w.repo()
				w.sh(`git remote add origin https://me:TOKEN1@git.test/a.git; git remote add ssh ssh://git@git.test/a.git
					git config http.https://git.test/.extraheader 'AUTHORIZATION: basic TOKEN2'
					git config url.https://TOKEN3@git.test/.insteadOf https://git.test/old/
					git update-ref -m 'pull https://TOKEN4@git.test/a.git' refs/heads/other HEAD
					git init -q vendor/lib; git -C vendor/lib remote add origin https://TOKEN5@git.test/lib.git`)
				w.run(`git remote get-url origin; git remote get-url ssh; ! grep -r TOKEN .; git commit -q --allow-empty -m works`, "--workspace", mode).
					prints("https://git.test/a.git", "ssh://git@git.test/a.git")
				w.paddock("diff", "--name-status").prints()
				w.try(`git remote get-url origin`).has("TOKEN1")
			})
		})
	}
}

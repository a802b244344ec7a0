package test

import (
	"fmt"
	"path/filepath"
	"syscall"
	"testing"
)

// Field case 3.
func TestAFolderOfTheProjectCanBeRenamed(t *testing.T) {
	need(t, "python3")
	eachIsolation(t, func(w *world) {
		w.repo()
		w.sh(`mkdir -p src/deep/locked; echo x > src/deep/locked/file; ln -s main.c src/link; chmod 555 src/deep/locked
			touch -d 2001-01-01 src/main.c`)
		inside := w.run(`python3 -c 'import os; os.rename("src", "lib")'; (cd lib; probe rename deep/ ../deep)
			test "$(date -r lib/main.c +%Y)" = 2001; test ! -e src
			` + describeTree).exits(0).has("./deep/locked d 555").output()
		w.paddock("apply").exits(0)
		w.equal("the project after apply", w.tree(), inside)
	})
}

func TestMovingAFolderAboveTheProjectLosesNoWork(t *testing.T) {
	eachIsolation(t, func(w *world) {
		w.sh(`mkdir -p ~/code/inner; echo one > ~/code/inner/a.txt`)
		w.project = w.home + "/code/inner"
		w.run(`echo two >> a.txt; echo new > b.txt; mv ~/code ~/moved || true`).exits(0)
		w.paddock("diff", "--name-status").prints("M\ta.txt", "A\tb.txt")
	})
}

func TestTwoFoldersOfTheProjectCanBeExchanged(t *testing.T) {
	eachIsolation(t, func(w *world) {
		w.sh(`mkdir docs other; touch docs/d other/o`)
		inside := w.run(`probe exchange docs other; `+describeTree).exits(0).has("./docs/o f", "./other/d f").output()
		w.paddock("apply").exits(0)
		w.equal("the project after apply", w.tree(), inside)
	})
}

func TestARefusedRenameLeavesTheFolderAsItWas(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.run(`! probe rename src /tmp/src; ! probe rename src a.txt; ls -A src`).prints("main.c").lacks("kept")
	})
}

// inMountNamespace runs a script as root with mounts of its own; $AS runs a program as the world's user.
func (w *world) inMountNamespace(script string) result {
	w.Helper()
	needRoot(w.T, "to make mounts")
	command := w.command("sh", "-ec", script)
	command.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	if w.user != nil {
		command.Env = append(command.Env, fmt.Sprintf("AS=setpriv --reuid=%d --regid=%[1]d --clear-groups", w.user.Uid))
	}
	return w.launch(command).wait()
}

// Field case 6.
func TestAMountBelowTheProjectIsShownOrNamed(t *testing.T) {
	eachUser(t, func(w *world) {
		w.sh(`mkdir data`)
		const mount = `mount -t tmpfs tmpfs data; $AS sh -c 'echo mounted > data/file'; `
		w.inMountNamespace(mount+`$AS paddock run --changes apply -- sh -c 'cat data/file; echo new > data/new'; cat data/new`).
			prints("mounted", "new").says(filepath.Join(w.project, "data"), "copy")
		w.inMountNamespace(mount+`$AS paddock run --workspace overlay -- echo ran`).exits(125).says(filepath.Join(w.project, "data"), "--workspace copy").lacks("ran")
	})
}

// Field case 8.
func TestTwentySandboxesStartAtOnce(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		var runs []*process
		for i := range 20 {
			runs = append(runs, w.start(runArgs(fmt.Sprintf(`echo %d > mine; git add -A; git commit -qm mine; cat mine`, i), nil)...))
		}
		for i, run := range runs {
			run.wait().prints(fmt.Sprint(i)).says("1 commit")
		}
		w.equal("sandboxes", len(w.list()), 20)
	})
}

// Field case 10.
func TestADirectWorkspaceWritesThroughButGuardsWhatTheHostTrusts(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.sh(`echo KEY=secret > .env; echo .env >> .git/info/exclude; echo 'version = 1' > paddock.toml`)
		w.run(`echo direct > a.txt; git commit -qam direct; cat .env
			for attempt in 'touch .git/hooks/pre-commit' 'git config core.fsmonitor x' 'cp a.txt paddock.toml' 'rm paddock.toml' 'mv .git moved' 'mv .git/hooks .git/old' 'chmod u+s a.txt'; do
				if $attempt 2>/dev/null; then echo "could: $attempt"; fi
			done; chmod u+x b.txt`, "--workspace", "direct").prints().says("new ones cannot be held")
		w.try(`cat a.txt .env; git log -1 --format=%s; test -x b.txt; find . ! -user "$(id -u)"`).prints("direct", "KEY=secret", "direct")
		w.run(`echo ran`, "--workspace", "direct", "--changes", "discard").exits(125).lacks("ran")
	})
}

func TestAReportCannotBeLedOutOfADirectWorkspace(t *testing.T) {
	eachUser(t, func(w *world) {
		w.sh(`echo precious > ~/file`)
		w.run(`ln -s ~/file report.json`, "--workspace", "direct", "--report", "report.json").exits(0)
		w.try(`cat ~/file report.json`).has("precious\n", `"workspace":"direct"`)
	})
}

func TestTheProjectIsTheTopOfTheWorkTree(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.try(`cd src; paddock run -- sh -c 'pwd -P; cat ../a.txt; touch new'; paddock diff --name-status`).prints(w.project+"/src", "one", "A\tsrc/new")
	})
}

func TestTheRootAndTheHomeFolderAreNoProjects(t *testing.T) {
	eachUser(t, func(w *world) {
		for _, folder := range []string{"/", "~", "~/..", "/usr"} {
			w.try(`cd ` + folder + `; paddock run -- echo ran`).exits(125).says("change to your project's folder").lacks("ran\n")
		}
		w.try(`PADDOCK_HOME=$PWD/state paddock run -- echo ran`).exits(125).says("PADDOCK_HOME")
		w.try(`git init -q ~; touch ~/private; paddock run -- sh -c 'ls ~'`).prints("project")
	})
}

func TestPersistentFoldersAreTheProjectsAndNotTheHosts(t *testing.T) {
	eachIsolation(t, func(w *world) {
		w.sh(`mkdir ~/.tool ~/other; echo host > ~/.tool/file; printf '[files]\npersist = ["~/.tool", "deps"]\n' > ~/persist.toml`)
		flags := []string{"--policy", w.home + "/persist.toml"}
		w.run(`ls ~/.tool; echo one > ~/.tool/file; echo two > deps/file; echo gone > ~/temporary`, flags...).prints().lacks("kept")
		w.run(`cat ~/.tool/file deps/file; test ! -e ~/temporary`, flags...).prints("one", "two")
		w.try(`cat ~/.tool/file; ls; cd ~/other; paddock run --policy ~/persist.toml -- ls ~/.tool`).prints("host")
	})
}

func TestATreeOfAnyDepthIsClearedAway(t *testing.T) {
	eachIsolation(t, func(w *world) {
		w.run(`deep=$(printf 'folder/%.0s' $(seq 400)); mkdir -p ${TMPDIR:-/tmp}/$deep $deep; touch shallow; chmod 0 ${TMPDIR:-/tmp}/folder`).exits(0).says("longer than")
		w.paddock("apply", "shallow").exits(0)
		w.sh(`paddock discard && paddock gc --all`)
		w.try(`ls ~/.local/state/paddock/sandboxes`).prints()
	})
}

func TestTheStatesDiskCanBeUnmountedRightAfterARun(t *testing.T) {
	eachUser(t, func(w *world) {
		w.sh(`mkdir ../disk ../state`)
		w.inMountNamespace(`for round in $(seq 10); do
			mount --bind ../state ../disk; PADDOCK_HOME=~/disk $AS paddock run -- true; umount ../disk
		done`).exits(0)
	})
}

package test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// killDuring kills a command some time after its journal appears, and reports whether it was still at work.
func (w *world) killDuring(command string, delay time.Duration) bool {
	w.Helper()
	journal := func() bool {
		found, _ := filepath.Glob(w.home + "/.local/state/paddock/sandboxes/*/journal.json")
		return len(found) > 0
	}
	started := w.command("paddock", command)
	started.SysProcAttr.Setpgid = true
	p := w.launch(started)
	for !journal() && isAlive(p.Process.Pid) {
		time.Sleep(100 * time.Microsecond)
	}
	time.Sleep(delay)
	_ = syscall.Kill(-p.Process.Pid, syscall.SIGKILL)
	p.wait()
	return journal()
}

func TestAKilledApplyOrUndoIsCompletedOrRolledBack(t *testing.T) {
	eachUser(t, func(w *world) {
		w.sh(beforeEveryKind + "\nmkdir many; seq -f many/%g 40 | xargs touch; git init -q; git add -A; git commit -qm first")
		const describe = describeTree + "\ngit log --format=%s; git ls-files --stage"
		before := w.sh(describe)
		after := w.run(everyKindOfChange + "\nfor file in many/*; do echo x > $file; done; git add -A; git commit -qm second\n" + describe).exits(0).output()
		outcomes := map[string]int{}
		command := "apply"
		// The delay sweeps through the command, again and again with another stride.
		for round, delay := 1, time.Duration(0); round <= 40 || len(outcomes) < 2; round++ {
			w.equal("rounds without both outcomes", round < 400, true)
			interrupted := w.killDuring(command, delay)
			said := w.paddock("ls").exits(0).stderr
			for _, outcome := range []string{"completed", "rolled back"} {
				if strings.Contains(said, outcome) {
					outcomes[outcome]++
				}
			}
			w.equal("the next command speaks of it: "+said, said != "", interrupted)
			if delay = delay*3/2 + time.Duration(round)*100*time.Microsecond; !interrupted {
				delay = 0
			}
			switch now := w.sh(describe); now {
			case after:
				command = "undo"
			default:
				w.equal("the project, which is not as after the apply", now, before)
				command = "apply"
			}
		}
		w.try(`git fsck --no-dangling; find .git -name '*.lock'`).prints()
	})
}

// killApplyAfterGit leaves an apply that has moved the branch and the index, and placed no file.
func (w *world) killApplyAfterGit() {
	w.Helper()
	w.repo()
	w.run(`echo guest > a.txt; git commit -qam guest`).exits(0)
	w.write("../shim/git", `#!/bin/sh
		git "$@" || exit
		case "$*" in *update-index*) kill -9 $PPID; esac`)
	w.try(`chmod +x ~/shim/git; PATH=~/shim:$PATH paddock apply || echo $?`).prints("137")
}

func TestAKilledApplyWaitsForGitsLock(t *testing.T) {
	eachUser(t, func(w *world) {
		w.killApplyAfterGit()
		w.try(`touch .git/index.lock; paddock ls; rm .git/index.lock`).says("index.lock").lacks("nothing was changed")
		w.paddock("ls").says("completed")
		w.try(`git status --porcelain; git log --format=%s`).prints("guest", "first")
	})
}

func TestARollbackSaysSoIfGitCouldNotBeTakenBack(t *testing.T) {
	eachUser(t, func(w *world) {
		w.killApplyAfterGit()
		w.try(`git commit -q --allow-empty -m host; paddock ls`).says("no file was changed", "git status").lacks("nothing was changed")
		w.try(`paddock apply; git status --porcelain; git log --format=%s`).prints("host", "guest", "first")
	})
}

func TestFilesClearedAwayAfterAKilledApplyArePendingAgain(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t)
	inside := w.run(`for i in $(seq 1500); do echo $i > $i; done; ` + describeTree).exits(0).output()
	p := w.start("apply")
	w.eventually(func() bool { return files.Exists(w.project+"/1") || !isAlive(p.Process.Pid) }, "the first file")
	_ = p.Process.Kill()
	p.wait()
	w.sh(`rm -f .paddock-*; paddock apply || test -z "$(paddock diff --name-status)"`)
	w.equal("the project", w.tree(), inside)
}

func TestAnUndoThatSkipsAPathCanBeRepeated(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t)
	w.repo()
	w.run(`echo guest > a.txt; git commit -qam guest`).exits(0)
	w.write("../shim/git", `#!/bin/sh
		case "$*" in *update-index*) rm .paddock-*; esac
		exec git "$@"`)
	w.try(`echo 'the only copy' > a.txt; paddock apply --force; chmod +x ~/shim/git; PATH=~/shim:$PATH paddock undo || cat a.txt`).says("a.txt")
	w.try(`cat a.txt; paddock discard; paddock undo; cat a.txt`).prints("guest", "the only copy")
}

func TestCommitsWaitForRoomOnAFullStateDisk(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.write("../script", `export PADDOCK_HOME=~/disk/state; head -c 2M /dev/zero > ~/disk/filler
			paddock run --disk none -- sh -c 'head -c 700K /dev/urandom > large; git add large; git commit -qm large' || echo $?
			rm ~/disk/filler; paddock apply --held; git log --format=%s`)
		w.inMountNamespace(`mkdir ../disk; mount -t tmpfs -o size=4500K tmpfs ../disk; $AS sh -e ../script`).prints("125", "large", "first").says("they are safe")
	})
}

func TestAGuestCannotFeignAFullDisk(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.run(`echo saved > work; echo 'No space left on device' > .git/packed-refs`).exits(0).says("cannot be brought back")
		w.paddock("diff").has("+saved")
	})
}

func TestAFullDiskDuringApplyLosesNothing(t *testing.T) {
	eachUser(t, func(w *world) {
		w.write("../script", `echo old > a.txt; echo old > z.txt
			paddock run -- sh -c 'echo new > a.txt; head -c 600K /dev/zero > large; rm z.txt'
			head -c 700K /dev/zero > filler
			paddock apply || echo refused
			ls -A | xargs; cat a.txt
			rm filler; paddock apply; ls -A | xargs; cat a.txt`)
		w.inMountNamespace(`mount -t tmpfs -o size=1M,uid=$($AS id -u),gid=$($AS id -g) tmpfs .; cd "$PWD"; $AS sh -e ../script`).
			prints("refused", "a.txt filler z.txt", "old", "a.txt large", "new").says("no space left", "nothing was changed")
	})
}

func TestAFullStateDiskLosesNothing(t *testing.T) {
	eachUser(t, func(w *world) {
		w.write("../script", `export PADDOCK_HOME=~/disk/state; head -c 400K /dev/urandom > old; cp old ~/copy
			paddock run --disk none -- sh -c 'echo new > old; cat /dev/zero > /tmp/filler' || true
			cat /dev/zero > ~/disk/filler || true
			paddock apply || echo refused
			cmp old ~/copy; ls -A
			rm ~/disk/filler; paddock apply; cat old`)
		w.inMountNamespace(`mkdir ../disk; mount -t tmpfs -o size=2M tmpfs ../disk; $AS sh -e ../script`).prints("refused", "old", "new")
	})
}

func TestChangesOutliveAProjectThatIsAwayForAWhile(t *testing.T) {
	eachUser(t, func(w *world) {
		_, resume := w.pause(`echo saved > work`, "")
		w.must(os.Rename(w.project, w.project+".away"))
		resume().exits(125).says("they are safe")
		w.must(os.Rename(w.project+".away", w.project))
		w.paddock("diff").has("+saved")
	})
}

func TestASandboxWithADamagedRecordIsNamedAndCanBeGivenUp(t *testing.T) {
	eachUser(t, func(w *world) {
		_, report := w.reported(`touch work`)
		w.sh(`: > ~/.local/state/paddock/sandboxes/` + report.ID + `/sandbox.json`)
		w.run(`echo others work`).prints("others work")
		w.paddock("ls").exits(0).says(report.ID, "damaged")
		w.paddock("discard", report.ID).exits(0)
		w.paddock("ls").exits(0).lacks(report.ID)
	})
}

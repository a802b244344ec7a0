package test

import (
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestNoDamagedFileOfTheStateHarmsTheProjectOrStopsANewRun(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]string{
		"cut":      `truncate -s $(($(stat -c %s "$file") / 2)) "$file"`,
		"zeroed":   `size=$(stat -c %s "$file"); head -c $size /dev/zero > "$file"`,
		"nonsense": `echo '{"version":1}' > "$file"`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := ordinaryWorld(t)
			w.repo()
			w.importSmall("small", nil)
			w.sh(`echo 'env.pass = ["A"]' > paddock.toml; paddock policy trust`)
			untouched := w.tree()
			whole := w.run(`echo guest >> a.txt; echo guest >> b.txt; echo new > c.txt; git commit -qm guest b.txt; `+describeTree, "--name", "work").exits(0).output()
			w.paddock("apply", "work", "a.txt").exits(0)
			part := w.tree()
			w.sh(`cp -a ` + stateFolder + ` ~/state; cp -a . ~/copy`)
			for file := range strings.Lines(w.sh(`cd ~/state; find . \( -path './images/layers/*/*/*' -o -name .git \) -prune -o -type f -size +0 -print`) + "\n") {
				w.sh(`chmod -R u+rwX ` + stateFolder + `; rm -rf ` + stateFolder + ` * .git; cp -a ~/state ` + stateFolder + `; cp -a ~/copy/. .
					file=` + stateFolder + `/` + file + `chmod u+w "$file"; ` + damage)
				for _, command := range []string{"ls", "diff work", "verify work", "apply work", "undo work", "undo work", "image ls", "gc"} {
					r := w.paddock(strings.Fields(command)...).lacks("goroutine ")
					r.check(r.status == 0 || r.stdout+r.stderr != "", "want a reason")
					// Damaged contents are in the diff, and apply takes them with a warning.
					if !strings.Contains(r.stderr, "does not match its receipt") || !strings.Contains(file, "/files0/") {
						r.check(slices.Contains([]string{untouched, part, whole}, w.tree()), "with %s damaged, the project is as it never was", file)
					}
				}
				w.try(`paddock discard $(ls ` + stateFolder + `/sandboxes) || true; paddock ls`).exits(0)
				if file == "./signing-key\n" {
					w.run(`true`).exits(125).says("move it away")
					w.sh(`rm ` + stateFolder + `/signing-key`)
				}
				w.try(`git fsck --no-dangling; paddock policy trust > /dev/null; paddock run -- echo works`).prints("works")
			}
		})
	}
}

func TestWorkOutlivesADeadGuest(t *testing.T) {
	eachUser(t, func(w *world) {
		p, _ := w.pause(`echo saved > work; sleep 170 &`, "")
		family := p.family()
		w.must(syscall.Kill(family[0], syscall.SIGKILL))
		p.wait().fails().says("paddock: ")
		w.eventually(func() bool { return !slices.ContainsFunc(family, isAlive) }, "all its processes to end")
		w.settle()
		w.paddock("diff").has("+saved")
		w.paddock("verify").exits(0)
	})
}

func TestUndoGoesOnOnceTheFileOfADamagedCopyIsPutBack(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t)
	w.repo()
	w.run(`echo guest | tee a.txt b.txt`, "--name", "work", "--changes", "apply").exits(0)
	w.try(`echo ONE > ` + folderOf("work") + `/undo/1/0; paddock undo`).exits(1).says("a.txt is damaged")
	w.try(`git checkout -q a.txt; paddock undo; cat a.txt b.txt`).prints("one", "two")
}

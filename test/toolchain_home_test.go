package test

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// toolPiece gives a piece of a developer's home folder that .ci/install-toolchains has made.
func (w *world) toolPiece(name string) string {
	w.Helper()
	path := filepath.Join(cmp.Or(os.Getenv("PADDOCK_TEST_TOOLS"), "/var/cache/paddock-test-tools"), name)
	if _, err := os.Stat(path + ".done"); err != nil {
		lacking(w.T, "%s is missing; run .ci/install-toolchains", path)
	}
	return path
}

// prepare runs a script as the user who runs the tests, who can read the repository and the store.
func (w *world) prepare(script string, args ...string) {
	w.Helper()
	command := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	command.Env = append(os.Environ(), fmt.Sprintf("OWNER=%d:%d", os.Geteuid(), os.Getegid()))
	if w.user != nil {
		command.Env = append(command.Env, fmt.Sprintf("OWNER=%d:%d", w.user.Uid, w.user.Gid))
	}
	if output, err := command.CombinedOutput(); err != nil {
		w.Fatalf("%s: %v\n%.2000s", script, err, output)
	}
}

// copyIn copies what is in a folder, and gives it to the world's user.
func (w *world) copyIn(from, to string) {
	w.Helper()
	w.prepare(`cp -R --preserve=timestamps "$1/." "$2"; chown -hR "$OWNER" "$2"`, from, to)
}

// sampleProject makes the project a repository of one of testdata/projects, and fills the user's
// caches as building it once would have.
func (w *world) sampleProject(name string, caches ...string) {
	w.Helper()
	w.copyIn(filepath.Join("testdata/projects", name), w.project)
	for _, cache := range caches {
		w.copyIn(w.toolPiece(cache), w.home)
	}
	w.sh(`git init -q && git add -A && git commit -qm first`)
}

// installTool puts a toolchain in the home folder, and folders that match some patterns on PATH.
// Its files are hard links where they can be, so call it after copyIn, which would give them away.
func (w *world) installTool(name string, bins ...string) {
	w.Helper()
	w.prepare(`cp -PRl "$1/." "$2" 2>/dev/null || cp -R --remove-destination "$1/." "$2"
		find "$2" -type d -exec chown "$OWNER" {} +`, w.toolPiece(name), w.home)
	for _, bin := range bins {
		matches, _ := filepath.Glob(filepath.Join(w.home, bin))
		w.equal("the folders that match "+bin, len(matches), 1)
		w.putOnPath(matches[0])
	}
}

func (w *world) installPyenv() {
	w.Helper()
	w.installTool("pyenv", ".pyenv/bin")
	w.sh(`pyenv rehash`)
	w.putOnPath(w.home + "/.pyenv/shims")
}

func (w *world) putOnPath(folder string) {
	i := slices.IndexFunc(w.env, func(entry string) bool { return strings.HasPrefix(entry, "PATH=") })
	w.env[i] = "PATH=" + folder + ":" + strings.TrimPrefix(w.env[i], "PATH=")
}

// useSystemTools puts programs that the machine has for all its users on the world's PATH.
func (w *world) useSystemTools(programs ...string) {
	w.Helper()
	for _, program := range programs {
		if w.try("command -v "+program).status != 0 {
			w.putOnPath(filepath.Dir(need(w.T, program)))
		}
	}
}

// runLeavingHome is run, and checks that nothing in the host's home changed but Paddock's state.
func (w *world) runLeavingHome(script string, flags ...string) result {
	w.Helper()
	const describe = `mkdir -p ~/.local/state; find ~/ -path ~/.local/state -prune -o -printf '%p %y %m %s %T@ %l\n' | LC_ALL=C sort`
	w.sh(describe + ` > ` + w.base + `/home-before`)
	r := w.run(script, flags...)
	w.try(describe + ` | diff ` + w.base + `/home-before -`).prints()
	return r
}

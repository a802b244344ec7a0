package test

import "testing"

// isReadOnlyInside checks that a folder which its user can write to on the host takes no writes inside.
func (w *world) isReadOnlyInside(folder string) {
	w.Helper()
	w.run(`touch ` + folder + `/planted`).fails().says("Read-only file system")
	w.sh(`touch ` + folder + `/planted`)
}

func TestPyenvIsReadOnly(t *testing.T) {
	slow(t)
	eachUser(t, func(w *world) {
		w.installPyenv()
		w.run(`python -m venv /tmp/env; /tmp/env/bin/pip --version; pyenv which python`).exits(0).has("/tmp/env/lib", w.home+"/.pyenv/versions/")
		w.isReadOnlyInside("~/.pyenv/shims")
	})
}

func TestNvmIsReadOnly(t *testing.T) {
	slow(t)
	eachUser(t, func(w *world) {
		w.sampleProject("node", "npmcache")
		w.installTool("nvm", ".nvm/versions/node/*/bin")
		w.runLeavingHome(`node -p process.execPath; npm ci; npm test`).exits(0).has("/home/.nvm/versions/node/", "# pass 1")
		w.isReadOnlyInside("~/.nvm/versions")
	})
}

func TestRustupIsReadOnly(t *testing.T) {
	eachUser(t, func(w *world) {
		w.installTool("rustup", ".cargo/bin")
		w.run(`rustc --print sysroot`).exits(0).has("/home/.rustup/toolchains/")
		w.isReadOnlyInside("~/.rustup/toolchains")
		w.isReadOnlyInside("~/.cargo/bin")
	})
}

func TestSdkmanIsReadOnly(t *testing.T) {
	slow(t)
	eachUser(t, func(w *world) {
		w.sampleProject("maven", "mavencache")
		w.installTool("sdkman", ".sdkman/candidates/java/current/bin", ".sdkman/candidates/maven/current/bin")
		w.env = append(w.env, "JAVA_HOME="+w.home+"/.sdkman/candidates/java/current")
		w.runLeavingHome(`mvn -B -V test`).exits(0).
			has("/home/.sdkman/candidates/maven/", "/home/.sdkman/candidates/java/", "Tests run: 1, Failures: 0")
		w.isReadOnlyInside("~/.sdkman/candidates/java/current")
	})
}

func TestCondaIsReadOnly(t *testing.T) {
	slow(t)
	eachUser(t, func(w *world) {
		w.installTool("conda", "miniforge3/bin")
		w.runLeavingHome(`python -c 'import sqlite3, ssl, sys; print(sys.prefix)'; python -m conda list`).exits(0).
			has(w.home+"/miniforge3\n", "\nopenssl ")
		w.isReadOnlyInside("~/miniforge3/lib")
	})
}

func TestGoInTheHomeIsReadOnly(t *testing.T) {
	slow(t)
	eachUser(t, func(w *world) {
		w.installTool("gosdk", "sdk/go/bin")
		w.sh(`echo private > ~/sdk/notes`)
		w.run(`go list -f '{{.Dir}}' errors; ls ~/sdk`).exits(0).has("/home/sdk/go/src/errors\ngo\n").lacks("notes")
		w.isReadOnlyInside("~/sdk/go/src")
	})
}

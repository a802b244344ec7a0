package test

import "testing"

// These are field case 12: projects build and pass their tests with no configuration. A sandbox
// has no network, so each dependency can only have come from the user's cache.

func TestTemporaryFilesStayInside(t *testing.T) {
	eachUser(t, func(w *world) {
		w.env = append(w.env, "TMPDIR="+w.base, "XDG_CACHE_HOME="+w.home+"/elsewhere")
		file := w.runLeavingHome(`file=$(mktemp); echo a > "$file"; touch "$(mktemp -d)/a" "$(mktemp -p /var/tmp)" /dev/shm/a
			mkdir -p ~/.cache/tool ~/.config/tool ~/.local/share/tool; echo a > ~/.toolrc; echo "$file"`).exits(0).output()
		w.try(`test -e ` + file).fails()
		w.run(`test ! -e ` + file + `; test ! -e ~/.toolrc`).exits(0)
	})
}

func TestMakeProjectBuilds(t *testing.T) {
	eachUser(t, func(w *world) {
		w.useSystemTools("make", "cc")
		w.sampleProject("c")
		w.runLeavingHome(`make test`).exits(0).has("triangle passed")
		w.paddock("diff", "--name-status").prints()
		w.paddock("apply", "--ignored").exits(0)
		w.try(`build/triangle_test`).prints("triangle passed")
	})
}

func TestCMakeProjectBuilds(t *testing.T) {
	eachUser(t, func(w *world) {
		w.useSystemTools("cmake", "make", "cc")
		w.sampleProject("c")
		w.runLeavingHome(`cmake -B build; cmake --build build; ctest --test-dir build`).exits(0).has("100% tests passed")
	})
}

func TestGoProjectBuilds(t *testing.T) {
	slow(t)
	eachUser(t, func(w *world) {
		w.sampleProject("go", "gocache")
		w.installTool("gosdk", "sdk/go/bin")
		w.runLeavingHome(`go env GOROOT; go build ./...; go test -count=1 ./...; go clean -modcache 2>/dev/null || true; ls ~/go/pkg/mod`).
			exits(0).has("/home/sdk/go\n", "ok  \texample.test/ticket").lacks("github.com")
		w.run(`go build ./...`).exits(0)
		w.run(`go build ./...`, "--hide", w.home+"/go").fails().says("github.com/google/uuid")
	})
}

func TestNodeProjectBuilds(t *testing.T) {
	eachUser(t, func(w *world) {
		w.useSystemTools("node", "npm")
		w.sampleProject("node", "npmcache")
		w.runLeavingHome(`npm ci; npm test; rm -r ~/.npm/_cacache/*`).exits(0).has("# pass 1")
		w.paddock("diff", "--name-status").prints()
	})
}

func TestPythonProjectPassesItsTests(t *testing.T) {
	eachUser(t, func(w *world) {
		w.sampleProject("python")
		w.installPyenv()
		w.runLeavingHome(`python -c 'import sys; print(sys.prefix)'; python -m pytest -q`).exits(0).has(w.home+"/.pyenv/versions/", "1 passed")
		w.paddock("diff", "--name-status").prints()
	})
}

func TestRustProjectBuilds(t *testing.T) {
	eachUser(t, func(w *world) {
		w.useSystemTools("cc")
		w.sampleProject("rust", "cargocache")
		// Cargo then has to unpack the crate again, into the cache.
		w.sh(`rm -r ~/.cargo/registry/src`)
		w.installTool("rustup", ".cargo/bin")
		w.runLeavingHome(`cargo test; ls ~/.cargo/registry/src/*`).exits(0).has("counts_digits ... ok", "count (line 3) ... ok", "itoa-")
		w.paddock("diff", "--name-status").prints()
	})
}

func TestMavenProjectBuilds(t *testing.T) {
	slow(t)
	eachUser(t, func(w *world) {
		w.useSystemTools("mvn", "javac")
		w.sampleProject("maven", "mavencache")
		// As if a company's mirror had filled the cache. The settings that name it stay outside.
		w.sh(`find ~/.m2 -name _remote.repositories -exec sed -i 's/>[^=]*=/>company=/' {} +`)
		w.runLeavingHome(`mvn -B install; ls ~/.m2/repository/test/example`).exits(0).has("Tests run: 1, Failures: 0", "BUILD SUCCESS")
		w.paddock("diff", "--name-status").prints()
	})
}

// Field case 5.
func TestHardLinksWork(t *testing.T) {
	eachIsolation(t, func(w *world) {
		w.sh(`echo old > old; mkdir was`)
		w.run(`echo new > a; mkdir d; ln a d/b; ln old was/link; echo more >> d/b; stat -c %h a old; cat a`).prints("2", "2", "new", "more")
		w.paddock("apply").exits(0)
		w.try(`cat d/b was/link`).prints("new", "more", "old")
	})
}

// Field case 5.
func TestUvInstallsOffline(t *testing.T) {
	eachUser(t, func(w *world) {
		w.useSystemTools("python3")
		w.sampleProject("python", "uvcache")
		w.putOnPath(w.home + "/.local/bin")
		// The guest has this cache at ~/.cache, wherever the host keeps it.
		w.sh(`mv ~/.cache ~/elsewhere`)
		w.env = append(w.env, "XDG_CACHE_HOME="+w.home+"/elsewhere")
		w.runLeavingHome(`uv sync --offline; uv run --offline pytest -q`).exits(0).has("1 passed")
	})
}

// Field case 5.
func TestPnpmInstallsOffline(t *testing.T) {
	slow(t)
	eachUser(t, func(w *world) {
		w.sampleProject("node", "pnpmcache")
		w.installTool("nvm", ".nvm/versions/node/*/bin")
		w.runLeavingHome(`pnpm install --offline; pnpm test`).exits(0).has("# pass 1")
		w.paddock("diff", "--name-status").prints()

		// pnpm picks its store by where it can make hard links, and looks again from a subfolder.
		w.sh(`mkdir web; git mv ./*.js* ./*.yaml web`)
		w.run(`cd web; pnpm install --offline; pnpm test; test ! -e ../.pnpm-store`).exits(0).has("# pass 1")
	})
}

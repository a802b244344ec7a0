package test

import (
	"path/filepath"
	"testing"
)

// Field case 13.
func TestPythonProcessesTalkToEachOther(t *testing.T) {
	eachUser(t, func(w *world) {
		w.useSystemTools("python3")
		w.write("share.py", `
import multiprocessing
from multiprocessing import shared_memory

if __name__ == "__main__":
    for method in "fork", "spawn", "forkserver":
        context = multiprocessing.get_context(method)
        with context.Pool(2) as pool, context.Manager() as manager:
            shared = manager.list()
            pool.map(shared.append, pool.map(abs, [-1, -2, -3]))
            print(method, sorted(shared))
    shared_memory.SharedMemory(create=True, size=4096).unlink()
`)
		w.run(`python3 share.py`).prints("fork [1, 2, 3]", "spawn [1, 2, 3]", "forkserver [1, 2, 3]")
	})
}

// Field case 13.
func TestSocketsWorkWithinASandbox(t *testing.T) {
	eachIsolation(t, func(w *world) {
		w.useSystemTools("python3")
		w.write("talk.py", `
import os
from socket import *

for family, address in [
    (AF_UNIX, "in-project"), (AF_UNIX, "/tmp/socket"), (AF_UNIX, os.path.expanduser("~/socket")), (AF_UNIX, "\0abstract"),
    (AF_INET, ("localhost", 0)), (AF_INET, (gethostname(), 8080)), (AF_INET6, ("::1", 0)),
]:
    server, client = socket(family), socket(family)
    server.bind(address)
    server.listen()
    client.connect(server.getsockname())
    client.send(b"x")
    print(server.accept()[0].recv(1).decode(), end="")

datagrams = socket(AF_INET, SOCK_DGRAM)
datagrams.bind(("127.0.0.1", 0))
datagrams.sendto(b"u", datagrams.getsockname())
print(datagrams.recv(1).decode())
`)
		w.run(`python3 talk.py`).prints("xxxxxxxu")
	})
}

// Field case 13.
func TestTmuxWorks(t *testing.T) {
	eachUser(t, func(w *world) {
		w.useSystemTools("tmux")
		w.run(`tmux new-session -d sh; tmux send-keys 'echo $((6 * 7)) $(tty)' Enter
			until tmux capture-pane -p | grep '42 /dev/pts/'; do sleep 0.05; done`).exits(0)
	})
}

// postgresBin gives the folder of the server's programs, which Debian keeps off PATH.
func postgresBin(t *testing.T) string {
	bins, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(bins) == 0 {
		lacking(t, "the PostgreSQL server is not installed")
	}
	return filepath.Dir(bins[0])
}

func TestPostgreSQLServes(t *testing.T) {
	slow(t)
	eachUser(t, func(w *world) {
		w.putOnPath(postgresBin(w.T))
		// Debian's build wants its socket in /var/run/postgresql, which only its own user can write to.
		w.runLeavingHome(`initdb --no-sync -D /tmp/data >&2; pg_ctl -D /tmp/data -o '-k /tmp' -w start >&2
			psql -h /tmp -qc 'create table numbers as select generate_series(1, 100) n' postgres
			psql -h localhost -Atc 'select sum(n) from numbers' postgres
			pg_ctl -D /tmp/data stop >&2`).prints("5050")
	})
}

// browse serves a page on loopback, and has Chromium run its script and take its picture.
func (w *world) browse(chromiumFlags string, flags ...string) result {
	w.Helper()
	w.useSystemTools("chromium", "python3")
	w.write("index.html", `<body><script>document.body.append("answer " + 6 * 7)</script>`)
	return w.run(`python3 -u -m http.server -b 127.0.0.1 8000 > /tmp/server 2>&1 &
		until grep -qs Serving /tmp/server; do sleep 0.05; done
		chromium --headless `+chromiumFlags+` --dump-dom --screenshot=/tmp/page.png http://localhost:8000/
		head -c 4 /tmp/page.png`, flags...)
}

func TestChromiumRunsWithoutItsOwnSandbox(t *testing.T) {
	slow(t)
	eachUser(t, func(w *world) {
		w.browse("").fails().says("sandbox")
		w.browse("--no-sandbox").exits(0).has("answer 42", "\x89PNG")
	})
}

func TestChromiumKeepsItsOwnSandboxWithNestedNamespaces(t *testing.T) {
	slow(t)
	eachUser(t, func(w *world) {
		w.write("../nested.toml", "[process]\nnested_namespaces = true\n")
		w.browse("", "--policy", "../nested.toml").exits(0).has("answer 42", "\x89PNG")
	})
}

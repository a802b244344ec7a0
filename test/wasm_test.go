package test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// wasmTool gives the path of testdata/wasmtool as a module. It lies on the worlds' PATH.
func wasmTool(t *testing.T) string {
	return once(t, "wasmtool", func(t *testing.T) string {
		path := filepath.Join(binFolder, "tool.wasm")
		build := exec.Command("go", "build", "-o", path, "./testdata/wasmtool")
		build.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
		if output, err := build.CombinedOutput(); err != nil {
			t.Fatalf("go build: %v\n%s", err, output)
		}
		if err := os.Chmod(path, 0o644); err != nil {
			t.Fatal(err)
		}
		return path
	})
}

// eachWasmUser is eachUser on wasm. The worlds share their compiled modules.
func eachWasmUser(t *testing.T, test func(w *world)) {
	eachUser(t, func(w *world) {
		wasmTool(w.T)
		w.env = append(w.env, "PADDOCK_ISOLATION=wasm")
		w.shareState("cache")
		once(w.T, fmt.Sprint("wasmtool compiled for ", w.user != nil), func(*testing.T) result { return w.tool("").exits(0) })
		test(w)
	})
}

func toolArgs(steps string, flags []string) []string {
	return append(append([]string{"run"}, flags...), "tool.wasm", steps)
}

// tool runs steps of wasmtool in a new sandbox.
func (w *world) tool(steps string, flags ...string) result {
	w.Helper()
	return w.paddock(toolArgs(steps, flags)...)
}

// refused checks that each step fails, and that there is no other output.
func (w *world) refused(steps []string, flags ...string) {
	w.Helper()
	var want []string
	for _, step := range steps {
		want = append(want, step+": failed")
	}
	w.tool(strings.Join(steps, ","), flags...).prints(want...)
}

func TestAModuleHasItsStreamsArgumentsVariablesAndStatus(t *testing.T) {
	eachWasmUser(t, func(w *world) {
		r := w.try(`echo in | paddock run tool.wasm pass, warn err`).prints("in")
		w.equal("stderr", r.stderr, "err\n")
		w.paddock("run", "tool.wasm", "args", "", "--memory", "\xff").prints(`["tool.wasm" "args" "" "--memory" "\xff"]`)
		w.env = append(w.env, "API_KEY=PLANTED", "PASSED=yes")
		w.tool("env", "--env", "PASSED", "--env", "GODEBUG=a=b").exits(0).has("PASSED=yes\n", "GODEBUG=a=b\n", "PWD="+w.project+"\n").lacks("PLANTED", "MODULE_")
		w.tool("exit 42").exits(42)
		w.tool("exit 256").exits(255)
		w.tool("write saved work, trap").exits(134).says("tool.wasm failed", "out of bounds")
		w.paddock("diff").has("+work")
		w.onTerminal("run", "tool.wasm", "echo ready, pass").expect("ready").send("word\r\x04").expect("word").wait().exits(0)
	})
}

func TestAModulesChangesWaitForReviewAndAreRecorded(t *testing.T) {
	eachWasmUser(t, func(w *world) {
		w.repo()
		before := w.tree()
		w.try(`umask 022; paddock run --name job tool.wasm 'append a.txt more, rm b.txt, mkdir new/deep, write /tmp/draft made, mv /tmp/draft new/deep/c,
			symlink deep/c new/link, ln a.txt twin, touch twin, write .git/hooks/pre-commit evil, write `+w.home+`/gone x, cat new/link, ls new'`).prints("made", "deep", "link")
		w.equal("the project", w.tree(), before)
		w.paddock("diff").has("+more", "-two", "+made").lacks("gone")
		w.paddock("apply").exits(4).says(".git/hooks/pre-commit")
		w.try(`cat a.txt new/link; stat -c %a new/deep new/deep/c; test ! -e b.txt; test ! -e ~/gone`).prints("one", "more", "made", "755", "644")
		w.paddock("undo").exits(0)
		w.equal("the project after undo", w.tree(), before)

		var execs []event
		for line := range strings.Lines(w.paddock("log", "job", "--json", "--kind", "exec").exits(0).stdout) {
			execs = append(execs, event{})
			w.must(json.Unmarshal([]byte(line), &execs[len(execs)-1]))
		}
		w.equal("execs", len(execs), 1)
		w.equal("the execs", fmt.Sprint(len(execs), execs[0].Program, " ", execs[0].Args[0], " ", execs[0].Dir), fmt.Sprint(1, wasmTool(w.T), " tool.wasm ", w.project))
		w.paddock("log", "job").has("wasm", "files=enforced", "network=enforced", "pids=enforced", "modified a.txt").lacks("companion")
		w.paddock("verify", "job").exits(0)

		// The C library takes the root for the working folder.
		w.try(`cp `+wasmTool(w.T)+` src/own.wasm; cd src; paddock run own.wasm raw main.c, cat main.c, cat ../b.txt`).prints("code", "code", "two")
	})
}

func TestAModuleCannotLeaveItsFolders(t *testing.T) {
	// Without Landlock, nothing else would stop it.
	for name, abi := range map[string]string{"with Landlock": "", "as in Linux 6.1": "2", "without": "0"} {
		t.Run(name, func(t *testing.T) {
			eachWasmUser(t, func(w *world) {
				w.env = append(w.env, "PADDOCK_LANDLOCK_ABI="+abi)
				w.sh(`mkdir -p ~/outside ~/shown/private; echo PLANTED | tee ~/outside/key .env ~/shown/.netrc ~/shown/private/key; echo open | tee own ~/shown/open ~/single
					ln -s ~/outside absolute; ln -s ../../../../../../../outside relative; ln -s own inner
					cd ~/shown; ln -s .netrc alias; ln -s private door; ln -s ../outside out; mkfifo pipe`)
				const describe = `cd; find outside shown single -printf '%p %m %s %T@\n' | sort`
				before, shown := w.sh(describe), w.home+"/shown/"
				flags := []string{"--read", "~/shown", "--read", "~/single", "--hide", "~/shown/private"}
				steps := []string{"cat .env", "cat /etc/passwd", "cat /proc/self/environ", "raw ../view", "raw inner/../../view", "cat " + w.home + "/outside/key", "symlink /etc made"}
				for _, way := range []string{"absolute", "relative", shown + "out", shown + "door", shown + "private"} {
					steps = append(steps, "cat "+way+"/key", "stat "+way+"/key", "ls "+way, "write "+way+"/new x", "rm "+way+"/key", "touch "+way+"/key",
						"mkdir "+way+"/new", "mv "+way+"/key taken", "ln "+way+"/key taken", "mv own "+way+"/new")
				}
				for _, file := range []string{shown + "open", w.home + "/single"} {
					steps = append(steps, "write "+file+" x", "empty "+file, "touch "+file, "rm "+file, "ln "+file+" taken", "mv "+file+" taken")
				}
				w.refused(append(steps, "cat "+shown+".netrc", "cat "+shown+"alias", "cat "+shown+"pipe", "write "+shown+"new x"), flags...)
				w.tool("symlink .. up, ls up, cat up/view").prints("ls up: failed", "cat up/view: failed")
				w.equal("the host's files", w.sh(describe), before)
				w.tool("cat inner, raw own, cat "+shown+"open, cat "+w.home+"/single, ls "+shown, flags...).prints("open", "open", "open", "open", "alias", "door", "open", "out", "pipe")
				w.tool("mkdir sub, mv own sub/own, stat "+w.base+", stat "+w.base+"/other, ls "+w.base).prints("stat "+w.base+"/other: failed", "ls "+w.base+": failed")
				w.equal("the receipt tells that Landlock is missing", strings.Contains(w.paddock("receipt").stdout, "no Landlock"), abi == "0")
			})
		})
	}
}

func TestAModuleIsHeldToItsLimits(t *testing.T) {
	eachWasmUser(t, func(w *world) {
		w.tool("hog 20, fill small 1, echo fits", "--memory", "150M", "--disk", "10M", "--pids", "1").prints("fits")
		for _, c := range []struct {
			steps, flag, value string
			status             int
		}{
			{"hog 400, sleep 30", "--memory", "150M", 137},
			{"spin 60", "--timeout", "5s", 124},
			{"spin 60", "--cpu-time", "2s", 124},
			{"fill one 30", "--disk", "10M", 137},
			{"fill a 6, fill /tmp/b 6, fill c 6, sleep 30", "--disk", "10M", 137},
		} {
			w.tool("write work saved, "+c.steps+", echo survived", c.flag, c.value).exits(c.status).says(c.flag + " raises it").lacks("survived")
			w.paddock("diff").has("+saved")
		}
	})
}

func TestAModuleTakesSignalsExecsAndRules(t *testing.T) {
	eachWasmUser(t, func(w *world) {
		for signal, status := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGTERM: 143, syscall.SIGKILL: -1} {
			p := w.start(toolArgs("write work saved, echo ready, spin 100", nil)...)
			p.awaitOutput("ready")
			id := w.list()[0].ID
			for _, box := range w.list() {
				if box.State == "running" {
					id = box.ID
				}
			}
			w.paddock("exec", id, "tool.wasm", "cat work").prints("saved")
			family := descendants(p.Process.Pid)
			w.must(p.Process.Signal(signal))
			p.wait().exits(status)
			for _, pid := range family {
				w.eventually(func() bool { return !isAlive(pid) }, "the sandbox to end")
			}
			w.paddock("diff", id).has("+saved")
		}
		w.paddock("run", "--deny-command", "tool.wasm echo no", "tool.wasm", "echo", "no").exits(126).says("denied `tool.wasm echo no`")
		w.paddock("run", "--deny-command", "tool.wasm echo no", "tool.wasm", "echo", "yes").prints("yes")
	})
}

// smallModule encodes a module with one function that does nothing, exported under a name, and perhaps with an imported one before it.
func smallModule(export, importFrom, importName string) string {
	sized := func(s string) string { return string(rune(len(s))) + s }
	imports, index := "", "\x00"
	if importFrom != "" {
		imports, index = "\x02"+sized("\x01"+sized(importFrom)+sized(importName)+"\x00\x00"), "\x01"
	}
	return "\x00asm\x01\x00\x00\x00" + "\x01" + sized("\x01\x60\x00\x00") + imports + "\x03" + sized("\x01\x00") +
		"\x07" + sized("\x01"+sized(export)+"\x00"+index) + "\x0a" + sized("\x01\x02\x00\x0b")
}

func TestWhatIsNoWASICommandIsNamed(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t)
	w.env = append(w.env, "PADDOCK_ISOLATION=wasm")
	good := smallModule("_start", "", "")
	for contents, want := range map[string]string{
		"":                          "not a WebAssembly module",
		"#!/bin/sh\n":               "not a WebAssembly module",
		"(module)":                  "wat2wasm",
		"\x00asm\x0d\x00\x01\x00":   "component",
		good[:len(good)-2]:          "damaged",
		smallModule("main", "", ""): "no _start",
		smallModule("_start", "env", "\033[2Jalert"):                 `env.\033[2Jalert`,
		smallModule("_start", "wasi_snapshot_preview1", "sock_open"): "wasi_snapshot_preview1.sock_open",
		smallModule("_start", "wasi_snapshot_preview1", "fd_write"):  "fd_write with another signature",
	} {
		w.write("bad.wasm", contents)
		w.paddock("run", "bad.wasm").exits(126).says("bad.wasm: ", want).lacks("\033")
	}
	w.write("../good.wasm", good)
	w.sh(`ln -s ../good.wasm link.wasm; mkdir folder`)
	w.paddock("run", "folder").exits(126).says("not a file")
	w.paddock("run", "link.wasm").exits(126).says("escapes")
	w.paddock("run", "../good.wasm").exits(127).says("--read")
	w.paddock("run", "--read", "../good.wasm", "../good.wasm").prints()
	w.paddock("run", "sh").exits(126).says("not a WebAssembly module", "--isolation")

	// Only the good one was kept, and it still runs when its machine code is damaged.
	w.try(`cd ` + stateFolder + `/cache/wasm; ls | wc -l; for code in */wazero*/*; do echo damaged > "$code"; done`).prints("1")
	w.paddock("run", "--read", "../good.wasm", "../good.wasm").prints()
}

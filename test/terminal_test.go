package test

import (
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// terminal is a program on a terminal of its own.
type terminal struct {
	*process
	master, slave *os.File
	seen          int
}

func (w *world) onTerminal(args ...string) *terminal {
	w.Helper()
	master, slave, err := pty.Open()
	w.must(err)
	w.Cleanup(func() { w.must(master.Close()); w.must(slave.Close()) })
	w.must(pty.Setsize(master, &pty.Winsize{Rows: 24, Cols: 80}))
	p := &process{Cmd: w.command("paddock", args...), w: w}
	p.Stdin, p.Stdout, p.Stderr = slave, slave, slave
	p.SysProcAttr.Setsid, p.SysProcAttr.Setctty = true, true
	w.must(p.Start())
	go io.Copy(&p.stdout, master) //nolint:errcheck // It ends when the terminal is closed.
	return &terminal{process: p, master: master, slave: slave}
}

// expect waits for a text that comes after the last one expected.
func (t *terminal) expect(want string) *terminal {
	t.w.Helper()
	defer func() {
		if t.w.Failed() {
			t.w.Logf("the screen: %q", t.stdout.String())
		}
	}()
	t.w.eventually(func() bool { return strings.Contains(t.stdout.String()[t.seen:], want) }, want)
	t.seen += strings.Index(t.stdout.String()[t.seen:], want) + len(want)
	return t
}

func (t *terminal) send(keys string) *terminal {
	t.w.Helper()
	_, err := t.master.WriteString(keys)
	t.w.must(err)
	return t
}

func (t *terminal) lineMode() bool {
	modes, err := unix.IoctlGetTermios(int(t.slave.Fd()), unix.TCGETS)
	t.w.must(err)
	return modes.Lflag&unix.ICANON != 0 && modes.Lflag&unix.ECHO != 0
}

// Field case 14.
func TestAShellInsideHasARealTerminal(t *testing.T) {
	need(t, "bash")
	eachIsolation(t, func(w *world) {
		term := w.onTerminal("run", "--env", "PS1=ready> ", "--", "bash", "--norc").expect("ready> ")
		w.eventually(func() bool { return !term.lineMode() }, "raw mode")
		term.send("stty size > /dev/tty\r").expect("24 80")
		term.send(`sh -c 'trap "stty size; exit" WINCH; echo wait$((1+1)); while :; do sleep 0.1; done'` + "\r").expect("wait2")
		w.must(pty.Setsize(term.master, &pty.Winsize{Rows: 50, Cols: 132}))
		term.expect("50 132").expect("ready> ")

		const job = "sh -c 'echo job$((1+1)); read line; echo got $line; exec cat'\r"
		term.send(job).expect("job2").send("\x1a").expect("Stopped").expect("ready> ")
		term.send("fg\r").expect("exec cat").send("word\r").expect("got word")
		term.send("\x03").expect("ready> ").send("echo status $?\r").expect("status 130")
		term.send("stty -echo; exit 3\r").wait().exits(3)
		w.equal("the terminal's modes are restored", term.lineMode(), true)
	})
}

func TestTheTerminalIsRestoredAfterAnAbruptEnd(t *testing.T) {
	eachUser(t, func(w *world) {
		term := w.onTerminal("run", "--", "sh", "-c", `printf '\033[?25lhidden'; sleep 200`).expect("hidden")
		w.must(term.Process.Signal(syscall.SIGTERM))
		term.expect("\x1b[?25h").wait().exits(143)
		w.equal("the terminal's modes are restored", term.lineMode(), true)
	})
}

func TestExecHasATerminalToo(t *testing.T) {
	eachIsolation(t, func(w *world) {
		_, resume := w.pause("", "", "--name", "box")
		w.onTerminal("exec", "box", "sh", "-c", "stty size; read line; echo got $line").expect("24 80").send("word\r").expect("got word").wait().exits(0)
		resume().exits(0)
	})
}

func TestAtExitATerminalIsAsked(t *testing.T) {
	eachUser(t, func(w *world) {
		const prompt = "[d]iscard? [k] "
		ask := func(script string) *terminal { return w.onTerminal("run", "--", "sh", "-c", script) }
		ask(`echo hello > taken`).expect("A taken").expect(prompt).send("v\n").expect("+hello").expect(prompt).send("what\n").expect(prompt).send("A\n").
			expect("applied").wait().exits(0)
		ask(`touch dropped; exit 4`).expect(prompt).send("d\n").expect("discarded").wait().exits(4)
		ask(`touch kept`).expect(prompt).send("\n").expect("kept 1").wait().exits(0)
		w.paddock("apply").exits(0)
		w.try(`ls`).prints("kept", "taken")
		ask(`true`).wait().exits(0).lacks(prompt)
	})
}

func TestWhatAGuestWroteCannotSteerTheTerminalOrAnswerThePrompt(t *testing.T) {
	eachUser(t, func(w *world) {
		term := w.onTerminal("run", "--", "sh", "-c", `printf 'a\033]52;c;AAAA\007\342\200\256b\n' > "$(printf 'name\033[2J')"; echo asking; read reply`)
		// A terminal's answer to a query may still be on its way when the command ends.
		term.expect("asking").send("\r").expect(`name\033[2J`).send("a\n")
		term.expect("[k] ").send("v\n").expect(`a\033]52;c;AAAA\007\342\200\256b`).expect("[k] ").send("k\n")
		term.expect("kept 1").wait().lacks("\x1b[2J", "\x1b]52", "\u202e")
		w.try(`ls`).prints()
	})
}

func TestACommandCannotSetTheClipboard(t *testing.T) {
	eachUser(t, func(w *world) {
		w.write("copy.sh", `printf '\033]52;c;b25l\a\033]052;c;dHdv\033\\\033]5\0002;c;dGhyZWU=\a\033]5'; sleep 0.1; printf '2;c;Zm91cg==\a'
			printf '\033Ptmux;\033\033]52;c;Zml2ZQ==\a\033\\\033]2;%s\a\033[32mgreen\033[m.\n' "$1"`)
		window := w.inTmux(`paddock run -- sh copy.sh inside; paddock run -- sh -c 'sh copy.sh second >&2' >/dev/null </dev/null
			echo filtered; read go; sh copy.sh outside`).shows("filtered")
		w.equal("the title", window.do("display-message", "-p", "#{pane_title}"), "second\n")
		w.equal("green lines", strings.Count(window.everything(), "\x1b[32mgreen"), 2)
		w.equal("tmux's buffers", window.do("list-buffers"), "")
		window.press("Enter").shows("ended 0")
		w.equal("tmux's buffers, without Paddock", window.do("list-buffers", "-F", "#{buffer_sample}"), "four\nthree\ntwo\none\n")
	})
}

func TestOutputToAPipeIsNotFiltered(t *testing.T) {
	eachUser(t, func(w *world) {
		w.run(`printf '\033]52;c;b25l\a\235\005\033['`).prints("\x1b]52;c;b25l\a\x9d\x05\x1b[")
	})
}

func TestACommandThatSuspendsItselfOnCtrlZComesBack(t *testing.T) {
	eachUser(t, func(w *world) {
		const readKey = `stty raw; echo ready; head -c 1 > /dev/null; `
		for _, suspend := range []string{`kill -STOP 0; echo back`, `trap 'echo back; exit' CONT; kill -TSTP 0; while :; do sleep 0.05; done`} {
			w.onTerminal("run", "--", "sh", "-c", readKey+suspend).expect("ready").send("\x1a").expect("back").wait().exits(0)
		}
	})
}

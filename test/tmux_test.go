package test

import (
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// tmux is a real terminal: a server of the test's own, with one window.
type tmux struct {
	w      *world
	socket string
}

// inTmux runs a script on the host, in a window that stays when it has ended.
func (w *world) inTmux(script string) *tmux {
	w.Helper()
	need(w.T, "tmux")
	t := &tmux{w: w, socket: filepath.Join(w.base, "tmux")}
	w.write("../tmux.conf", "set -g status off\nset -g set-clipboard on\nset -g allow-passthrough on\nset -g default-terminal tmux\n")
	w.write("../window.sh", script+"\necho ended $?\nexec cat\n")
	t.do("-f", "../tmux.conf", "new-session", "-d", "-x", "100", "-y", "24", "sh", "../window.sh")
	w.Cleanup(func() {
		// The test's context has ended by now.
		kill := exec.Command("tmux", "-S", t.socket, "kill-server")
		kill.SysProcAttr = w.command("tmux").SysProcAttr
		w.must(kill.Run())
	})
	return t
}

func (t *tmux) do(args ...string) string {
	t.w.Helper()
	return t.w.launch(t.w.command("tmux", append([]string{"-u", "-S", t.socket}, args...)...)).wait().exits(0).stdout
}

func (t *tmux) text() string { return t.do("capture-pane", "-p") }

// everything describes the window with its history, colours, cursor and modes.
func (t *tmux) everything() string {
	return t.do("capture-pane", "-peS-") + t.do("display-message", "-p", "#{cursor_x},#{cursor_y} #{cursor_flag} #{alternate_on} "+
		"#{keypad_flag}#{keypad_cursor_flag} #{mouse_any_flag}#{mouse_sgr_flag} #{scroll_region_upper}-#{scroll_region_lower} #{wrap_flag}#{origin_flag}#{insert_flag}")
}

func (t *tmux) await(describe func() string, holds func(string) bool, what string) *tmux {
	t.w.Helper()
	seen := ""
	defer func() {
		if t.w.Failed() {
			t.w.Logf("the window:\n%s", seen)
		}
	}()
	t.w.eventually(func() bool { seen = describe(); return holds(seen) }, what)
	return t
}

func (t *tmux) shows(texts ...string) *tmux {
	t.w.Helper()
	for _, want := range texts {
		t.await(t.text, func(seen string) bool { return strings.Contains(seen, want) }, want)
	}
	return t
}

func (t *tmux) returnsTo(before string) *tmux {
	t.w.Helper()
	return t.await(t.everything, func(seen string) bool { return seen == before }, "the window to be again:\n"+before)
}

// press takes tmux's names of keys, or text.
func (t *tmux) press(keys ...string) *tmux {
	t.w.Helper()
	t.do(append([]string{"send-keys"}, keys...)...)
	return t
}

func (t *tmux) resize(rows, columns int) *tmux {
	t.w.Helper()
	t.do("resize-window", "-y", strconv.Itoa(rows), "-x", strconv.Itoa(columns))
	return t
}

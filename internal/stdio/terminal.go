package stdio

import (
	"bufio"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/paddock-sandbox/paddock/internal/channel"
)

// resetScreen turns off what a full-screen program turns on: synchronised output, the other screen, each screen's
// keyboard modes, colours, a hidden cursor, mouse and focus reports, bracketed paste and the keypad modes.
const resetScreen = "\x1b[?2026l\x1b7\x1b[<9u\x1b[?1047l\x1b[<9u\x1b[>4m\x1b[r\x1b8\x1b[0m\x1b[?25h" +
	"\x1b[?1000;1002;1003;1004;1006;2004l\x1b[?1l\x1b>"

// terminal is the host's terminal.
type terminal struct {
	screen *os.File
	// keyboard is nil if we must not read: in the background, or when only messages go there.
	keyboard *os.File
	// raw means that the guest's terminal does all the work: echo, line editing and Ctrl-C.
	// With output going elsewhere, a pager may need the host's terminal as it is.
	raw     bool
	modes   unix.Termios
	resizes chan os.Signal
	// redraws asks for the command to be made to redraw.
	redraws chan struct{}
	output  *output
	typing  typing
}

// IsTerminal reports whether a file is a terminal.
func IsTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// InForeground reports whether we may read from a terminal.
func InForeground(file *os.File) bool {
	group, err := unix.IoctlGetInt(int(file.Fd()), unix.TIOCGPGRP)
	// A terminal that does not control us has no background to be in.
	return IsTerminal(file) && (err != nil || int32(group) == int32(unix.Getpgrp()))
}

func findTerminal() *terminal {
	for _, file := range []*os.File{os.Stdout, os.Stderr, os.Stdin} {
		modes, err := unix.IoctlGetTermios(int(file.Fd()), unix.TCGETS)
		if err != nil {
			continue
		}
		t := &terminal{screen: file, modes: *modes}
		input, _ := os.Stdin.Stat()
		switch {
		case !InForeground(file):
		case input != nil && t.is(input):
			t.keyboard = os.Stdin
		case file == os.Stdout:
			// A pager in the sandbox reads its keys from /dev/tty.
			t.keyboard = file
		}
		t.raw = t.keyboard != nil && file == os.Stdout
		return t
	}
	return nil
}

func (t *terminal) fd() int { return int(t.screen.Fd()) }

func (t *terminal) is(info os.FileInfo) bool {
	own, err := t.screen.Stat()
	return err == nil && os.SameFile(own, info)
}

func (t *terminal) size() *unix.Winsize {
	size := &unix.Winsize{}
	channel.WithDescriptor(t.screen, func(fd int) {
		if known, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ); err == nil {
			size = known
		}
	})
	return size
}

func (t *terminal) describe() *channel.Terminal {
	description := &channel.Terminal{Size: *t.size(), Modes: t.modes}
	if !t.raw {
		// The host's terminal still does these.
		description.Modes.Lflag &^= unix.ECHO
		description.Modes.Oflag &^= unix.OPOST
	}
	return description
}

func (t *terminal) attach(process *channel.Process) {
	// Stopped by one of these, the supervisor would no longer watch the guest.
	signal.Ignore(unix.SIGTTIN, unix.SIGTTOU)
	t.resizes = make(chan os.Signal, 1)
	signal.Notify(t.resizes, unix.SIGWINCH)
	// The size may have changed since it was described.
	t.resizes <- unix.SIGWINCH
	t.redraws = make(chan struct{}, 1)
	go t.passSizes(process)
	t.makeRaw()
}

func (t *terminal) passSizes(process *channel.Process) {
	for last := *t.size(); ; {
		select {
		case _, open := <-t.resizes:
			if !open {
				return
			}
		case <-t.redraws:
			// Many programs redraw only if they see another size.
			narrower := t.size()
			narrower.Col = max(narrower.Col, 2) - 1
			process.Control(channel.Control{Resize: narrower})
			time.Sleep(200 * time.Millisecond)
		}
		size := t.size()
		if *size != last {
			last = *size
			t.output.resized.Store(true)
		}
		process.Control(channel.Control{Resize: size})
	}
}

func (t *terminal) makeRaw() {
	if t.raw && InForeground(t.screen) {
		_, _ = term.MakeRaw(t.fd())
	}
}

func (t *terminal) restore() {
	if t.raw && InForeground(t.screen) {
		_ = unix.IoctlSetTermios(t.fd(), unix.TCSETS, &t.modes)
	}
}

func (t *terminal) detach(abrupt bool) {
	if t.resizes == nil {
		return
	}
	signal.Stop(t.resizes)
	close(t.resizes)
	if abrupt && t.raw {
		_, _ = t.screen.WriteString(resetScreen)
	}
	t.restore()
}

// Ask shows a prompt and reads a line from the terminal on standard input.
//
// A command can have the terminal type for it, by asking it to report something. So whatever
// arrives before the person could have read the prompt is thrown away.
func Ask(prompt string) (string, error) {
	const settle = 100 * time.Millisecond
	time.Sleep(settle)
	if err := unix.IoctlSetInt(int(os.Stdin.Fd()), unix.TCFLSH, unix.TCIFLUSH); err != nil {
		return "", err
	}
	if _, err := os.Stderr.WriteString(prompt); err != nil {
		return "", err
	}
	return bufio.NewReader(os.Stdin).ReadString('\n')
}

package guest

import (
	"encoding/binary"
	"io"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
)

// Depending on its release, gVisor's terminals send no signals for keys or a new size, and /dev/tty
// does not open. So for the commands' own terminals we do that.

// terminals are those of the commands that run, the oldest first.
type terminals struct {
	mutex sync.Mutex
	list  []*terminal
}

// terminal is the host's end of one.
type terminal struct {
	*os.File
	stdio   *stdio
	path    string
	session int
	// foreground is a process group.
	foreground atomic.Int32
}

const ownTerminal = "/dev/tty"

// add takes over the terminal of a command that is about to start, and gives the function that lets go.
func (ts *terminals) add(s *stdio, pid int) (remove func()) {
	last := &s.hostEnds[len(s.hostEnds)-1]
	t := &terminal{File: (*last).(*os.File), stdio: s, session: pid}
	channel.WithDescriptor(s.terminal, func(fd int) { t.path, _ = peerPath(fd) })
	t.foreground.Store(int32(pid))
	*last, s.resized = t, func() { t.signal(unix.SIGWINCH) }
	ts.change(func() { ts.list = append(ts.list, t) })
	return func() {
		ts.change(func() { ts.list = slices.DeleteFunc(ts.list, func(other *terminal) bool { return other == t }) })
	}
}

// change also has /dev/tty lead to the newest terminal, unless it is a device that works.
func (ts *terminals) change(edit func()) {
	ts.mutex.Lock()
	defer ts.mutex.Unlock()
	edit()
	if hasOwnTerminals() {
		return
	}
	_ = unix.Unlink(ownTerminal)
	if len(ts.list) > 0 {
		_ = unix.Symlink(ts.list[len(ts.list)-1].path, ownTerminal)
	}
}

// hasOwnTerminals goes by the error that we get, who have none.
var hasOwnTerminals = sync.OnceValue(func() bool {
	_, err := unix.Open(ownTerminal, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return err == unix.ENXIO
})

func peerPath(master int) (string, error) {
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	return "/dev/pts/" + strconv.Itoa(int(number)), err
}

// noteForeground looks at a TIOCSPGRP. Only a member of the session could ask the terminal.
func (ts *terminals) noteForeground(call *notification) {
	var group [4]byte
	session, err := unix.Getsid(int(call.pid))
	if err != nil || len(call.read(call.args[2], group[:])) != len(group) {
		return
	}
	ts.mutex.Lock()
	defer ts.mutex.Unlock()
	for _, t := range ts.list {
		if t.session == session {
			t.foreground.Store(int32(binary.NativeEndian.Uint32(group[:])))
		}
	}
}

func (t *terminal) signal(signal unix.Signal) {
	// The number is a command's word, and 1 is ourselves.
	if group := int(t.foreground.Load()); group > 1 {
		_ = unix.Kill(-group, signal)
	}
}

// show writes to the screen, unless that would wait.
func (t *terminal) show(words []byte) {
	if fd, err := unix.Open(t.path, unix.O_WRONLY|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err == nil {
		_, _ = unix.Write(fd, words)
		unix.Close(fd)
	}
}

// Intercept implements channel.Interceptor.
func (t *terminal) Intercept(master io.Writer) io.Writer { return keyboard{t, master} }

// keyboard turns keys into signals.
type keyboard struct {
	terminal *terminal
	master   io.Writer
}

func (k keyboard) Write(keys []byte) (int, error) {
	signals, echoes := map[byte]unix.Signal{}, false
	channel.WithDescriptor(k.terminal.stdio.terminal, func(fd int) {
		if modes, err := unix.IoctlGetTermios(fd, unix.TCGETS); err == nil && modes.Lflag&unix.ISIG != 0 {
			signals[modes.Cc[unix.VINTR]], signals[modes.Cc[unix.VQUIT]], signals[modes.Cc[unix.VSUSP]] = unix.SIGINT, unix.SIGQUIT, unix.SIGTSTP
			// That stands for a key that is turned off.
			delete(signals, 0)
			echoes = modes.Lflag&(unix.ECHO|unix.ECHOCTL) == unix.ECHO|unix.ECHOCTL
		}
	})
	for rest := keys; len(rest) > 0; {
		plain := slices.IndexFunc(rest, func(key byte) bool { return signals[key] != 0 })
		if plain < 0 {
			_, err := k.master.Write(rest)
			return len(keys), err
		}
		if plain > 0 {
			if _, err := k.master.Write(rest[:plain]); err != nil {
				return 0, err
			}
		}
		if echoes && rest[plain] < ' ' {
			k.terminal.show([]byte{'^', rest[plain] + '@'})
		}
		k.terminal.signal(signals[rest[plain]])
		rest = rest[plain+1:]
	}
	return len(keys), nil
}

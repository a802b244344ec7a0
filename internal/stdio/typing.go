package stdio

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
)

// typing carries the keyboard to the guest. It can be stopped at any moment, also while a guest
// that does not read keeps it waiting, and started again. The floor guards it.
type typing struct {
	// to and process are nil until the command is attached.
	to      io.ReadWriteCloser
	process *channel.Process
	// unsent is for the guest, ahead of anything new.
	unsent []byte
	// stop is nil unless it runs.
	stop       func()
	continuing atomic.Bool
}

// untilStopped runs a loop that polls stopped. The function that it gives ends the loop and waits for that.
func untilStopped(loop func(stopped int)) (stop func(), err error) {
	stopped, stopper, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer stopped.Close()
		loop(int(stopped.Fd()))
	}()
	return func() {
		_ = stopper.Close()
		<-done
	}, nil
}

func (t *terminal) startTyping() {
	if t.typing.to != nil {
		// Without a descriptor to spare, the command goes without keys.
		t.typing.stop, _ = untilStopped(t.passKeys)
	}
}

func (t *terminal) stopTyping() {
	if t.typing.stop == nil {
		return
	}
	if timed, ok := t.typing.to.(interface{ SetWriteDeadline(time.Time) error }); ok {
		_ = timed.SetWriteDeadline(time.Unix(1, 0))
		defer timed.SetWriteDeadline(time.Time{}) //nolint:errcheck // It fails only on a closed stream.
	}
	t.typing.stop()
	t.typing.stop = nil
}

func (t *terminal) passKeys(stopped int) {
	fd, buffer := int(t.keyboard.Fd()), make([]byte, 4096)
	for {
		if len(t.typing.unsent) > 0 {
			sent, err := t.typing.to.Write(t.typing.unsent)
			if t.typing.unsent = t.typing.unsent[sent:]; err != nil {
				return
			}
		}
		if !awaitInput(fd, stopped) {
			return
		}
		switch n, err := unix.Read(fd, buffer); {
		case n > 0:
			t.typing.unsent = buffer[:n]
			if holdsSuspendKey(buffer[:n]) {
				t.continueSoon()
			}
		case errors.Is(err, unix.EINTR) || errors.Is(err, unix.EAGAIN):
		default:
			// Ctrl-D in line mode, or we are in the background, or the terminal has gone.
			if n == 0 {
				t.typing.unsent = []byte{t.modes.Cc[unix.VEOF]}
			}
			awaitStop(stopped, 50*time.Millisecond)
		}
	}
}

// holdsSuspendKey finds Ctrl-Z: plain, in kitty's keyboard protocol, or with modifyOtherKeys.
func holdsSuspendKey(keys []byte) bool {
	return bytes.IndexByte(keys, 0x1a) >= 0 || bytes.Contains(keys, []byte("\x1b[122;5")) || bytes.Contains(keys, []byte("\x1b[27;5;122~"))
}

// continueSoon is the `fg` that nobody can type, since no shell is above the command. A program that
// suspends itself waits for it. The jobs of a shell inside are in other process groups, and stay stopped.
func (t *terminal) continueSoon() {
	if !t.typing.continuing.CompareAndSwap(false, true) {
		return
	}
	go func() {
		defer t.typing.continuing.Store(false)
		// The second is for a program that was slow to stop.
		for _, pause := range []time.Duration{300 * time.Millisecond, 2 * time.Second} {
			time.Sleep(pause)
			t.typing.process.Control(channel.Control{Signal: unix.SIGCONT})
		}
	}()
}

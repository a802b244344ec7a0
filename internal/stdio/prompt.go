package stdio

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

const (
	// stillness is how long the keyboard must rest before a key counts. Nobody reads a question faster.
	stillness = 500 * time.Millisecond
	// longestLinger bounds the wait for a person to stop typing an answer that has come too late.
	longestLinger = 3 * time.Second
)

// prompt borrows the terminal for one showing of a question. The caller holds the floor.
func (r *Relay) prompt(ctx context.Context, q Question) (Reply, error) {
	t, d := r.terminal, &dialog{Question: q}
	raise := r.curtain.lower()
	defer raise()
	t.stopTyping()
	defer func() {
		t.typing.unsent = append(t.typing.unsent, d.reports[:min(len(d.reports), max(0, mostReports-len(t.typing.unsent)))]...)
		t.startTyping()
	}()
	giveBack, err := t.borrow()
	if err != nil {
		return Reply{}, ErrCannotAsk
	}
	defer giveBack()

	input, ended := make(chan []byte), make(chan struct{})
	stop, err := untilStopped(func(stopped int) { t.readKeys(input, ended, stopped) })
	if err != nil {
		return Reply{}, ErrCannotAsk
	}
	defer stop()
	defer close(ended)
	return r.converse(ctx, d, input)
}

func (r *Relay) converse(ctx context.Context, d *dialog, input <-chan []byte) (Reply, error) {
	resizes := make(chan os.Signal, 1)
	signal.Notify(resizes, unix.SIGWINCH)
	defer signal.Stop(resizes)
	still := time.NewTimer(stillness)
	defer still.Stop()
	for painted := ""; d.reply == nil; {
		size := r.terminal.size()
		if picture := string(d.paint(cmp.Or(int(size.Row), 24), cmp.Or(int(size.Col), 80))); picture != painted {
			if _, err := r.terminal.screen.WriteString(picture); err != nil {
				return Reply{}, ErrCannotAsk
			}
			painted = picture
		}
		select {
		case keys, open := <-input:
			if !open {
				return Reply{}, ErrCannotAsk
			}
			d.read(keys)
			still.Reset(stillness)
		case <-still.C:
			d.pause()
		case <-resizes:
			painted = ""
		case <-r.floor.wanted:
			linger(d, input)
			return Reply{}, errFloorWanted
		case <-ctx.Done():
			linger(d, input)
			return Reply{}, ctx.Err()
		}
	}
	return *d.reply, nil
}

// linger keeps the rest of a half-typed answer from the guest.
func linger(d *dialog, input <-chan []byte) {
	for end := time.Now().Add(longestLinger); d.line != "" && d.reply == nil && time.Now().Before(end); {
		select {
		case keys := <-input:
			if d.read(keys); keys == nil {
				return
			}
		case <-time.After(2 * stillness):
			return
		}
	}
}

// borrow makes the terminal raw and its screen empty. The curtain must be down.
func (t *terminal) borrow() (giveBack func(), err error) {
	// With the lock, a write that began before the curtain fell has ended.
	t.output.mutex.Lock()
	defer t.output.mutex.Unlock()
	before, err := term.MakeRaw(t.fd())
	if err != nil {
		return nil, err
	}
	// A read must not wait if a pager on the host has taken the key first.
	if modes, err := unix.IoctlGetTermios(t.fd(), unix.TCGETS); err == nil {
		modes.Cc[unix.VMIN] = 0
		_ = unix.IoctlSetTermios(t.fd(), unix.TCSETS, modes)
	}
	// If this fails, so does the first painting.
	_, _ = t.screen.Write(t.output.filter.Borrow())
	return func() {
		t.output.mutex.Lock()
		defer t.output.mutex.Unlock()
		// First, so that line ends are treated as when they were drawn.
		_ = term.Restore(t.fd(), before)
		picture, whole := t.output.currentFilter().GiveBack()
		if _, _ = t.screen.Write(picture); !whole {
			select {
			case t.redraws <- struct{}{}:
			default:
			}
		}
	}, nil
}

// readKeys closes input if the terminal goes away.
func (t *terminal) readKeys(input chan<- []byte, ended <-chan struct{}, stopped int) {
	defer close(input)
	for fd := int(t.keyboard.Fd()); awaitInput(fd, stopped); {
		buffer := make([]byte, 4096)
		switch n, err := unix.Read(fd, buffer); {
		case n > 0:
			select {
			case input <- buffer[:n]:
			case <-ended:
				return
			}
		case errors.Is(err, unix.EINTR) || errors.Is(err, unix.EAGAIN):
		case err != nil || !IsTerminal(t.keyboard):
			return
		}
	}
}

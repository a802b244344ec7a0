package stdio

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
)

// bench is a relay between a real terminal and one end of a socket pair, which stands for the guest's.
type bench struct {
	*testing.T
	relay                *Relay
	person, slave, guest *os.File
	process              *channel.Process
	unread               map[*os.File]string
}

type startedWith []io.ReadWriteCloser

func (startedWith) Send(any, ...io.ReadWriteCloser) error       { return nil }
func (s startedWith) Receive(any) ([]io.ReadWriteCloser, error) { return s, nil }
func (startedWith) Close() error                                { return nil }

func newBench(t *testing.T) *bench {
	t.Setenv("TERM", "xterm")
	b := &bench{T: t, unread: map[*os.File]string{}}
	master, slave, err := pty.Open()
	b.must(err)
	// A copy that takes deadlines.
	fd, err := unix.Dup(int(master.Fd()))
	b.must(errors.Join(err, unix.SetNonblock(fd, true), master.Close()))
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
	b.must(err)
	b.person, b.slave, b.guest = os.NewFile(uintptr(fd), "person"), slave, os.NewFile(uintptr(ends[0]), "guest")
	in, out, errs := os.Stdin, os.Stdout, os.Stderr
	os.Stdin, os.Stdout, os.Stderr = slave, slave, slave
	b.relay = New()
	os.Stdin, os.Stdout, os.Stderr = in, out, errs
	t.Cleanup(func() { channel.CloseAll([]*os.File{b.person, b.slave, b.guest}) })
	var command channel.Command
	b.relay.Describe(&command)
	b.process, err = channel.Start(startedWith{os.NewFile(uintptr(ends[1]), "host")}, command)
	b.must(err)
	return b
}

func (b *bench) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bench) write(to *os.File, data string) {
	b.Helper()
	_, err := to.WriteString(data)
	b.must(err)
}

// expect reads up to a text, and gives what came before it.
func (b *bench) expect(from *os.File, want string) (before string) {
	b.Helper()
	b.must(from.SetReadDeadline(time.Now().Add(time.Minute)))
	buffer := make([]byte, bufferSize)
	for !strings.Contains(b.unread[from], want) {
		n, err := from.Read(buffer)
		b.must(err)
		b.unread[from] += string(buffer[:n])
	}
	before, b.unread[from], _ = strings.Cut(b.unread[from], want)
	return before
}

// ask shows a question. The function that it gives checks how that ended.
func (b *bench) ask(ctx context.Context) (ends func(Reply, error)) {
	var reply Reply
	failure := make(chan error, 1)
	go func() {
		var err error
		reply, err = b.relay.Ask(ctx, sampleQuestion("git push"))
		failure <- err
	}()
	b.expect(b.person, "[o] once")
	return func(want Reply, wantErr error) {
		b.Helper()
		if err := <-failure; !errors.Is(err, wantErr) || reply != want {
			b.Fatalf("got %v and %v, want %v and %v", reply, err, want, wantErr)
		}
	}
}

func (b *bench) finish() {
	b.Helper()
	b.must(b.relay.Finish(false))
	modes, err := unix.IoctlGetTermios(int(b.slave.Fd()), unix.TCGETS)
	if b.must(err); *modes != b.relay.terminal.modes {
		b.Error("the terminal's modes were not restored")
	}
}

func TestAQuestionOutlivesAttachingAndSuspending(t *testing.T) {
	b := newBench(t)
	ends := b.ask(t.Context())
	b.relay.Attach(b.process)
	b.expect(b.person, "[o] once")
	b.relay.WhileSuspended(func() { b.expect(b.person, "\x1b[?1049l") })
	b.expect(b.person, "[o] once")
	b.write(b.person, "s\r")
	ends(Reply{Key: 's'}, nil)
	b.write(b.person, "next")
	if before := b.expect(b.guest, "next"); before != "" {
		t.Errorf("the guest read %q", before)
	}
	b.finish()
}

func TestAQuestionEndsWithItsContextOrTheCommand(t *testing.T) {
	b := newBench(t)
	b.relay.Attach(b.process)
	ctx, cancel := context.WithCancel(t.Context())
	ends := b.ask(ctx)
	cancel()
	ends(Reply{}, context.Canceled)

	ends = b.ask(t.Context())
	b.write(b.guest, "last words")
	b.finish()
	ends(Reply{}, ErrCannotAsk)
	if before := b.expect(b.person, "last words"); !strings.Contains(before, "\x1b[?1049l") {
		t.Errorf("output came during the prompt, after %q", before)
	}
	if _, err := b.relay.Ask(t.Context(), Question{}); !errors.Is(err, ErrCannotAsk) {
		t.Errorf("after the end: %v", err)
	}
}

func TestAQuestionEndsWhenTheTerminalGoes(t *testing.T) {
	b := newBench(t)
	ends := b.ask(t.Context())
	b.must(b.person.Close())
	ends(Reply{}, ErrCannotAsk)
}

func TestOutputWaitsForTheAnswerAndNoneIsLost(t *testing.T) {
	b := newBench(t)
	b.relay.Attach(b.process)
	ends := b.ask(t.Context())
	// This much is taken without a reader.
	b.write(b.guest, strings.Repeat("~", mostHeld))
	go b.guest.WriteString(strings.Repeat("~", mostHeld) + "END") //nolint:errcheck // The count below would show it.
	b.write(b.person, "o\r")
	early := b.expect(b.person, "\x1b[?1049l")
	if count := strings.Count(b.expect(b.person, "END"), "~"); count != 2*mostHeld || strings.Contains(early, "~") {
		t.Errorf("%d bytes came afterwards", count)
	}
	ends(Reply{Key: 'o'}, nil)
	b.finish()
}

func TestAGuestThatDoesNotReadCannotBlockTheKeyboard(t *testing.T) {
	b := newBench(t)
	for err := error(nil); err == nil; {
		channel.WithDescriptor(b.process.Streams[0], func(fd int) { _, err = unix.Write(fd, make([]byte, 4096)) })
	}
	b.relay.Attach(b.process)
	b.write(b.person, "\x1b[1;1R")
	ends := b.ask(t.Context())
	b.write(b.person, "n not now\r")
	ends(Reply{Key: 'n', Note: "not now"}, nil)
	b.expect(b.guest, "\x1b[1;1R")
	b.finish()
}

func TestFinishTakesDownThePromptOfACommandThatNeverStarted(t *testing.T) {
	b := newBench(t)
	ends := b.ask(t.Context())
	b.finish()
	ends(Reply{}, ErrCannotAsk)
	b.expect(b.person, "\x1b[?1049l")
}

package stdio

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	bufferSize = 64 << 10
	// mostBuffered is the largest pipe that a command can make.
	mostBuffered = 1 << 20
)

// interrupt ends a read or write that is waiting on a stream.
func interrupt(stream io.ReadWriteCloser) {
	if timed, ok := stream.(interface{ SetDeadline(time.Time) error }); ok {
		_ = timed.SetDeadline(time.Unix(1, 0))
	}
}

// withDescriptor calls use if the stream is a file.
func withDescriptor(stream any, use func(fd int)) {
	if file, ok := stream.(syscall.Conn); ok {
		if raw, err := file.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { use(int(fd)) })
		}
	}
}

// output copies with one fixed buffer, so a slow reader slows the command down.
type output struct {
	from io.ReadWriteCloser
	to   *os.File
	done chan struct{}
	// err is why output was lost. A reader that has had enough is no error.
	err error
}

func (o *output) Write(data []byte) (int, error) {
	n, err := o.to.Write(data)
	if err != nil && !errors.Is(err, unix.EPIPE) {
		o.err = err
	}
	return n, err
}

func pumpOutput(to *os.File, from io.ReadWriteCloser) *output {
	o := &output{from: from, to: to, done: make(chan struct{})}
	go func() {
		defer close(o.done)
		buffer := make([]byte, bufferSize)
		_, err := io.CopyBuffer(o, struct{ io.Reader }{from}, buffer)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			_ = from.Close()
			return
		}
		// Take what is there, but do not wait for children that the command left behind.
		withDescriptor(from, func(fd int) {
			for total := 0; total < mostBuffered; {
				n, _ := unix.Read(fd, buffer)
				if n <= 0 {
					return
				}
				if _, err := o.Write(buffer[:n]); err != nil {
					return
				}
				total += n
			}
		})
	}()
	return o
}

func (o *output) drain() error {
	interrupt(o.from)
	<-o.done
	return o.err
}

// pumpInput reads only when there is something to read, so that it can be stopped without
// taking input that is meant for whoever reads next.
func (r *Relay) pumpInput(from *os.File, to io.ReadWriteCloser, isTerminal bool) {
	if r.stop == nil {
		var err error
		if r.stopped, r.stop, err = os.Pipe(); err != nil {
			_ = to.Close()
			return
		}
	}
	fd, stopped := int(from.Fd()), int(r.stopped.Fd())
	info, err := from.Stat()
	isFile := err == nil && info.Mode().IsRegular()
	r.inputs.Go(func() {
		buffer := make([]byte, bufferSize)
		// What the command has not taken from a file is left for the next reader, as in a `while read` loop.
		unsent, pause := 0, time.Duration(0)
		defer func() { _, _ = unix.Seek(fd, -int64(unsent+unread(to)), io.SeekCurrent) }()
		for awaitInput(fd, stopped) {
			n, err := unix.Read(fd, buffer)
			switch {
			case errors.Is(err, unix.EINTR) || errors.Is(err, unix.EAGAIN):
			case isTerminal && (n <= 0):
				// Ctrl-D in line mode, or we are in the background, or the terminal has gone.
				if n == 0 {
					_, _ = to.Write([]byte{r.terminal.modes.Cc[unix.VEOF]})
				}
				awaitStop(stopped, 50*time.Millisecond)
			case n <= 0:
				if isFile && unread(to) > 0 {
					// Closing would lose sight of how much the command takes.
					pause = min(2*pause+time.Millisecond, 50*time.Millisecond)
					awaitStop(stopped, pause)
					continue
				}
				_ = to.Close()
				return
			default:
				if sent, err := to.Write(buffer[:n]); err != nil {
					unsent = n - sent
					return
				}
			}
		}
	})
}

// unread gives the number of bytes that wait in a pipe.
func unread(pipe io.Writer) (count int) {
	withDescriptor(pipe, func(fd int) { count, _ = unix.IoctlGetInt(fd, unix.TIOCINQ) })
	return count
}

func awaitStop(stopped int, longest time.Duration) {
	_, _ = unix.Poll([]unix.PollFd{{Fd: int32(stopped), Events: unix.POLLIN}}, int(longest.Milliseconds()))
}

func awaitInput(fd, stopped int) bool {
	for {
		ready := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}, {Fd: int32(stopped), Events: unix.POLLIN}}
		if _, err := unix.Poll(ready, -1); !errors.Is(err, unix.EINTR) {
			return err == nil && ready[1].Revents == 0
		}
	}
}

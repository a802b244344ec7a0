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
	done chan struct{}
}

func pumpOutput(to *os.File, from io.ReadWriteCloser) *output {
	o := &output{from, make(chan struct{})}
	go func() {
		defer close(o.done)
		buffer := make([]byte, bufferSize)
		_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, buffer)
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
				if _, err := to.Write(buffer[:n]); err != nil {
					return
				}
				total += n
			}
		})
	}()
	return o
}

func (o *output) drain() {
	interrupt(o.from)
	<-o.done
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
	r.inputs.Go(func() {
		buffer := make([]byte, bufferSize)
		for awaitInput(fd, stopped) {
			n, err := unix.Read(fd, buffer)
			switch {
			case errors.Is(err, unix.EINTR) || errors.Is(err, unix.EAGAIN):
			case isTerminal && (n <= 0):
				// Ctrl-D in line mode, or we are in the background, or the terminal has gone.
				if n == 0 {
					_, _ = to.Write([]byte{r.terminal.modes.Cc[unix.VEOF]})
				}
				time.Sleep(50 * time.Millisecond)
			case n <= 0:
				_ = to.Close()
				return
			default:
				if _, err := to.Write(buffer[:n]); err != nil {
					return
				}
			}
		}
	})
}

func awaitInput(fd, stopped int) bool {
	for {
		ready := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}, {Fd: int32(stopped), Events: unix.POLLIN}}
		if _, err := unix.Poll(ready, -1); !errors.Is(err, unix.EINTR) {
			return err == nil && ready[1].Revents == 0
		}
	}
}

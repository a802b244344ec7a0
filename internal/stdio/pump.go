package stdio

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
)

const bufferSize = 64 << 10

// interrupt ends a read or write that is waiting on a stream.
func interrupt(stream io.ReadWriteCloser) {
	if timed, ok := stream.(interface{ SetDeadline(time.Time) error }); ok {
		_ = timed.SetDeadline(time.Unix(1, 0))
	}
}

// pumpInput reads only when there is something to read, so that it can be stopped without
// taking input that is meant for whoever reads next.
func (r *Relay) pumpInput(from *os.File, to io.ReadWriteCloser) {
	var err error
	if r.stopped, r.stop, err = os.Pipe(); err != nil {
		_ = to.Close()
		return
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
	channel.WithDescriptor(pipe, func(fd int) { count, _ = unix.IoctlGetInt(fd, unix.TIOCINQ) })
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

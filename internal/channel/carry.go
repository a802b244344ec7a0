package channel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	copySize = 64 << 10
	// mostBuffered is the largest pipe that a command can make.
	mostBuffered = 1 << 20
)

// CopyOutput copies a command's output until its end. If a deadline comes first, it takes what is
// there, and does not wait for children that the command left behind.
func CopyOutput(to io.Writer, from io.Reader) error {
	buffer := make([]byte, copySize)
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, buffer)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	WithDescriptor(from, func(fd int) {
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
	return err
}

// WithDescriptor calls use if the stream has a descriptor.
func WithDescriptor(stream any, use func(fd int)) {
	if file, ok := stream.(syscall.Conn); ok {
		if raw, err := file.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { use(int(fd)) })
		}
	}
}

// pollable gives a copy of a descriptor that deadlines work on, and its kind.
func pollable(local io.ReadWriteCloser) (file *os.File, kind streamKind, err error) {
	err = fmt.Errorf("only a pipe, a terminal or a connection can leave this sandbox, and no %T", local)
	WithDescriptor(local, func(fd int) {
		var status unix.Stat_t
		_ = unix.Fstat(fd, &status)
		flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
		switch format := status.Mode & unix.S_IFMT; {
		case format == unix.S_IFSOCK:
			kind = kindConnection
		case format == unix.S_IFCHR:
			kind = kindTerminal
		case format != unix.S_IFIFO:
			return
		case flags&unix.O_ACCMODE == unix.O_RDONLY:
			kind = kindReadPipe
		default:
			kind = kindWrittenPipe
		}
		if fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0); err == nil {
			_ = unix.SetNonblock(fd, true)
			file = os.NewFile(uintptr(fd), "stream")
		}
	})
	return file, kind, err
}

// Interceptor is a terminal whose sender sees what is typed first, on its way to the descriptor.
type Interceptor interface {
	Intercept(io.Writer) io.Writer
}

// Lasting is an output pipe whose writers must not die when a Mux has stopped carrying it. What they write then is dropped.
type Lasting struct{ *os.File }

func drain(file *os.File) {
	_, _ = io.Copy(io.Discard, struct{ io.Reader }{file})
	_ = file.Close()
}

func peerPort(file *os.File) (port uint16) {
	WithDescriptor(file, func(fd int) {
		switch peer, _ := unix.Getpeername(fd); peer := peer.(type) {
		case *unix.SockaddrInet4:
			port = uint16(peer.Port)
		case *unix.SockaddrInet6:
			port = uint16(peer.Port)
		}
	})
	return port
}

// attach starts carrying a copy of a descriptor, and gives the id by which the other side finds it.
func (c *muxConversation) attach(local io.ReadWriteCloser) (uint32, error) {
	file, kind, err := pollable(local)
	if err != nil {
		return 0, err
	}
	s, err := c.mux.open(kind, peerPort(file))
	if err != nil {
		return 0, errors.Join(err, file.Close())
	}
	var rest *os.File
	if _, isLasting := local.(Lasting); isLasting {
		rest, _, _ = pollable(local)
	}
	c.mux.change(func() { c.mux.sending++ })
	sent := func() {
		if c.mux.change(func() { c.mux.sending-- }); rest != nil {
			go drain(rest)
		}
	}
	if interceptor, ok := local.(Interceptor); ok {
		s.intercept = interceptor.Intercept
	}
	if kind == kindConnection {
		go carryConnection(file, s, sent)
	} else {
		go c.carry(file, s, kind != kindWrittenPipe, kind != kindReadPipe, sent, func() {})
	}
	return s.StreamID(), nil
}

// detach gives a stream that came with a message.
func (c *muxConversation) detach(id uint32) (io.ReadWriteCloser, error) {
	s, err := c.mux.claim(id)
	if err != nil {
		return nil, err
	}
	if s.kind == kindConnection {
		return s, nil
	}
	// The first end is the caller's.
	var ends [2]int
	if s.kind == kindTerminal {
		ends, err = unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	} else if err = unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK); s.kind == kindWrittenPipe {
		ends[0], ends[1] = ends[1], ends[0]
	}
	if err != nil {
		return nil, errors.Join(err, s.Reset())
	}
	c.delivering.Add(1)
	go c.carry(os.NewFile(uintptr(ends[1]), "stream"), s, s.kind != kindReadPipe, s.kind != kindWrittenPipe, func() {}, c.delivering.Done)
	return os.NewFile(uintptr(ends[0]), "stream"), nil
}

// carry joins a pipe or a terminal to its stream. It calls sent and delivered when each direction is over.
func (c *muxConversation) carry(file *os.File, s *stream, reads, writes bool, sent, delivered func()) {
	defer file.Close()
	defer context.AfterFunc(c.ended, func() {
		_ = file.SetDeadline(time.Unix(1, 0))
		_ = s.CloseRead()
	})()
	var both sync.WaitGroup
	both.Go(func() {
		defer sent()
		if reads {
			_ = CopyOutput(s, file)
			_ = s.Close()
		}
	})
	if s.intercept != nil {
		_, _ = io.Copy(s.intercept(file), s)
	} else if writes {
		_, _ = io.Copy(struct{ io.Writer }{file}, s)
	}
	if delivered(); !reads {
		_ = s.Close()
	}
	both.Wait()
}

// carryConnection passes on the end of each direction, and a reset as a reset.
func carryConnection(file *os.File, s *stream, sent func()) {
	defer s.Close()
	defer file.Close()
	var both sync.WaitGroup
	both.Go(func() {
		defer sent()
		var failed *os.PathError
		if _, err := io.Copy(s, struct{ io.Reader }{file}); errors.As(err, &failed) {
			_ = s.Reset()
		} else if err == nil {
			_ = s.CloseWrite()
		}
	})
	_, err := io.Copy(struct{ io.Writer }{file}, s)
	var failed *os.PathError
	WithDescriptor(file, func(fd int) {
		switch {
		case err == nil:
			_ = unix.Shutdown(fd, unix.SHUT_WR)
		case !errors.As(err, &failed):
			_ = unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
			_ = file.SetDeadline(time.Unix(1, 0))
		}
	})
	both.Wait()
}

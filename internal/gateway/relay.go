package gateway

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

const (
	largestMove = 1 << 20
	bufferSize  = 64 << 10
	// mostSplicing bounds the pipes in use, whose memory comes out of a small quota of the user's.
	mostSplicing = 8
)

// bufferPool implements httputil.BufferPool.
type bufferPool struct{ pool sync.Pool }

var buffers bufferPool

func (b *bufferPool) Get() []byte {
	if buffer, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (b *bufferPool) Put(buffer []byte) { b.pool.Put((*[bufferSize]byte)(buffer)) }

// relay joins the client to the server. The connection counts as one request.
func (s *session) relay() error {
	if refusal := s.chargeRequest(0); refusal != nil {
		return refusal
	}
	server, err := s.dial(s.working)
	if err != nil {
		return err
	}
	step := s.account.step()
	s.join(s.route.Target, s.guest.Conn, server, func() error {
		if err := s.sendOpening(server); err != nil {
			return err
		}
		return s.pump(server, s.guest.Conn, s.sending, step)
	}, func() error { return s.pump(s.guest.Conn, server, s.receiving, step) })
	return nil
}

// sendOpening sends what was read ahead. If the protocol is still undecided it goes on watching, and
// holds back the bytes that would make it HTTP or TLS: a slow client must not slip past those checks.
func (s *session) sendOpening(server net.Conn) error {
	for {
		s.noticeMining(s.guest.ahead)
		if _, err := (meteredConn{server, s}).Write(s.guest.ahead); err != nil {
			return err
		}
		if s.guest.ahead = nil; s.sniffer.protocol != undecided {
			return nil
		}
		data, err := s.guest.readAhead(peekSize)
		if s.sniffer.feed(data); slices.Contains([]protocol{speaksHTTP, speaksTLS}, s.sniffer.protocol) {
			refusal := s.malformed("it began HTTP or TLS too slowly to be checked")
			s.note(refusal)
			return refusal
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// join runs the two directions between the guest and the outside, and closes both connections.
func (g *Gateway) join(target policy.Target, guest, outside net.Conn, fromGuest, toGuest func() error) {
	defer g.resetWithGateway(outside)()
	defer guest.Close()
	defer outside.Close()
	run := func(direction func() error) {
		// A side that takes no more may have sent something first, which the other direction delivers.
		if err := direction(); err != nil && !errors.Is(err, errGone) {
			// A failure must not look like a clean end.
			channel.Reset(guest)
			channel.Reset(outside)
		}
	}
	delivered := make(chan struct{})
	go func() {
		defer close(delivered)
		run(toGuest)
	}()
	if run(fromGuest); g.ctx.Err() != nil {
		channel.Reset(outside)
		g.journal.add(Refusal{Host: target.Host(), Port: target.Port, Reason: fmt.Sprintf("the last bytes that the sandbox sent were not taken within %v of its end", lingerTime)})
	}
	// The guest may have closed only its half. If not, keep-alive probes find out, and a write then fails.
	const checkTime = 15 * time.Second
	for err := error(nil); err == nil; _, err = guest.Write(nil) {
		select {
		case <-delivered:
			return
		case <-g.asking.Done():
			return
		case <-time.After(checkTime):
		}
	}
}

// errGone is a pump's answer when its receiver takes no more.
var errGone = errors.New("the receiver has gone")

// pump copies until the end, which it passes on. An idle connection holds no buffer and no pipe.
func (g *Gateway) pump(to, from net.Conn, meter func(size int) error, step int) error {
	for {
		size, err := awaitBytes(from)
		if err == nil {
			err = g.move(to, from, meter, min(size, step))
		}
		if errors.Is(err, io.EOF) {
			_ = closeWrite(to)
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// move moves at most size bytes. If they are more than a buffer holds, they are known to be waiting.
func (g *Gateway) move(to, from net.Conn, meter func(int) error, size int) error {
	if size > bufferSize && g.splicing.take() {
		defer g.splicing.free()
		if err := meter(size); err != nil {
			return err
		}
		if _, err := io.CopyN(to, from, int64(size)); err != nil {
			return errGone
		}
		return nil
	}
	buffer := buffers.Get()
	defer buffers.Put(buffer)
	n, err := from.Read(buffer[:min(size, bufferSize)])
	if n > 0 {
		if err := meter(n); err != nil {
			return err
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return errGone
		}
	}
	return err
}

// awaitBytes gives the number of bytes that wait in a socket. For any other connection it guesses, at once.
func awaitBytes(conn net.Conn) (size int, err error) {
	socket, ok := conn.(*net.TCPConn)
	if !ok {
		return bufferSize, nil
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	waitErr := raw.Read(func(fd uintptr) bool {
		if size, err = unix.IoctlGetInt(int(fd), unix.SIOCINQ); size > 0 {
			return true
		}
		if size, _, err = unix.Recvfrom(int(fd), make([]byte, 1), unix.MSG_PEEK); size == 0 && err == nil {
			err = io.EOF
		} else if err == nil {
			// They have come just now. Or else the first would travel alone, which a simple client takes for the whole.
			waiting, _ := unix.IoctlGetInt(int(fd), unix.SIOCINQ)
			size = max(size, waiting)
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	if waitErr != nil {
		return 0, waitErr
	}
	return size, err
}

func closeWrite(conn any) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

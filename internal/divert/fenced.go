package divert

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Port is where connections are led to.
const Port = port

// ListenFenced is Start for a namespace that does have a way out, and in which another process has made rules
// that redirect this user's TCP and drop the rest. Those rules are a boundary, so it tries them. AcceptRedirected takes its connections.
func ListenFenced() (listeners []*os.File, err error) {
	for _, loopback := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
		listener, err := Listen(unix.SOCK_STREAM, netip.AddrPortFrom(loopback, port), unix.SOL_SOCKET, unix.SO_REUSEADDR)
		if err == nil {
			listeners = append(listeners, listener)
		} else if loopback.Is4() {
			return nil, err
		}
	}
	return listeners, tryFence(listeners[0])
}

func tryFence(listener *os.File) error {
	// It is reserved for documentation, and is nobody's.
	const nowhere = "192.0.2.1:9"
	if datagrams, err := net.Dial("udp", nowhere); err == nil {
		defer datagrams.Close()
		if _, err := datagrams.Write(nil); err == nil {
			return errors.New("a UDP packet was let out")
		}
	}
	conn, err := net.DialTimeout("tcp", nowhere, 10*time.Second)
	if err != nil {
		return fmt.Errorf("a connection was not redirected: %w", err)
	}
	defer conn.Close()
	raw, err := listener.SyscallConn()
	if err != nil {
		return err
	}
	_ = listener.SetReadDeadline(time.Now().Add(10 * time.Second))
	defer listener.SetReadDeadline(time.Time{}) //nolint:errcheck // It has just worked.
	var to netip.AddrPort
	_ = raw.Read(func(fd uintptr) bool {
		var taken *os.File
		if taken, to, err = AcceptRedirected(int(fd)); err == nil {
			_ = taken.Close()
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	if to.String() != nowhere {
		return errors.New("a connection went elsewhere than to the sandbox's first process")
	}
	return nil
}

package guest

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/divert"
)

// Network hands the commands' connections and DNS queries to the supervisor. It decides nothing.
type Network struct {
	// Undiverted, if set, is why connections to the outside fail without being seen.
	Undiverted error

	resolver, inside *os.File
	outbound         func() (channel.Conversation, error)
	accept           func(listener int) (*os.File, netip.AddrPort, error)

	// mutex guards listeners, and is held from taking a connection until it is handed over.
	mutex     sync.Mutex
	listeners []*os.File
}

// NewNetwork takes the namespace's connections and queries. They wait until Serve.
func NewNetwork() (*Network, error) { return newNetwork(divert.Start, divert.Accept) }

// NewRedirectedNetwork is NewNetwork for gVisor.
func NewRedirectedNetwork() (*Network, error) {
	return newNetwork(divert.StartRedirect, divert.AcceptRedirected)
}

// NewFencedNetwork is NewNetwork where another process has made the rules.
func NewFencedNetwork() (*Network, error) {
	return newNetwork(divert.ListenFenced, divert.AcceptRedirected)
}

func newNetwork(start func() ([]*os.File, error), accept func(int) (*os.File, netip.AddrPort, error)) (*Network, error) {
	// The option lets a DNS server of the guest's take the other addresses.
	resolver, err := divert.Listen(unix.SOCK_DGRAM, netip.AddrPortFrom(netip.MustParseAddr(channel.Resolver), 53), unix.SOL_SOCKET, unix.SO_REUSEADDR)
	if err != nil {
		return nil, err
	}
	n := &Network{resolver: resolver, accept: accept}
	if n.inside, err = listenInside(); err != nil {
		return nil, err
	}
	n.listeners, n.Undiverted = start()
	return n, nil
}

func (n *Network) serve(link channel.Channel) {
	n.outbound = sync.OnceValues(func() (channel.Conversation, error) { return channel.OpenFor(link, channel.ForOutbound) })
	go whenReadable(n.resolver, n.resolve)
	go serveInside(n.inside, link)
	for _, listener := range n.listeners {
		go whenReadable(listener, n.handOver)
	}
}

// whenReadable calls take, for good, whenever a socket may have something. take reports whether it had.
func whenReadable(socket *os.File, take func(fd int) bool) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Read(func(fd uintptr) bool {
			for take(int(fd)) {
				continue
			}
			return false
		})
	}
}

func (n *Network) handOver(listener int) bool {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	conn, to, err := n.accept(listener)
	if err != nil {
		return errors.Is(err, unix.ECONNABORTED) || errors.Is(err, unix.EINTR)
	}
	if outbound, err := n.outbound(); err == nil {
		_ = outbound.Send(channel.Outbound{To: to.String()}, conn)
	}
	_ = conn.Close()
	return true
}

// flush hands over the connections that wait, so that what a command sent as its last act
// is with the supervisor before the command's end is.
func (n *Network) flush() {
	n.mutex.Lock()
	listeners := n.listeners
	n.mutex.Unlock()
	for _, listener := range listeners {
		if raw, err := listener.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) {
				// Bounded, since a process that the command left may go on connecting.
				for count := 0; count < unix.SOMAXCONN && n.handOver(int(fd)); count++ {
					continue
				}
			})
		}
	}
}

func (n *Network) resolve(socket int) bool {
	query := make([]byte, channel.MaxQuery)
	size, client, err := unix.Recvfrom(socket, query, 0)
	if err != nil || size == 0 {
		return !errors.Is(err, unix.EAGAIN)
	}
	outbound, err := n.outbound()
	if err != nil || outbound.Send(channel.Outbound{Query: query[:size]}) != nil {
		return true
	}
	var resolved channel.Resolved
	if _, err := outbound.Receive(&resolved); err == nil && len(resolved.Answer) > 0 {
		_ = unix.Sendto(socket, resolved.Answer, 0, client)
	}
	return true
}

var loopbacks = [...]string{"127.0.0.1", "::1"}

func (n *Network) listen(ports []uint16) error {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	for _, port := range ports {
		for _, loopback := range loopbacks {
			address := netip.MustParseAddr(loopback)
			listener, err := divert.Listen(unix.SOCK_STREAM, netip.AddrPortFrom(address, port), unix.SOL_SOCKET, unix.SO_REUSEADDR)
			if err == nil {
				n.listeners = append(n.listeners, listener)
				go whenReadable(listener, n.handOver)
			} else if address.Is4() {
				return err
			}
		}
	}
	return nil
}

func dialLoopback(port uint16) (_ *os.File, err error) {
	for _, loopback := range loopbacks {
		var conn net.Conn
		if conn, err = net.DialTimeout("tcp", netip.AddrPortFrom(netip.MustParseAddr(loopback), port).String(), 10*time.Second); err == nil {
			defer conn.Close()
			return conn.(*net.TCPConn).File()
		}
	}
	return nil, err
}

// answer serves a Listen or a Dial.
func (n *Network) answer(conversation channel.Conversation, request channel.Request) {
	var streams []io.ReadWriteCloser
	err := n.listen(request.Listen)
	if request.Dial != 0 {
		var conn *os.File
		if conn, err = dialLoopback(request.Dial); err == nil {
			streams = append(streams, conn)
		}
	}
	var done channel.Done
	if err != nil {
		done.Error = err.Error()
	}
	_ = conversation.Send(done, streams...)
}

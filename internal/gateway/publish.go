package gateway

import (
	"errors"
	"net"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// mostInbound bounds the connections to all published ports.
const mostInbound = 1024

type publishedPort struct {
	net.Listener
	inner uint16
	// serving is held while connections are being accepted.
	serving *sync.Mutex
}

// Close returns when no further handler can start, so that the gateway can wait for them all.
func (p publishedPort) Close() error {
	err := p.Listener.Close()
	p.serving.Lock()
	defer p.serving.Unlock()
	return err
}

func (g *Gateway) publish() error {
	for _, p := range g.Policy.Publish {
		// Both families, or "localhost" might lead to another program.
		for _, loopback := range []string{"127.0.0.1", "::1"} {
			listener, err := net.Listen("tcp", net.JoinHostPort(loopback, strconv.Itoa(int(p.Outer))))
			switch {
			case err == nil:
				p.Outer = uint16(listener.Addr().(*net.TCPAddr).Port)
				g.listeners = append(g.listeners, publishedPort{listener, p.Inner, new(sync.Mutex)})
			case errors.Is(err, syscall.EADDRINUSE):
				return p.Origin.Errorf("port %d is in use on the host; free it, or let Paddock choose one with --publish 0:%d", p.Outer, p.Inner)
			case loopback != "::1":
				return p.Origin.Errorf("%w; choose another port for the host, as in --publish 8080:%d", err, p.Inner)
			}
		}
		g.Published = append(g.Published, p)
	}
	return nil
}

func (g *Gateway) servePublished(port publishedPort, link channel.Channel) {
	port.serving.Lock()
	defer port.serving.Unlock()
	for {
		client, err := port.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			// Out of descriptors, most likely.
			time.Sleep(briefly)
		case !g.inbound.take():
			channel.Reset(client)
		default:
			g.handlers.Go(func() { g.bringIn(client, link, port.inner) })
		}
	}
}

func (g *Gateway) bringIn(client net.Conn, link channel.Channel, port uint16) {
	defer g.inbound.free()
	server, err := channel.Dial(link, port)
	if err != nil {
		channel.Reset(client)
		return
	}
	free := func(int) error { return nil }
	g.join(policy.TargetAt(client.RemoteAddr().(*net.TCPAddr).AddrPort()), server, client,
		func() error { return g.pump(client, server, free, largestMove) }, func() error { return g.pump(server, client, free, largestMove) })
}

// Package gateway is the one way out of a sandbox. It runs on the host, and all that it reads
// from a guest is untrusted.
//
//	DNS query    an allowed name gets a stand-in address; nothing is looked up yet
//	connection   its address gives the name back, and policy judges that
//	first bytes  TLS, HTTP or something else; the name in them must be allowed too
//	dial         resolves the name, and checks each address as it connects
//
// Plain HTTP, and TLS to a host with rules, secrets or a request budget, is served request by
// request. All else is relayed as it is.
package gateway

import (
	"context"
	"crypto/x509"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/secret"
	"github.com/paddock-sandbox/paddock/internal/trust"
)

// Config is what a gateway needs. Authority is called only if the policy opens TLS.
type Config struct {
	Policy    policy.Network
	Sandbox   string
	Secrets   []secret.Secret
	Trust     trust.Host
	Authority func() (*trust.Authority, error)
}

// Gateway serves one sandbox.
type Gateway struct {
	Config
	// Published has the outer ports filled in.
	Published []policy.Publication

	names     names
	ledger    ledger
	journal   journal
	proxy     proxy
	listeners []publishedPort
	roots     func() *x509.CertPool
	web       func() *webServer
	// speaksFirst holds the targets whose server has been seen not to wait for the client.
	speaksFirst recent[policy.Target]

	requests, turningAway, splicing, inbound slots

	// serving counts Serve's loop, which ends with the guest.
	serving sync.WaitGroup
	// handlers counts the connections. When the guest has ended, closing is closed, and they finish
	// what it had sent. Dials stop when working ends, and all else when ctx does.
	handlers         sync.WaitGroup
	closing          chan struct{}
	working, ctx     context.Context
	stopWork, cancel context.CancelFunc
}

// New checks the configuration, and takes the ports to publish. The caller must call Close.
func New(config Config) (*Gateway, error) {
	share := descriptorShare()
	g := &Gateway{
		Config: config, ledger: newLedger(config.Policy.Budgets, share(policy.MostConnections)), roots: sync.OnceValue(config.Trust.Pool), closing: make(chan struct{}),
		requests: make(slots, share(mostRequests)), turningAway: make(slots, share(mostTurningAway)),
		splicing: make(slots, mostSplicing), inbound: make(slots, share(mostInbound)),
	}
	g.web = sync.OnceValue(g.startWebServer)
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.working, g.stopWork = context.WithCancel(g.ctx)
	var err error
	if !config.Policy.Sealed() {
		g.proxy, err = findProxy(config.Policy)
	}
	if err == nil {
		err = g.publish()
	}
	if err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

// Serve starts serving a guest. When it returns, a command can use the network at once.
func (g *Gateway) Serve(link channel.Channel) error {
	g.serving.Go(func() {
		pace := rate.NewLimiter(mostPerSecond, mostPerSecond)
		for {
			conversation, err := link.Accept()
			if err != nil {
				return
			}
			for g.take(conversation) == nil && pace.Wait(g.ctx) == nil {
				continue
			}
			_ = conversation.Close()
		}
	})
	for _, port := range g.listeners {
		go g.servePublished(port, link)
	}
	if ports := g.Policy.LocalPorts(); len(ports) > 0 {
		return channel.Listen(link, ports)
	}
	return nil
}

func (g *Gateway) take(conversation channel.Conversation) error {
	var outbound channel.Outbound
	streams, err := conversation.Receive(&outbound)
	switch to, _ := netip.ParseAddrPort(outbound.To); {
	case err != nil:
		return err
	case len(streams) != 1 || !to.IsValid():
		channel.CloseAll(streams)
		if outbound.Query != nil {
			// If the guest has gone, there may still be connections to read.
			_ = conversation.Send(channel.Resolved{Answer: g.answer(outbound.Query)})
		}
	default:
		if conn, err := channel.AsConn(streams[0]); err == nil {
			g.admit(conn, g.names.target(to))
		}
	}
	return nil
}

// admit starts a goroutine only for a connection that has one of a bounded number of places.
func (g *Gateway) admit(conn net.Conn, target policy.Target) {
	s := &session{Gateway: g, guest: &guestConn{Conn: conn}, route: g.Policy.Connect(target), account: g.ledger.account(target)}
	s.guest.session = s
	refusal := s.admit()
	switch {
	case refusal == nil:
		g.handlers.Go(s.run)
	case g.turningAway.take():
		g.handlers.Go(func() { s.runOrTurnAway(refusal) })
	default:
		s.note(refusal)
		reset(conn)
	}
}

// Close ends all traffic and gives what was refused. The guest must have been killed.
func (g *Gateway) Close() Refused {
	close(g.closing)
	for _, port := range g.listeners {
		_ = port.Close()
	}
	g.serving.Wait()
	defer time.AfterFunc(finishTime, g.stopWork).Stop()
	defer time.AfterFunc(lingerTime, g.cancel).Stop()
	g.handlers.Wait()
	g.cancel()
	return g.journal.refused()
}

// resetWithGateway has a connection reset when the gateway gives up, unless the result is called first.
func (g *Gateway) resetWithGateway(conn net.Conn) func() bool {
	return context.AfterFunc(g.ctx, func() { reset(conn) })
}

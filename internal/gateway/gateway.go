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

	"github.com/paddock-sandbox/paddock/internal/approval"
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
	// Crowded says that this process has many other gateways, which must still find descriptors.
	Crowded bool
	// Ask waits for a person's answer.
	Ask func(context.Context, Question) approval.Answer
}

// Gateway serves one sandbox.
type Gateway struct {
	Config
	// Policy is that of Config, inside those of any sandboxes around this one.
	Policy policy.Stack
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

	// withheld are the secrets of the sandboxes around this one, with no value, and a placeholder that nobody has.
	withheld []secret.Secret

	requests, upstream, turningAway, splicing, inbound slots

	record Recorder
	total  traffic
	// taking keeps TakeOutbound to one conversation at a time.
	taking sync.Mutex
	// handlers counts the connections. When the guest has ended, asking ends, and they finish
	// what it had sent. Dials stop when working ends, and all else when ctx does.
	handlers                     sync.WaitGroup
	asking, working, ctx         context.Context
	stopAsking, stopWork, cancel context.CancelFunc
}

// New checks the configuration, and takes the ports to publish. The caller must call Close.
func New(config Config) (*Gateway, error) {
	share := descriptorShare(config.Crowded)
	g := &Gateway{
		Config: config, ledger: newLedger(config.Policy.Budgets, share(policy.MostConnections)), roots: sync.OnceValue(config.Trust.Pool),
		requests: make(slots, share(mostRequests)), turningAway: make(slots, share(mostTurningAway)),
		upstream: make(slots, share(policy.MostConnections+mostRequests)), splicing: make(slots, mostSplicing), inbound: make(slots, share(mostInbound)),
	}
	g.Policy.Network = config.Policy
	g.web = sync.OnceValue(g.startWebServer)
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.working, g.stopWork = context.WithCancel(g.ctx)
	g.asking, g.stopAsking = context.WithCancel(g.working)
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

// Serve joins the gateway to a guest. When it returns, a command can use the network at once.
func (g *Gateway) Serve(link channel.Channel, record Recorder) error {
	g.taking.Lock()
	g.record = record
	g.taking.Unlock()
	for _, port := range g.listeners {
		go g.servePublished(port, link)
	}
	if ports := g.Policy.LocalPorts(); len(ports) > 0 {
		return channel.Listen(link, ports)
	}
	return nil
}

// TakeOutbound serves the guest's connections and queries until it hangs up. It must have returned before Close.
func (g *Gateway) TakeOutbound(conversation channel.Conversation) {
	g.taking.Lock()
	defer g.taking.Unlock()
	for pace := rate.NewLimiter(mostPerSecond, mostPerSecond); g.take(conversation) == nil && pace.Wait(g.ctx) == nil; {
		continue
	}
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
		channel.Reset(conn)
	}
}

// Close ends all traffic and gives what was refused. The guest must have been killed.
func (g *Gateway) Close() Refused {
	g.stopAsking()
	for _, port := range g.listeners {
		_ = port.Close()
	}
	defer time.AfterFunc(finishTime, g.stopWork).Stop()
	defer time.AfterFunc(lingerTime, g.cancel).Stop()
	g.handlers.Wait()
	g.cancel()
	return g.journal.refused()
}

// resetWithGateway has a connection reset when the gateway gives up, unless the result is called first.
func (g *Gateway) resetWithGateway(conn net.Conn) func() bool {
	return context.AfterFunc(g.ctx, func() { channel.Reset(conn) })
}

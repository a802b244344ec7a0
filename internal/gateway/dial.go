package gateway

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/internal/policy"
)

const dialTime = 30 * time.Second

// resolver is Go's own also when built with cgo, so that names mean the same in every build.
var resolver = &net.Resolver{PreferGo: true}

// dial connects to the session's target. An error is a *Refusal.
func (s *session) dial(ctx context.Context) (net.Conn, error) {
	if early := s.early.Swap(nil); early != nil {
		return *early, nil
	}
	return s.withConsent(func() (net.Conn, error) { return s.dialOnce(ctx) })
}

// withConsent dials again after a yes to an address that needs one. The person's time is no part of a dial's.
func (s *session) withConsent(dial func() (net.Conn, error)) (net.Conn, error) {
	for {
		conn, err := dial()
		var refusal *Refusal
		if !errors.As(err, &refusal) || refusal.verdict.Action != policy.Ask {
			return conn, err
		}
		if _, refusal = s.consent(s.route.Target, refusal.verdict); refusal != nil {
			return nil, refusal
		}
	}
}

func (s *session) dialOnce(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTime)
	defer cancel()
	var conn net.Conn
	var err error
	if proxy := s.proxy.forTunnel(s.route.Target); proxy == nil {
		conn, err = s.dialDirectly(ctx)
	} else if err = s.checkForProxy(ctx); err == nil {
		conn, err = s.tunnel(ctx, proxy)
	}
	if err != nil {
		return nil, s.failure(err)
	}
	return conn, nil
}

// dialDirectly judges each address between making its socket and connecting it, so that a second
// answer from DNS has no chance to differ. Nothing is cached.
func (s *session) dialDirectly(ctx context.Context) (net.Conn, error) {
	var refused atomic.Pointer[Refusal]
	var tried atomic.Bool
	dialer := net.Dialer{Resolver: resolver, Control: func(_, address string, _ syscall.RawConn) error {
		at, err := netip.ParseAddrPort(address)
		if err != nil {
			return err
		}
		if refusal := s.refusalFor(s.consented(s.Policy.Dial(s.dialRoute(), at.Addr()))); refusal != nil {
			refused.Store(refusal)
			return refusal
		}
		tried.Store(true)
		return nil
	}}
	hosts := []string{s.lookupName()}
	if s.route.Target.Name == policy.Localhost {
		hosts = []string{"127.0.0.1", "::1"}
	}
	var first error
	for _, host := range hosts {
		conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(int(s.route.Target.Port))))
		if err == nil {
			return conn, nil
		}
		if first == nil {
			first = err
		}
	}
	if refusal := refused.Load(); refusal != nil && !tried.Load() {
		return nil, refusal
	}
	return nil, first
}

// lookupName keeps the host's search domains for the names that a person wrote.
func (s *session) lookupName() string {
	if target := s.route.Target; target.Name != "" && !s.route.Exact {
		return target.Name + "."
	}
	return s.route.Target.Host()
}

// checkForProxy judges the addresses as this machine sees them. The proxy resolves for itself, and
// behind one there may be no DNS for outside names at all.
func (s *session) checkForProxy(ctx context.Context) error {
	if !s.Policy.JudgesAddresses(s.dialRoute()) {
		return nil
	}
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	addresses, _ := resolver.LookupNetIP(ctx, "ip", s.lookupName())
	for _, address := range addresses {
		if refusal := s.refusalFor(s.consented(s.Policy.Dial(s.dialRoute(), address))); refusal != nil {
			return refusal
		}
	}
	return nil
}

// failure words an error for the guest, which is not to learn the host's addresses from it.
func (s *session) failure(err error) *Refusal {
	var refusal *Refusal
	var proxied *proxyError
	var lookup *net.DNSError
	var operation *net.OpError
	reason := err.Error()
	switch {
	case errors.As(err, &refusal):
		copied := *refusal
		return &copied
	case errors.Is(err, context.Canceled):
		reason = "the sandbox ended, or the client left, before all was sent"
	case errors.As(err, &proxied):
		reason = proxied.Error()
	case errors.As(err, &lookup) && lookup.IsNotFound:
		reason = "the host's DNS has no such name"
	case lookup != nil:
		reason = "the host's DNS gave no answer"
	case errors.As(err, &operation):
		reason = operation.Err.Error()
	}
	// An error may quote what a server sent.
	return &Refusal{Host: s.route.Target.Host(), Port: s.route.Target.Port, Reason: clip(newMask(s.Secrets, nil).text(reason))}
}

package gateway

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"
)

// The windows of HTTP/2, which bound what a slow reader makes the gateway hold.
const (
	guestWindow  = 256 << 10
	serverWindow = 1 << 20
)

// webServer is a net.Listener, by which sessions hand their connections to one http.Server.
type webServer struct {
	conns chan net.Conn
	ctx   context.Context
	quiet *log.Logger
}

func (w *webServer) Addr() net.Addr { return &net.TCPAddr{} }
func (w *webServer) Close() error   { return nil }

func (w *webServer) Accept() (net.Conn, error) {
	select {
	case conn := <-w.conns:
		return conn, nil
	case <-w.ctx.Done():
		return nil, net.ErrClosed
	}
}

type sessionKey struct{}

func sessionOf(conn net.Conn) *session {
	if opened, ok := conn.(*tls.Conn); ok {
		conn = opened.NetConn()
	}
	return conn.(*guestConn).session
}

func (g *Gateway) startWebServer() *webServer {
	web := &webServer{conns: make(chan net.Conn), ctx: g.ctx, quiet: log.New(io.Discard, "", 0)}
	server := &http.Server{
		ReadHeaderTimeout: openingTime, IdleTimeout: idleTime, MaxHeaderBytes: mostHeaderBytes, DisableGeneralOptionsHandler: true,
		Protocols: new(http.Protocols), ErrorLog: web.quiet,
		HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 100, MaxReadFrameSize: 16 << 10, MaxReceiveBufferPerConnection: guestWindow},
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, sessionKey{}, sessionOf(conn))
		},
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateActive {
				sessionOf(conn).unanswered.Store(true)
			}
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.Context().Value(sessionKey{}).(*session).serveRequest(w, r)
		}),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go server.Serve(web) //nolint:errcheck // It ends with the gateway.
	return web
}

// serveHTTP returns when the connection has been closed.
func (s *session) serveHTTP(conn net.Conn, http2 bool) {
	done := make(chan struct{})
	s.guest.closed = sync.OnceFunc(func() { close(done) })
	defer s.upstreams.close()
	select {
	case s.web().conns <- conn:
	case <-s.ctx.Done():
	}
	select {
	case <-done:
		// The server has answered that with 400 itself.
		if s.unanswered.Load() && !http2 {
			s.note(s.malformed("it sent something that is not a valid HTTP request"))
		}
	case <-s.ctx.Done():
	}
}

// upstreams are a session's own connections to its server. They are not shared, so that a server
// sees one client where there is one, as NTLM needs.
type upstreams struct {
	mutex     sync.Mutex
	transport *http.Transport
	closed    bool
}

func (u *upstreams) close() {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if u.closed = true; u.transport != nil {
		u.transport.CloseIdleConnections()
	}
}

// release is for the end of a request, which may come after that of the connection.
func (u *upstreams) release() {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if u.closed {
		u.transport.CloseIdleConnections()
	}
}

func (s *session) transport(http2 bool) *http.Transport {
	s.upstreams.mutex.Lock()
	defer s.upstreams.mutex.Unlock()
	if s.upstreams.transport == nil {
		s.upstreams.transport = s.newTransport(http2)
	}
	return s.upstreams.transport
}

// newTransport speaks HTTP/2 only for a client that does: the others may want to upgrade.
func (s *session) newTransport(http2 bool) *http.Transport {
	transport := &http.Transport{
		DisableCompression: true, TLSHandshakeTimeout: openingTime, ExpectContinueTimeout: time.Second, IdleConnTimeout: idleTime,
		MaxResponseHeaderBytes: 4 * mostHeaderBytes,
		Protocols:              new(http.Protocols), HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: serverWindow},
	}
	transport.Protocols.SetHTTP1(s.opened || !http2)
	transport.Protocols.SetHTTP2(s.opened && http2)
	transport.Protocols.SetUnencryptedHTTP2(!s.opened && http2)
	if s.opened {
		transport.TLSClientConfig = &tls.Config{RootCAs: s.roots(), ServerName: s.route.Target.Host()}
	}
	dial := s.dial
	if proxy := s.plainProxy(http2); proxy != nil {
		// dialProxy does the TLS to the proxy, if there is any.
		plain := *proxy
		plain.Scheme, transport.Proxy = "http", http.ProxyURL(&plain)
		dial = func(ctx context.Context) (net.Conn, error) {
			return s.withConsent(func() (net.Conn, error) {
				if err := s.checkForProxy(ctx); err != nil {
					return nil, err
				}
				return s.dialProxy(ctx, proxy)
			})
		}
	}
	// Whatever a request says, it goes to the target that was judged.
	transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		// A dial and its handshake outlive a request that is given up, and so need a bound of their own.
		if !s.upstream.take() {
			return nil, s.crowded("too many connections to servers are open")
		}
		conn, err := dial(ctx)
		if err != nil {
			s.upstream.free()
			return nil, err
		}
		return upstreamConn{meteredConn{conn, s}, sync.OnceFunc(s.upstream.free)}, nil
	}
	return transport
}

type upstreamConn struct {
	meteredConn
	free func()
}

func (c upstreamConn) Close() error {
	defer c.free()
	return c.meteredConn.Close()
}

func (s *session) crowded(reason string) *Refusal {
	return &Refusal{Host: s.route.Target.Host(), Port: s.route.Target.Port, Rule: "built in", Reason: reason, retryAfter: time.Second}
}

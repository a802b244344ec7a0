package gateway

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/policy"
)

const (
	// clientsTurn is how long a client gets to speak first, before a server that may want to is dialled.
	clientsTurn = 25 * time.Millisecond
	// briefly is how long the rest of an opening, or the opening of a refused client, is waited for.
	briefly  = 250 * time.Millisecond
	peekSize = 4 << 10
)

// session is one connection of the guest's.
type session struct {
	*Gateway
	guest   *guestConn
	route   policy.Route
	account account
	sniffer sniffer
	// early is a connection to the server that was made before the client spoke, and is not used yet.
	early atomic.Pointer[net.Conn]
	// cut is the budget that stopped bytes from going out.
	cut atomic.Pointer[Refusal]
	// opened says that the gateway has ended the client's TLS.
	opened    bool
	upstreams upstreams
}

func (s *session) refusalFor(verdict policy.Verdict) *Refusal {
	return newRefusal(s.route.Target, verdict)
}
func (s *session) note(refusal *Refusal) { s.Gateway.note(s.account, refusal) }

func (s *session) run() {
	defer s.account.close()
	defer s.closeWithGateway(s.guest.Conn)()
	defer s.guest.Conn.Close()
	defer s.dropEarly()
	var refusal *Refusal
	if err := s.serve(); errors.As(err, &refusal) {
		s.note(refusal)
		s.turnAway(refusal)
	}
}

func (s *session) serve() error {
	target := s.route.Target
	guarded := s.Policy.Guards(target)
	counted, countedHere := s.account.countsRequests()
	// Where a web server is to be expected, nothing goes to it that we have not understood.
	strict := target.IsWeb() || guarded || countedHere
	var err error
	if strict {
		err = s.sniff(openingTime, func() bool { return true })
	} else {
		err = s.sniffAnyProtocol()
	}
	switch protocol := s.sniffer.protocol; {
	case err != nil:
		return err
	case protocol == speaksTLS:
		return s.serveTLS(guarded || counted && strict, counted)
	case s.route.TLSOnly:
		return s.refusalFor(policy.Verdict{Rule: string(policy.KeyMode) + " = public", Reason: "only HTTPS is open", Fix: "--allow " + target.Pattern()})
	case protocol == speaksHTTP:
		s.serveHTTP(s.guest)
		return nil
	case !strict || s.sniffer.isSSH():
		return s.relay()
	case target.IsWeb():
		return s.malformed("ports 80 and 443 carry only HTTP, TLS and ssh")
	}
	return s.refusalFor(policy.Verdict{
		Rule: "protocols", Reason: "this host has rules, a secret or a request budget, which need HTTP", Fix: "give those the port that they are for",
	})
}

func (s *session) malformed(reason string) *Refusal {
	return s.refusalFor(policy.Verdict{Rule: "protocols", Reason: reason})
}

// sniff reads until the protocol is known, for as long as worthIt says so.
func (s *session) sniff(patience time.Duration, worthIt func() bool) error {
	var deadline time.Time
	if patience != 0 {
		deadline = time.Now().Add(patience)
	}
	_ = s.guest.SetReadDeadline(deadline)
	defer s.guest.SetReadDeadline(time.Time{}) //nolint:errcheck // It fails only on a closed connection.
	for s.sniffer.protocol == undecided && worthIt() {
		data, err := s.guest.readAhead(peekSize)
		if s.sniffer.feed(data); err != nil {
			return err
		}
	}
	return nil
}

// sniffAnyProtocol may leave the protocol undecided, and lets a server speak first.
func (s *session) sniffAnyProtocol() error {
	silent := func() bool { return len(s.guest.ahead) == 0 }
	err := os.ErrDeadlineExceeded
	if !s.speaksFirst.has(s.route.Target) {
		err = s.sniff(clientsTurn, silent)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = s.whileServerSpeaks(func() error { return s.sniff(0, silent) })
	}
	if err == nil {
		// If this fails, the relay finds out too.
		_ = s.sniff(briefly, s.sniffer.promising)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// whileServerSpeaks dials, and passes on what the server says until await returns.
func (s *session) whileServerSpeaks(await func() error) error {
	server, err := s.dial(s.ctx)
	if err != nil {
		return err
	}
	s.early.Store(&server)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		err := s.pump(s.guest.Conn, server, func(size int) error {
			s.speaksFirst.add(s.route.Target)
			return s.receiving(size)
		}, s.account.step())
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			reset(s.guest.Conn)
		}
	}()
	err = await()
	_ = server.SetReadDeadline(time.Unix(1, 0))
	<-stopped
	_ = server.SetReadDeadline(time.Time{})
	return err
}

func (s *session) dropEarly() {
	if early := s.early.Swap(nil); early != nil {
		_ = (*early).Close()
	}
}

func (s *session) serveTLS(mustOpen, counted bool) error {
	_ = s.guest.SetDeadline(time.Now().Add(openingTime))
	hello, ok := s.guest.peekHello()
	target := s.route.Target
	switch {
	case !ok:
		return s.malformed("its TLS hello is malformed")
	case hello.serverName != "":
		if refusal := s.checkClaim("TLS server name", hello.serverName); refusal != nil {
			return refusal
		}
	case target.Port == 443 && strings.Contains(target.Name, "."):
		return s.malformed("its TLS hello names no server, so a shared address could lead anywhere")
	}
	webProtocols := []string{"h2", "http/1.1"}
	offersHTTP := slices.ContainsFunc(hello.protocols, func(p string) bool { return slices.Contains(webProtocols, p) })
	if !mustOpen && (!counted || !offersHTTP) {
		_ = s.guest.SetDeadline(time.Time{})
		return s.relay()
	}
	authority, err := s.Authority()
	if err != nil {
		return err
	}
	conn := tls.Server(s.guest, &tls.Config{
		NextProtos: webProtocols, SessionTicketsDisabled: true,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return authority.Issue(target.Host()) },
	})
	if err := conn.Handshake(); err != nil {
		// Only noted: the client has hung up.
		s.note(&Refusal{Host: target.Host(), Port: target.Port, Reason: "the gateway opens this host's TLS, and the client broke off, " +
			"perhaps because it does not trust $SSL_CERT_FILE: " + clip(err.Error())})
		return err
	}
	_ = s.guest.SetDeadline(time.Time{})
	s.opened = true
	s.serveHTTP(conn)
	return nil
}

// checkClaim judges the host that a client names inside its connection, by which a shared server will route.
func (s *session) checkClaim(where, host string) *Refusal {
	target := s.route.Target
	claimed, ok := policy.ParseTarget(host, target.Port)
	if !ok {
		return s.malformed("its " + where + " is not a name")
	}
	if claimed == target {
		return nil
	}
	if refusal := newRefusal(claimed, s.Policy.Connect(claimed).Verdict); refusal != nil {
		refusal.Reason = "it is the " + where + " on a connection to " + target.Host() + ", and " + refusal.Reason
		return refusal
	}
	// Otherwise one allowed name would be a way around another's rules.
	if s.opened || s.Policy.Guards(claimed) || s.Policy.Guards(target) || !s.ledger.account(claimed).within(s.account) {
		return s.malformed("its " + where + " is " + claimed.Host() + ", and with rules, a secret or a budget the two must be the same")
	}
	return nil
}

func (s *session) sending(size int) error {
	err := s.account.sending(s.ctx, size)
	if refusal := (*Refusal)(nil); errors.As(err, &refusal) && s.cut.Swap(refusal) == nil {
		s.note(refusal)
	}
	return err
}

func (s *session) receiving(size int) error { return s.account.receiving(s.ctx, size) }

// turnAway tells a client in its own protocol, if that has a way, and closes the connection.
func (s *session) turnAway(refusal *Refusal) {
	defer s.guest.Conn.Close()
	_ = s.sniff(briefly, s.sniffer.promising)
	_ = s.guest.SetDeadline(time.Now().Add(briefly))
	switch s.sniffer.protocol {
	case speaksTLS:
		const alert, fatal, accessDenied, internalError = 21, 2, 49, 80
		description := byte(accessDenied)
		if refusal.Rule == "" {
			description = internalError
		}
		_, _ = s.guest.Write([]byte{alert, 3, 3, 0, 2, fatal, description})
	case speaksHTTP:
		status, header, body := refusal.response()
		out := bufio.NewWriter(s.guest)
		_ = (&http.Response{
			StatusCode: status, ProtoMajor: 1, ProtoMinor: 1, Header: header, Close: true,
			ContentLength: int64(len(body)), Body: io.NopCloser(strings.NewReader(body)),
		}).Write(out)
		_ = out.Flush()
	default:
		reset(s.guest.Conn)
		return
	}
	// Closing with bytes unread would send a reset, which can overtake the answer.
	_ = s.guest.CloseWrite()
	_, _ = io.Copy(io.Discard, s.guest.Conn)
}

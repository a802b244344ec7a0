package gateway

import (
	"bytes"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/policy"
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
	// prepaid says that the request budget was charged for that connection.
	prepaid atomic.Bool
	// unanswered says that the web server has read something which has not come to serveRequest.
	unanswered atomic.Bool
	// opened says that the gateway has ended the client's TLS.
	opened    bool
	upstreams upstreams
	consents  consents
	traffic   traffic
}

func (s *session) refusalFor(verdict policy.Verdict) *Refusal {
	return newRefusal(s.route.Target, verdict)
}
func (s *session) note(refusal *Refusal) { s.Gateway.note(s.account, refusal) }

func (s *session) admit() *Refusal {
	if s.route.Action == policy.Deny {
		return s.refusalFor(s.route.Verdict)
	}
	return s.account.open()
}

// runOrTurnAway is for a session that was not admitted at once, and that has a slot in turningAway.
func (s *session) runOrTurnAway(refusal *Refusal) {
	for start := time.Now(); refusal != nil && refusal.retryAfter == placeTime && time.Since(start) < placeTime; refusal = s.admit() {
		time.Sleep(5 * time.Millisecond)
	}
	if refusal == nil {
		s.turningAway.free()
		s.run()
		return
	}
	defer s.turningAway.free()
	s.note(refusal)
	s.turnAway(refusal)
}

func (s *session) run() {
	defer s.account.close()
	defer s.resetWithGateway(s.guest.Conn)()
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
	answer, refusal := s.consent(target, s.route.Verdict)
	if refusal != nil {
		return refusal
	}
	s.consents.toTarget.Store(answer.Allows())
	s.record.Add(answered(s.event(audit.Connect), answer))
	defer s.recordClose()
	guarded := s.Policy.Guards(target)
	counted, countedHere := s.account.countsRequests()
	// Where a web server is to be expected, nothing goes to it that we have not understood.
	strict := target.IsWeb() || guarded || countedHere
	var err error
	always := func() bool { return true }
	switch {
	case target.IsWeb() || countedHere || s.Policy.GuardsPort(target):
		err = s.sniff(openingTime, always)
	case strict:
		// A silent client is waiting for its server, and so speaks something else.
		if err = s.sniff(silenceTime, always); errors.Is(err, os.ErrDeadlineExceeded) {
			err = nil
		}
	default:
		err = s.sniffAnyProtocol()
	}
	switch protocol := s.sniffer.protocol; {
	case err != nil:
		return err
	case protocol == speaksTLS:
		return s.serveTLS(guarded || counted && strict, counted)
	case s.dialRoute().TLSOnly:
		return s.refusalFor(policy.Verdict{Rule: string(policy.KeyMode) + " = public", Reason: "only HTTPS is open", Fix: "--allow " + target.Pattern()})
	case protocol == speaksHTTP:
		s.serveHTTP(s.guest, bytes.HasPrefix(s.sniffer.start, []byte("PRI ")))
		return nil
	case s.sniffer.isSSH() && guarded && !s.Policy.NamesPort(target):
		return s.refusalFor(policy.Verdict{Rule: "protocols", Reason: "ssh would pass by this host's rules or secret", Fix: "--allow " + target.String()})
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
	s.serveHTTP(conn, conn.ConnectionState().NegotiatedProtocol == "h2")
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
	if _, refusal := s.consent(claimed, s.Policy.Connect(claimed).Verdict); refusal != nil {
		refusal.Reason = "it is the " + where + " on a connection to " + target.Host() + ", and " + refusal.Reason
		return refusal
	}
	// Otherwise one allowed name would be a way around another's rules.
	if s.opened || s.Policy.Guards(claimed) || s.Policy.Guards(target) || !s.ledger.account(claimed).within(s.account) {
		return s.malformed("its " + where + " is " + claimed.Host() + ", and with rules, a secret or a budget the two must be the same")
	}
	return nil
}

func (s *session) chargeRequest(size int64) *Refusal {
	if s.prepaid.Swap(false) {
		return nil
	}
	return s.account.request(time.Now(), size)
}

func (s *session) sending(size int) error {
	err := s.account.sending(s.ctx, size)
	if refusal := (*Refusal)(nil); errors.As(err, &refusal) && s.cut.Swap(refusal) == nil {
		s.note(refusal)
	} else if err == nil {
		s.countSent(size)
	}
	return err
}

func (s *session) receiving(size int) error {
	s.traffic.received.Add(int64(size))
	s.total.received.Add(int64(size))
	return s.account.receiving(s.ctx, size)
}

package gateway

import (
	"bytes"
	"strings"
	"sync/atomic"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// Recorder is the sandbox's record.
type Recorder interface {
	Add(audit.Event)
	Uploading(host string, sent int64)
}

// traffic counts a connection's bytes.
type traffic struct {
	sent, received atomic.Int64
	// mining says that its first bytes were those of a mining pool's protocol.
	mining bool
}

// Traffic gives the bytes that have gone out and come in so far.
func (g *Gateway) Traffic() (sent, received int64) {
	return g.total.sent.Load(), g.total.received.Load()
}

func answered(event audit.Event, answer approval.Answer) audit.Event {
	event.Request, event.Answer, event.By = answer.Request, string(answer.Choice), answer.By
	return event
}

func (r *Refusal) event() audit.Event {
	event := audit.Event{Kind: audit.Connect, Verdict: audit.Denied, Host: r.Host, Port: r.Port, Rule: r.Rule, Reason: r.Reason, Fix: r.Fix, Scope: r.verdict.Scope}
	if method, path, ok := strings.Cut(r.Request, " "); ok {
		event.Kind, event.Method, event.Path = audit.Request, method, text.Raw(path)
	} else if r.Port == 0 {
		event.Kind = audit.Lookup
	}
	if r.Rule == "" {
		event.Verdict = audit.Failed
	}
	return answered(event, r.answer)
}

func (s *session) event(kind audit.Kind) audit.Event {
	return audit.Event{Kind: kind, Verdict: audit.Allowed, Host: s.route.Target.Host(), Port: s.route.Target.Port}
}

func (s *session) countSent(size int) {
	const step = 1 << 20
	s.total.sent.Add(int64(size))
	after := s.traffic.sent.Add(int64(size))
	if steps := after/step - (after-int64(size))/step; steps > 0 {
		s.record.Uploading(s.route.Target.Host(), steps*step)
	}
}

// noticeMining looks at the first bytes of a connection that is relayed.
func (s *session) noticeMining(opening []byte) {
	has := func(part string) bool { return bytes.Contains(opening, []byte(part)) }
	if !s.traffic.mining && bytes.HasPrefix(opening, []byte("{")) && (has(`"mining.`) || has(`"login"`) && has(`"agent"`) && has(`"pass"`)) {
		s.traffic.mining = true
		event := s.event(audit.Connect)
		event.Protocol = "stratum"
		s.record.Add(event)
	}
}

func (s *session) recordClose() {
	event := s.event(audit.Close)
	event.Verdict, event.Sent, event.Received = "", s.traffic.sent.Load(), s.traffic.received.Load()
	switch {
	case s.sniffer.protocol == speaksTLS:
		event.Protocol = "tls"
	case s.sniffer.protocol == speaksHTTP:
		event.Protocol = "http"
	case s.sniffer.isSSH():
		event.Protocol = "ssh"
	}
	s.record.Add(event)
}

package gateway

import (
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// Question is a connection, or a request on one, that needs a person's yes.
type Question struct {
	Verdict policy.Verdict
	Target  policy.Target
	// Request is a method and a path, or empty for the connection itself.
	Request string
	// Client is the port that the connection comes from. HungUp reports whether that has stopped sending.
	Client uint16
	HungUp func() bool
}

// consents are the answers that hold for as long as a connection does, by scope.
type consents struct {
	// toTarget says that a person has let the connection, or a request on it, go to this very host.
	toTarget atomic.Bool

	// mutex guards answers, and is held while asking, so that a connection asks one thing at a time.
	mutex   sync.Mutex
	answers map[string]approval.Answer
}

// remember needs the mutex. Each request can name another host, so few refusals are kept.
func (c *consents) remember(scope string, answer approval.Answer) {
	const most = 64
	if c.answers == nil {
		c.answers = map[string]approval.Answer{}
	}
	if answer.Allows() || len(c.answers) < most {
		c.answers[scope] = answer
	}
}

func (s *session) question(verdict policy.Verdict, request string) Question {
	from, _ := s.guest.RemoteAddr().(*net.TCPAddr)
	q := Question{Verdict: verdict, Target: s.route.Target, Request: request, HungUp: s.hungUp}
	if from != nil {
		q.Client = uint16(from.Port)
	}
	return q
}

// consent settles a verdict on the connection as a whole.
func (s *session) consent(target policy.Target, verdict policy.Verdict) (approval.Answer, *Refusal) {
	if verdict.Action != policy.Ask {
		return approval.Answer{}, newRefusal(target, verdict)
	}
	s.consents.mutex.Lock()
	defer s.consents.mutex.Unlock()
	answer, known := s.consents.answers[verdict.Scope]
	if !known {
		q := s.question(verdict, "")
		q.Target = target
		answer = s.Ask(s.asking, q)
		s.consents.remember(verdict.Scope, answer)
	}
	return answer, refusalAfter(answer, target, verdict)
}

// consented gives a verdict as far as it has been settled, and asks nobody.
func (s *session) consented(verdict policy.Verdict) policy.Verdict {
	s.consents.mutex.Lock()
	defer s.consents.mutex.Unlock()
	if answer, known := s.consents.answers[verdict.Scope]; known && verdict.Action == policy.Ask {
		return answer.Settle(verdict)
	}
	return verdict
}

// consentToRequest settles a verdict on one request.
func (s *session) consentToRequest(r *http.Request, verdict policy.Verdict, request string) (approval.Answer, *Refusal) {
	if verdict = s.consented(verdict); verdict.Action != policy.Ask {
		return approval.Answer{}, s.refusalFor(verdict)
	}
	ctx, cancel := context.WithCancel(s.asking)
	defer cancel()
	// In HTTP/1 a request's context also ends when the client merely stops sending.
	if r.ProtoMajor == 2 {
		defer context.AfterFunc(r.Context(), cancel)()
	}
	answer := s.Ask(ctx, s.question(verdict, request))
	s.consents.toTarget.CompareAndSwap(false, answer.Allows())
	return answer, refusalAfter(answer, s.route.Target, verdict)
}

// dialRoute is the route as a person's yes has left it.
func (s *session) dialRoute() policy.Route {
	if s.consents.toTarget.Load() {
		return s.Policy.Approved(s.route)
	}
	return s.route
}

func refusalAfter(answer approval.Answer, target policy.Target, verdict policy.Verdict) *Refusal {
	refusal := newRefusal(target, answer.Settle(verdict))
	if refusal != nil {
		refusal.answer = answer
	}
	return refusal
}

func (s *session) hungUp() bool {
	socket, ok := s.guest.Conn.(*net.TCPConn)
	if !ok {
		return false
	}
	events := []unix.PollFd{{Events: unix.POLLRDHUP}}
	raw, err := socket.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) {
			events[0].Fd = int32(fd)
			_, _ = unix.Poll(events, 0)
		})
	}
	return err != nil || events[0].Revents != 0
}

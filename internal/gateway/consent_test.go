package gateway

import (
	"context"
	"fmt"
	"net"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

func TestAConnectionRemembersFewRefusalsAndEachYes(t *testing.T) {
	s := &session{Gateway: &Gateway{}}
	s.guest = &guestConn{}
	s.guest.Conn, _ = net.Pipe()
	choice, asked := approval.No, 0
	s.Ask = func(context.Context, Question) approval.Answer {
		asked++
		return approval.Answer{Choice: choice}
	}
	allowed := func(host string) bool {
		_, refusal := s.consent(policy.Target{Name: host, Port: 80}, policy.Verdict{Action: policy.Ask, Scope: "connect " + host + ":80"})
		return refusal == nil
	}
	const flood = 1000
	for i := range flood {
		if allowed(fmt.Sprint(i, ".test")) {
			t.Fatal("a no let it through")
		}
	}
	choice = approval.Once
	first, again := allowed("ok.test"), allowed("ok.test")
	if !first || !again || allowed("0.test") || asked != flood+1 || len(s.consents.answers) > flood/10 {
		t.Errorf("%d questions, and %d answers kept", asked, len(s.consents.answers))
	}
}

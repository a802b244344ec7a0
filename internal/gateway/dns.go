package gateway

import (
	"encoding/binary"
	"net/netip"
	"strings"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// Stand-in addresses come from the block for benchmarks, which no real server has.
const (
	firstStandIn = 198<<24 | 18<<16 | 1<<8
	standIns     = 1 << 14
	answerTTL    = 60
)

// names hands out the stand-in addresses. When they run out, the oldest is used again, which is
// safe because each connection is judged afresh. Only TakeOutbound uses it.
type names struct {
	list   []string
	index  map[string]int
	oldest int
	// last is the latest question.
	last dnsmessage.Question
}

func (n *names) address(name string) [4]byte {
	i, known := n.index[name]
	switch {
	case known:
	case len(n.list) < standIns:
		i, n.list = len(n.list), append(n.list, name)
	default:
		i, n.oldest = n.oldest, (n.oldest+1)%standIns
		delete(n.index, n.list[i])
		n.list[i] = name
	}
	if n.index == nil {
		n.index = map[string]int{}
	}
	n.index[name] = i
	return [4]byte(binary.BigEndian.AppendUint32(nil, uint32(firstStandIn+i)))
}

func (n *names) target(to netip.AddrPort) policy.Target {
	target := policy.TargetAt(to)
	if target.Address.Is4() {
		if i := int(binary.BigEndian.Uint32(target.Address.AsSlice())) - firstStandIn; i >= 0 && i < len(n.list) {
			return policy.Target{Name: n.list[i], Port: target.Port}
		}
	}
	return target
}

// repeats reports whether a question is the other half of the last one: clients ask for A and AAAA.
func (n *names) repeats(question dnsmessage.Question) bool {
	repeats := n.last.Name == question.Name && n.last.Type != question.Type
	if n.last = question; repeats {
		n.last = dnsmessage.Question{}
	}
	return repeats
}

// answer answers a DNS query from the policy alone. It gives nil for what is no query.
func (g *Gateway) answer(query []byte) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response || len(query) > channel.MaxQuery {
		return nil
	}
	reply := dnsmessage.Message{Header: dnsmessage.Header{
		ID: header.ID, Response: true, OpCode: header.OpCode, RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
	}}
	switch question, err := parser.Question(); {
	case err != nil:
		reply.RCode = dnsmessage.RCodeFormatError
	case header.OpCode != 0 || question.Class != dnsmessage.ClassINET:
		reply.RCode = dnsmessage.RCodeNotImplemented
	default:
		reply.Questions = []dnsmessage.Question{question}
		reply.Answers, reply.RCode = g.lookUp(question)
	}
	packed, _ := reply.Pack()
	return packed
}

func (g *Gateway) lookUp(question dnsmessage.Question) ([]dnsmessage.Resource, dnsmessage.RCode) {
	name, ok := policy.NormalName(question.Name.String())
	// Nobody would allow these, so there is nothing to tell.
	if !ok || strings.HasSuffix(name, ".arpa") || name == isolation.Hostname {
		return nil, dnsmessage.RCodeNameError
	}
	verdict, repeated := g.Policy.Lookup(name), g.names.repeats(question)
	if !verdict.Allowed() && name != policy.Localhost {
		if target := (policy.Target{Name: name}); !repeated {
			g.note(g.ledger.account(target), newRefusal(target, verdict))
		}
		return nil, dnsmessage.RCodeNameError
	}
	if !repeated {
		g.record.Add(audit.Event{Kind: audit.Lookup, Verdict: audit.Allowed, Host: name})
	}
	// With no AAAA record every client takes IPv4 to us, whichever family the server has.
	if question.Type != dnsmessage.TypeA {
		return nil, dnsmessage.RCodeSuccess
	}
	address := [4]byte{127, 0, 0, 1}
	if name != policy.Localhost {
		address = g.names.address(name)
	}
	return []dnsmessage.Resource{{
		Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class, TTL: answerTTL},
		Body:   &dnsmessage.AResource{A: address},
	}}, dnsmessage.RCodeSuccess
}

package policy

import (
	"net/netip"
	"slices"
	"sync/atomic"
)

// Stack is a sandbox's network inside those of the sandboxes around it. Each layer judges each
// step by itself, and the strictest wins. One merged list could not say the same: a name below
// a parent's wildcard, written out, would gain the right to lead to a private address.
type Stack struct {
	Network
	outer []Network
	// Egress, if set, holds what a client has narrowed it to. That may change at any time.
	Egress *atomic.Pointer[Egress]
}

func (s Stack) egress() *Egress {
	if s.Egress == nil {
		return nil
	}
	return s.Egress.Load()
}

// Around gives the stack of a sandbox inside this one.
func (s Stack) Around(child Network) Stack { return Stack{child, s.layers(), s.Egress} }

func (s Stack) layers() []Network { return appended(s.outer, s.Network) }

func (s Stack) some(holds func(Network) bool) bool {
	return holds(s.Network) || slices.ContainsFunc(s.outer, holds)
}

// strictest gives a denial, the outermost first, or else one question for all layers that ask.
func (s Stack) strictest(judge func(Network) Verdict) Verdict {
	if len(s.outer) == 0 {
		return judge(s.Network)
	}
	var asks []Verdict
	for _, layer := range s.layers() {
		switch verdict := judge(layer); verdict.Action {
		case Deny:
			return verdict
		case Ask:
			asks = append(asks, verdict)
		default:
		}
	}
	return together(asks)
}

// Lookup is Network.Lookup for all layers.
func (s Stack) Lookup(name string) Verdict {
	if s.egress().denies(Target{Name: name}) {
		return clientsDenial
	}
	return s.strictest(func(n Network) Verdict { return n.Lookup(name) })
}

// Connect is Network.Connect for all layers.
func (s Stack) Connect(t Target) Route {
	if s.egress().denies(t) {
		return Route{Verdict: clientsDenial, Target: t}
	}
	if len(s.outer) == 0 {
		return s.Network.Connect(t)
	}
	return s.combine(Route{Target: t})
}

// Approved is Network.Approved. A yes lifts conditions only in those layers that could have asked.
func (s Stack) Approved(r Route) Route {
	if len(s.outer) == 0 {
		return s.Network.Approved(r)
	}
	r.approved = true
	return s.combine(r)
}

func (s Stack) combine(r Route) Route {
	combined := Route{Target: r.Target, Exact: true, approved: r.approved}
	combined.Verdict = s.strictest(func(n Network) Verdict {
		own := s.routeIn(n, r)
		combined.Exact, combined.TLSOnly = combined.Exact && own.Exact, combined.TLSOnly || own.TLSOnly
		return own.Verdict
	})
	return combined
}

// routeIn gives a route of the stack as one layer sees it.
func (s Stack) routeIn(n Network, r Route) Route {
	if len(s.outer) == 0 {
		return r
	}
	own := n.Connect(r.Target)
	if r.approved && (own.Action == Ask || anyGrants(n.ruled(Ask), r.Target)) {
		return n.Approved(own)
	}
	return own
}

// Dial is Network.Dial for all layers.
func (s Stack) Dial(route Route, address netip.Addr) Verdict {
	if s.egress().deniesAt(route.Target, address) {
		return clientsDenial
	}
	return s.strictest(func(n Network) Verdict { return n.Dial(s.routeIn(n, route), address) })
}

// Request is Network.Request for all layers.
func (s Stack) Request(t Target, methods []string, rawPath string) Verdict {
	if s.egress().denies(t) {
		return clientsDenial
	}
	return s.strictest(func(n Network) Verdict { return n.Request(t, methods, rawPath) })
}

// JudgesAddresses reports whether any layer does.
func (s Stack) JudgesAddresses(route Route) bool {
	return s.egress().judgesAddresses(route.Target) || s.some(func(n Network) bool { return n.JudgesAddresses(s.routeIn(n, route)) })
}

// Guards reports whether any layer does.
func (s Stack) Guards(t Target) bool { return s.some(func(n Network) bool { return n.Guards(t) }) }

// GuardsPort reports whether any layer does.
func (s Stack) GuardsPort(t Target) bool {
	return s.some(func(n Network) bool { return n.GuardsPort(t) })
}

// NamesPort reports whether each layer that guards the target names its port.
func (s Stack) NamesPort(t Target) bool {
	return !s.some(func(n Network) bool { return n.Guards(t) && !n.NamesPort(t) })
}

// OpensTLS reports whether some layer must read requests.
func (s Stack) OpensTLS() bool { return !s.Sealed() && s.some(Network.OpensTLS) }

// LocalPorts lists those of the host's ports that every layer brings in.
func (s Stack) LocalPorts() []uint16 {
	ports := s.Network.LocalPorts()
	for _, layer := range s.outer {
		brought := layer.LocalPorts()
		ports = slices.DeleteFunc(ports, func(port uint16) bool { return !slices.Contains(brought, port) })
	}
	return ports
}

package policy

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Action is what a rule or a verdict says. The zero value denies.
type Action int

// The actions, from the one that wins to the one that yields.
const (
	Deny Action = iota
	Ask
	Allow
)

func (a Action) String() string { return [...]string{"deny", "ask", "allow"}[a] }

// Verdict is an answer. Unless it allows, it names the Rule and says what would allow.
type Verdict struct {
	Action Action
	Rule   string
	Reason string
	Fix    string
	// Scope is set if it asks, and names what a lasting yes covers, such as "command git push".
	Scope string
	// Fixed says that the ceiling asks, so that no answer lasts beyond the sandbox.
	Fixed bool
}

const (
	ruleAsks       = "a rule asks about it"
	addressClasses = "address classes"
)

// Allowed reports whether the verdict is a plain yes.
func (v Verdict) Allowed() bool { return v.Action == Allow }

// Route is the verdict on a connection, and its conditions.
type Route struct {
	Verdict
	Target Target
	// Exact says that a rule has the very name or address, so that it may be a private one.
	Exact bool
	// TLSOnly says that only the public mode allows it.
	TLSOnly bool

	approved bool
}

func ruleName(key Key, entry any, origin Origin) string {
	return fmt.Sprintf("%s = %s (%s)", key, entry, origin)
}

func denial(host Host, reason string) Verdict {
	return Verdict{Rule: ruleName(KeyDeny, host, host.Origin), Reason: reason, Fix: "remove that rule"}
}

func (n Network) unlisted(t Target) Verdict {
	v := Verdict{Rule: fmt.Sprintf("%s = %s", KeyMode, n.Mode), Reason: "no rule allows it", Fix: "--allow " + t.Pattern()}
	switch n.Mode {
	case ModeAsk:
		v.Action, v.Scope = Ask, connectScope+t.String()
		if class := Classify(t.Address); t.Address.IsValid() && class != Public {
			v.Reason += fmt.Sprintf(", and it is a %s address", class)
		}
	case ModePublic:
		v.Reason = "only HTTPS to public addresses is open"
	default:
	}
	return v
}

// denies gives the denial of a target. For one without a port, that must hold for all ports.
func (n Network) denies(t Target) (Verdict, bool) {
	if origin, listed := n.listed[t.Name]; listed {
		return denial(Host{name: t.Name, Origin: origin}, "a deny list has it"), true
	}
	for _, host := range n.Deny {
		if host.Binds(t) {
			return denial(host, "a rule denies it"), true
		}
	}
	return Verdict{}, false
}

// Lookup says whether a normal name is worth an address: whether any of its ports might be reached.
func (n Network) Lookup(name string) Verdict {
	t := Target{Name: name}
	if verdict, denied := n.denies(t); denied {
		return verdict
	}
	if n.Mode == ModeAsk || n.Mode == ModePublic && strings.Contains(name, ".") ||
		slices.ContainsFunc(n.opened(), func(h Host) bool { return h.names(t) }) {
		return Verdict{Action: Allow}
	}
	return n.unlisted(t)
}

// Connect judges a connection. Each address that it leads to must also pass Dial.
func (n Network) Connect(t Target) Route {
	route := Route{Target: t}
	var denied bool
	if route.Verdict, denied = n.denies(t); denied {
		return route
	}
	for _, host := range n.granted() {
		if host.Grants(t) {
			route.Action, route.Exact = Allow, route.Exact || !host.wildcard
		}
	}
	switch {
	case route.Allowed():
	case n.Mode == ModePublic && t.Port == 443 && (strings.Contains(t.Name, ".") || Classify(t.Address) == Public):
		route.Action, route.TLSOnly = Allow, true
	case anyGrants(n.ruled(Ask), t):
		// Only so that its requests can be read. None goes out before a yes.
		route.Action = Allow
	default:
		route.Verdict = n.unlisted(t)
	}
	route.Verdict = n.orAsk(t, route.Verdict)
	return route
}

func anyGrants(hosts []Host, t Target) bool {
	return slices.ContainsFunc(hosts, func(h Host) bool { return h.Grants(t) })
}

// orAsk lets network.ask overrule a verdict: on the ports that it would open, and on any that is allowed.
func (n Network) orAsk(t Target, verdict Verdict) Verdict {
	for _, host := range n.Ask {
		if host.Grants(t) || verdict.Allowed() && host.Binds(t) {
			return Verdict{Action: Ask, Rule: ruleName(KeyAsk, host, host.Origin), Reason: ruleAsks, Fix: "move it to " + string(KeyAllow), Scope: connectScope + t.String()}
		}
	}
	return verdict
}

// Approved gives a route after a person's yes to it, or to a request on it. A denied route stays denied.
func (n Network) Approved(r Route) Route {
	if verdict, denied := n.denies(r.Target); denied {
		return Route{Verdict: verdict, Target: r.Target}
	}
	if r.Action == Deny {
		return r
	}
	return Route{Verdict: Verdict{Action: Allow, Rule: r.Rule, Scope: r.Scope}, Target: r.Target, Exact: true, approved: true}
}

// Dial judges an address that an allowed route leads to.
func (n Network) Dial(route Route, address netip.Addr) Verdict {
	at := Target{Address: address.WithZone("").Unmap(), Port: route.Target.Port}
	if verdict, denied := n.denies(at); denied {
		verdict.Reason = "a rule denies its address"
		return verdict
	}
	class := Classify(address)
	if route.approved && class != Reserved && TargetAt(netip.AddrPortFrom(address, at.Port)) == route.Target {
		return Verdict{Action: Allow}
	}
	nameOpens := route.Target.Name != "" && (class == Private || class == Loopback)
	rangeOpens := func(host Host) bool {
		// A broad range, such as 0.0.0.0/0, was not written with the host itself or its metadata service in mind.
		own := Classify(host.prefix.Addr())
		return host.prefix.IsValid() && host.Grants(at) && (class == Private || host.prefix.IsSingleIP() || own == Loopback || own == LinkLocal)
	}
	if class == Public || route.Exact && nameOpens || slices.ContainsFunc(n.granted(), rangeOpens) {
		return n.orAsk(at, Verdict{Action: Allow})
	}
	// The guest reads the reason, so it has the class and not the address.
	verdict := Verdict{Rule: addressClasses, Reason: fmt.Sprintf("it leads to a %s address", class), Fix: "--allow ADDRESS, for that very address"}
	if nameOpens {
		verdict.Reason, verdict.Fix = verdict.Reason+", and no rule has its exact name", "--allow "+route.Target.Pattern()
	}
	return verdict
}

// NamesPort reports whether network.allow has the target with its port, and not by default or through a rule or a secret.
func (n Network) NamesPort(t Target) bool {
	return slices.ContainsFunc(n.Allow, func(h Host) bool { return h.HasPort() && h.Grants(t) })
}

// JudgesAddresses reports whether Dial may refuse a route for an address that is merely private or public.
func (n Network) JudgesAddresses(route Route) bool {
	return !route.Exact || route.Target.Name == "" || slices.ContainsFunc(slices.Concat(n.Deny, n.Ask), func(h Host) bool { return h.prefix.IsValid() })
}

// Guards reports whether rules or secrets apply to a target, so that each request to it must be read.
func (n Network) Guards(t Target) bool { return len(n.guarding(t)) > 0 }

// GuardsPort reports whether one of those names the port, which is then known to be for HTTP.
func (n Network) GuardsPort(t Target) bool { return slices.ContainsFunc(n.guarding(t), Host.HasPort) }

func (n Network) guarding(t Target) []Host {
	return slices.DeleteFunc(n.guarded(), func(h Host) bool { return !h.Binds(t) })
}

func (n Network) guarded() (hosts []Host) {
	for _, rule := range n.Rules {
		hosts = append(hosts, rule.Host)
	}
	for _, secret := range n.Secrets {
		hosts = append(hosts, secret.Host)
	}
	return hosts
}

// Request judges an HTTP request on an allowed connection. A server may take it as any of the
// methods, and may read the path in several ways; one of those that is refused refuses it.
func (n Network) Request(t Target, methods []string, rawPath string) Verdict {
	verdict := Verdict{Action: Allow}
	if len(n.Rules) == 0 || !n.Guards(t) {
		return verdict
	}
	paths := readings(rawPath)
	if paths == nil {
		return Verdict{Rule: string(KeyRule), Reason: "its path can be read in too many ways to be judged"}
	}
	var asks []Verdict
	for _, method := range methods {
		for _, path := range paths {
			next, asking := n.judge(t, strings.ToUpper(method), path)
			if asks = append(asks, asking...); next.Action < verdict.Action {
				verdict = next
			}
		}
	}
	// A yes to the connection is no yes to a rule.
	if verdict.Action != Deny && len(asks) > 0 {
		return together(asks)
	}
	return verdict
}

// judge gives the verdict on one reading of a request, and that of each rule which asks about it.
func (n Network) judge(t Target, method, path string) (Verdict, []Verdict) {
	var allowed bool
	var onlyAllowed *Rule
	var asks []Verdict
	for i := range n.Rules {
		rule := &n.Rules[i]
		if !rule.Host.Binds(t) {
			continue
		}
		switch {
		case !rule.matches(method, path):
		case rule.Action == Allow:
			allowed = true
		case rule.Action == Ask:
			asks = append(asks, Verdict{Action: Ask, Rule: ruleName(KeyRule, rule, rule.Host.Origin), Reason: ruleAsks, Fix: "change that rule", Scope: rule.scope()})
		default:
			return Verdict{Rule: ruleName(KeyRule, rule, rule.Host.Origin), Reason: "a rule denies it", Fix: "change that rule"}, nil
		}
		if rule.Action == Allow && onlyAllowed == nil {
			onlyAllowed = rule
		}
	}
	const addRule = `add a [[network.rule]] with action = "allow" for it`
	switch {
	case len(asks) > 0:
		return asks[0], asks
	case !allowed && onlyAllowed != nil:
		return Verdict{Rule: ruleName(KeyRule, onlyAllowed, onlyAllowed.Host.Origin), Reason: "only certain requests to this host are allowed", Fix: addRule}, nil
	}
	// A rule that asks opens the host for its own requests alone.
	n.Rules = slices.DeleteFunc(slices.Clone(n.Rules), func(r Rule) bool { return r.Action == Ask })
	return n.Connect(t).Verdict, nil
}

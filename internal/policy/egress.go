package policy

import (
	"net/netip"
	"slices"
)

// Egress is a client's own choice among what a Network allows, and can only take away. Here, as in E2B's API, allow
// beats deny, and what neither list has is left open. A nil Egress takes nothing away.
type Egress struct {
	// Allow has names and ranges, and Deny only ranges.
	Allow, Deny []Host
}

var clientsDenial = Verdict{Rule: "denyOut", Reason: "this sandbox's own network rules deny it", Fix: "add it to allowOut"}

func anyBinds(hosts []Host, t Target) bool {
	return slices.ContainsFunc(hosts, func(h Host) bool { return h.Binds(t) })
}

// deniesAll is how E2B writes "all else", which takes in IPv6 too.
func (e *Egress) deniesAll() bool {
	return slices.ContainsFunc(e.Deny, func(h Host) bool { return h.prefix.IsValid() && h.prefix.Bits() == 0 })
}

// denies judges a target as far as can be done without its address.
func (e *Egress) denies(t Target) bool {
	switch {
	case e == nil || slices.ContainsFunc(e.Allow, func(h Host) bool { return h.names(t) }):
		return false
	case t.Address.IsValid():
		return e.deniesAll() || anyBinds(e.Deny, t)
	}
	// The name may yet lead into a range that is allowed.
	return e.deniesAll() && !slices.ContainsFunc(e.Allow, func(h Host) bool { return h.prefix.IsValid() })
}

// judgesAddresses reports whether the verdict on a target depends on where it leads.
func (e *Egress) judgesAddresses(t Target) bool {
	return e != nil && len(e.Deny) > 0 && !anyBinds(e.Allow, t)
}

func (e *Egress) deniesAt(t Target, address netip.Addr) bool {
	return e.judgesAddresses(t) && e.denies(Target{Address: address.WithZone("").Unmap(), Port: t.Port})
}

// IsRange reports whether the pattern is of addresses, and not of names.
func (h Host) IsRange() bool { return h.prefix.IsValid() || h.isLocalhost() }

// Reaches reports whether the network lets a sandbox reach any part of a pattern.
func (n Network) Reaches(host Host) bool {
	opened := n.opened()
	switch _, listed := n.listed[host.name]; {
	case listed && !host.wildcard || slices.ContainsFunc(n.Deny, func(h Host) bool { return !h.HasPort() && h.spans(host) }):
		return false
	case n.Mode == ModeAsk || slices.ContainsFunc(opened, host.overlaps):
		return true
	case host.prefix.IsValid():
		// An allowed name may lead there.
		isPublic := host.prefix.Bits() == 0 || Classify(host.prefix.Addr()) == Public
		return isPublic && n.Mode == ModePublic || slices.ContainsFunc(opened, func(h Host) bool { return !h.IsRange() })
	}
	return n.Mode == ModePublic && !host.isLocalhost()
}

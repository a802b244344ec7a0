package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/files"
)

// Nest gives the policy of a sandbox that this one asks for, and a line for each part of the
// wish that was cut. The result's network holds only in a Stack with this one's.
//
// shows reports whether a path below one of Read is in view as itself, and not as a link or a hidden key.
func (p Policy) Nest(wish Policy, shows func(read, path string) bool) (Policy, []string) {
	n := nesting{parent: p, wish: wish, child: Policy{
		Isolation: p.Isolation, Image: p.Image, Root: p.Root, Strict: wish.Strict, Workspace: Copy,
		NestedNamespaces: p.NestedNamespaces && wish.NestedNamespaces,
		Hide:             slices.Concat(p.Hide, wish.Hide),
		// The run inside has turned each of its own variables that it passes into a value.
		Env: slices.DeleteFunc(slices.Clone(wish.Env), func(v Variable) bool { return v.Passed }),
		Record: Record{
			Trace:  p.Record.Trace || wish.Record.Trace,
			StopOn: slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.Record.StopOn, wish.Record.StopOn)))),
		},
		Approval: Approval{Timeout: least(p.Approval.Timeout, wish.Approval.Timeout)},
		origins:  map[Key]Origin{},
	}}
	maps.Copy(n.child.origins, p.origins)
	if wish.NestedNamespaces && !p.NestedNamespaces {
		n.cut(wish.origins[KeyNested], "%s stays off, as in the sandbox around it", KeyNested)
	}
	n.limits()
	n.reads(shows)
	n.commands()
	n.network()
	return n.child, n.cuts
}

type nesting struct {
	parent, wish, child Policy
	cuts                []string
}

func (n *nesting) cut(origin Origin, format string, args ...any) {
	n.cuts = append(n.cuts, origin.String()+": "+fmt.Sprintf(format, args...))
}

// least gives the tighter of two bounds, where zero is none.
func least[T ~int64](a, b T) T { return min(cmp.Or(a, b), cmp.Or(b, a)) }

func (n *nesting) limits() {
	for _, name := range control.Limits() {
		most, wished := n.parent.Limits.Of(name), n.wish.Limits.Of(name)
		limit := least(most, wished)
		*n.child.Limits.field(name) = limit
		switch origin, asked := n.wish.Asked(LimitKey(name)); {
		case asked && limit != wished:
			n.cut(origin, "%s is cut to %s, the limit of the sandbox around it", LimitKey(name), FormatLimit(name, limit))
		case asked && limit != 0:
			n.child.origins[LimitKey(name)] = origin
		}
	}
}

func (n *nesting) reads(shows func(read, path string) bool) {
	for _, wished := range n.wish.Read {
		whole, parts := false, 0
		for _, read := range n.parent.Read {
			switch {
			case files.Within(wished.Path, read.Path):
				n.child.Read = append(n.child.Read, read)
				whole, parts = whole || read.Path == wished.Path, parts+1
			case files.Within(read.Path, wished.Path) && shows(read.Path, wished.Path):
				n.child.Read, whole = append(n.child.Read, wished), true
			}
		}
		switch {
		case whole:
		case parts > 0:
			n.cut(wished.Origin, "%s is cut to what the sandbox around it may read there", wished.Path)
		default:
			n.cut(wished.Origin, "%s is not added: the sandbox around it has no --read that shows it", wished.Path)
		}
	}
}

func (n *nesting) commands() {
	parent, wish := n.parent.Commands, n.wish.Commands
	child := parent
	child.Allow, child.Ask, child.Deny = nil, slices.Concat(parent.Ask, wish.Ask), slices.Concat(parent.Deny, wish.Deny)
	for _, wished := range wish.Allow {
		if _, covered := covering(parent.Allow, wished.Pattern); covered {
			child.Allow = append(child.Allow, wished)
			continue
		}
		for _, rule := range parent.Allow {
			if wished.Covers(rule.Pattern) {
				child.Allow = append(child.Allow, rule)
			}
		}
		n.cut(wished.Origin, "%s is allowed only as far as in the sandbox around it", wished)
	}
	n.child.Commands = child
}

// network leaves out what can never be reached, so that the child's policy tells what it has.
// The boundary does not rest on that, but on the Stack.
func (n *nesting) network() {
	parent, child := n.parent.Network, n.wish.Network
	child.Proxy, child.Bypass, child.ProxyKey, child.CA, child.Model = parent.Proxy, parent.Bypass, parent.ProxyKey, parent.CA, parent.Model
	if child.Mode != ModeAllowlist && child.Mode != parent.Mode {
		n.cut(n.wish.origins[KeyMode], "the mode %s is cut to what the sandbox around it may reach", child.Mode)
	}
	if parent.Sealed() {
		child.Mode = ModeAllowlist
	}
	child.Allow, child.Ask, child.Rules = n.reachable(child.Allow), n.reachable(child.Ask), nil
	if !child.Sealed() {
		// These open nothing, but hold back what another entry opens.
		child.Ask = n.wish.Network.Ask
	}
	for _, rule := range n.wish.Network.Rules {
		if rule.Action == Deny || len(n.reachable([]Host{rule.Host})) > 0 || !child.Sealed() {
			child.Rules = append(child.Rules, rule)
		}
	}
	n.child.Network = child
}

// reachable narrows a list of hosts to what the parent might reach.
func (n *nesting) reachable(wished []Host) (hosts []Host) {
	parent := n.parent.Network
	for _, host := range wished {
		var common []Host
		for _, opened := range parent.opened() {
			common = append(common, host.meet(opened)...)
		}
		_, listed := parent.listed[host.name]
		switch {
		case listed && !host.wildcard || slices.ContainsFunc(parent.Deny, func(denied Host) bool { return denied.shuts(host) }):
			n.cut(host.Origin, "%s stays closed: the sandbox around it denies it", host)
		case parent.Mode == ModeAsk && !host.isLocalhost() || anyCovers(parent.opened(), host):
			hosts = append(hosts, host)
		case parent.Mode == ModePublic && !host.isLocalhost() && host.covers(host.onPorts(443, 443)):
			hosts = append(hosts, host)
			if host.first != host.last {
				n.cut(host.Origin, "%s is cut to what the sandbox around it may reach", host)
			}
		case len(common) > 0:
			hosts = append(hosts, common...)
			n.cut(host.Origin, "%s is cut to what the sandbox around it may reach", host)
		default:
			n.cut(host.Origin, "%s stays closed: the sandbox around it may not reach it", host)
		}
	}
	return hosts
}

func (h Host) onPorts(first, last uint16) Host {
	h.first, h.last = first, last
	return h
}

// meet gives patterns for all that two patterns both grant.
func (h Host) meet(other Host) (common []Host) {
	if !h.overlaps(other) {
		return nil
	}
	narrower := other
	if other.spans(h) {
		narrower = h
	}
	if narrower.Origin = h.Origin; h.first == 0 && other.first == 0 {
		return []Host{narrower}
	}
	for _, a := range h.portRanges() {
		for _, b := range other.portRanges() {
			if first, last := max(a[0], b[0]), min(a[1], b[1]); first <= last {
				common = append(common, narrower.onPorts(first, last))
			}
		}
	}
	return common
}

func (h Host) portRanges() [][2]uint16 {
	if h.first == 0 {
		return [][2]uint16{{80, 80}, {443, 443}}
	}
	return [][2]uint16{{h.first, h.last}}
}

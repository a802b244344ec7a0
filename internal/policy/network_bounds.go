package policy

import (
	"fmt"
	"slices"
)

// opened gives the host that a setting lets a sandbox reach, perhaps only after asking.
func (s Setting) opened() (Host, bool) {
	switch entry := s.entry.(type) {
	case Host:
		return entry, s.Key == KeyAllow || s.Key == KeyAsk
	case Rule:
		return entry.Host, entry.Action != Deny
	case Secret:
		return entry.Host, true
	}
	return Host{}, false
}

func anyCovers(list []Host, host Host) bool {
	return slices.ContainsFunc(list, func(h Host) bool { return h.covers(host) })
}

func (n Network) widenedBy(s Setting) bool {
	switch entry := s.entry.(type) {
	case Host:
		if s.Key == KeyNoProxy {
			return !anyCovers(n.Bypass, entry)
		}
		// Naming its port lets ssh past a host's rules and secrets.
		isGuarded := slices.ContainsFunc(n.guarded(), entry.overlaps)
		namesPort := s.Key == KeyAllow && entry.HasPort() && isGuarded && !slices.ContainsFunc(n.Allow, func(h Host) bool { return h.HasPort() && h.covers(entry) })
		return namesPort || s.Key != KeyDeny && !n.allows(entry, s.Key == KeyAsk)
	case Rule:
		// The first rule that allows something on a host refuses the rest; a further one adds to it.
		return entry.Action != Deny && (!n.allows(entry.Host, false) || slices.ContainsFunc(n.ruled(Allow), entry.Host.overlaps))
	case Publication:
		return !slices.ContainsFunc(n.Publish, func(p Publication) bool { return p.Outer == entry.Outer && p.Inner == entry.Inner })
	}
	switch s.Key {
	case KeyMode:
		return Mode(s.word) != n.Mode && Mode(s.word) != ModeAllowlist
	case KeyProxy:
		return s.word != n.Proxy
	case KeyBudget, KeyDenyFiles:
		return false
	default:
		return true
	}
}

// allows reports whether network.allow has a host already. An exact name may lead to a private address, which the wildcard above it may not.
func (n Network) allows(host Host, onlyAsking bool) bool {
	return slices.ContainsFunc(n.Allow, func(h Host) bool {
		return h.covers(host) && (onlyAsking || h.wildcard == host.wildcard && h.prefix == host.prefix)
	})
}

// forbidsNetwork is Layer.forbids for the network, where p is the ceiling.
func (p Policy) forbidsNetwork(s Setting) (Origin, bool) {
	allowed, bounded := p.Asked(KeyAllow)
	if host, opens := s.opened(); opens {
		return allowed, bounded && !anyCovers(p.Network.Allow, host)
	}
	origin, named := p.Asked(s.Key)
	switch {
	case named:
	case s.Key == KeyMode:
		// Another mode would be a way around the list.
		origin, named = allowed, bounded
	case s.Key == KeyNoProxy:
		origin, named = p.Asked(KeyProxy)
	}
	return origin, named && p.Network.widenedBy(s) && (s.Key != KeyCA || !slices.Contains(Paths(p.Network.CA), s.word))
}

// checkEffect refuses a setting that opens a host which is wholly denied, since denying wins.
func (n Network) checkEffect(s Setting) error {
	host, opens := s.opened()
	if !opens {
		return nil
	}
	for _, denied := range n.Deny {
		if denied.shuts(host) {
			return s.Origin.Errorf("%s has no effect, because %s denies %s; remove one of them", s, denied.Origin, denied)
		}
	}
	if host.isLocalhost() && int(host.last-host.first) >= mostLocalPorts {
		return s.Origin.Errorf("%s: at most %d of the host's ports can be brought in; name those that you need", host, mostLocalPorts)
	}
	return nil
}

// check finds the mistakes that only show when all layers are in.
func (n Network) check(env []Variable) error {
	local := n.LocalPorts()
	if len(local) > mostLocalPorts {
		return fmt.Errorf("the policy brings in %d of the host's ports, and the limit is %d", len(local), mostLocalPorts)
	}
	for _, p := range n.Publish {
		if slices.Contains(local, p.Inner) || slices.Contains(local, p.Outer) {
			return p.Origin.Errorf("port %s cannot be both published and brought in from the host as localhost; drop one of the two", p)
		}
	}
	for _, secret := range n.Secrets {
		for _, variable := range env {
			if variable.Name == secret.Variable || variable.Passed && variable.Name == secret.Source.Variable {
				return secret.Host.Origin.Errorf("%s is a secret, and is also set or passed into the sandbox; drop it from --env and [env]", variable.Name)
			}
		}
	}
	return nil
}

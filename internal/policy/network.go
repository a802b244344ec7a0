package policy

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Mode says what becomes of a host that no rule names.
type Mode string

// The modes.
const (
	ModeAllowlist Mode = "allowlist"
	ModePublic    Mode = "public"
	ModeAsk       Mode = "ask"
)

// The keys of the network. Rules, budgets and secrets are tables, of which there can be many.
const (
	KeyMode      Key = "network.mode"
	KeyAllow     Key = "network.allow"
	KeyAsk       Key = "network.ask"
	KeyDeny      Key = "network.deny"
	KeyDenyFiles Key = "network.deny_files"
	KeyPublish   Key = "network.publish"
	KeyProxy     Key = "network.proxy"
	KeyNoProxy   Key = "network.no_proxy"
	KeyProxyKey  Key = "network.proxy_key"
	KeyCA        Key = "network.ca"
	KeyRule      Key = "network.rule"
	KeyBudget    Key = "network.budget"
	KeySecret    Key = "secret"

	// NoProxy, as the proxy, has the environment's ignored.
	NoProxy = "none"

	mostLocalPorts = 100
)

func (k Key) isNetwork() bool { return k == KeySecret || strings.HasPrefix(string(k), "network.") }

// Network is what a sandbox may reach. The zero value allows nothing.
type Network struct {
	Mode             Mode
	Allow, Ask, Deny []Host
	DenyFiles        []Path
	Rules            []Rule
	Secrets          []Secret
	Budgets          []Budget
	Publish          []Publication
	// Proxy is a URL, NoProxy, or empty for the environment's. Bypass are the hosts that do not use it.
	Proxy  string
	Bypass []Host
	// ProxyKey is the file of the key that signs the sandbox's identity for the proxy.
	ProxyKey Path
	// CA are files of further authorities to trust.
	CA []Path
	// Model are the hosts that the agent itself needs. They allow nothing, and do not count as a way out.
	Model []Host

	// listed holds the names in DenyFiles. Load fills it, and the digest of each file.
	listed      map[string]Origin
	listDigests []string
}

// Publication is a port of the sandbox that the host's loopback answers for. Outer is zero for any free port.
type Publication struct {
	Outer, Inner uint16
	Origin       Origin
}

func (p Publication) String() string {
	if p.Outer == p.Inner {
		return fmt.Sprint(p.Inner)
	}
	return fmt.Sprintf("%d:%d", p.Outer, p.Inner)
}

func parsePublication(value string) (Publication, error) {
	outer, inner, mapped := strings.Cut(strings.TrimSpace(value), ":")
	if !mapped {
		inner = outer
	}
	from, outerErr := strconv.ParseUint(outer, 10, 16)
	to, innerErr := strconv.ParseUint(inner, 10, 16)
	if outerErr != nil || innerErr != nil || to == 0 {
		return Publication{}, fmt.Errorf("cannot read %q: write a port such as 3000, or HOST:SANDBOX such as 8080:3000; it is published on the host's loopback only", value)
	}
	return Publication{Outer: uint16(from), Inner: uint16(to)}, nil
}

// ParseProxy reads a proxy's URL. Its errors do not quote it, since it may hold a password.
func ParseProxy(value string) (*url.URL, error) {
	if value = strings.TrimSpace(value); !strings.Contains(value, "://") {
		value = "http://" + value
	}
	proxy, err := url.Parse(value)
	if err != nil || proxy.Hostname() == "" || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, proxy.Scheme) {
		return nil, errors.New("not a proxy's URL; write one such as http://proxy.example.com:3128, with http, https or socks5")
	}
	return proxy, nil
}

func withoutPassword(proxy string) string {
	if parsed, err := ParseProxy(proxy); err == nil && proxy != NoProxy {
		return parsed.Scheme + "://" + parsed.Host
	}
	return proxy
}

func (s *Setting) parseNetwork(value string, places Places) (err error) {
	switch s.Key {
	case KeyMode:
		s.word, err = Choose(value, string(ModeAllowlist), string(ModePublic), string(ModeAsk))
	case KeyDenyFiles, KeyProxyKey, KeyCA:
		s.word, err = parsePath(value, places)
	case KeyPublish:
		s.entry, err = parsePublication(value)
	case KeySecret:
		s.entry, err = parseSecretFlag(value)
	case KeyProxy:
		if s.word = NoProxy; !strings.EqualFold(value, NoProxy) {
			s.word = value
			_, err = ParseProxy(value)
		}
	default:
		s.entry, err = ParseHost(value)
	}
	return err
}

// NamedFiles gives the files that the gateway reads on the host.
func (n Network) NamedFiles() []Path {
	named := slices.Concat(n.CA, n.DenyFiles, []Path{n.ProxyKey})
	for _, s := range n.Secrets {
		named = append(named, Path{s.Source.File, s.Host.Origin})
	}
	return slices.DeleteFunc(named, func(file Path) bool { return file.Path == "" })
}

// appended copies, so that a base can be resolved more than once.
func appended[T any](list []T, entry T) []T { return append(slices.Clip(list), entry) }

func (n *Network) set(s Setting) {
	switch entry := s.entry.(type) {
	case Host:
		entry.Origin = s.Origin
		list := map[Key]*[]Host{KeyAllow: &n.Allow, KeyAsk: &n.Ask, KeyDeny: &n.Deny, KeyNoProxy: &n.Bypass}[s.Key]
		*list = append(*list, entry)
	case Rule:
		entry.Host.Origin = s.Origin
		n.Rules = append(n.Rules, entry)
	case Secret:
		entry.Host.Origin = s.Origin
		n.Secrets = appended(n.Secrets, entry)
	case Budget:
		entry.Host.Origin = s.Origin
		n.Budgets = appended(n.Budgets, entry)
	case Publication:
		if entry.Origin = s.Origin; n.widenedBy(s) {
			n.Publish = appended(n.Publish, entry)
		}
	}
	switch path := (Path{s.word, s.Origin}); s.Key {
	case KeyMode:
		n.Mode = Mode(s.word)
	case KeyProxy:
		n.Proxy = s.word
	case KeyProxyKey:
		n.ProxyKey = path
	case KeyDenyFiles:
		n.DenyFiles = appended(n.DenyFiles, path)
	case KeyCA:
		n.CA = appended(n.CA, path)
	default:
	}
}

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

// granted lists every host that may be reached without asking, perhaps only in part.
func (n Network) granted() []Host {
	hosts := slices.Clone(n.Allow)
	for _, secret := range n.Secrets {
		hosts = append(hosts, secret.Host)
	}
	return append(hosts, n.ruled(Allow)...)
}

// opened adds those that may be reached after asking.
func (n Network) opened() []Host { return slices.Concat(n.granted(), n.Ask, n.ruled(Ask)) }

func (n Network) ruled(action Action) (hosts []Host) {
	for _, rule := range n.Rules {
		if rule.Action == action {
			hosts = append(hosts, rule.Host)
		}
	}
	return hosts
}

// LocalPorts lists the host's ports that appear on the sandbox's loopback.
func (n Network) LocalPorts() []uint16 {
	var ports []uint16
	for _, host := range n.opened() {
		if host.isLocalhost() {
			ports = append(ports, host.ports()...)
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// Sealed reports whether the sandbox can reach nothing.
func (n Network) Sealed() bool {
	return n.Mode != ModePublic && n.Mode != ModeAsk && len(n.opened()) == 0
}

// HasWayOut reports whether the sandbox can reach anything but its agent's model.
func (n Network) HasWayOut() bool {
	return n.Mode == ModePublic || n.Mode == ModeAsk || slices.ContainsFunc(n.opened(), func(h Host) bool { return !anyCovers(n.Model, h) })
}

// OpensTLS reports whether some host's requests must be read.
func (n Network) OpensTLS() bool {
	return !n.Sealed() && (len(n.Rules) > 0 || len(n.Secrets) > 0 || slices.ContainsFunc(n.Budgets, Budget.CountsRequests))
}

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
func (n Network) NamedFiles() []Path { return slices.Concat(n.CA, n.DenyFiles, n.KeyFiles()) }

// KeyFiles gives those of them that hold a secret.
func (n Network) KeyFiles() []Path {
	named := []Path{n.ProxyKey}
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

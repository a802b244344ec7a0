package policy

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/net/idna"
)

// Localhost is the name of the host's own loopback.
const Localhost = "localhost"

// Target is a place that a guest asks for: a port, and either a normal name or an address.
type Target struct {
	Name    string
	Address netip.Addr
	Port    uint16
}

// ParseTarget reads a name or an address that came from a guest.
func ParseTarget(host string, port uint16) (Target, bool) {
	if address, err := netip.ParseAddr(host); err == nil && address.Zone() == "" {
		return TargetAt(netip.AddrPortFrom(address, port)), true
	}
	name, ok := NormalName(host)
	return Target{Name: name, Port: port}, ok
}

// TargetAt gives the target of a connection to an address.
func TargetAt(at netip.AddrPort) Target {
	address := at.Addr().WithZone("").Unmap()
	if isLocalhost(address) {
		return Target{Name: Localhost, Port: at.Port()}
	}
	return Target{Address: address, Port: at.Port()}
}

func isLocalhost(address netip.Addr) bool {
	return address == netip.AddrFrom4([4]byte{127, 0, 0, 1}) || address == netip.IPv6Loopback()
}

// Host gives the name or the address.
func (t Target) Host() string {
	if t.Address.IsValid() {
		return t.Address.String()
	}
	return t.Name
}

// String gives the host and, if there is one, the port.
func (t Target) String() string {
	if t.Port == 0 {
		return t.Host()
	}
	return net.JoinHostPort(t.Host(), strconv.Itoa(int(t.Port)))
}

// IsWeb reports whether the port is one of those that a rule without a port allows.
func (t Target) IsWeb() bool { return t.Port == 80 || t.Port == 443 }

// Pattern gives what a person would write to allow the target.
func (t Target) Pattern() string {
	if t.IsWeb() && t.Name != Localhost {
		return bracketed(t.Host())
	}
	return t.String()
}

func bracketed(host string) string { return strings.TrimSuffix(net.JoinHostPort(host, ""), ":") }

// NormalName gives the one spelling of a name that rules see and that is looked up. It refuses
// a name that ends in a number, which some resolvers read as an address: 0x7f.1, or 2130706433.
func NormalName(name string) (string, bool) {
	const longestName, longestLabel = 253, 63
	name = strings.TrimSuffix(name, ".")
	odd := func(c rune) bool {
		return c >= unicode.MaxASCII || !unicode.IsLetter(c) && !unicode.IsDigit(c) && c != '-' && c != '_' && c != '.'
	}
	if len(name) > longestName || strings.ContainsFunc(name, odd) {
		return "", false
	}
	name = strings.ToLower(name)
	var last string
	for last = range strings.SplitSeq(name, ".") {
		if last == "" || len(last) > longestLabel {
			return "", false
		}
	}
	hex, isHex := strings.CutPrefix(last, "0x")
	if strings.Trim(last, "0123456789") == "" || isHex && strings.Trim(hex, "0123456789abcdef") == "" {
		return "", false
	}
	return name, true
}

// Host is a pattern for targets: a name, the names below one, or a range of addresses, and ports.
// The zero Host matches nothing.
type Host struct {
	name     string
	wildcard bool
	prefix   netip.Prefix
	// first and last are zero if no port was given.
	first, last uint16
	Origin      Origin
}

// ParseHost reads a pattern such as api.example.com, *.example.com:8000-8999, 10.0.0.0/8:* or [fd00::1]:22.
func ParseHost(typed string) (Host, error) {
	value := strings.TrimSpace(typed)
	if _, rest, isURL := strings.Cut(value, "://"); isURL || strings.Contains(value, "@") {
		// Not quoted, since it may hold a password.
		authority, _, _ := strings.Cut(rest, "/")
		if host, err := ParseHost(authority[strings.LastIndex(authority, "@")+1:]); err == nil {
			return Host{}, fmt.Errorf("write a host and not a URL: %s", host)
		}
		return Host{}, errors.New("write just the host, with no scheme or user, such as example.com or example.com:22")
	}
	var h Host
	host, ports, hasPorts := splitPorts(value)
	err := h.setHost(host)
	if cut := strings.LastIndex(value, ":"); err == nil && host == value && cut > 0 && strings.Trim(value[cut+1:], "0123456789") == "" {
		if _, notAddress := netip.ParseAddr(value[:cut]); notAddress == nil {
			err = fmt.Errorf("write [%s]%s for that port, or [%s] for that address", value[:cut], value[cut:], value)
		}
	}
	if err == nil && hasPorts {
		err = h.setPorts(ports)
	}
	if err != nil {
		return Host{}, fmt.Errorf("%.300q: %w", typed, err)
	}
	return h, nil
}

func splitPorts(value string) (host, ports string, hasPorts bool) {
	if inner, ok := strings.CutPrefix(value, "["); ok {
		if host, ports, hasPorts = strings.Cut(inner, "]:"); !hasPorts {
			host = strings.TrimSuffix(inner, "]")
		}
		return host, ports, hasPorts
	}
	if strings.Count(value, ":") > 1 {
		return value, "", false
	}
	return strings.Cut(value, ":")
}

func (h *Host) setHost(host string) error {
	if address, err := netip.ParseAddr(host); err == nil && address.Zone() == "" {
		host += "/" + strconv.Itoa(address.BitLen())
	}
	if prefix, err := netip.ParsePrefix(host); err == nil {
		return h.setRange(prefix)
	}
	name, wildcard := strings.CutPrefix(host, "*.")
	if strings.ContainsFunc(name, func(c rune) bool { return c > unicode.MaxASCII }) {
		if ascii, err := idna.Lookup.ToASCII(name); err == nil {
			name = ascii
		}
	}
	normal, ok := NormalName(name)
	switch {
	case ok:
		h.name, h.wildcard = normal, wildcard
		return nil
	case host == "*":
		return errors.New(`a wildcard needs a domain, as in *.example.com; for any public host, use the mode "public"`)
	case strings.Contains(name, "*") || strings.HasPrefix(name, "."):
		return errors.New("a wildcard is written *.example.com, and only at the start")
	case strings.Contains(name, "/"):
		return errors.New("a host has no path, and a range is written 10.0.0.0/8; paths go in a [[network.rule]]")
	case strings.ContainsAny(name, ", "):
		return errors.New("give each host on its own")
	}
	return errors.New("not a name or an address; write one such as example.com, 10.1.2.3:5432 or [fd00::1]:22")
}

func (h *Host) setRange(prefix netip.Prefix) error {
	const mappedBits = 96
	if prefix != prefix.Masked() {
		return fmt.Errorf("a range starts at its first address; did you mean %s?", prefix.Masked())
	}
	if prefix.Addr().Is4In6() {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-mappedBits)
	}
	if h.prefix = prefix; prefix.IsSingleIP() && isLocalhost(prefix.Addr()) {
		h.name, h.prefix = Localhost, netip.Prefix{}
	}
	return nil
}

func (h *Host) setPorts(ports string) error {
	if ports == "*" {
		ports = "1-65535"
	}
	from, to, isRange := strings.Cut(ports, "-")
	if !isRange {
		to = from
	}
	first, firstErr := strconv.ParseUint(from, 10, 16)
	last, lastErr := strconv.ParseUint(to, 10, 16)
	if firstErr != nil || lastErr != nil || first == 0 || first > last {
		return errors.New("a port is a number from 1 to 65535, a range such as 8000-8999, or *")
	}
	h.first, h.last = uint16(first), uint16(last)
	return nil
}

func (h Host) String() string {
	host := h.name
	switch {
	case h.wildcard:
		host = "*." + host
	case h.prefix.IsSingleIP():
		host = h.prefix.Addr().String()
	case h.prefix.IsValid():
		host = h.prefix.String()
	}
	switch {
	case h.first == 0:
		return bracketed(host)
	case h.first == h.last:
		return net.JoinHostPort(host, fmt.Sprint(h.first))
	case h.first == 1 && h.last == 1<<16-1:
		return net.JoinHostPort(host, "*")
	}
	return net.JoinHostPort(host, fmt.Sprintf("%d-%d", h.first, h.last))
}

// names reports whether the pattern takes in a target's host, on whichever port.
func (h Host) names(t Target) bool {
	switch {
	case t.Address.IsValid():
		return h.prefix.Contains(t.Address) || h.prefix.Contains(underlying(t.Address)) || h.isLocalhost() && isLocalhost(t.Address)
	case h.wildcard:
		rest, ok := strings.CutSuffix(t.Name, h.name)
		return ok && strings.HasSuffix(rest, ".")
	}
	return h.name != "" && h.name == t.Name
}

func (h Host) isLocalhost() bool { return h.name == Localhost && !h.wildcard }

// Grants matches for a rule that allows: no port means 80 and 443.
func (h Host) Grants(t Target) bool { return h.Binds(t) && (h.first != 0 || t.IsWeb()) }

// Binds matches for a rule that restricts: no port means all ports.
func (h Host) Binds(t Target) bool {
	return h.names(t) && (h.first == 0 || h.first <= t.Port && t.Port <= h.last)
}

// HasPort reports whether the pattern names its ports.
func (h Host) HasPort() bool { return h.first != 0 }

// spans reports whether every host of another pattern is one of this one's.
func (h Host) spans(other Host) bool {
	if other.prefix.IsValid() {
		return h.prefix.Contains(other.prefix.Addr()) && h.prefix.Bits() <= other.prefix.Bits()
	}
	return h.name == other.name && h.wildcard == other.wildcard || h.wildcard && h.names(Target{Name: other.name})
}

// covers reports whether this pattern grants all that another does.
func (h Host) covers(other Host) bool {
	switch {
	case !h.spans(other):
		return false
	case other.first == 0:
		return h.first == 0 || h.first <= 80 && 443 <= h.last
	case h.first == 0:
		return other.first == other.last && Target{Port: other.first}.IsWeb()
	}
	return h.first <= other.first && other.last <= h.last
}

// shuts reports whether this pattern, as a denial, leaves nothing of another.
func (h Host) shuts(other Host) bool { return h.first == 0 && h.spans(other) || h.covers(other) }

func (h Host) overlaps(other Host) bool { return h.spans(other) || other.spans(h) }

// ports lists the ports that the pattern grants.
func (h Host) ports() []uint16 {
	if h.first == 0 {
		return []uint16{80, 443}
	}
	var ports []uint16
	for port := int(h.first); port <= int(h.last); port++ {
		ports = append(ports, uint16(port))
	}
	return ports
}

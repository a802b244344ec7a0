package mirrors

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/policy"
)

// Host is a place that a tool downloads from.
type Host struct {
	// Entry is a valid entry of network.allow, for exactly one name or address.
	Entry string
	// Login says that the tool has credentials for it, and Plain that it uses no TLS.
	Login, Plain bool
}

func isLocal(address string) bool {
	scheme, _, found := strings.Cut(address, ":")
	return !found || strings.Contains(scheme, "/") || strings.HasSuffix(scheme, "file") || scheme == "cdrom" || scheme == "copy"
}

func hostOf(address string) (Host, bool) {
	parsed, err := url.Parse(address)
	if err != nil {
		return Host{}, false
	}
	name, port := strings.TrimSuffix(strings.ToLower(parsed.Hostname()), "."), parsed.Port()
	// A stray "/", "?" or "#" in credentials makes their start look like the host.
	if strings.Contains(parsed.RawQuery+parsed.Fragment, "@") || strings.Contains(parsed.Path, "@") && !strings.Contains(name, ".") && name != "localhost" {
		return Host{}, false
	}
	// Cargo and apt put a word before the scheme, as in "sparse+https".
	scheme := parsed.Scheme[strings.LastIndexByte(parsed.Scheme, '+')+1:]
	usual, known := map[string]string{"http": "80", "https": "443", "ssh": "22", "git": "9418"}[scheme]
	if !known {
		return Host{}, false
	}
	port = cmp.Or(port, usual)

	ip, err := netip.ParseAddr(name)
	switch ip = ip.Unmap(); {
	case err != nil && !isName(name):
		return Host{}, false
	case ip == netip.IPv6Loopback() || ip == netip.AddrFrom4([4]byte{127, 0, 0, 1}):
		name = "localhost"
	case err == nil && (!ip.IsGlobalUnicast() || ip.Zone() != ""):
		return Host{}, false
	case err == nil:
		name = ip.String()
	}
	entry := net.JoinHostPort(name, port)
	if err != nil && name != "localhost" && (port == "80" || port == "443") {
		entry = name
	}
	if _, err := policy.ParseHost(entry); err != nil {
		return Host{}, false
	}
	return Host{Entry: entry, Login: parsed.User != nil && strings.HasPrefix(scheme, "http"), Plain: scheme == "http"}, true
}

// isName is stricter than a policy, which would also take a wildcard.
func isName(name string) bool {
	return name != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789.-_") == ""
}

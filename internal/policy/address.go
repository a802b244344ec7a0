package policy

import (
	"net/netip"
	"sync"
)

// Class is the kind of place that an address names.
type Class string

// The classes. Only a Public address is open to a wildcard.
const (
	Public    Class = "public"
	Private   Class = "private"
	Loopback  Class = "loopback"
	LinkLocal Class = "link-local"
	Metadata  Class = "cloud-metadata"
	Reserved  Class = "reserved"
)

// blocks are searched in order. The blocks for documentation count as public: nothing answers
// there, and so they can stand in for the internet in a test.
var blocks = [...]struct {
	prefix string
	class  Class
}{
	// Most clouds; ECS tasks; EKS pods; Alibaba; Oracle; Azure's wire server; AWS and Google over IPv6.
	{"169.254.169.254/32", Metadata}, {"169.254.170.2/32", Metadata}, {"169.254.170.23/32", Metadata},
	{"100.100.100.200/32", Metadata}, {"192.0.0.192/32", Metadata}, {"168.63.129.16/32", Metadata},
	{"fd00:ec2::/64", Metadata}, {"fd20:ce::254/128", Metadata},
	{"127.0.0.0/8", Loopback}, {"::1/128", Loopback},
	{"169.254.0.0/16", LinkLocal}, {"fe80::/10", LinkLocal},
	{"0.0.0.0/8", Reserved}, {"192.0.0.0/24", Reserved}, {"224.0.0.0/4", Reserved}, {"255.255.255.255/32", Reserved},
	{"10.0.0.0/8", Private}, {"172.16.0.0/12", Private}, {"192.168.0.0/16", Private}, {"100.64.0.0/10", Private},
	{"198.18.0.0/15", Private}, {"240.0.0.0/4", Private}, {"fc00::/7", Private}, {"fec0::/10", Private}, {"64:ff9b:1::/48", Private},
	// Teredo, among others, which tunnels to any IPv4 address.
	{"2001::/23", Reserved},
	{"0.0.0.0/0", Public}, {"2000::/3", Public},
}

var prefixes = sync.OnceValue(func() (parsed [len(blocks)]netip.Prefix) {
	for i, block := range blocks {
		parsed[i] = netip.MustParsePrefix(block.prefix)
	}
	return parsed
})

// Classify gives the class of an address, however it is spelled.
func Classify(address netip.Addr) Class {
	address = underlying(address)
	for i, prefix := range prefixes() {
		if prefix.Contains(address) {
			return blocks[i].class
		}
	}
	return Reserved
}

// underlying gives the IPv4 address that an IPv6 one leads to, or else the address itself.
func underlying(address netip.Addr) netip.Addr {
	address = address.WithZone("").Unmap()
	bytes := address.As16()
	switch {
	case !address.Is6():
	case [12]byte(bytes[:12]) == [12]byte{0, 0x64, 0xff, 0x9b}: // NAT64
		return netip.AddrFrom4([4]byte(bytes[12:]))
	case bytes[0] == 0x20 && bytes[1] == 0x02: // 6to4
		return netip.AddrFrom4([4]byte(bytes[2:6]))
	}
	return address
}

package divert

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// gVisor's network stack has neither nftables nor routes that can be added, so there it is, for each of IPv4 and IPv6:
//
//	address add OWN/0 dev lo
//	iptables -t nat -A OUTPUT -p tcp ! -d LOOPBACK ! -d OWN -j REDIRECT --to-ports 1

// natFamily is what differs between IPv4 and IPv6 in the tables of iptables.
type natFamily struct {
	domain, level int
	own, loopback netip.Prefix
	// entrySize is that of struct ipt_entry, and offsets is the place of its target_offset.
	entrySize, offsets int
}

// The socket options IPT_SO_SET_REPLACE and SO_ORIGINAL_DST have the same numbers for IPv6.
const replaceTable, originalDestination = 64, 80

// StartRedirect is Start for gVisor. It needs CAP_NET_RAW too. AcceptRedirected takes its connections.
func StartRedirect() (listeners []*os.File, err error) {
	routes, err := dial(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, err
	}
	defer unix.Close(routes)
	for _, f := range []natFamily{
		{unix.AF_INET, unix.SOL_IP, netip.MustParsePrefix("198.18.0.1/32"), netip.MustParsePrefix("127.0.0.1/8"), 112, 88},
		{unix.AF_INET6, unix.SOL_IPV6, netip.MustParsePrefix("fd70:add0::1/128"), netip.MustParsePrefix("::1/128"), 168, 140},
	} {
		listener, err := f.start(routes)
		if err != nil {
			return listeners, err
		}
		listeners = append(listeners, listener)
	}
	return listeners, nil
}

func (f natFamily) start(routes int) (*os.File, error) {
	raw, err := unix.Socket(f.domain, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_UDP)
	if err != nil {
		return nil, fmt.Errorf("open a raw socket: %w", err)
	}
	defer unix.Close(raw)
	if err := unix.SetsockoptString(raw, f.level, replaceTable, string(f.table())); err != nil {
		return nil, fmt.Errorf("add a redirect rule: %w", err)
	}
	listener, err := Listen(unix.SOCK_STREAM, netip.AddrPortFrom(f.loopback.Addr(), port), unix.SOL_SOCKET, unix.SO_REUSEADDR)
	if err != nil {
		return nil, err
	}
	// An address brings a route to its network, which here is everything.
	if err := tell(routes, message(unix.RTM_NEWADDR, create, []byte{byte(f.domain), 0, unix.IFA_F_NODAD, unix.RT_SCOPE_UNIVERSE}, native(loopbackIndex),
		attribute(unix.IFA_LOCAL, f.own.Addr().AsSlice()...))); err != nil {
		_ = listener.Close()
		return nil, fmt.Errorf("add an address: %w", err)
	}
	return listener, nil
}

// table gives a struct ipt_replace with its entries.
func (f natFamily) table() []byte {
	const nameSize, validHooks, acceptVerdict = 32, 0b11011, 0xffff_fffe
	accept := target("", native(acceptVerdict))
	policy := f.entry(netip.Prefix{}, 0, accept)
	rules := slices.Concat(f.entry(f.loopback.Masked(), 0, accept), f.entry(f.own, 0, accept), f.entry(netip.Prefix{}, unix.IPPROTO_TCP, f.redirect()))
	entries := slices.Concat(policy, policy, rules, policy, policy, f.entry(netip.Prefix{}, 0, target("ERROR", padded("ERROR", nameSize))))
	one := uint32(len(policy))
	output := 2*one + uint32(len(rules))
	// The hooks are prerouting, input, forward, output and postrouting. Each has a first entry, and one that is its policy.
	table := padded("nat", nameSize)
	for _, field := range []uint32{validHooks, 8, uint32(len(entries)), 0, one, 0, 2 * one, output + one, 0, one, 0, output, output + one, 0, 0, 0} {
		table = append(table, native(field)...)
	}
	return append(table, entries...)
}

// entry matches a protocol and a destination, if they are not zero.
func (f natFamily) entry(to netip.Prefix, protocol uint16, target []byte) []byte {
	const interfaces, checksProtocol = 64, 1
	entry, size := make([]byte, f.entrySize), f.own.Addr().BitLen()/8
	if to.IsValid() {
		copy(entry[size:], to.Addr().AsSlice())
		copy(entry[3*size:], slices.Repeat([]byte{0xff}, to.Bits()/8))
	}
	binary.NativeEndian.PutUint16(entry[4*size+interfaces:], protocol)
	if f.domain == unix.AF_INET6 && protocol != 0 {
		entry[4*size+interfaces+3] = checksProtocol
	}
	binary.NativeEndian.PutUint16(entry[f.offsets:], uint16(f.entrySize))
	binary.NativeEndian.PutUint16(entry[f.offsets+2:], uint16(f.entrySize+len(target)))
	return append(entry, target...)
}

func (f natFamily) redirect() []byte {
	const namesPorts = 2
	ports := slices.Concat(native(namesPorts), make([]byte, f.own.Addr().BitLen()/4), []byte{0, port, 0, port})
	if f.domain == unix.AF_INET {
		ports = append(native(1), ports...)
	}
	return target("REDIRECT", ports)
}

func target(name string, data []byte) []byte {
	const headerSize = 32
	size := (headerSize + len(data) + 7) &^ 7
	return slices.Concat(binary.NativeEndian.AppendUint16(nil, uint16(size)), padded(name, headerSize-2), padded(string(data), size-headerSize))
}

func padded(s string, size int) []byte { return append([]byte(s), make([]byte, size-len(s))...) }

// AcceptRedirected is Accept after StartRedirect.
func AcceptRedirected(listener int) (*os.File, netip.AddrPort, error) {
	conn, to, err := Accept(listener)
	if err != nil || to.Port() != port {
		return conn, to, err
	}
	level, start, end := unix.SOL_IPV6, 8, 24
	if to.Addr().Is4() {
		level, start, end = unix.SOL_IP, 4, 8
	}
	var original [unix.SizeofSockaddrInet6]byte
	size := uint32(len(original))
	if _, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, conn.Fd(), uintptr(level), originalDestination,
		uintptr(unsafe.Pointer(&original)), uintptr(unsafe.Pointer(&size)), 0); errno == 0 {
		address, _ := netip.AddrFromSlice(original[start:end])
		to = netip.AddrPortFrom(address, binary.BigEndian.Uint16(original[2:]))
	}
	return conn, to, nil
}

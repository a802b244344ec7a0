// Package divert makes every TCP connection in a network namespace, to anywhere but the namespace
// itself, arrive at a listener. In the terms of ip and nft, for each of IPv4 and IPv6:
//
//	address add OWN dev lo
//	rule add ipproto tcp table 100
//	route add local default dev lo src OWN table 100
//	prerouting: tcp, daddr not loopback or OWN: tproxy to OWN:1
//
// The accepted socket's local address is the one that was asked for. Nothing but TCP has a route,
// so UDP fails at once. None of this is a boundary: the namespace has no way out, diverted or not.
package divert

import (
	"fmt"
	"net/netip"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	// port is one that no server of the guest's will want.
	port = 1
	// loopbackIndex is the same in every namespace.
	loopbackIndex = 1
	routingTable  = 100

	create = unix.NLM_F_CREATE | unix.NLM_F_EXCL
)

// family is what differs between IPv4 and IPv6.
type family struct {
	domain byte
	// own is the namespace's address. Without one, getaddrinfo would take it to be offline.
	own netip.Addr
	// loopback is how the loopback addresses start, and destination is that field's place in a packet.
	loopback    []byte
	destination int32
	// level and transparent are the socket option that lets a listener take foreign addresses.
	level, transparent int
}

// Start diverts connections, and gives the listeners. It needs CAP_NET_ADMIN, and loopback to be up.
func Start() ([]*os.File, error) {
	// Never closed: that would wait for the kernel to settle the rules, some ten milliseconds.
	filter, err := dial(unix.NETLINK_NETFILTER)
	if err != nil {
		return nil, fmt.Errorf("open nftables: %w", err)
	}
	routes, err := dial(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, err
	}
	defer unix.Close(routes)
	v4 := family{unix.AF_INET, netip.AddrFrom4([4]byte{198, 18, 0, 1}), []byte{127}, 16, unix.SOL_IP, unix.IP_TRANSPARENT}
	v6 := family{unix.AF_INET6, netip.AddrFrom16([16]byte{0xfd, 0x70, 0xad, 0xd0, 15: 1}), netip.IPv6Loopback().AsSlice(), 24, unix.SOL_IPV6, unix.IPV6_TRANSPARENT}
	listener, err := v4.start(filter, routes)
	if err != nil {
		return nil, err
	}
	// A kernel may have IPv6 turned off. Names still lead to IPv6 servers, since the host dials those.
	if second, err := v6.start(filter, routes); err == nil {
		return []*os.File{listener, second}, nil
	}
	return []*os.File{listener}, nil
}

func (f family) start(filter, routes int) (*os.File, error) {
	if err := tell(filter, f.rules()...); err != nil {
		return nil, fmt.Errorf("add a tproxy rule: %w", err)
	}
	listener, err := Listen(unix.SOCK_STREAM, netip.AddrPortFrom(f.own, port), f.level, f.transparent)
	if err != nil {
		return nil, err
	}
	// Last, so that after any failure a connection has no route, and fails at once.
	if err := tell(routes, f.routes()...); err != nil {
		_ = listener.Close()
		return nil, fmt.Errorf("add a route: %w", err)
	}
	return listener, nil
}

func (f family) routes() [][]byte {
	const ruleProtocol, toTable = 22, 1
	own := f.own.AsSlice()
	return [][]byte{
		message(unix.RTM_NEWADDR, create, []byte{f.domain, byte(f.own.BitLen()), unix.IFA_F_NODAD, unix.RT_SCOPE_UNIVERSE}, native(loopbackIndex),
			attribute(unix.IFA_LOCAL, own...)),
		message(unix.RTM_NEWROUTE, create, []byte{f.domain, 0, 0, 0, routingTable, unix.RTPROT_STATIC, unix.RT_SCOPE_HOST, unix.RTN_LOCAL}, native(0),
			attribute(unix.RTA_OIF, native(loopbackIndex)...), attribute(unix.RTA_PREFSRC, own...)),
		message(unix.RTM_NEWRULE, create, []byte{f.domain, 0, 0, 0, routingTable, 0, 0, toTable}, native(0),
			attribute(ruleProtocol, unix.IPPROTO_TCP)),
	}
}

// rules is one nftables transaction. Its numbers for the two families are those of sockets.
func (f family) rules() [][]byte {
	const (
		name                                    = "paddock"
		mangle                                  = -150
		tproxyFamily, tproxyAddress, tproxyPort = 1, 2, 3
	)
	command := func(kind uint16, attributes ...[]byte) []byte {
		return message(unix.NFNL_SUBSYS_NFTABLES<<8|kind, unix.NLM_F_CREATE, []byte{f.domain, 0, 0, 0}, slices.Concat(attributes...))
	}
	expression := func(kind string, attributes ...[]byte) []byte {
		return nested(unix.NFTA_LIST_ELEM, word(unix.NFTA_EXPR_NAME, kind), nested(unix.NFTA_EXPR_DATA, attributes...))
	}
	notTo := func(start []byte) []byte {
		return append(
			expression("payload", number(unix.NFTA_PAYLOAD_DREG, unix.NFT_REG_1), number(unix.NFTA_PAYLOAD_BASE, unix.NFT_PAYLOAD_NETWORK_HEADER),
				number(unix.NFTA_PAYLOAD_OFFSET, f.destination), number(unix.NFTA_PAYLOAD_LEN, int32(len(start)))),
			expression("cmp", number(unix.NFTA_CMP_SREG, unix.NFT_REG_1), number(unix.NFTA_CMP_OP, unix.NFT_CMP_NEQ),
				nested(unix.NFTA_CMP_DATA, attribute(unix.NFTA_DATA_VALUE, start...)))...)
	}
	load := func(register int32, value ...byte) []byte {
		return expression("immediate", number(unix.NFTA_IMMEDIATE_DREG, register), nested(unix.NFTA_IMMEDIATE_DATA, attribute(unix.NFTA_DATA_VALUE, value...)))
	}
	batch := []byte{unix.AF_UNSPEC, 0, 0, unix.NFNL_SUBSYS_NFTABLES}
	return [][]byte{
		message(unix.NFNL_MSG_BATCH_BEGIN, 0, batch),
		command(unix.NFT_MSG_NEWTABLE, word(unix.NFTA_TABLE_NAME, name)),
		command(unix.NFT_MSG_NEWCHAIN, word(unix.NFTA_CHAIN_TABLE, name), word(unix.NFTA_CHAIN_NAME, name), word(unix.NFTA_CHAIN_TYPE, "filter"),
			nested(unix.NFTA_CHAIN_HOOK, number(unix.NFTA_HOOK_HOOKNUM, unix.NF_INET_PRE_ROUTING), number(unix.NFTA_HOOK_PRIORITY, mangle))),
		command(unix.NFT_MSG_NEWRULE, word(unix.NFTA_RULE_TABLE, name), word(unix.NFTA_RULE_CHAIN, name), nested(unix.NFTA_RULE_EXPRESSIONS,
			notTo(f.loopback), notTo(f.own.AsSlice()), load(unix.NFT_REG_1, f.own.AsSlice()...), load(unix.NFT_REG_2, 0, port),
			expression("tproxy", number(tproxyFamily, int32(f.domain)), number(tproxyAddress, unix.NFT_REG_1), number(tproxyPort, unix.NFT_REG_2)))),
		message(unix.NFNL_MSG_BATCH_END, 0, batch),
	}
}

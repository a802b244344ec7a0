package sidecar

import (
	"fmt"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/divert"
)

type match = []expr.Any

func equals(load expr.Any, value ...byte) match {
	return match{load, &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: value}}
}

func meta(key expr.MetaKey) expr.Any { return &expr.Meta{Key: key, Register: 1} }

func transport(protocol byte, offset uint32, value ...byte) match {
	return append(equals(meta(expr.MetaKeyL4PROTO), protocol),
		equals(&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: offset, Len: uint32(len(value))}, value...)...)
}

// Fence is the init container's work: it leaves the Pod's network to the supervisor. Whatever the cluster's network plugin
// does, every other user's TCP goes to the workload's first process, and nothing else of theirs goes out or comes in.
func Fence() error {
	const loopback, destinationPort, solicitation, advertisement = 1, 2, 135, 136
	native := binaryutil.NativeEndian.PutUint32
	var (
		accept, drop = match{&expr.Verdict{Kind: expr.VerdictAccept}}, match{&expr.Verdict{Kind: expr.VerdictDrop}}
		supervisors  = equals(meta(expr.MetaKeySKUID), native(User)...)
		// The load fails for a packet that the kernel has made by itself.
		anybodys     = match{meta(expr.MetaKeySKUID)}
		toLoopback   = equals(meta(expr.MetaKeyOIF), native(loopback)...)
		fromLoopback = equals(meta(expr.MetaKeyIIF), native(loopback)...)
		tcp          = equals(meta(expr.MetaKeyL4PROTO), unix.IPPROTO_TCP)
		toSupervisor = transport(unix.IPPROTO_TCP, destinationPort, binaryutil.BigEndian.PutUint16(Port)...)
		known        = match{
			&expr.Ct{Key: expr.CtKeySTATE, Register: 1},
			&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: native(expr.CtStateBitESTABLISHED | expr.CtStateBitRELATED), Xor: native(0)},
			&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: native(0)},
		}
		redirect   = match{&expr.Immediate{Register: 1, Data: binaryutil.BigEndian.PutUint16(divert.Port)}, &expr.Redir{RegisterProtoMin: 1}}
		neighbours = [][]match{{transport(unix.IPPROTO_ICMPV6, 0, solicitation), accept}, {transport(unix.IPPROTO_ICMPV6, 0, advertisement), accept}}
	)
	var conn nftables.Conn
	table := conn.AddTable(&nftables.Table{Name: "paddock", Family: nftables.TableFamilyINet})
	chain := func(name string, kind nftables.ChainType, hook *nftables.ChainHook, priority *nftables.ChainPriority, rules ...[]match) {
		made := conn.AddChain(&nftables.Chain{Name: name, Table: table, Type: kind, Hooknum: hook, Priority: priority})
		for _, rule := range rules {
			conn.AddRule(&nftables.Rule{Table: table, Chain: made, Exprs: slices.Concat(rule...)})
		}
	}
	chain("divert", nftables.ChainTypeNAT, nftables.ChainHookOutput, nftables.ChainPriorityNATDest,
		[]match{supervisors, accept}, []match{toLoopback, accept}, []match{tcp, redirect})
	// At the last hook, since only there does a redirected packet show its new device. A known flow is no reason to let a user's packet
	// out: the workload could take the port of a query that the supervisor has just made.
	chain("out", nftables.ChainTypeFilter, nftables.ChainHookPostrouting, nftables.ChainPriorityFilter, slices.Concat(
		[][]match{{supervisors, accept}, {anybodys, toSupervisor, drop}, {toLoopback, accept}, {anybodys, drop}, {tcp, known, accept}}, neighbours, [][]match{{drop}})...)
	chain("in", nftables.ChainTypeFilter, nftables.ChainHookInput, nftables.ChainPriorityFilter, slices.Concat(
		[][]match{{fromLoopback, accept}, {known, accept}, {toSupervisor, accept}}, neighbours, [][]match{{drop}})...)
	if err := conn.Flush(); err != nil {
		return fmt.Errorf("cannot close the Pod's network: %w; its kernel needs nftables with NAT, and this container NET_ADMIN", err)
	}
	return nil
}

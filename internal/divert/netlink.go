package divert

import (
	"encoding/binary"
	"errors"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// message is a netlink message: a header, the fixed part of its kind, and attributes.
func message(kind, flags uint16, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	header := make([]byte, unix.SizeofNlMsghdr, unix.SizeofNlMsghdr+len(body))
	binary.NativeEndian.PutUint32(header, uint32(len(header)+len(body)))
	binary.NativeEndian.PutUint16(header[4:], kind)
	binary.NativeEndian.PutUint16(header[6:], flags|unix.NLM_F_REQUEST)
	return append(header, body...)
}

func attribute(kind uint16, value ...byte) []byte {
	size := unix.SizeofNlAttr + len(value)
	out := make([]byte, (size+3)&^3)
	binary.NativeEndian.PutUint16(out, uint16(size))
	binary.NativeEndian.PutUint16(out[2:], kind)
	copy(out[unix.SizeofNlAttr:], value)
	return out
}

func nested(kind uint16, attributes ...[]byte) []byte {
	return attribute(kind|unix.NLA_F_NESTED, slices.Concat(attributes...)...)
}

func word(kind uint16, value string) []byte { return attribute(kind, []byte(value+"\x00")...) }

func native(value uint32) []byte { return binary.NativeEndian.AppendUint32(nil, value) }

// number is in network order, as nftables wants it.
func number(kind uint16, value int32) []byte {
	return attribute(kind, binary.BigEndian.AppendUint32(nil, uint32(value))...)
}

func dial(protocol int) (int, error) {
	return unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, protocol)
}

// tell sends messages that ask for no acknowledgement. The kernel handles them within the write,
// so any error is waiting when that returns.
func tell(socket int, messages ...[]byte) error {
	if _, err := unix.Write(socket, slices.Concat(messages...)); err != nil {
		return err
	}
	var first error
	for reply := make([]byte, unix.SizeofNlMsghdr+4); ; {
		n, _, err := unix.Recvfrom(socket, reply, unix.MSG_DONTWAIT)
		switch {
		case errors.Is(err, unix.EAGAIN):
			return first
		case err != nil:
			return err
		case first == nil && n == len(reply) && binary.NativeEndian.Uint16(reply[4:]) == unix.NLMSG_ERROR:
			first = syscall.Errno(-int32(binary.NativeEndian.Uint32(reply[unix.SizeofNlMsghdr:])))
		}
	}
}

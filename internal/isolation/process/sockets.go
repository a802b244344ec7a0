package process

import (
	"cmp"
	"encoding/binary"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/guest"
)

// insideName is the socket, in the stand-ins' folder, that takes the place of channel.InsideSocket.
const insideName = "inside"

func (k *keeper) listenInside() (*os.File, error) {
	if k.StandIns == nil {
		return nil, nil
	}
	folder, err := unix.Open(k.StandIns.Folder, pathOnly, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(folder)
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	// The folder's own path may be too long for an address.
	address := &unix.SockaddrUnix{Name: files.ByDescriptor(folder) + "/" + insideName}
	return os.NewFile(uintptr(fd), insideName), cmp.Or(unix.Bind(fd, address), unix.Listen(fd, channel.MostInside))
}

// connect joins the caller's socket to one that lies in the sandbox's folders.
func (k *keeper) connect(call *guest.Call) {
	server, err := k.findServer(call)
	if err != nil {
		call.Return(0, err)
		return
	}
	client, err := call.Borrow(0)
	if err != nil {
		unix.Close(server)
		call.Return(0, err)
		return
	}
	connect := func() {
		defer unix.Close(server)
		err := unix.Connect(client, &unix.SockaddrUnix{Name: files.ByDescriptor(server)})
		// First, so that the caller's own close is the last.
		unix.Close(client)
		call.Return(0, err)
	}
	select {
	case k.connecting <- struct{}{}:
		call.Aside(func() {
			defer func() { <-k.connecting }()
			connect()
		})
	default:
		unix.Close(server)
		unix.Close(client)
		call.Return(0, unix.EAGAIN)
	}
}

func (k *keeper) findServer(call *guest.Call) (int, error) {
	const familySize = 2
	size := call.Int(2)
	if size <= familySize || size > unix.SizeofSockaddrUnix {
		return -1, unix.EINVAL
	}
	address, err := call.Bytes(1, size)
	if err != nil {
		return -1, err
	}
	name := string(address[familySize:])
	switch path, _, _ := strings.Cut(name, "\x00"); {
	case binary.NativeEndian.Uint16(address) != unix.AF_UNIX:
		return -1, unix.EAFNOSUPPORT
	case path != "":
		return k.find(call, target{folder: unix.AT_FDCWD, path: path})
	case "@"+name[1:] == channel.InsideSocket && k.StandIns != nil:
		return unix.Open(k.StandIns.Folder+"/"+insideName, pathOnly, 0)
	}
	// All abstract names are the host's.
	return -1, unix.EACCES
}

// listen refuses an abstract name, at which the host's programs might look for a server of theirs.
// Landlock has judged a path, and a socket's name never changes.
func listen(call *guest.Call) error {
	socket, err := call.Borrow(0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	address, err := unix.Getsockname(socket)
	if err != nil {
		return err
	}
	if named, ok := address.(*unix.SockaddrUnix); !ok || named.Name == "" || named.Name[0] == '@' {
		return unix.EACCES
	}
	return unix.Listen(socket, call.Int(1))
}

package microvm

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/guest"
)

// vsock is one connection for the channel, and one for 9P.
type vsock struct{}

func (vsock) openChannel() (io.ReadWriteCloser, error) {
	fd, err := dialHost(ChannelPort)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "channel"), nil
}

func (vsock) mountView(path, options string) error {
	fd, err := dialHost(ViewPort)
	if err != nil {
		return err
	}
	// The mount keeps the connection.
	defer unix.Close(fd)
	return mountFrom(viewTag, "9p", path, unix.MS_RDONLY, fmt.Sprintf("trans=fd,rfdno=%d,wfdno=%d,%s", fd, fd, options))
}

func dialHost(port uint32) (int, error) {
	fd, err := unix.Socket(unix.AF_VSOCK, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		if err = connectOnce(fd, port); err != nil {
			unix.Close(fd)
		}
	}
	return fd, guest.During("reach the host over vsock", err)
}

// connectOnce lets neither a slow host nor a signal end the attempt, since the host answers only the first.
func connectOnce(fd int, port uint32) error {
	if err := unix.SetsockoptTimeval(fd, unix.AF_VSOCK, unix.SO_VM_SOCKETS_CONNECT_TIMEOUT, &unix.Timeval{Sec: 60}); err != nil {
		return err
	}
	if err := unix.Connect(fd, &unix.SockaddrVM{CID: unix.VMADDR_CID_HOST, Port: port}); !errors.Is(err, unix.EINPROGRESS) {
		return err
	}
	for state := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}; state[0].Revents == 0; {
		if _, err := unix.Poll(state, -1); err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
	}
	errno, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ERROR)
	if errno != 0 {
		return unix.Errno(errno)
	}
	return err
}

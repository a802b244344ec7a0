package guest

import (
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
)

// listenInside comes before any command, which could otherwise take the name.
func listenInside() (*os.File, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	socket := os.NewFile(uintptr(fd), channel.InsideSocket)
	if err = unix.Bind(fd, &unix.SockaddrUnix{Name: channel.InsideSocket}); err == nil {
		err = unix.Listen(fd, channel.MostInside)
	}
	return socket, err
}

// serveInside joins each client to the supervisor.
func serveInside(socket *os.File, link channel.Channel) {
	places := make(chan struct{}, channel.MostInside)
	whenReadable(socket, func(listener int) bool {
		fd, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
		if err != nil {
			return false
		}
		file := os.NewFile(uintptr(fd), "client")
		defer file.Close()
		conn, err := net.FileConn(file)
		if err != nil {
			return true
		}
		places <- struct{}{}
		go func() {
			defer func() { <-places }()
			defer conn.Close()
			if host, err := channel.OpenFor(link, channel.ForInside); err == nil {
				channel.Relay(channel.FromConn(conn.(*net.UnixConn)), host)
			}
		}()
		return true
	})
}

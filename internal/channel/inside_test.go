package channel

import (
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// ends gives the two ends of a socket.
func ends(t *testing.T) (pair [2]*os.File) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	for i, fd := range fds {
		pair[i] = os.NewFile(uintptr(fd), "end")
		t.Cleanup(func() { _ = pair[i].Close() })
	}
	return pair
}

func conversing(t *testing.T) (pair [2]Conversation) {
	for i, end := range ends(t) {
		conn, err := net.FileConn(end)
		if _ = end.Close(); err != nil {
			t.Fatal(err)
		}
		pair[i] = FromConn(conn.(*net.UnixConn))
		t.Cleanup(func() { _ = conn.Close() })
	}
	return pair
}

func TestACommandCanSendTheHostOnlyAShortMessageAndOneFile(t *testing.T) {
	file := func() io.ReadWriteCloser {
		opened, _ := os.Create(t.TempDir() + "/claim")
		return opened
	}
	for name, c := range map[string]struct {
		words   int
		streams []io.ReadWriteCloser
		passes  bool
	}{
		"nothing": {10, nil, true}, "a file": {10, []io.ReadWriteCloser{file()}, true}, "two files": {10, []io.ReadWriteCloser{file(), file()}, false},
		"a socket": {10, []io.ReadWriteCloser{ends(t)[0]}, false}, "many parts": {200_000, nil, false},
	} {
		inside, outside := conversing(t), conversing(t)
		go Relay(inside[1], outside[0])
		go inside[0].Send(strings.Fields(strings.Repeat("a ", c.words)), c.streams...) //nolint:errcheck // The other end tells.
		if err := Take(InJSON(outside[1]), new([]string)); (err == nil) != c.passes {
			t.Errorf("%s: %v", name, err)
		}
	}
}

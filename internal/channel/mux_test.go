package channel

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// joined gives two muxes, and a conversation that the guest has opened.
func joined(t *testing.T) (host, guest *Mux, near, far Conversation) {
	a, b := net.Pipe()
	host, err := NewMux(a, HostSide)
	check(t, err)
	guest, err = NewMux(b, GuestSide)
	check(t, err)
	t.Cleanup(func() { _, _ = host.Close(), guest.Close() })
	far, err = guest.Open()
	check(t, err)
	near, err = host.Accept()
	check(t, err)
	return host, guest, near, far
}

func pass(t *testing.T, near, far Conversation, stream io.ReadWriteCloser) io.ReadWriteCloser {
	t.Helper()
	check(t, far.Send("here", stream))
	var message string
	streams, err := near.Receive(&message)
	if err != nil || message != "here" || len(streams) != 1 {
		t.Fatal(message, streams, err)
	}
	t.Cleanup(func() { CloseAll(streams) })
	return streams[0]
}

func TestOutputThatWaitsIsDeliveredThoughAChildKeepsThePipe(t *testing.T) {
	_, _, near, far := joined(t)
	reading, writing, err := os.Pipe()
	check(t, err)
	defer writing.Close()
	output := pass(t, near, far, reading)
	want := bytes.Repeat([]byte("0123456789"), 200_000)
	go func() {
		_, _ = writing.Write(want)
		_ = far.Close()
	}()
	if got, err := io.ReadAll(output); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%d of %d bytes: %v", len(got), len(want), err)
	}
}

func TestAReaderThatLeavesBreaksThePipe(t *testing.T) {
	_, _, near, far := joined(t)
	reading, writing, err := os.Pipe()
	check(t, err)
	defer writing.Close()
	check(t, pass(t, near, far, reading).Close())
	if _, err := writing.Write(make([]byte, 8<<20)); !errors.Is(err, syscall.EPIPE) {
		t.Error(err)
	}
}

func TestInputArrivesWithItsEnd(t *testing.T) {
	_, _, near, far := joined(t)
	reading, writing, err := os.Pipe()
	check(t, err)
	defer reading.Close()
	input := pass(t, near, far, writing)
	_, err = io.WriteString(input, "typed")
	check(t, errors.Join(err, input.Close()))
	if got, err := io.ReadAll(reading); err != nil || string(got) != "typed" {
		t.Errorf("%q, %v", got, err)
	}
}

// connection gives a client, and the socket that accepted it.
func connection(t *testing.T) (*net.TCPConn, *os.File) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	check(t, err)
	t.Cleanup(func() { _ = client.Close() })
	accepted, err := listener.Accept()
	check(t, err)
	defer accepted.Close()
	file, err := accepted.(*net.TCPConn).File()
	check(t, err)
	return client.(*net.TCPConn), file
}

func TestAConnectionKeepsItsHalfCloseAndItsReset(t *testing.T) {
	_, _, near, far := joined(t)
	for _, wantReset := range []bool{false, true} {
		client, accepted := connection(t)
		server, err := AsConn(pass(t, near, far, accepted))
		check(t, err)
		if got, want := server.RemoteAddr().(*net.TCPAddr).Port, client.LocalAddr().(*net.TCPAddr).Port; got != want {
			t.Errorf("the client's port is %d, not %d", want, got)
		}
		_, err = io.WriteString(client, "question")
		check(t, errors.Join(err, client.CloseWrite()))
		if got, err := io.ReadAll(server); err != nil || string(got) != "question" {
			t.Fatalf("%q, %v", got, err)
		}
		if wantReset {
			Reset(server)
		} else {
			_, err = io.WriteString(server, "answer")
			check(t, errors.Join(err, server.Close()))
		}
		if got, err := io.ReadAll(client); errors.Is(err, syscall.ECONNRESET) != wantReset || !wantReset && string(got) != "answer" {
			t.Errorf("reset %v: %q, %v", wantReset, got, err)
		}
	}
}

func TestLastWordsCanBeReadAfterTheClose(t *testing.T) {
	host, guest, _, _ := joined(t)
	client, accepted := connection(t)
	last, err := guest.Open()
	check(t, err)
	check(t, last.Send("last", accepted))
	_, err = io.WriteString(client, "bytes")
	check(t, errors.Join(err, client.Close(), guest.Finish(time.Minute)))
	<-host.Finished()
	check(t, host.Close())

	conversation, err := host.Accept()
	check(t, err)
	var message string
	streams, err := conversation.Receive(&message)
	check(t, err)
	if got, err := io.ReadAll(streams[0]); err != nil || message != "last" || string(got) != "bytes" {
		t.Errorf("%q, %q, %v", message, got, err)
	}
	if _, err := host.Accept(); err == nil {
		t.Error("a conversation came after the last")
	}
}

func TestAMuxRefusesFoldersAndHugeMessages(t *testing.T) {
	_, _, near, far := joined(t)
	folder, err := os.Open(t.TempDir())
	check(t, err)
	if far.Send("", folder) == nil || far.Send(strings.Repeat("x", MaxMessage+1)) == nil {
		t.Error("it was sent")
	}
	_, err = far.(*muxConversation).stream.Write([]byte{0x7f, 0, 0, 0, 0})
	check(t, err)
	if _, err := near.Receive(new(string)); err == nil || !strings.Contains(err.Error(), "over the limit") {
		t.Error(err)
	}
}

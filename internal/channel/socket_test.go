package channel

import (
	"io"
	"os"
	"strings"
	"testing"
)

func connected(t *testing.T) (host, guest *Socket) {
	t.Helper()
	host, other, err := Pair()
	if err == nil {
		guest, err = FromFile(other)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { CloseAll([]*Socket{host, guest}) })
	return host, guest
}

func TestALargeMessageArrivesWithItsStream(t *testing.T) {
	host, guest := connected(t)
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	// Four bytes are for its length.
	sent := strings.Repeat("x", MaxMessage-4)
	go func() { _ = guest.Send(sent, writer) }()
	var got string
	streams, err := host.Receive(&got)
	if err != nil || got != sent || len(streams) != 1 {
		t.Fatal(len(got), streams, err)
	}
	_, _ = streams[0].Write([]byte("through"))
	CloseAll(streams)
	if data, err := io.ReadAll(reader); string(data) != "through" {
		t.Errorf("got %q, %v", data, err)
	}
}

func TestTheHostRefusesWhatAnHonestGuestWouldNotSend(t *testing.T) {
	for name, misbehave := range map[string]func(guest *Socket){
		"a huge message":    func(g *Socket) { _, _ = g.conn.Write([]byte{0xff, 0xff, 0xff, 0xff}) },
		"no message":        func(g *Socket) { _, _ = g.conn.Write([]byte{0, 0, 0, 1, '{'}) },
		"a missing stream":  func(g *Socket) { _ = g.Send(Started{}) },
		"half of a message": func(g *Socket) { _, _ = g.conn.Write([]byte{0, 0}); _ = g.conn.CloseWrite() },
	} {
		host, guest := connected(t)
		misbehave(guest)
		if _, err := Start(host, Command{Stdio: [3]Wire{1: ToPipe}}); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
	for status, valid := range map[int]bool{0: true, 255: true, 256: false, -1: false} {
		host, guest := connected(t)
		_, _ = guest.Send(Started{}), guest.Send(Exited{Status: status})
		process, err := Start(host, Command{})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := process.Wait(); (err == nil) != valid {
			t.Errorf("status %d gives %v", status, err)
		}
	}
}

package channel

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
)

// When a guest first needs the outside, it opens a conversation that lasts:
//
//	host                 guest
//	           <----     Outbound{To}, with the connection
//	           <----     Outbound{Query}
//	Resolved   ---->
//
// The host opens one for each Request{Listen} or Request{Dial}, which the guest answers with Done.

// Resolver is where a guest takes DNS queries, on port 53.
const Resolver = "127.0.0.53"

// MaxQuery is the size of the largest DNS query.
const MaxQuery = 1232

// Outbound is a connection or a DNS query that a command made.
type Outbound struct {
	// To is an address and a port.
	To    string
	Query []byte
}

// Resolved answers a Query. An empty Answer is none.
type Resolved struct {
	Answer []byte
}

// Done says how a Listen or a Dial went. For a Dial it brings the connection.
type Done struct {
	Error string
}

func call(link Channel, request Request, streams int) ([]io.ReadWriteCloser, error) {
	conversation, err := link.Open()
	if err != nil {
		return nil, err
	}
	defer conversation.Close()
	if err := conversation.Send(request); err != nil {
		return nil, err
	}
	var done Done
	got, err := conversation.Receive(&done)
	if err == nil && (done.Error != "" || len(got) != streams) {
		CloseAll(got)
		return nil, fmt.Errorf("the sandbox answered: %.200s", done.Error)
	}
	return got, err
}

// Listen has a guest take connections to some ports of its loopback as Outbound ones.
func Listen(link Channel, ports []uint16) error {
	_, err := call(link, Request{Listen: ports}, 0)
	return err
}

// Dial connects to a port of a guest's loopback.
func Dial(link Channel, port uint16) (net.Conn, error) {
	streams, err := call(link, Request{Dial: port}, 1)
	if err != nil {
		return nil, err
	}
	return AsConn(streams[0])
}

// Client finds the process that made a connection from a port, if it is still there.
func Client(link Channel, port uint16) (lineage Lineage) {
	if conversation, err := link.Open(); err == nil {
		defer conversation.Close()
		if conversation.Send(Request{Client: port}) != nil || Take(conversation, &lineage) != nil {
			return Lineage{}
		}
	}
	return lineage
}

// AsConn takes over a stream that carries a TCP connection.
func AsConn(received io.ReadWriteCloser) (net.Conn, error) {
	if carried, ok := received.(*stream); ok {
		return carried, nil
	}
	defer received.Close()
	file, ok := received.(*os.File)
	if !ok {
		return nil, fmt.Errorf("a %T is no connection", received)
	}
	conn, err := net.FileConn(file)
	if _, isTCP := conn.(*net.TCPConn); err == nil && !isTCP {
		return nil, errors.Join(errors.New("the sandbox sent a socket that is not TCP"), conn.Close())
	}
	return conn, err
}

// Reset closes a connection so that its other end sees an error, and not an orderly end.
func Reset(conn net.Conn) {
	switch conn := conn.(type) {
	case *net.TCPConn:
		_ = conn.SetLinger(0)
	case *stream:
		_ = conn.Reset()
	}
	_ = conn.Close()
}

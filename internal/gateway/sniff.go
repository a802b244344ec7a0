package gateway

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// protocol is what a client's first bytes are.
type protocol int

const (
	undecided protocol = iota
	speaksTLS
	speaksHTTP
	// speaksOther is what neither a TLS nor an HTTP server would take.
	speaksOther
)

// sniffer tells the protocol from bytes as they come, in constant memory. Servers forgive much, so
// it takes for HTTP or TLS all that one of them might: those are then parsed strictly.
type sniffer struct {
	protocol protocol
	// start holds the first bytes, and word the start of the latest word of the first line.
	start, word []byte
	words       int
	inWord      bool
}

const (
	httpMark      = "http/"
	sshMark       = "SSH-2.0-"
	longestMethod = 64
)

func (s *sniffer) feed(data []byte) {
	for i := 0; i < len(data) && s.protocol == undecided; i++ {
		if len(s.start) < len(sshMark) {
			s.start = append(s.start, data[i])
		}
		s.protocol = s.next(data[i])
	}
}

func (s *sniffer) next(c byte) protocol {
	switch {
	case s.startsRecord() && len(s.start) == 1:
	case s.startsRecord() && c == 3:
		return speaksTLS
	case s.startsRecord():
		return speaksOther
	case c == '\n' && s.words > 1 && s.atVersion():
		return speaksHTTP
	case c == '\n' && s.words > 0:
		return speaksOther
	case strings.IndexByte(" \t\r\n\v\f", c) >= 0:
		s.inWord = false
	default:
		if !s.inWord {
			s.inWord, s.words, s.word = true, s.words+1, s.word[:0]
		}
		if s.words == 1 && (!httpguts.IsTokenRune(rune(c)) || len(s.word) == longestMethod) {
			return speaksOther
		}
		if len(s.word) < longestMethod {
			s.word = append(s.word, c)
		}
		if s.words == 3 && s.atVersion() {
			return speaksHTTP
		}
	}
	return undecided
}

// startsRecord reports whether the first byte is the type of a TLS record.
func (s *sniffer) startsRecord() bool { return s.start[0] >= 20 && s.start[0] <= 23 }

func (s *sniffer) atVersion() bool {
	return len(s.word) >= len(httpMark) && bytes.EqualFold(s.word[:len(httpMark)], []byte(httpMark))
}

// promising reports whether undecided bytes are worth a short wait for more.
func (s *sniffer) promising() bool {
	if len(s.start) == 0 || s.startsRecord() {
		return true
	}
	for _, method := range [...]string{"GET /", "POST /", "PUT /", "HEAD /", "PATCH /", "DELETE /", "OPTIONS "} {
		if common := min(len(method), len(s.start)); method[:common] == string(s.start[:common]) {
			return true
		}
	}
	return false
}

func (s *sniffer) isSSH() bool { return s.protocol == speaksOther && string(s.start) == sshMark }

// guestConn is the guest's side of a session. What was read to judge it is read again.
type guestConn struct {
	net.Conn
	session *session
	ahead   []byte
	// closed, if set, is told when the web server is done with the connection.
	closed func()
}

func (c *guestConn) Read(data []byte) (int, error) {
	if len(c.ahead) == 0 {
		return c.Conn.Read(data)
	}
	n := copy(data, c.ahead)
	c.ahead = c.ahead[n:]
	return n, nil
}

// readAhead gives some more bytes, and keeps them for Read.
func (c *guestConn) readAhead(room int) ([]byte, error) {
	const most = mostHeaderBytes + 4<<10
	if len(c.ahead) >= most {
		return nil, errors.New("the opening is too long")
	}
	data := make([]byte, room)
	n, err := c.Conn.Read(data)
	c.ahead = append(c.ahead, data[:n]...)
	return data[:n], err
}

func (c *guestConn) CloseWrite() error { return closeWrite(c.Conn) }

func (c *guestConn) Close() error {
	if c.closed != nil {
		defer c.closed()
	}
	return c.Conn.Close()
}

// hello is what the gateway needs of a TLS ClientHello.
type hello struct {
	serverName string
	protocols  []string
}

// peekHello has package tls parse the hello, which it does however that is cut into records.
func (c *guestConn) peekHello() (hello, bool) {
	var found hello
	var ok bool
	_ = tls.Server(&peeker{guestConn: c}, &tls.Config{GetConfigForClient: func(info *tls.ClientHelloInfo) (*tls.Config, error) {
		found, ok = hello{info.ServerName, info.SupportedProtos}, true
		return nil, io.EOF
	}}).Handshake()
	return found, ok
}

// peeker reads without consuming, and writes nothing.
type peeker struct {
	*guestConn
	offset int
}

func (p *peeker) Read(data []byte) (int, error) {
	if p.offset == len(p.ahead) {
		if more, err := p.readAhead(len(data)); len(more) == 0 {
			return 0, err
		}
	}
	n := copy(data, p.ahead[p.offset:])
	p.offset += n
	return n, nil
}

func (p *peeker) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

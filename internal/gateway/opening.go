package gateway

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/channel"
)

const (
	// clientsTurn is how long a client gets to speak first, before a server that may want to is dialled.
	clientsTurn = 25 * time.Millisecond
	// briefly is how long the rest of an opening, or the opening of a refused client, is waited for.
	briefly = 250 * time.Millisecond
	// silenceTime is for a client that must speak HTTP, on a port that may be for something else.
	silenceTime = 5 * time.Second
	peekSize    = 4 << 10
)

// sniff reads until the protocol is known, for as long as worthIt says so.
func (s *session) sniff(patience time.Duration, worthIt func() bool) error {
	var deadline time.Time
	if patience != 0 {
		deadline = time.Now().Add(patience)
	}
	_ = s.guest.SetReadDeadline(deadline)
	defer s.guest.SetReadDeadline(time.Time{}) //nolint:errcheck // It fails only on a closed connection.
	for s.sniffer.protocol == undecided && worthIt() {
		data, err := s.guest.readAhead(peekSize)
		if s.sniffer.feed(data); err != nil {
			return err
		}
	}
	return nil
}

// sniffAnyProtocol may leave the protocol undecided, and lets a server speak first.
func (s *session) sniffAnyProtocol() error {
	silent := func() bool { return len(s.guest.ahead) == 0 }
	err := os.ErrDeadlineExceeded
	if !s.speaksFirst.has(s.route.Target) {
		err = s.sniff(clientsTurn, silent)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = s.whileServerSpeaks(func() error { return s.sniff(0, silent) })
	}
	if err == nil {
		// If this fails, the relay finds out too.
		_ = s.sniff(briefly, s.sniffer.promising)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// whileServerSpeaks dials, and passes on what the server says until await returns.
func (s *session) whileServerSpeaks(await func() error) error {
	if refusal := s.chargeRequest(0); refusal != nil {
		return refusal
	}
	s.prepaid.Store(true)
	server, err := s.dial(s.working)
	if err != nil {
		return err
	}
	s.early.Store(&server)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		err := s.pump(s.guest.Conn, server, func(size int) error {
			s.speaksFirst.add(s.route.Target)
			return s.receiving(size)
		}, s.account.step())
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			channel.Reset(s.guest.Conn)
		}
	}()
	err = await()
	_ = server.SetReadDeadline(time.Unix(1, 0))
	<-stopped
	_ = server.SetReadDeadline(time.Time{})
	return err
}

func (s *session) dropEarly() {
	if early := s.early.Swap(nil); early != nil {
		_ = (*early).Close()
	}
}

// turnAway tells a client in its own protocol, if that has a way, and closes the connection.
func (s *session) turnAway(refusal *Refusal) {
	defer s.guest.Conn.Close()
	_ = s.sniff(briefly, s.sniffer.promising)
	_ = s.guest.SetDeadline(time.Now().Add(briefly))
	switch s.sniffer.protocol {
	case speaksTLS:
		const alert, fatal, accessDenied, internalError = 21, 2, 49, 80
		description := byte(accessDenied)
		if refusal.Rule == "" {
			description = internalError
		}
		_, _ = s.guest.Write([]byte{alert, 3, 3, 0, 2, fatal, description})
	case speaksHTTP:
		status, header, body := refusal.response()
		out := bufio.NewWriter(s.guest)
		_ = (&http.Response{
			StatusCode: status, ProtoMajor: 1, ProtoMinor: 1, Header: header, Close: true,
			ContentLength: int64(len(body)), Body: io.NopCloser(strings.NewReader(body)),
		}).Write(out)
		_ = out.Flush()
	default:
		channel.Reset(s.guest.Conn)
		return
	}
	// Closing with bytes unread would send a reset, which can overtake the answer.
	_ = s.guest.CloseWrite()
	_, _ = io.Copy(io.Discard, s.guest.Conn)
}

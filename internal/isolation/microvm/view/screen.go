package view

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	mostPending = 16
	// longestRequest has room for the longest walk. Only writes are longer.
	longestRequest = 8 << 10
	// A message starts with its size, its type and its tag.
	typeAt, tagAt, headerSize = 4, 5, 7
)

// Types of messages.
const (
	rlerror    = 7
	tstatfs    = 8
	tlopen     = 12
	treadlink  = 22
	tgetattr   = 24
	txattrwalk = 30
	treaddir   = 40
	tversion   = 100
	tattach    = 104
	tflush     = 108
	twalk      = 110
	tread      = 116
	tclunk     = 120
)

// screen stands between the client and the library, which would take on any number of requests at once, and
// gathers memory for some kinds of write before it asks whether they are allowed. Only requests that read get through.
//
// The library has one goroutine at a time in Read, and one in Write.
type screen struct {
	connection io.ReadWriteCloser
	// pending has a token for each request whose reply has not been sent.
	pending chan struct{}

	requests *bufio.Reader
	// unread is how much of a request that was let through is still in requests.
	unread  int
	started bool

	reply []byte
	// sending keeps a refusal out of the middle of a reply.
	sending sync.Mutex
}

func newScreen(connection io.ReadWriteCloser) *screen {
	return &screen{connection: connection, pending: make(chan struct{}, mostPending), requests: bufio.NewReader(connection)}
}

func (s *screen) Read(buffer []byte) (int, error) {
	for s.unread == 0 {
		if err := s.judgeNext(); err != nil {
			// Replies that nobody reads must not hold up the end.
			return 0, errors.Join(err, s.Close())
		}
	}
	length, err := s.requests.Read(buffer[:min(len(buffer), s.unread)])
	s.unread -= length
	return length, err
}

func (s *screen) judgeNext() error {
	header, err := s.requests.Peek(headerSize)
	if err != nil {
		return err
	}
	size, kind := int(binary.LittleEndian.Uint32(header)), header[typeAt]
	if size < headerSize || size > longestRequest || s.started == (kind == tversion) {
		return unix.EPROTO
	}
	s.started = true
	refusal := unix.EROFS
	switch kind {
	case tversion, tattach, twalk, tgetattr, tstatfs, treadlink, tlopen, tread, treaddir, tclunk, tflush:
		s.pending <- struct{}{}
		s.unread = size
		return nil
	case txattrwalk:
		refusal = unix.EOPNOTSUPP
	}
	reply := binary.LittleEndian.AppendUint32([]byte{headerSize + 4, 0, 0, 0, rlerror, header[tagAt], header[tagAt+1]}, uint32(refusal))
	if _, err := s.requests.Discard(size); err != nil {
		return err
	}
	return s.send(reply)
}

// Write gets a reply in pieces, and sends it as one, since each costs the guest an interrupt.
func (s *screen) Write(piece []byte) (int, error) {
	if s.reply = append(s.reply, piece...); len(s.reply) < headerSize || len(s.reply) < int(binary.LittleEndian.Uint32(s.reply)) {
		return len(piece), nil
	}
	err := s.send(s.reply)
	s.reply = s.reply[:0]
	<-s.pending
	return len(piece), err
}

func (s *screen) send(reply []byte) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	_, err := s.connection.Write(reply)
	return err
}

func (s *screen) Close() error { return s.connection.Close() }

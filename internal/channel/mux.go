package channel

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"sync"
	"time"

	"github.com/libp2p/go-yamux/v5"
)

// MostStreams bounds the conversations and streams that one side of a Mux has open. Each buffers 256 KiB at most.
const MostStreams = 2048

// Mux is a Channel over one byte stream, for a guest that shares no kernel with its supervisor.
//
// A connection that is sent arrives as a net.Conn. A pipe or a terminal arrives as a descriptor, and
// lasts as long as its conversation: when the sender closes that, what is waiting is still delivered.
type Mux struct {
	session  *yamux.Session
	accepted chan *muxConversation
	finished chan struct{}

	// mutex guards the fields below, and changed tells of a change in them.
	mutex   sync.Mutex
	changed sync.Cond
	// attached are the streams that wait for their message. It is complete once the other side has finished.
	attached map[uint32]*stream
	complete bool
	// opened are our own conversations, and sending counts the descriptors that we still read from.
	opened    map[*muxConversation]bool
	sending   int
	finishing bool
}

// streamKind is the first byte of each stream, before its port. A pipe is named for what its sender does with it.
type streamKind byte

const (
	kindConversation streamKind = iota
	kindConnection
	kindReadPipe
	kindWrittenPipe
	kindTerminal
	kindLast
)

// Side tells the two ends of a Mux apart.
type Side bool

// The sides.
const (
	HostSide  Side = true
	GuestSide Side = false
)

// Duplex makes one byte stream of two.
type Duplex struct {
	io.ReadCloser
	io.WriteCloser
}

// Close closes both.
func (d Duplex) Close() error { return errors.Join(d.WriteCloser.Close(), d.ReadCloser.Close()) }

// carrier is the little of a net.Conn that yamux uses.
type carrier struct {
	io.ReadWriteCloser
	unused
}

type unused struct{ net.Conn }

func (carrier) SetWriteDeadline(time.Time) error { return nil }
func (carrier) LocalAddr() net.Addr              { return &net.UnixAddr{Net: "channel"} }
func (carrier) RemoteAddr() net.Addr             { return &net.UnixAddr{Net: "channel"} }

// NewMux takes over a byte stream, whose Close must end a Read or a Write that waits.
func NewMux(bytes io.ReadWriteCloser, side Side) (*Mux, error) {
	config := yamux.DefaultConfig()
	// A supervisor may be suspended for any length of time.
	config.EnableKeepAlive, config.ConnectionWriteTimeout, config.MeasureRTTInterval = false, math.MaxInt64/2, math.MaxInt64/2
	config.MaxIncomingStreams, config.AcceptBacklog, config.MaxStreamWindowSize = MostStreams, MostStreams, config.InitialStreamWindowSize
	config.LogOutput, config.ReadBufSize = io.Discard, copySize
	start := yamux.Server
	if side == HostSide {
		start = yamux.Client
	}
	session, err := start(carrier{ReadWriteCloser: bytes}, config, nil)
	if err != nil {
		return nil, err
	}
	m := &Mux{
		session: session, accepted: make(chan *muxConversation, MostStreams), finished: make(chan struct{}),
		attached: map[uint32]*stream{}, opened: map[*muxConversation]bool{},
	}
	m.changed.L = &m.mutex
	go m.sort()
	return m, nil
}

func (m *Mux) change(edit func()) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	edit()
	m.changed.Broadcast()
}

// sort takes streams in the order of their opening, so that none is behind the last.
func (m *Mux) sort() {
	defer close(m.finished)
	defer close(m.accepted)
	defer m.change(func() { m.complete = true })
	for {
		raw, err := m.session.AcceptStream()
		if err != nil {
			return
		}
		s, header := &stream{Stream: raw}, make([]byte, 3)
		_, err = io.ReadFull(s, header)
		switch s.kind, s.port = streamKind(header[0]), binary.BigEndian.Uint16(header[1:]); {
		case err != nil:
			_ = s.Reset()
		case s.kind >= kindLast:
			return
		case s.kind == kindConversation:
			select {
			case m.accepted <- m.converse(s):
			default:
				_ = s.Reset()
			}
		default:
			// Streams that were closed again no longer count for yamux.
			m.change(func() {
				if len(m.attached) < MostStreams {
					m.attached[s.StreamID()] = s
				} else {
					_ = s.Reset()
				}
			})
		}
	}
}

func (m *Mux) open(kind streamKind, port uint16) (*stream, error) {
	raw, err := m.session.OpenStream(context.Background())
	if err != nil {
		return nil, err
	}
	s := &stream{Stream: raw, kind: kind}
	if _, err := s.Write(binary.BigEndian.AppendUint16([]byte{byte(kind)}, port)); err != nil {
		return nil, errors.Join(err, s.Reset())
	}
	return s, nil
}

// Open implements Channel.
func (m *Mux) Open() (Conversation, error) {
	s, err := m.open(kindConversation, 0)
	if err != nil {
		return nil, err
	}
	c := m.converse(s)
	m.change(func() {
		if m.finishing {
			err = net.ErrClosed
		} else {
			m.opened[c] = true
		}
	})
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return c, nil
}

// Accept implements Channel. It fails when the other side has finished, and all that it opened is taken.
func (m *Mux) Accept() (Conversation, error) {
	if c, ok := <-m.accepted; ok {
		return c, nil
	}
	return nil, io.EOF
}

func (m *Mux) claim(id uint32) (*stream, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for m.attached[id] == nil && !m.complete {
		m.changed.Wait()
	}
	s := m.attached[id]
	if s == nil {
		return nil, errors.New("a message came without its stream")
	}
	delete(m.attached, id)
	return s, nil
}

// Finish opens nothing more. It waits a little for the streams that were sent to reach their ends, and
// then ends our own conversations. Those that the other side opened go on.
func (m *Mux) Finish(patience time.Duration) error {
	late := false
	defer time.AfterFunc(patience, func() { m.change(func() { late = true }) }).Stop()
	m.mutex.Lock()
	for m.sending > 0 && !late {
		m.changed.Wait()
	}
	opened := m.opened
	m.opened, m.finishing = nil, true
	m.mutex.Unlock()
	for c := range opened {
		_ = c.stream.CloseWrite()
	}
	_, err := m.open(kindLast, 0)
	return err
}

// Finished is closed when the other side has finished or gone. What it said until then can be read even after Close.
func (m *Mux) Finished() <-chan struct{} { return m.finished }

// Gone is closed when the byte stream has ended.
func (m *Mux) Gone() <-chan struct{} { return m.session.CloseChan() }

// Close implements Channel.
func (m *Mux) Close() error { return m.session.Close() }

// stream is a net.Conn that can be half closed, or reset.
type stream struct {
	*yamux.Stream
	kind      streamKind
	intercept func(io.Writer) io.Writer
	// port is that of a connection's other end, in the guest.
	port uint16
}

func (s *stream) RemoteAddr() net.Addr { return &net.TCPAddr{Port: int(s.port)} }

func (s *stream) Read(buffer []byte) (int, error) {
	n, err := s.Stream.Read(buffer)
	if n > 0 {
		// That was only a failure to ask for more.
		return n, nil
	}
	if errors.Is(err, yamux.ErrTimeout) {
		// As a net.Conn must. By this the gateway knows a client that waits for its server to speak.
		return 0, os.ErrDeadlineExceeded
	}
	return 0, err
}

// Close lets the other side read what was written, and then fails its writes.
func (s *stream) Close() error {
	_ = s.CloseWrite()
	return s.Reset()
}

// muxConversation frames a message as its size, the number of its streams, their ids, and its body.
type muxConversation struct {
	mux     *Mux
	stream  *stream
	sending sync.Mutex
	// ended is done at Close, and delivering counts the pipes and terminals that still bring output.
	ended      context.Context
	end        context.CancelFunc
	delivering sync.WaitGroup
}

func (m *Mux) converse(s *stream) *muxConversation {
	c := &muxConversation{mux: m, stream: s}
	c.ended, c.end = context.WithCancel(context.Background())
	return c
}

func (c *muxConversation) Send(message any, streams ...io.ReadWriteCloser) error {
	defer CloseAll(streams)
	body, _ := marshal(message)
	if err := checkSize(len(body), len(streams)); err != nil {
		return err
	}
	frame := append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), byte(len(streams)))
	for _, local := range streams {
		id, err := c.attach(local)
		if err != nil {
			return err
		}
		frame = binary.BigEndian.AppendUint32(frame, id)
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	_, err := c.stream.Write(append(frame, body...))
	return err
}

func (c *muxConversation) Receive(message any) (streams []io.ReadWriteCloser, err error) {
	header := make([]byte, 5)
	if _, err := io.ReadFull(c.stream, header); err != nil {
		return nil, err
	}
	size, count := int(binary.BigEndian.Uint32(header)), int(header[4])
	if err := checkSize(size, count); err != nil {
		return nil, err
	}
	frame := make([]byte, 4*count+size)
	if _, err := io.ReadFull(c.stream, frame); err != nil {
		return nil, err
	}
	for i := 0; i < count && err == nil; i++ {
		var local io.ReadWriteCloser
		if local, err = c.detach(binary.BigEndian.Uint32(frame[4*i:])); err == nil {
			streams = append(streams, local)
		}
	}
	if err == nil {
		err = unmarshal(frame[4*count:], message)
	}
	if err != nil {
		CloseAll(streams)
		return nil, err
	}
	return streams, nil
}

func (c *muxConversation) Close() error {
	c.end()
	c.mux.change(func() { delete(c.mux.opened, c) })
	return c.stream.Close()
}

// awaitOutput returns when all that the other side had for our pipes and terminals is in them.
func (c *muxConversation) awaitOutput() {
	delivered := make(chan struct{})
	go func() {
		c.delivering.Wait()
		close(delivered)
	}()
	select {
	case <-delivered:
	case <-c.mux.Gone():
	}
}

func checkSize(bytes, streams int) error {
	if bytes > MaxMessage || streams > MaxAttachments {
		return fmt.Errorf("a message of %d bytes and %d streams is over the limit", bytes, streams)
	}
	return nil
}

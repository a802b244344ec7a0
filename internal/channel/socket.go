package channel

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Socket is a Channel and a Conversation between processes on one kernel. It passes
// descriptors, so streams and further conversations cost no copying.
type Socket struct {
	conn      *net.UnixConn
	sending   sync.Mutex
	marshal   func(any) ([]byte, error)
	unmarshal func([]byte, any) error
}

// Pair makes a Socket and the descriptor for its other end.
func Pair() (*Socket, *os.File, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	other := os.NewFile(uintptr(ends[1]), "channel")
	socket, err := FromFile(os.NewFile(uintptr(ends[0]), "channel"))
	if err != nil {
		return nil, nil, errors.Join(err, other.Close())
	}
	return socket, other, nil
}

// FromFile takes over a unix socket whose other end is with this same program.
func FromFile(file *os.File) (*Socket, error) {
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	unixConn, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, errors.Join(errors.New("the channel is not a unix socket"), conn.Close())
	}
	return &Socket{conn: unixConn, marshal: marshal, unmarshal: unmarshal}, nil
}

// FromConn takes over a connection to a program that may be of another release, and so speaks JSON.
func FromConn(conn *net.UnixConn) *Socket {
	return &Socket{conn: conn, marshal: json.Marshal, unmarshal: json.Unmarshal}
}

// Open implements Channel.
func (s *Socket) Open() (Conversation, error) {
	near, far, err := Pair()
	if err != nil {
		return nil, err
	}
	if err := s.Send(struct{}{}, far); err != nil {
		return nil, errors.Join(err, near.Close())
	}
	return near, nil
}

// Accept implements Channel.
func (s *Socket) Accept() (Conversation, error) {
	files, err := s.ReceiveFiles(new(struct{}))
	if err != nil {
		return nil, err
	}
	if len(files) != 1 {
		CloseAll(files)
		return nil, errors.New("a new conversation came without its socket")
	}
	return FromFile(files[0])
}

// Send implements Conversation. The streams must be files.
func (s *Socket) Send(message any, streams ...io.ReadWriteCloser) error {
	defer CloseAll(streams)
	body, err := s.marshal(message)
	if err != nil {
		return err
	}
	if err := checkSize(len(body), len(streams)); err != nil {
		return err
	}
	rights, err := rightsOf(streams)
	if err != nil {
		return err
	}
	frame := append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
	s.sending.Lock()
	defer s.sending.Unlock()
	sent, _, err := s.conn.WriteMsgUnix(frame, rights, nil)
	if err == nil && sent < len(frame) {
		_, err = s.conn.Write(frame[sent:])
	}
	return err
}

func rightsOf(streams []io.ReadWriteCloser) ([]byte, error) {
	if len(streams) == 0 {
		return nil, nil
	}
	fds := make([]int, len(streams))
	for i, stream := range streams {
		if lasting, ok := stream.(Lasting); ok {
			stream = lasting.File
		}
		file, ok := stream.(*os.File)
		if !ok {
			return nil, fmt.Errorf("a %T cannot cross a socket", stream)
		}
		// File.Fd would put the descriptor into blocking mode.
		raw, err := file.SyscallConn()
		if err == nil {
			err = raw.Control(func(fd uintptr) { fds[i] = int(fd) })
		}
		if err != nil {
			return nil, err
		}
	}
	return unix.UnixRights(fds...), nil
}

// Receive implements Conversation.
func (s *Socket) Receive(message any) ([]io.ReadWriteCloser, error) {
	files, err := s.ReceiveFiles(message)
	streams := make([]io.ReadWriteCloser, len(files))
	for i, file := range files {
		streams[i] = file
	}
	return streams, err
}

// ReceiveFiles is Receive for a caller that needs the descriptors themselves.
func (s *Socket) ReceiveFiles(message any) ([]*os.File, error) {
	header, rights := make([]byte, 4), make([]byte, unix.CmsgSpace(4*MaxAttachments))
	n, rightsLen, flags, _, err := s.conn.ReadMsgUnix(header, rights)
	if err != nil {
		return nil, err
	}
	files := filesOf(rights[:rightsLen])
	if flags&unix.MSG_CTRUNC != 0 {
		err = errors.New("a message brought more descriptors than can be held")
	} else if _, err = io.ReadFull(s.conn, header[n:]); err == nil {
		err = s.readBody(binary.BigEndian.Uint32(header), message)
	}
	if err != nil {
		CloseAll(files)
		return nil, err
	}
	return files, nil
}

func (s *Socket) readBody(size uint32, message any) error {
	if err := checkSize(int(size), 0); err != nil {
		return err
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(s.conn, body); err != nil {
		return err
	}
	return s.unmarshal(body, message)
}

func filesOf(rights []byte) []*os.File {
	var files []*os.File
	messages, _ := unix.ParseSocketControlMessage(rights)
	for i := range messages {
		fds, _ := unix.ParseUnixRights(&messages[i])
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "stream"))
		}
	}
	return files
}

// Expect keeps this thread waiting a moment for an answer. A goroutine that is locked to its thread
// would otherwise be woken by way of another thread, which doubles the time.
func Expect(conversation Conversation) {
	if s, ok := conversation.(*Socket); ok {
		WithDescriptor(s.conn, func(fd int) { _, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 2) })
	}
}

// Close ends the channel or the conversation.
func (s *Socket) Close() error { return s.conn.Close() }

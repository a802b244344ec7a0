package sandbox

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// A supervisor takes requests from the user's other commands on a socket in the sandbox's
// folder, and speaks to them as a guest does. The folder's mode keeps other users out.
const controlSocket = "control"

var errNotRunning = errors.New("is not running")

// controlRequest opens a conversation with a supervisor.
type controlRequest struct {
	channel.Request
	Queue *queueRequest `json:",omitempty"`
}

// atControl calls use with an address of the socket that is short enough for the kernel.
func atControl(folder string, use func(*net.UnixAddr) error) error {
	fd, err := unix.Open(folder, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return &os.PathError{Op: "open", Path: folder, Err: err}
	}
	defer unix.Close(fd)
	return use(&net.UnixAddr{Net: "unix", Name: files.ByDescriptor(fd) + "/" + controlSocket})
}

func (s *Sandbox) listen() error {
	return atControl(s.manager.folders(s.ID).Scratch, func(address *net.UnixAddr) (err error) {
		if s.control, err = net.ListenUnix("unix", address); err == nil {
			s.control.SetUnlinkOnClose(false)
		}
		return err
	})
}

func (s *Sandbox) closeControl() {
	if s.control != nil {
		_ = s.control.Close()
	}
}

func (s *Sandbox) serveControl() {
	for {
		conn, err := s.control.AcceptUnix()
		if err != nil {
			return
		}
		go s.serveClient(channel.FromConn(conn))
	}
}

func (s *Sandbox) serveClient(client channel.Conversation) {
	defer client.Close()
	var request controlRequest
	if _, err := client.Receive(&request); err != nil {
		return
	}
	if request.Queue != nil {
		s.serveQueue(client, *request.Queue)
	}
	if request.Stop {
		s.Stop(state.Stopped, unix.SIGTERM)
	}
	if request.Command == nil {
		return
	}
	if s.options.Bare != nil {
		// The host's folder means nothing there.
		request.Command.Dir = ""
	}
	process, err := s.Start(*request.Command)
	if err != nil {
		failure := &channel.Failure{Status: channel.StatusSetupFailed, Reason: text.Raw(err.Error())}
		errors.As(err, &failure)
		_ = client.Send(channel.Started{Failure: failure})
		return
	}
	_ = client.Send(channel.Started{}, process.Streams...)
	go channel.Steer(client, process.Control)
	if exited, err := s.Wait(process); err == nil {
		_ = client.Send(exited)
	}
}

func (m *Manager) dial(record state.Record) (*net.UnixConn, error) {
	var conn *net.UnixConn
	if err := atControl(m.folders(record.ID).Scratch, func(address *net.UnixAddr) (err error) {
		conn, err = net.DialUnix("unix", nil, address)
		return err
	}); err != nil || record.End != nil {
		return nil, fmt.Errorf("the sandbox %s %w", record.Name, errNotRunning)
	}
	return conn, nil
}

// keepAwake continues a supervisor that was suspended, and would otherwise never answer. It does so
// over and over until done is called, since the supervisor may only be on its way to stopping.
func keepAwake(conn *net.UnixConn) (done func()) {
	var supervisor *os.Process
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil && peer.Pid > 0 {
				supervisor, _ = os.FindProcess(int(peer.Pid))
			}
		})
	}
	if supervisor == nil {
		return func() {}
	}
	finished := make(chan struct{})
	go func() {
		defer func() { _ = supervisor.Release() }()
		for supervisor.Signal(unix.SIGCONT) == nil {
			select {
			case <-finished:
				return
			case <-time.After(200 * time.Millisecond):
			}
		}
	}()
	return func() { close(finished) }
}

// Exec runs a command in a sandbox that another process supervises.
func (m *Manager) Exec(record state.Record, command channel.Command) (*channel.Process, error) {
	conn, err := m.dial(record)
	if err != nil {
		return nil, err
	}
	return channel.Start(channel.FromConn(conn), command)
}

// Stop stops a sandbox that another process supervises, and waits until its changes are kept.
func (m *Manager) Stop(record state.Record) error {
	conn, err := m.dial(record)
	if err != nil {
		return err
	}
	defer keepAwake(conn)()
	if err := errors.Join(channel.FromConn(conn).Send(channel.Request{Stop: true}), conn.Close()); err != nil {
		return err
	}
	return m.withClaim(record.ID, func() error { return nil })
}

package guest

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/files"
)

// stdio is a command's standard streams. They are always made here: given one of the
// host's own descriptors, a command could reopen it through /proc with other rights.
type stdio struct {
	fds         [3]int
	commandEnds []*os.File
	hostEnds    []io.ReadWriteCloser
	// terminal is our copy of the master, for resizing. It is nil without a terminal.
	terminal *os.File
	// controlling is the standard stream that is the terminal, or -1.
	controlling int
	// resized and released, if set, are called after a new size and at the end.
	resized, released func()
}

func openStdio(command channel.Command) (*stdio, error) {
	s := &stdio{controlling: -1}
	if err := s.open(command); err != nil {
		channel.CloseAll(s.commandEnds)
		s.abandon()
		return nil, err
	}
	return s, nil
}

func (s *stdio) open(command channel.Command) (err error) {
	for i, wire := range command.Stdio {
		switch wire {
		case channel.ToPipe:
			if s.fds[i], err = s.openPipe(i == 0); err == nil && i > 0 && command.Lasting {
				last := &s.hostEnds[len(s.hostEnds)-1]
				*last = channel.Lasting{File: (*last).(*os.File)}
			}
		case channel.ToNothing:
			s.fds[i], err = s.keep(unix.Open("/dev/null", unix.O_RDWR|unix.O_CLOEXEC, 0))
		case channel.ToTerminal:
			s.controlling = i
		case channel.ToStdout:
			s.fds[i] = s.fds[1]
		}
		if err != nil {
			return err
		}
	}
	if (command.Terminal != nil) != (s.controlling >= 0) {
		return errors.New("a terminal needs both a description and a stream")
	}
	if command.Terminal == nil {
		return nil
	}
	slave, err := s.openTerminal(command.Terminal)
	for i, wire := range command.Stdio {
		if wire == channel.ToTerminal {
			s.fds[i] = slave
		}
	}
	return err
}

func (s *stdio) keep(fd int, err error) (int, error) {
	if err == nil {
		s.commandEnds = append(s.commandEnds, os.NewFile(uintptr(fd), "stdio"))
	}
	return fd, err
}

func (s *stdio) handOver(fd int) error {
	s.hostEnds = append(s.hostEnds, os.NewFile(uintptr(fd), "stdio"))
	return unix.SetNonblock(fd, true)
}

func (s *stdio) openPipe(input bool) (int, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return -1, os.NewSyscallError("pipe", err)
	}
	host, command := ends[0], ends[1]
	if input {
		host, command = command, host
	}
	_, _ = s.keep(command, nil)
	return command, s.handOver(host)
}

func (s *stdio) openTerminal(description *channel.Terminal) (int, error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	master, err := unix.Open("/dev/ptmx", flags, 0)
	if err != nil {
		return -1, &os.PathError{Op: "open", Path: "/dev/ptmx", Err: err}
	}
	s.terminal = os.NewFile(uintptr(master), "terminal")
	if err := errors.Join(
		unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0),
		unix.IoctlSetTermios(master, unix.TCSETS, &description.Modes),
		unix.IoctlSetWinsize(master, unix.TIOCSWINSZ, &description.Size),
	); err != nil {
		return -1, err
	}
	hostEnd, err := unix.FcntlInt(uintptr(master), unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		err = s.handOver(hostEnd)
	}
	if err != nil {
		return -1, err
	}
	// Asking the master for its peer involves no path that another command could have swapped.
	slave, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, flags)
	if errno == unix.ENOTTY {
		// That is gVisor, where no command can change /dev.
		path, err := peerPath(master)
		if err != nil {
			return -1, os.NewSyscallError("find the terminal", err)
		}
		return s.keep(unix.Open(path, flags, 0))
	}
	if errno != 0 {
		return -1, os.NewSyscallError("open the terminal", errno)
	}
	return s.keep(int(slave), nil)
}

// give lets commands of another user open /dev/stdout and their terminal.
func (s *stdio) give(user files.Owner) {
	null, _ := os.Stat(os.DevNull)
	for _, end := range s.commandEnds {
		if info, err := end.Stat(); err == nil && !os.SameFile(info, null) {
			_ = end.Chown(user.UID, user.GID)
		}
	}
}

func (s *stdio) resize(size *unix.Winsize) {
	if raw, err := s.terminal.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, size) })
	}
	if s.resized != nil {
		s.resized()
	}
}

func (s *stdio) release() {
	if s.released != nil {
		s.released()
	}
	_ = s.terminal.Close()
}

// abandon closes what would have gone to the host.
func (s *stdio) abandon() {
	channel.CloseAll(s.hostEnds)
	s.release()
}

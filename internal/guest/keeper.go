package guest

import (
	"errors"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/seccomp"
	"github.com/paddock-sandbox/paddock/internal/spawn"
)

// Keeper does the work of namespaces for a guest that has none, and so runs among the host's processes.
// The guest must be a subreaper.
type Keeper interface {
	// Filter comes before the commands' usual filter.
	Filter() seccomp.Program
	// Confine adds the first steps of a command.
	Confine(*spawn.Plan)
	// Answer gets each call that a filter has stopped, apart from execs. If it reports false, the call proceeds.
	Answer(*Call) bool
	// Adopt is told of the master of each command's terminal.
	Adopt(terminal *os.File)
	// Kill ends those of the sandbox's processes that are chosen, and no others.
	Kill(chosen func(pid int) bool)
}

// Call is a system call that waits for its answer. It takes one of Return and Give.
type Call struct {
	Name   string
	Thread int
	Args   [6]uint64

	listener *listener
	waiting  notification
}

func newCall(l *listener, n *notification, name string) *Call {
	return &Call{Name: name, Thread: int(n.pid), Args: n.args, listener: l, waiting: *n}
}

// Int gives an argument that the kernel takes for an int.
func (c *Call) Int(index int) int { return int(int32(c.Args[index])) }

// WordSize gives the bytes of the caller's long.
func (c *Call) WordSize() int {
	const wide = 0x8000_0000
	if c.waiting.abi&wide != 0 {
		return 8
	}
	return 4
}

// Process gives the process of the calling thread.
func (c *Call) Process() int { return processOf(c.Thread) }

// Bytes copies the memory that an argument points to. The caller can change it afterwards.
func (c *Call) Bytes(index, size int) ([]byte, error) {
	data := make([]byte, size)
	for done := 0; done < size; {
		piece := c.waiting.read(c.Args[index]+uint64(done), data[done:])
		if done += len(piece); len(piece) == 0 {
			return nil, unix.EFAULT
		}
	}
	return data, nil
}

// Path is Bytes for a path.
func (c *Call) Path(index int) (string, error) {
	path, whole := c.waiting.readString(c.Args[index], unix.PathMax)
	switch {
	case len(path) >= unix.PathMax:
		return "", unix.ENAMETOOLONG
	case !whole:
		return "", unix.EFAULT
	}
	return path, nil
}

// Borrow gives our own copy of the descriptor in an argument.
func (c *Call) Borrow(index int) (int, error) { return borrow(c.Process(), c.Int(index)) }

// CanBorrow reports whether Borrow works here. Docker's filter refuses it.
func CanBorrow() bool {
	_, err := unix.PidfdGetfd(-1, 0, 0)
	return errors.Is(err, unix.EBADF)
}

// Return ends the call, which the kernel then never makes.
func (c *Call) Return(value int, err error) {
	if err != nil {
		errno := unix.EPERM
		errors.As(err, &errno)
		c.listener.fail(&c.waiting, errno)
		return
	}
	// A response, with its value.
	answer := [3]uint64{c.waiting.id, uint64(value)}
	_, _, _ = unix.Syscall(unix.SYS_IOCTL, c.listener.fd, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&answer)))
}

// Give ends a call that opens a file with one of our descriptors, and closes that.
func (c *Call) Give(fd int, closeOnExec bool) {
	defer unix.Close(fd)
	// This is struct seccomp_notif_addfd. Its flag for answering in the same step loses the descriptor if a signal reaches us.
	request := struct {
		id                          uint64
		flags, source, number, mode uint32
	}{id: c.waiting.id, source: uint32(fd)}
	if closeOnExec {
		request.mode = unix.O_CLOEXEC
	}
	number, _, errno := unix.Syscall(unix.SYS_IOCTL, c.listener.fd, unix.SECCOMP_IOCTL_NOTIF_ADDFD, uintptr(unsafe.Pointer(&request)))
	if errno != 0 {
		c.Return(0, errno)
		return
	}
	c.Return(int(number), nil)
}

// Aside answers a call that may block, while others are served.
func (c *Call) Aside(answer func()) { c.listener.busy.Go(answer) }

// DescriptorNamed reads the paths by which a process means one of its own descriptors.
func DescriptorNamed(path string) (int, bool) {
	switch path {
	case "/dev/stdout":
		return unix.Stdout, true
	case "/dev/stderr":
		return unix.Stderr, true
	}
	return descriptorNamed(path)
}

// NoNetwork is the Network of a guest whose commands can make no connection. inside, if set, listens for their requests.
func NoNetwork(inside *os.File) *Network { return &Network{inside: inside} }

// AwaitSpare gives the process for the first command, once it is confined. It must come before Serve.
func (g *Guest) AwaitSpare() (pid int, err error) {
	first := <-g.spare
	g.spare <- first
	return first.PID, first.listen()
}

// EndKept is EndAll for a guest with a Keeper.
func (g *Guest) EndKept(keeper Keeper) {
	for pause := 50 * time.Microsecond; ; pause = min(2*pause, 10*time.Millisecond) {
		// Nothing is reaped meanwhile, so a process that flees by forking and exiting runs into its limit.
		g.mutex.Lock()
		g.ending = true
		_, err := awaitChild(unix.P_ALL, 0, unix.WEXITED|unix.WNOWAIT|unix.WNOHANG)
		if err == nil {
			keeper.Kill(func(int) bool { return true })
		}
		g.mutex.Unlock()
		if err != nil {
			return
		}
		time.Sleep(pause)
	}
}

// reopenStderr opens a process's standard error again, for appending.
func reopenStderr(pid int) (int, error) {
	handle, err := unix.Open(procPath(pid, "fd/2"), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(handle)
	// Among the host's processes, it may hold just the path of somebody else's terminal.
	var status unix.Stat_t
	if unix.Fstat(handle, &status) != nil || status.Mode&unix.S_IFMT == unix.S_IFCHR && os.Getpid() != 1 {
		return -1, unix.EACCES
	}
	return unix.Open(files.ByDescriptor(handle), unix.O_WRONLY|unix.O_APPEND|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
}

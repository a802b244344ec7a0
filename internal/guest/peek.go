package guest

import (
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/command"
)

const (
	// writersTime is how long the writer of a pipe gets to finish, so that all of it can be judged.
	// On a busy or emulated machine, `cat` can take a second just to start.
	writersTime = 5 * time.Second
	// A writer that has sent this much may be waiting for its reader, and gets only bulkTime.
	bulk, bulkTime = 32 << 10, 500 * time.Millisecond
)

// descriptorNamed reads the paths by which a process means one of its own descriptors.
func descriptorNamed(path string) (int, bool) {
	if path == "/dev/stdin" {
		return 0, true
	}
	for _, folder := range []string{"/dev/fd/", "/proc/self/fd/"} {
		if number, ok := strings.CutPrefix(path, folder); ok {
			fd, err := strconv.Atoi(number)
			return fd, err == nil
		}
	}
	return 0, false
}

// peek gives what a stopped process would read at a path, and takes nothing away from it.
func peek(pid int, path string) command.Contents {
	number, isDescriptor := descriptorNamed(path)
	switch {
	case isDescriptor || path == command.Stdin:
		if fd, err := borrow(pid, number); err == nil {
			defer unix.Close(fd)
			return peekAt(fd)
		}
		path, isDescriptor = procPath(pid, "fd/"+strconv.Itoa(number)), true
	case strings.HasPrefix(path, "/"):
		path = procPath(pid, "root"+path)
	default:
		path = procPath(pid, "cwd/"+path)
	}
	var status unix.Stat_t
	_ = unix.Stat(path, &status)
	// Opening a named pipe would let its writer go on.
	if kind := status.Mode & unix.S_IFMT; kind != unix.S_IFREG && (kind != unix.S_IFIFO || !isDescriptor) {
		return command.Contents{Cut: kind == unix.S_IFIFO || kind == unix.S_IFSOCK}
	}
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return command.Contents{}
	}
	defer unix.Close(fd)
	return peekAt(fd)
}

func peekAt(fd int) command.Contents {
	var status unix.Stat_t
	_ = unix.Fstat(fd, &status)
	buffer := make([]byte, command.MostRead)
	size, whole := 0, true
	switch status.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		position, _ := unix.Seek(fd, 0, unix.SEEK_CUR)
		size, _ = unix.Pread(fd, buffer, position)
		whole = position+int64(size) >= status.Size
	case unix.S_IFIFO:
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, len(buffer))
		whole = awaitWriter(fd)
		size = copyOfPipe(fd, buffer)
	case unix.S_IFSOCK:
		whole = awaitWriter(fd)
		size, _, _ = unix.Recvfrom(fd, buffer, unix.MSG_PEEK|unix.MSG_DONTWAIT)
	default:
	}
	waiting, err := unix.IoctlGetInt(fd, unix.TIOCINQ)
	if status.Mode&unix.S_IFMT != unix.S_IFCHR && err == nil && waiting > max(size, 0) {
		whole = false
	}
	return command.Contents{Text: string(buffer[:max(size, 0)]), Cut: !whole}
}

func awaitWriter(fd int) (finished bool) {
	for start := time.Now(); time.Since(start) < writersTime; {
		if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, int(bulkTime.Milliseconds())); ready > 0 {
			return true
		}
		if waiting, _ := unix.IoctlGetInt(fd, unix.TIOCINQ); waiting >= bulk && time.Since(start) >= bulkTime {
			break
		}
	}
	return false
}

func copyOfPipe(fd int, buffer []byte) int {
	var ends [2]int
	if unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return 0
	}
	defer unix.Close(ends[0])
	defer unix.Close(ends[1])
	_, _ = unix.FcntlInt(uintptr(ends[1]), unix.F_SETPIPE_SZ, len(buffer))
	_, _ = unix.Tee(fd, ends[1], len(buffer), unix.SPLICE_F_NONBLOCK)
	size, _ := unix.Read(ends[0], buffer)
	return size
}

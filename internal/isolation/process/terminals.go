package process

import (
	"maps"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// terminals are the sandbox's own among the host's in /dev/pts.
type terminals struct {
	// mutex guards held, which maps a path to a descriptor of it. When a terminal is closed and its
	// number given out again, that descriptor does not lead to the new one.
	mutex sync.Mutex
	held  map[string]int
}

// mostTerminals leaves some of the machine's for others.
const mostTerminals = 256

func (t *terminals) adopt(master int) error {
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err != nil {
		return err
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	maps.DeleteFunc(t.held, func(_ string, fd int) bool {
		var status unix.Stat_t
		closed := unix.Fstat(fd, &status) != nil || status.Nlink == 0
		if closed {
			unix.Close(fd)
		}
		return closed
	})
	if len(t.held) >= mostTerminals {
		return unix.ENOSPC
	}
	path := "/dev/pts/" + strconv.Itoa(int(number))
	fd, err := unix.Open(path, pathOnly, 0)
	if err != nil {
		return err
	}
	if t.held == nil {
		t.held = map[string]int{}
	}
	t.held[path] = fd
	return nil
}

func (t *terminals) make(flags int) (int, error) {
	master, err := unix.Open("/dev/ptmx", flags, 0)
	if err != nil {
		return -1, err
	}
	if err := t.adopt(master); err != nil {
		unix.Close(master)
		return -1, err
	}
	return master, nil
}

func (t *terminals) open(path string, flags int) (int, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	fd, own := t.held[path]
	if !own {
		return -1, errNone
	}
	return unix.Open(files.ByDescriptor(fd), flags, 0)
}

package guest

import (
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
)

// process is a command that has started.
type process struct {
	pid   int
	stdio *stdio
	exit  <-chan unix.WaitStatus
	// family is the command's own cgroup namespace. Every descendant is in it, also one
	// that left the session or was orphaned.
	family *os.File

	// mutex guards exited, and keeps the exit from being reported in the middle of a kill.
	mutex  sync.Mutex
	exited bool
}

func (p *process) control(control channel.Control) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	switch {
	case p.exited:
	case control.Kill:
		p.killFamily()
	case control.Resize != nil:
		p.stdio.resize(control.Resize)
	default:
		_ = unix.Kill(-p.pid, control.Signal)
	}
}

func (p *process) killFamily() {
	_ = unix.Kill(-p.pid, unix.SIGKILL)
	family, err := p.family.Stat()
	if err != nil {
		return
	}
	// Members may fork while we go through the list, so go on until a round finds nobody new.
	killed := map[int]bool{}
	for found := true; found; {
		found = false
		entries, _ := os.ReadDir("/proc")
		for _, entry := range entries {
			pid, err := strconv.Atoi(entry.Name())
			if err != nil || killed[pid] {
				continue
			}
			if namespace, err := os.Stat(filepath.Join("/proc", entry.Name(), "ns/cgroup")); err == nil && os.SameFile(family, namespace) {
				_ = unix.Kill(pid, unix.SIGKILL)
				killed[pid], found = true, true
			}
		}
	}
}

func (p *process) wait() channel.Exited {
	status := <-p.exit
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.exited = true
	if status.Signaled() {
		return channel.Exited{Status: 128 + int(status.Signal()), Signal: status.Signal()}
	}
	return channel.Exited{Status: status.ExitStatus()}
}

func (p *process) release() {
	_ = p.family.Close()
	_ = p.stdio.terminal.Close()
}

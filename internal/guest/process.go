package guest

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
)

// process is a command that has started.
type process struct {
	pid    int
	stdio  *stdio
	exit   <-chan unix.WaitStatus
	family family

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
		_ = unix.Kill(-p.pid, unix.SIGKILL)
		p.family.kill()
	case control.Resize != nil:
		p.stdio.resize(control.Resize)
	default:
		_ = unix.Kill(-p.pid, control.Signal)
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
	_ = p.family.namespace.Close()
	p.stdio.release()
}

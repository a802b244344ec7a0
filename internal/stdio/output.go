package stdio

import (
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/screen"
)

// mostHeld is how much of a stream is kept during a prompt, before its writers must wait.
const mostHeld = 1 << 20

// curtain holds output back during a prompt.
type curtain struct {
	// raised is nil while output flows. Otherwise it is closed when output may flow again.
	raised atomic.Pointer[chan struct{}]
}

func (c *curtain) lower() (raise func()) {
	raised := make(chan struct{})
	c.raised.Store(&raised)
	return func() {
		c.raised.Store(nil)
		close(raised)
	}
}

// output copies with one fixed buffer, so a slow reader slows the command down.
type output struct {
	from io.ReadWriteCloser
	to   *os.File
	// curtain is nil if this output never waits.
	curtain *curtain
	done    chan struct{}
	// resized is news for the filter.
	resized atomic.Bool

	// mutex guards the rest, and is held during a write.
	mutex sync.Mutex
	// filter is nil unless to is a terminal.
	filter *screen.Filter
	held   []byte
	err    error
}

func (o *output) Write(data []byte) (int, error) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	for raised := o.flush(); raised != nil; raised = o.flush() {
		if len(o.held) < mostHeld {
			if len(o.held) == 0 {
				go o.flushLater()
			}
			o.held = append(o.held, data...)
			return len(data), nil
		}
		o.await(raised)
	}
	o.deliver(data)
	return len(data), o.err
}

// flush delivers what is held, or else gives what to wait for. The mutex must be held.
func (o *output) flush() (raised *chan struct{}) {
	if o.curtain == nil {
		return nil
	}
	if raised = o.curtain.raised.Load(); raised == nil && o.held != nil {
		o.deliver(o.held)
		o.held = nil
	}
	return raised
}

func (o *output) flushLater() {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	for raised := o.flush(); raised != nil; raised = o.flush() {
		o.await(raised)
	}
}

func (o *output) await(raised *chan struct{}) {
	o.mutex.Unlock()
	defer o.mutex.Lock()
	<-*raised
}

func (o *output) deliver(data []byte) {
	if o.filter != nil {
		data = o.currentFilter().Pass(data)
	}
	if o.err == nil && len(data) > 0 {
		_, o.err = o.to.Write(data)
	}
}

// currentFilter needs the mutex.
func (o *output) currentFilter() *screen.Filter {
	if o.resized.Swap(false) {
		o.filter.Resized()
	}
	return o.filter
}

func (o *output) pump(from io.ReadWriteCloser) *output {
	o.from, o.done = from, make(chan struct{})
	go func() {
		defer close(o.done)
		if !errors.Is(channel.CopyOutput(o, from), os.ErrDeadlineExceeded) {
			_ = from.Close()
		}
	}()
	return o
}

// drain gives the reason why output was lost. A reader that has had enough is no error.
func (o *output) drain() error {
	interrupt(o.from)
	<-o.done
	o.flushLater()
	if errors.Is(o.err, unix.EPIPE) {
		return nil
	}
	return o.err
}

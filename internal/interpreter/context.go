package interpreter

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/job"
	"github.com/paddock-sandbox/paddock/internal/text"
)

const (
	// startPatience bounds a kernel's start, and interruptPatience its answer to an interrupt.
	startPatience     = time.Minute
	interruptPatience = 5 * time.Second
)

// StartError says that the sandbox lacks what a kernel needs.
type StartError struct{ Language, Said string }

func (e *StartError) Error() string {
	return fmt.Sprintf("the %s kernel did not start: %s; `paddock image interpreter` builds a template that has all that it needs", e.Language, e.Said)
}

// Context is a kernel's state. One run at a time has it.
type Context struct {
	ID       string `json:"id"`
	Language string `json:"language"`
	Dir      string `json:"cwd"`

	owner     *Interpreter
	language  language
	isDefault bool
	removed   atomic.Bool
	// lost says that the state has gone, and that no client has been told.
	lost   atomic.Bool
	kernel atomic.Pointer[kernel]
	turn   chan struct{}
}

type kernel struct {
	*job.Job
	// stopped is set when it has been killed on purpose.
	stopped atomic.Bool
	runs    int
	// lasting has what it has been told of the sandbox's variables.
	lasting map[string]string
	// dead is closed when its last output has been told.
	dead chan struct{}
	// ended gets a value when both streams have had their end.
	ended chan struct{}

	// mutex is held during a call of tell, which is nil between runs.
	mutex sync.Mutex
	tell  func(Event)
}

func (c *Context) take(ctx context.Context) error {
	select {
	case c.turn <- struct{}{}:
		err := ctx.Err()
		if err != nil {
			c.release()
		}
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Context) release() { <-c.turn }

// Warm starts the kernel, unless it runs.
func (c *Context) Warm(ctx context.Context) error {
	if err := c.take(ctx); err != nil {
		return err
	}
	defer c.release()
	_, err := c.running(ctx)
	return err
}

// Restart drops the state, and cuts a run short.
func (c *Context) Restart(ctx context.Context) error {
	c.end()
	c.lost.Store(false)
	return c.Warm(ctx)
}

func (c *Context) end() {
	if k := c.kernel.Swap(nil); k != nil {
		k.stopped.Store(true)
		k.Control(channel.Control{Kill: true})
	}
}

func (c *Context) running(ctx context.Context) (*kernel, error) {
	if k := c.kernel.Load(); k != nil && !k.Ended() {
		return k, nil
	} else if k != nil && k.runs > 0 {
		c.lost.Store(true)
	}
	k := &kernel{dead: make(chan struct{}), ended: make(chan struct{}, 1), lasting: c.owner.lasting()}
	spec := job.Spec{Args: append([]string{"/bin/sh", "-c", `exec "$@" 3<&0 </dev/null`, "kernel"}, c.language.args...), Dir: c.Dir, Input: true}
	for name, value := range k.lasting {
		spec.Env = append(spec.Env, name+"="+value)
	}
	started, feed, err := job.Start(c.owner.box, spec)
	if err != nil {
		return nil, err
	}
	const mostSaid = 2000
	var said string
	k.Job, k.tell = started, func(e Event) { said = text.Clip(said+e.Text, mostSaid) }
	mark := "\x1e" + rand.Text()
	go k.listen(feed, mark)
	// Stored first, so that a Remove from now on ends it.
	if c.kernel.Store(k); c.removed.Load() {
		c.end()
		return nil, ErrNoContext
	}
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	_ = k.Send(ctx, c.language.greeting(mark))
	select {
	case <-k.ended:
		k.setTell(nil)
		return k, nil
	case <-k.dead:
		k.setTell(nil)
		lines := strings.Split(strings.TrimSpace(said), "\n")
		return nil, errors.Join(k.Err, &StartError{c.Language, lines[len(lines)-1]})
	case <-ctx.Done():
		c.end()
		return nil, ctx.Err()
	}
}

func (k *kernel) setTell(tell func(Event)) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.tell = tell
}

func (k *kernel) listen(feed *job.Feed, mark string) {
	defer close(k.dead)
	streams := map[job.Source]*stream{job.Stdout: {name: "stdout", mark: []byte(mark)}, job.Stderr: {name: "stderr", mark: []byte(mark)}}
	ends := map[job.Source]bool{}
	_ = feed.Drain(context.Background(), func(output job.Output) {
		streams[output.Source].take(output.Data, func(e Event) {
			k.mutex.Lock()
			defer k.mutex.Unlock()
			if e.Type != endType {
				if k.tell != nil {
					k.tell(e)
				}
			} else if ends[output.Source] = true; len(ends) == len(streams) {
				clear(ends)
				select {
				case k.ended <- struct{}{}:
				default:
				}
			}
		})
	})
}

// Run runs code with some further variables. If ctx ends, the code is interrupted and the state stays; a kernel that
// does not answer that is ended. A failure of the code is an event, and not an error.
func (c *Context) Run(ctx context.Context, code string, env map[string]string, tell func(Event)) error {
	if err := c.take(ctx); err != nil {
		return err
	}
	release := c.release
	defer func() { release() }()
	k, err := c.running(ctx)
	if err != nil {
		return err
	}
	r := request{Code: code, Env: env, Lasting: map[string]string{}}
	lasting := c.owner.lasting()
	for name, value := range lasting {
		if old, told := k.lasting[name]; !told || old != value {
			r.Lasting[name] = value
		}
	}
	k.lasting, k.runs = lasting, k.runs+1
	tell(Event{Type: "number_of_executions", Count: k.runs})
	if c.lost.Swap(false) {
		tell(Event{Type: "stderr", Text: "paddock: the last kernel has died or did not answer an interrupt; this one is new, and has none of its state\n", Timestamp: time.Now().UTC()})
	}
	k.setTell(tell)
	defer k.setTell(nil)
	if err := k.Send(ctx, c.language.encode(r)); ctx.Err() != nil && err != nil {
		// It may have half a request.
		c.lost.Store(true)
		c.end()
		return err
	}
	select {
	case <-k.ended:
		return nil
	case <-k.dead:
		if c.kernel.CompareAndSwap(k, nil); k.Err == nil {
			tell(k.obituary())
		}
		return k.Err
	case <-ctx.Done():
		// The client does not wait for that, and the next run does.
		release = func() { go c.interrupt(k) }
		return ctx.Err()
	}
}

func (k *kernel) obituary() Event {
	if k.stopped.Load() {
		return failure("ContextRestarted", "the context was restarted or removed while this code ran")
	}
	why := fmt.Sprint("with status ", k.Exited.Status)
	if k.Exited.Signal == unix.SIGKILL {
		why = "by SIGKILL, as at the memory limit"
	}
	return failure("KernelDied", "the kernel ended "+why+"; its state is lost, and the next run starts a new one")
}

// interrupt ends the turn of a run.
func (c *Context) interrupt(k *kernel) {
	defer c.release()
	// Again and again, since the code may not have begun.
	for waited := time.Duration(0); waited < interruptPatience; {
		if !c.owner.Stopped.Load() {
			waited += time.Second
		}
		k.Control(channel.Control{Signal: unix.SIGINT})
		select {
		case <-time.After(time.Second):
		case <-k.ended:
			return
		case <-k.dead:
			return
		}
	}
	if c.kernel.Load() == k {
		c.lost.Store(true)
		c.end()
	}
}

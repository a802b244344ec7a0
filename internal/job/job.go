// Package job runs commands for clients that come and go. Any number of them can follow a command's output.
package job

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/errand"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// linger is how long output is still taken from what a command has left behind.
const linger = time.Second

// ErrNoInput is for a command whose input is closed, or was never open.
var ErrNoInput = errors.New("the command's input is not open")

// Spec describes a command.
type Spec struct {
	Args, Env []string
	Dir       string
	// Input keeps its standard input open. A Terminal takes the place of all three streams.
	Input    bool
	Terminal *unix.Winsize
}

// Source is where some output came from.
type Source int

// The sources.
const (
	Stdout Source = iota
	Stderr
	Terminal
)

// Output is a piece of output. Followers share Data.
type Output struct {
	Source Source
	Data   []byte
}

// Job is a command that has started.
type Job struct {
	PID int
	// Done is closed after the last output. Exited and Err are then set; Err says that the sandbox ended first.
	Done   chan struct{}
	Exited channel.Exited
	Err    error

	process *channel.Process
	input   io.WriteCloser
	// writing is held during a Write, since its deadline is the file's.
	writing chan struct{}

	// mutex guards feeds.
	mutex sync.Mutex
	feeds []*Feed
}

// Feed is one follower's share of the output. While it is open and not read, the command waits.
type Feed struct {
	Output chan Output
	closed chan struct{}
	job    *Job
}

// Start runs a command, and gives a feed that has its output from the first byte.
func Start(box errand.Runner, spec Spec) (*Job, *Feed, error) {
	command := channel.Command{Args: text.Convert[text.Raw](spec.Args), Env: text.Convert[text.Raw](spec.Env), Dir: text.Raw(spec.Dir), Lasting: true}
	sources := []Source{Stdout, Stderr}
	switch command.Stdio = [3]channel.Wire{channel.ToNothing, channel.ToPipe, channel.ToPipe}; {
	case spec.Terminal != nil:
		command.Stdio, sources = [3]channel.Wire{channel.ToTerminal, channel.ToTerminal, channel.ToTerminal}, []Source{Terminal}
		command.Terminal = &channel.Terminal{Size: *spec.Terminal, Modes: usualModes()}
	case spec.Input:
		command.Stdio[0] = channel.ToPipe
	}
	process, err := box.Start(command)
	if err != nil {
		return nil, nil, err
	}
	j := &Job{PID: process.PID, Done: make(chan struct{}), process: process, writing: make(chan struct{}, 1)}
	if spec.Input || spec.Terminal != nil {
		j.input = process.Streams[0]
	}
	feed, outputs := j.Follow(), process.Streams[len(process.Streams)-len(sources):]
	var pumps sync.WaitGroup
	for i, stream := range outputs {
		pumps.Go(func() {
			_ = channel.CopyOutput(broadcast{j, sources[i]}, stream)
			// What the command has left behind would die of a closed pipe.
			setReadDeadline(stream, time.Time{})
			go func() {
				_, _ = io.Copy(io.Discard, stream)
				_ = stream.Close()
			}()
		})
	}
	go func() {
		j.Exited, j.Err = box.Wait(process)
		if spec.Terminal == nil {
			j.CloseInput()
		}
		for _, stream := range outputs {
			setReadDeadline(stream, time.Now().Add(linger))
		}
		pumps.Wait()
		close(j.Done)
	}()
	return j, feed, nil
}

func setReadDeadline(stream any, deadline time.Time) {
	_ = stream.(interface{ SetReadDeadline(time.Time) error }).SetReadDeadline(deadline)
}

// usualModes are those of a new terminal.
func usualModes() unix.Termios {
	modes := unix.Termios{
		Iflag: unix.ICRNL | unix.IXON | unix.IUTF8, Oflag: unix.OPOST | unix.ONLCR, Cflag: unix.B38400 | unix.CS8 | unix.CREAD,
		Lflag: unix.ISIG | unix.ICANON | unix.ECHO | unix.ECHOE | unix.ECHOK | unix.ECHOCTL | unix.ECHOKE | unix.IEXTEN,
	}
	for index, key := range map[int]byte{
		unix.VINTR: 'C', unix.VQUIT: '\\', unix.VERASE: '?', unix.VKILL: 'U', unix.VEOF: 'D', unix.VSTART: 'Q', unix.VSTOP: 'S',
		unix.VSUSP: 'Z', unix.VREPRINT: 'R', unix.VWERASE: 'W', unix.VLNEXT: 'V',
	} {
		modes.Cc[index] = key ^ 0x40
	}
	modes.Cc[unix.VMIN] = 1
	return modes
}

type broadcast struct {
	*Job
	source Source
}

func (b broadcast) Write(data []byte) (int, error) {
	b.mutex.Lock()
	feeds := slices.Clone(b.feeds)
	b.mutex.Unlock()
	output := Output{b.source, slices.Clone(data)}
	for _, feed := range feeds {
		select {
		case feed.Output <- output:
		case <-feed.closed:
		}
	}
	return len(data), nil
}

// Follow gives the output from now on. Output that nobody follows is dropped.
func (j *Job) Follow() *Feed {
	feed := &Feed{Output: make(chan Output), closed: make(chan struct{}), job: j}
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.feeds = append(j.feeds, feed)
	return feed
}

// Close ends the following, and not the command.
func (f *Feed) Close() {
	f.job.mutex.Lock()
	defer f.job.mutex.Unlock()
	if i := slices.Index(f.job.feeds, f); i >= 0 {
		f.job.feeds = slices.Delete(f.job.feeds, i, i+1)
		close(f.closed)
	}
}

// Send writes to the command's input, and waits while that is full.
func (j *Job) Send(ctx context.Context, data []byte) error {
	if j.input == nil {
		return ErrNoInput
	}
	select {
	case j.writing <- struct{}{}:
		defer func() { <-j.writing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	timed, cut := j.input.(interface{ SetWriteDeadline(time.Time) error }), make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = timed.SetWriteDeadline(time.Unix(1, 0))
		close(cut)
	})
	_, err := j.input.Write(data)
	if !stop() {
		<-cut
		_ = timed.SetWriteDeadline(time.Time{})
		return ctx.Err()
	}
	if err != nil {
		return ErrNoInput
	}
	return nil
}

// CloseInput is not for a terminal.
func (j *Job) CloseInput() {
	if j.input != nil {
		_ = j.input.Close()
	}
}

// Control sends a signal, a new size or a kill.
func (j *Job) Control(control channel.Control) { j.process.Control(control) }

// Ended reports whether Done is closed.
func (j *Job) Ended() bool {
	select {
	case <-j.Done:
		return true
	default:
		return false
	}
}

// Drain hands on all output until the command ends, and closes the feed. If ctx ends first, it kills the command and all that it started.
func (f *Feed) Drain(ctx context.Context, take func(Output)) error {
	defer f.Close()
	defer context.AfterFunc(ctx, func() { f.job.Control(channel.Control{Kill: true}) })()
	for {
		select {
		case output := <-f.Output:
			take(output)
		case <-f.job.Done:
			return errors.Join(context.Cause(ctx), f.job.Err)
		}
	}
}

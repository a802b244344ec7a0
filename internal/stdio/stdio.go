// Package stdio connects a command in a sandbox to this process's standard streams.
//
// The command never gets the host's descriptors: pipes and a terminal of the guest's own
// stand in for them, and a Relay copies between the two. What goes to a terminal is filtered.
//
// Lock order: turn, floor, an output's mutex.
package stdio

import (
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/screen"
)

// Relay carries one command's input and output.
type Relay struct {
	wires    [3]channel.Wire
	terminal *terminal

	outputs []*output
	inputs  sync.WaitGroup
	// stop is closed to end the input pump; it polls stopped.
	stop, stopped *os.File
	streams       []io.ReadWriteCloser

	curtain curtain
	// turn is held for the whole of a question.
	turn chan struct{}
	// floor guards the terminal's modes, its keyboard and finished.
	floor    floor
	finished bool
}

// New looks at what the standard streams are.
func New() *Relay {
	r := &Relay{terminal: findTerminal(), turn: make(chan struct{}, 1), floor: newFloor()}
	var infos [3]os.FileInfo
	null, _ := os.Stat(os.DevNull)
	for i, file := range []*os.File{os.Stdin, os.Stdout, os.Stderr} {
		var err error
		infos[i], err = file.Stat()
		switch {
		case err != nil || infos[i].IsDir() || os.SameFile(infos[i], null):
		case r.terminal != nil && r.terminal.is(infos[i]):
			// A job in the background has no input; reading would stop it.
			if i != 0 || r.terminal.keyboard != nil {
				r.wires[i] = channel.ToTerminal
			}
		case i == 2 && r.wires[1] == channel.ToPipe && os.SameFile(infos[1], infos[2]):
			// One pipe keeps the two in order.
			r.wires[i] = channel.ToStdout
		default:
			r.wires[i] = channel.ToPipe
		}
	}
	if r.wires[0] != channel.ToTerminal && r.wires[1] != channel.ToTerminal && r.wires[2] != channel.ToTerminal {
		r.terminal = nil
	}
	if r.terminal != nil {
		r.terminal.output = &output{to: r.terminal.screen, filter: &screen.Filter{}, curtain: &r.curtain}
	}
	return r
}

// Describe fills in the streams that a command needs.
func (r *Relay) Describe(command *channel.Command) {
	command.Stdio = r.wires
	if r.terminal != nil {
		command.Terminal = r.terminal.describe()
	}
}

// Attach starts copying. Finish must follow.
func (r *Relay) Attach(process *channel.Process) {
	r.floor.take()
	defer r.floor.leave()
	r.streams = process.Streams
	streams := process.Streams
	for i, file := range []*os.File{os.Stdin, os.Stdout, os.Stderr} {
		if r.wires[i] != channel.ToPipe {
			continue
		}
		if i == 0 {
			r.pumpInput(file, streams[0])
		} else {
			r.outputs = append(r.outputs, r.outputTo(file).pump(streams[0]))
		}
		streams = streams[1:]
	}
	if r.terminal == nil {
		return
	}
	r.terminal.attach(process)
	r.outputs = append(r.outputs, r.terminal.output.pump(streams[0]))
	if r.terminal.keyboard != nil {
		r.terminal.typing.to, r.terminal.typing.process = streams[0], process
		r.terminal.startTyping()
	}
}

// outputTo is for a stream that is not the command's terminal.
func (r *Relay) outputTo(file *os.File) *output {
	o := &output{to: file}
	if IsTerminal(file) {
		o.filter = &screen.Filter{}
	}
	// What goes into a pipe may come out on the screen.
	if r.CanAsk() {
		if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
			o.curtain = &r.curtain
		}
	}
	return o
}

// Finish delivers the output that the command has left, and gives the terminal back as it was.
// abrupt says that the command had no chance to undo what it did to the screen.
// Without Attach, it only takes a prompt down.
func (r *Relay) Finish(abrupt bool) (lost error) {
	r.floor.take()
	r.finished = true
	if r.terminal != nil {
		r.terminal.stopTyping()
	}
	r.floor.leave()
	_ = r.stop.Close()
	for _, o := range r.outputs {
		if err := o.drain(); err != nil {
			lost = fmt.Errorf("some of the command's output was lost: %w", err)
		}
	}
	for _, stream := range r.streams {
		interrupt(stream)
	}
	r.inputs.Wait()
	channel.CloseAll(r.streams)
	_ = r.stopped.Close()
	if r.terminal != nil {
		r.terminal.detach(abrupt)
	}
	return lost
}

// WhileSuspended gives the terminal back during a call.
func (r *Relay) WhileSuspended(call func()) {
	r.floor.take()
	defer r.floor.leave()
	if r.terminal != nil {
		r.terminal.restore()
		if !r.finished {
			defer r.terminal.makeRaw()
		}
	}
	call()
}

// Package stdio connects a command in a sandbox to this process's standard streams.
//
// The command never gets the host's descriptors: pipes and a terminal of the guest's own
// stand in for them, and a Relay copies between the two.
package stdio

import (
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/channel"
)

// Relay carries one command's input and output.
type Relay struct {
	wires    [3]channel.Wire
	terminal *terminal

	outputs []*output
	inputs  sync.WaitGroup
	// stop is closed to end the input pumps; they poll stopped.
	stop, stopped *os.File
	streams       []io.ReadWriteCloser
}

// New looks at what the standard streams are.
func New() *Relay {
	r := &Relay{terminal: findTerminal()}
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
	r.streams = process.Streams
	streams := process.Streams
	for i, file := range []*os.File{os.Stdin, os.Stdout, os.Stderr} {
		if r.wires[i] != channel.ToPipe {
			continue
		}
		if i == 0 {
			r.pumpInput(file, streams[0], false)
		} else {
			r.outputs = append(r.outputs, pumpOutput(file, streams[0]))
		}
		streams = streams[1:]
	}
	if r.terminal == nil {
		return
	}
	r.terminal.attach(process)
	r.outputs = append(r.outputs, pumpOutput(r.terminal.screen, streams[0]))
	if r.terminal.keyboard != nil {
		r.pumpInput(r.terminal.keyboard, streams[0], true)
	}
}

// Finish delivers the output that the command has left, and gives the terminal back as it was.
// abrupt says that the command had no chance to undo what it did to the screen.
func (r *Relay) Finish(abrupt bool) (lost error) {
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
	if r.terminal != nil {
		r.terminal.restore()
		defer r.terminal.makeRaw()
	}
	call()
}

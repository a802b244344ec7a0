package channel

import (
	"fmt"
	"io"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/text"
)

// One conversation runs one command:
//
//	host                          guest
//	Request{Command}     ---->
//	                     <----    Started, with the command's streams
//	Control, any number  ---->
//	                     <----    Exited
//
// A host that hangs up early has the command killed.

// Request opens a conversation. Exactly one field is set.
type Request struct {
	Command *Command `json:",omitempty"`
	Listen  []uint16 `json:",omitempty"`
	Dial    uint16   `json:",omitempty"`
	// Client is the port of a connection's near end. The answer is the Lineage of the process that has it.
	Client uint16 `json:",omitempty"`
	// Stop is for a supervisor only: it ends the sandbox.
	Stop bool `json:",omitempty"`
}

// Command is a program to run.
type Command struct {
	Args []text.Raw
	Env  []text.Raw
	Dir  text.Raw
	// Stdio says what standard input, output and error are connected to.
	Stdio [3]Wire
	// Terminal is needed if any of Stdio is ToTerminal.
	Terminal *Terminal `json:",omitempty"`
	// Lasting says that what it leaves behind may go on writing to its output pipes, also when nobody listens any more.
	Lasting bool `json:",omitempty"`
}

// Wire is what a standard stream is connected to.
type Wire int

// The wires. Each ToPipe adds a stream to Started, in order; the terminal comes last.
const (
	ToNothing Wire = iota
	ToPipe
	ToTerminal
	ToStdout
)

// Terminal describes the terminal that the guest makes for a command.
type Terminal struct {
	Size  unix.Winsize
	Modes unix.Termios
}

// Started answers a Command. If Failure is set, nothing runs.
type Started struct {
	Failure *Failure `json:",omitempty"`
	// PID is as the guest counts.
	PID int `json:",omitempty"`
}

// The exit statuses of a command that did not start.
const (
	StatusSetupFailed = 125
	StatusCannotRun   = 126
	StatusNotFound    = 127
)

// Failure is why a command did not start.
type Failure struct {
	Status int
	Reason text.Raw
}

func (f *Failure) Error() string { return string(f.Reason) }

// Control steers a running command. Exactly one field is set.
type Control struct {
	// Signal goes to the command's process group.
	Signal syscall.Signal `json:",omitempty"`
	Resize *unix.Winsize  `json:",omitempty"`
	// Kill ends the command and all that it started.
	Kill bool `json:",omitempty"`
}

// Exited gives the command's status, or 128 plus the signal that ended it.
type Exited struct {
	Status int
	Signal syscall.Signal `json:",omitempty"`
}

// Process is the host's view of a running command.
type Process struct {
	// Streams are the host's ends, in the order that Wire describes. The caller closes them.
	Streams      []io.ReadWriteCloser
	PID          int
	conversation Conversation
}

// Start runs a command, and takes over the conversation. If it cannot run, the error is a *Failure.
func Start(conversation Conversation, command Command) (_ *Process, err error) {
	defer func() {
		if err != nil {
			_ = conversation.Close()
		}
	}()
	if err := conversation.Send(Request{Command: &command}); err != nil {
		return nil, err
	}
	var started Started
	streams, err := conversation.Receive(&started)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the sandbox did not answer: %w", err)
	case started.Failure != nil:
		CloseAll(streams)
		started.Failure.Status = min(max(started.Failure.Status, StatusSetupFailed), StatusNotFound)
		return nil, started.Failure
	case len(streams) != command.streamCount():
		CloseAll(streams)
		return nil, fmt.Errorf("the sandbox sent %d streams for a command with %d", len(streams), command.streamCount())
	}
	return &Process{Streams: streams, PID: started.PID, conversation: conversation}, nil
}

func (c Command) streamCount() int {
	count := 0
	for _, wire := range c.Stdio {
		if wire == ToPipe {
			count++
		}
	}
	if c.Terminal != nil {
		count++
	}
	return count
}

// Control sends a signal, a new size or a kill. A command that has ended ignores it.
func (p *Process) Control(control Control) { _ = p.conversation.Send(control) }

// Wait returns when the command has exited, or with an error when the sandbox has gone.
// Its output must be read meanwhile, and is all in the streams afterwards.
func (p *Process) Wait() (Exited, error) {
	defer p.conversation.Close()
	var exited Exited
	err := Take(p.conversation, &exited)
	if carried, ok := p.conversation.(*muxConversation); ok && err == nil {
		carried.awaitOutput()
	}
	if err == nil && (exited.Status < 0 || exited.Status > 255) {
		err = fmt.Errorf("the sandbox reported the exit status %d", exited.Status)
	}
	return exited, err
}

// Steer hands each Control of a conversation to apply, and a Kill when the other side hangs up.
func Steer(conversation Conversation, apply func(Control)) {
	for {
		var control Control
		if Take(conversation, &control) != nil {
			apply(Control{Kill: true})
			return
		}
		apply(control)
	}
}

package stdio

import (
	"context"
	"errors"
	"os"
	"time"
)

// Question is something that a person decides while a command runs.
type Question struct {
	Title   string
	Fields  []Field
	Choices []Choice
	// Deadline is only shown: the context of Ask ends the wait. It may be zero.
	Deadline time.Time
	// Mark is a phrase that the guest never learns, by which a person can tell a real prompt.
	Mark string
}

// Field is a fact about a question. Its value may come from the guest.
type Field struct{ Label, Value string }

// Choice is a possible answer. Its key is a lower-case letter. Ctrl-C and Escape pick the one that takes a note.
type Choice struct {
	Key       byte
	Label     string
	TakesNote bool
}

// Reply is what a person chose.
type Reply struct {
	Key  byte
	Note string
}

// ErrCannotAsk means that there is no keyboard to read, or no longer one.
var ErrCannotAsk = errors.New("there is no terminal to ask at")

// CanAsk reports whether there is a terminal whose keyboard we may read, and on which we can draw.
func (r *Relay) CanAsk() bool {
	return r.terminal != nil && r.terminal.keyboard != nil && os.Getenv("TERM") != "dumb"
}

// Ask puts a question to the person at the terminal. Questions take turns. It fails with the
// context's error or, from Finish on, with ErrCannotAsk; then nobody has answered here.
// The terminal is as it was when Ask returns, so a terminal that takes no output delays that.
func (r *Relay) Ask(ctx context.Context, q Question) (Reply, error) {
	if !r.CanAsk() {
		return Reply{}, ErrCannotAsk
	}
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return Reply{}, ctx.Err()
	}
	for ctx.Err() == nil {
		select {
		case r.floor.held <- struct{}{}:
		case <-ctx.Done():
			continue
		}
		switch {
		case r.finished || !IsTerminal(r.terminal.keyboard):
			r.floor.leave()
			return Reply{}, ErrCannotAsk
		case !InForeground(r.terminal.keyboard):
			r.floor.leave()
			time.Sleep(100 * time.Millisecond)
			continue
		}
		reply, err := r.prompt(ctx, q)
		if !errors.Is(err, errFloorWanted) {
			r.floor.leave()
			return reply, err
		}
		r.floor.handed <- struct{}{}
	}
	return Reply{}, ctx.Err()
}

var errFloorWanted = errors.New("the terminal is needed for something else")

// floor is a lock that a prompt gives up on request, to show itself again afterwards.
type floor struct{ held, wanted, handed chan struct{} }

func newFloor() floor {
	return floor{held: make(chan struct{}, 1), wanted: make(chan struct{}), handed: make(chan struct{})}
}

func (f floor) take() {
	select {
	case f.held <- struct{}{}:
	case f.wanted <- struct{}{}:
		<-f.handed
	}
}

func (f floor) leave() { <-f.held }

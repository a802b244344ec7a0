package guest

import (
	"slices"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/command"
)

// rulings tells the supervisor of each exec, and gets its ruling on those that rules may name.
type rulings struct {
	channel.Gate
	link  channel.Channel
	turns chan struct{}

	// mutex guards idle. The last conversation in is the first out, so that most execs are told in order.
	mutex sync.Mutex
	idle  []channel.Conversation
}

func newRulings(link channel.Channel, gate channel.Gate) *rulings {
	return &rulings{Gate: gate, link: link, turns: make(chan struct{}, channel.MostRulings)}
}

// takeTurn bounds the threads that execs keep busy.
func (r *rulings) takeTurn() (done func()) {
	r.turns <- struct{}{}
	return func() { <-r.turns }
}

func (r *rulings) open() (channel.Conversation, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if len(r.idle) == 0 {
		return channel.OpenFor(r.link, channel.ForExecs)
	}
	conversation := r.idle[len(r.idle)-1]
	r.idle = r.idle[:len(r.idle)-1]
	return conversation, nil
}

func (r *rulings) keep(conversation channel.Conversation) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.idle = append(r.idle, conversation)
}

func (r *rulings) tell(exec channel.Exec) {
	if conversation, err := r.open(); err == nil {
		_ = conversation.Send(exec)
		r.keep(conversation)
	}
}

func failedRuling(err error) channel.Ruling {
	return channel.Ruling{Message: "paddock: the command gate failed: " + err.Error() + "\n"}
}

// obtain denies an exec of which the supervisor cannot be told.
func (r *rulings) obtain(exec channel.Exec) channel.Ruling {
	exec.Waits = exec.Unread || slices.Contains(r.Watched, "*") ||
		slices.ContainsFunc(command.Names(exec.Command(nil)), func(name string) bool { return slices.Contains(r.Watched, name) })
	conversation, err := r.open()
	if err != nil {
		return failedRuling(err)
	}
	ruling := channel.Ruling{Allow: true}
	for err = conversation.Send(exec); err == nil && exec.Waits; err = conversation.Send(peek(exec.PID, ruling.Read)) {
		ruling = channel.Ruling{}
		channel.Expect(conversation)
		if err = channel.Take(conversation, &ruling); err != nil || ruling.Read == "" {
			break
		}
	}
	switch {
	case err != nil:
		_ = conversation.Close()
		return failedRuling(err)
	case ruling.Held:
		return hold(conversation, exec.PID)
	}
	r.keep(conversation)
	return ruling
}

// hold waits for a person. A process that is stopped takes no signals, so we look out for them.
func hold(conversation channel.Conversation, pid int) channel.Ruling {
	defer conversation.Close()
	answered := make(chan channel.Ruling, 1)
	go func() {
		var ruling channel.Ruling
		if conversation.Send(lineageOf(pid)) != nil || channel.Take(conversation, &ruling) != nil {
			ruling = channel.Ruling{}
		}
		answered <- ruling
	}()
	for looks := time.Tick(100 * time.Millisecond); !isEnding(pid); {
		select {
		case ruling := <-answered:
			return ruling
		case <-looks:
		}
	}
	return channel.Ruling{}
}

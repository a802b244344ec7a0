package audit

import (
	"time"

	"golang.org/x/time/rate"
)

// The bounds of one class of events.
const (
	burst     = 200_000
	perSecond = 10_000

	execBytes    = 512 << 20
	changeBytes  = 256 << 20
	refusalBytes = 32 << 20
	otherBytes   = 64 << 20
)

// The reasons for a loss, apart from an error of the disk.
const (
	tooFast = "they came too fast"
	tooMany = "their part of the record is full"
)

// class is the events that share a budget, so that a flood of one class costs no other a line.
type class struct {
	kind   Kind
	denied bool
}

type budget struct {
	class
	// pace is nil for what no guest can hurry.
	pace *rate.Limiter
	room int64
	// lost counts the events that no Loss tells of yet.
	lost int64
	why  string
}

func classOf(e *Event) class {
	return class{e.Kind, e.Verdict == Denied || e.Kind == Answer && e.Answer == "no"}
}

func newBudget(c class) *budget {
	b := &budget{class: c, room: otherBytes}
	switch c.kind {
	case Start, Controls, Limit, Flag, Loss, Recovery, End:
		// These are few by their nature.
		b.room = 1 << 62
		return b
	case Change:
		b.room = changeBytes
		return b
	case Exec:
		b.room = execBytes
	default:
	}
	if b.pace = rate.NewLimiter(perSecond, burst); c.denied {
		b.room = refusalBytes
	}
	return b
}

// refusal gives the reason why the next event has no place, if it has none.
func (b *budget) refusal(now time.Time) string {
	switch {
	case b.room <= 0:
		return tooMany
	case b.pace != nil && !b.pace.AllowN(now, 1):
		return tooFast
	}
	return ""
}

func (b *budget) loss() Event {
	e := Event{Kind: Loss, Name: string(b.kind), Count: b.lost, Reason: b.why}
	if b.denied {
		e.Verdict = Denied
	}
	return e
}

package docker

import (
	"time"

	"github.com/paddock-sandbox/paddock/internal/limits"
)

// deadline begins anew at each pause and resume, as the time does that a server gives a sandbox.
type deadline struct {
	limits.Meter
	timer    *time.Timer
	patience time.Duration
}

func withDeadline(meter limits.Meter, patience time.Duration, expire func()) limits.Meter {
	return deadline{meter, time.AfterFunc(patience, expire), patience}
}

func (d deadline) Pause()  { d.timer.Reset(d.patience); d.Meter.Pause() }
func (d deadline) Resume() { d.timer.Reset(d.patience); d.Meter.Resume() }

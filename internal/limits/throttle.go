package limits

import (
	"time"

	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// throttle holds rates that the kernel does not, by pausing the sandbox while it is in debt.
type throttle struct {
	meter             Meter
	cpu, io           budget
	last, liftedUntil time.Time
	paused, frozen    bool
}

// budget earns rate units a second. A zero rate is no limit.
type budget struct {
	rate, credit float64
	spent        int64
}

func newThrottle(limits policy.Limits, meter Meter) *throttle {
	t := &throttle{meter: meter, last: time.Now()}
	if !meter.Enforces(control.CPUs) {
		t.cpu.rate = float64(limits.MilliCPUs) * float64(time.Millisecond)
	}
	if !meter.Enforces(control.DiskIO) {
		t.io.rate = float64(limits.DiskIO)
	}
	return t
}

func (t *throttle) adjust(usage Usage) {
	elapsed := time.Since(t.last)
	t.last = t.last.Add(elapsed)
	cpuDebt, ioDebt := t.cpu.inDebt(elapsed, int64(usage.CPUTime)), t.io.inDebt(elapsed, usage.DiskIO)
	held := (cpuDebt || ioDebt) && t.last.After(t.liftedUntil) || t.frozen
	if held {
		// Again at every look: a process may have been born, or woken, since the last.
		t.meter.Pause()
	} else if t.paused {
		t.meter.Resume()
	}
	t.paused = held
}

func (b *budget) inDebt(elapsed time.Duration, total int64) bool {
	// Idle time buys only a short burst.
	const mostSaved = 2 * Interval
	b.credit = min(b.credit+b.rate*elapsed.Seconds()-float64(max(total-b.spent, 0)), b.rate*mostSaved.Seconds())
	b.spent = max(b.spent, total)
	return b.rate != 0 && b.credit < 0
}

package limits

import "time"

// thrashing notices commands that have filled their memory, and read their own code again and again. The kernel kills
// only when it can drop no page at all, so this may go on for good.
type thrashing struct {
	// stalled is the total at the start of the period.
	stalled time.Duration
	began   time.Time
}

// hasLasted takes each look's Usage.StalledAtLimit. It says yes at the end of a period of which half was spent waiting.
func (t *thrashing) hasLasted(stalled time.Duration, now time.Time) bool {
	const period = 10 * time.Second
	atLimit, passed := stalled != 0 && t.stalled != 0, now.Sub(t.began)
	if atLimit && passed < period {
		return false
	}
	lasted := atLimit && stalled-t.stalled >= passed/2
	*t = thrashing{stalled, now}
	return lasted
}

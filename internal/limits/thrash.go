package limits

import "time"

// thrashing notices commands that have filled their memory, and read their own code again and again. The kernel kills
// only when it can drop no page at all, so this may go on for good.
type thrashing struct {
	faults        int64
	began, latest time.Time
}

// hasLasted takes each look's Usage.FaultsAtLimit. After a yes it starts anew.
func (t *thrashing) hasLasted(faults int64, now time.Time) bool {
	const longestGap, patience = time.Second, 3 * time.Second
	if faults == 0 || t.faults == 0 || now.Sub(t.latest) > longestGap {
		*t = thrashing{faults, now, now}
	} else if faults != t.faults {
		t.faults, t.latest = faults, now
	}
	lasted := t.latest.Sub(t.began) >= patience
	if lasted {
		*t = thrashing{}
	}
	return lasted
}

package limits

import (
	"testing"
	"time"
)

func TestOnlyLongStallsAtTheLimitAreThrashing(t *testing.T) {
	const earlier = time.Hour
	for name, c := range map[string]struct {
		stalledAt func(time.Duration) time.Duration
		looks     time.Duration
		strikes   int
	}{
		"all the time":           {func(at time.Duration) time.Duration { return earlier + at }, Interval, 3},
		"seen by few looks":      {func(at time.Duration) time.Duration { return earlier + at }, 5 * time.Second, 3},
		"a third of the time":    {func(at time.Duration) time.Duration { return earlier + at/3 }, Interval, 0},
		"at the limit, but idle": {func(time.Duration) time.Duration { return earlier }, Interval, 0},
		"with room now and then": {func(at time.Duration) time.Duration { return at * min(at%(9*time.Second), 1) }, Interval, 0},
	} {
		var watched thrashing
		start, strikes := time.Now(), 0
		for at := time.Duration(0); at <= 30*time.Second; at += c.looks {
			if watched.hasLasted(c.stalledAt(at), start.Add(at)) {
				strikes++
			}
		}
		if strikes != c.strikes {
			t.Errorf("%s: %d strikes in half a minute, want %d", name, strikes, c.strikes)
		}
	}
}

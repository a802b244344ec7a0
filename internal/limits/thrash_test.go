package limits

import (
	"testing"
	"time"
)

func TestOnlyUnbrokenFaultsAtTheLimitAreThrashing(t *testing.T) {
	for name, c := range map[string]struct {
		faultsAt func(look int64) int64
		strikes  int
	}{
		"at each look":                {func(look int64) int64 { return 1 + look }, 3},
		"twice a second":              {func(look int64) int64 { return 1 + look/10 }, 2},
		"at the limit, but idle":      {func(int64) int64 { return 7 }, 0},
		"now and then":                {func(look int64) int64 { return 1 + look/30 }, 0},
		"with room every two seconds": {func(look int64) int64 { return look * min(look%40, 1) }, 0},
	} {
		var watched thrashing
		start, strikes := time.Now(), 0
		for look := range int64(200) {
			if watched.hasLasted(c.faultsAt(look), start.Add(time.Duration(look)*Interval)) {
				strikes++
			}
		}
		if strikes != c.strikes {
			t.Errorf("%s: %d strikes in ten seconds, want %d", name, strikes, c.strikes)
		}
	}
}

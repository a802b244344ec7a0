package files

import (
	"time"

	"golang.org/x/sys/unix"
)

// AwaitClock returns when a file changed from now on is sure to have a later time than some moment that
// has passed. Files get their times from a clock that lags by up to a tick.
func AwaitClock(moment time.Time) {
	for range 100 {
		var now unix.Timespec
		if unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) != nil || now.Nano() > moment.UnixNano() {
			return
		}
		time.Sleep(250 * time.Microsecond)
	}
}

package spawn

import (
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// While a Go program is busy, its runtime's monitor thread wakes every 20 µs. During a start that
// is half of all context switches, so Paddock lets the kernel wake it late. Both are nanoseconds.
const (
	RelaxedSlack = 500_000
	UsualSlack   = 50_000
)

// TimerSlack sets how late the process's timers may fire.
func (p *Plan) TimerSlack(nanoseconds int) {
	p.Call("set the timer slack", unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, nanoseconds)
}

// RelaxMonitor gives this process's monitor RelaxedSlack. Only root may do that to another thread.
func RelaxMonitor() {
	const tries = 8
	// It is the first thread that the runtime starts.
	for self, next := unix.Getpid(), 1; next <= tries && unix.Geteuid() == 0; next++ {
		if unix.Tgkill(self, self+next, 0) == nil {
			_ = files.Set("/proc/"+strconv.Itoa(self+next)+"/timerslack_ns", strconv.Itoa(RelaxedSlack))
			return
		}
	}
}

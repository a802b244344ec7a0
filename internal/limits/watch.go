// Package limits watches what a sandbox uses. It notices when the kernel has enforced a
// limit, and holds the others itself, by pausing the sandbox or asking for its end.
package limits

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// Interval is the time between two looks at a sandbox.
const Interval = 50 * time.Millisecond

// Usage is what a sandbox uses. Read fills in only what the watcher has to hold.
type Usage struct {
	Memory, Tasks int64
	// CPUTime and DiskIO are totals since the start.
	CPUTime time.Duration
	DiskIO  int64
	// Disk is for a guest that writes to no folder of the host's.
	Disk int64
	// OutOfMemory and RefusedFork say that the kernel has enforced a limit.
	OutOfMemory, RefusedFork bool
	// StalledAtLimit is all the time that commands have waited for memory. It is 0 unless they have filled their limit now.
	StalledAtLimit time.Duration
}

// Meter is an isolation's means to measure and to pause its guest.
type Meter interface {
	// Enforces reports whether a limit holds without the watcher.
	Enforces(control.Name) bool
	Read() Usage
	// Gauge is Read with Memory and CPUTime, whoever holds those. It is for people to look at.
	Gauge() Usage
	// Unlinked gives the disk space of deleted files that are still open.
	Unlinked() int64
	Pause()
	Resume()
}

// Strike is a limit that was reached.
type Strike struct {
	Limit control.Name
	Value int64
	// Fatal means that the sandbox must end.
	Fatal bool
}

// Status gives the exit status of a run that the strike ended.
func (s Strike) Status() int {
	if s.Limit == control.Timeout || s.Limit == control.CPUTime {
		return 124
	}
	return 137
}

func (s Strike) String() string {
	noun := map[control.Name]string{
		control.Memory: "memory", control.Pids: "process", control.Disk: "disk", control.CPUTime: "CPU time", control.Timeout: "time",
	}[s.Limit]
	effect := "ended the sandbox"
	if !s.Fatal && s.Limit == control.Memory {
		effect = "ended a process"
	} else if !s.Fatal {
		effect = "made a fork fail"
	}
	return fmt.Sprintf("the %s limit of %s %s; --%s raises it",
		noun, policy.FormatLimit(s.Limit, s.Value), effect, strings.ReplaceAll(string(s.Limit), "_", "-"))
}

// Grades says how each limit holds under a meter.
func Grades(limits policy.Limits, meter Meter) control.Grades {
	grades := control.Grades{}
	for _, name := range control.Limits() {
		switch {
		case limits.Of(name) == 0:
			grades[name] = control.Absent
		case name == control.Timeout || meter.Enforces(name):
			// The wall clock is a timer outside the guest: there is nothing to evade or to overshoot.
			grades[name] = control.Enforced
		default:
			grades[name] = control.Watched
		}
	}
	return grades
}

// Watcher holds the limits of one sandbox.
type Watcher struct {
	limits       policy.Limits
	meter        Meter
	disk         *Disk
	end          func()
	tell         func(Strike)
	timer        *time.Timer
	done         chan struct{}
	loops        sync.WaitGroup
	rest         rest
	sparesOthers atomic.Bool
	// looksOver counts the latest looks in a row at which a watched memory limit was passed.
	looksOver int
	thrashing thrashing
	// pacing is held while the guest is paused or resumed. It guards pace.
	pacing sync.Mutex
	pace   *throttle

	// mutex guards strikes.
	mutex   sync.Mutex
	strikes []Strike
}

// Watch starts watching. On a fatal strike it calls end, which must not wait for Finish.
// It calls tell once for each strike, before that.
func Watch(limits policy.Limits, meter Meter, disk *Disk, end func(), tell func(Strike)) *Watcher {
	w := &Watcher{limits: limits, meter: meter, disk: disk, end: end, tell: tell, done: make(chan struct{})}
	if limits.Timeout != 0 {
		w.timer = time.AfterFunc(limits.Timeout, func() { w.Strike(control.Timeout) })
	}
	w.pace = newThrottle(limits, meter)
	w.every(Interval, func() {
		usage := w.checkProcesses()
		w.pacing.Lock()
		defer w.pacing.Unlock()
		w.pace.adjust(usage)
	})
	// On its own, since measuring a large tree must not delay the other checks.
	w.every(Interval, func() {
		empty := w.rest.prepare(meter)
		w.checkDisk()
		empty()
	})
	return w
}

// Freeze stops all commands, and keeps them stopped until it is called with false.
func (w *Watcher) Freeze(frozen bool) {
	w.pacing.Lock()
	defer w.pacing.Unlock()
	if w.pace.frozen, w.pace.paused = frozen, frozen; frozen {
		w.meter.Pause()
	} else {
		w.meter.Resume()
	}
}

// Unthrottled does some short work while the watcher has no process stopped. One that is stopped meanwhile, it will not continue.
func (w *Watcher) Unthrottled(work func()) {
	// The guest can drag the work out, and must not be rid of its limits for that long.
	const longest = 2 * time.Second
	w.pacing.Lock()
	w.pace.liftedUntil, w.pace.paused = time.Now().Add(longest), false
	w.meter.Resume()
	w.pacing.Unlock()
	work()
	w.pacing.Lock()
	defer w.pacing.Unlock()
	w.pace.liftedUntil = time.Time{}
}

// RestartClock has the time limit count from now, and reports whether that was in time.
func (w *Watcher) RestartClock() bool {
	if w.timer == nil {
		return true
	}
	inTime := w.timer.Stop()
	if inTime {
		w.timer.Reset(w.limits.Timeout)
	}
	return inTime
}

// Gauge tells at some interval what is used, from one goroutine. It must come before Finish.
func (w *Watcher) Gauge(interval time.Duration, tell func(Usage)) {
	w.every(interval, func() {
		if !w.rest.hasBegun() {
			return
		}
		usage := w.meter.Gauge()
		usage.Disk = max(usage.Disk, w.disk.Used())
		tell(usage)
	})
}

func (w *Watcher) every(interval time.Duration, check func()) {
	w.loops.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				check()
			case <-w.done:
				return
			}
			if woken := w.rest.until(); woken != nil {
				ticker.Stop()
				select {
				case <-woken:
					ticker.Reset(interval)
				case <-w.done:
					return
				}
			}
		}
	})
}

func (w *Watcher) checkProcesses() Usage {
	usage := w.meter.Read()
	over := func(name control.Name, used int64) bool { return w.limits.Of(name) != 0 && used > w.limits.Of(name) }
	if usage.RefusedFork {
		w.record(Strike{Limit: control.Pids, Value: w.limits.Pids})
	}
	if w.looksOver++; !over(control.Memory, usage.Memory) {
		w.looksOver = 0
	}
	excess := usage.Memory - w.limits.Memory
	if w.thrashing.hasLasted(usage.StalledAtLimit, time.Now()) {
		usage.OutOfMemory, excess = true, 1
	}
	switch {
	case (usage.OutOfMemory || over(control.Memory, usage.Memory)) && !w.relieve(excess):
		w.Strike(control.Memory)
	case over(control.Pids, usage.Tasks):
		w.Strike(control.Pids)
	case over(control.Disk, usage.Disk):
		w.Strike(control.Disk)
	case over(control.CPUTime, int64(usage.CPUTime)):
		w.Strike(control.CPUTime)
	}
	return usage
}

// SpareOthers has the memory limit end the largest processes, and not the sandbox. The meter must be a KernelMeter.
func (w *Watcher) SpareOthers(spare bool) { w.sparesOthers.Store(spare) }

// relieve reports whether the sandbox can go on after its memory limit has struck.
func (w *Watcher) relieve(excess int64) bool {
	// Without a cgroup, one that replaces what is killed would stay above its limit for good. What is killed takes a moment to go.
	const mostLooksOver = 5
	if !w.sparesOthers.Load() || w.looksOver > mostLooksOver {
		return false
	}
	if excess > 0 {
		w.meter.(*KernelMeter).KillLargest(excess)
	}
	w.record(Strike{Limit: control.Memory, Value: w.limits.Memory})
	return true
}

func (w *Watcher) checkDisk() {
	if w.limits.Disk != 0 && !w.meter.Enforces(control.Disk) && w.disk.Reached(w.limits.Disk, w.meter.Unlinked) {
		w.Strike(control.Disk)
	}
}

// Strike ends the sandbox for reaching a limit.
func (w *Watcher) Strike(name control.Name) {
	w.record(Strike{Limit: name, Value: w.limits.Of(name), Fatal: true})
	w.end()
}

func (w *Watcher) record(strike Strike) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, earlier := range w.strikes {
		if earlier.Fatal || earlier == strike {
			return
		}
	}
	w.strikes = append(w.strikes, strike)
	w.tell(strike)
}

// Finish takes a last look and stops. It gives the limits that struck; a fatal one is last.
func (w *Watcher) Finish() []Strike {
	if w.timer != nil {
		w.timer.Stop()
	}
	close(w.done)
	w.loops.Wait()
	w.checkProcesses()
	w.checkDisk()
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.strikes
}

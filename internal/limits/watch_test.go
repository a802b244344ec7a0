package limits

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// indebted is a guest that has used far more than its share of the processors.
type indebted struct{ paused atomic.Bool }

func (*indebted) Enforces(control.Name) bool { return false }
func (*indebted) Gauge() Usage               { return Usage{} }
func (*indebted) Read() Usage                { return Usage{CPUTime: time.Hour} }
func (*indebted) Unlinked() int64            { return 0 }
func (m *indebted) Pause()                   { m.paused.Store(true) }
func (m *indebted) Resume()                  { m.paused.Store(false) }

func TestWorkThatDragsOnDoesNotKeepTheThrottleOff(t *testing.T) {
	meter := new(indebted)
	w := Watch(policy.Limits{MilliCPUs: 100}, meter, nil, func() {}, func(Strike) {})
	defer w.Finish()
	awaitPause := func() {
		for began := time.Now(); !meter.paused.Load(); time.Sleep(Interval) {
			if time.Since(began) > time.Minute {
				t.Fatal("the guest is not throttled")
			}
		}
	}
	awaitPause()
	w.Unthrottled(func() {
		if meter.paused.Load() {
			t.Error("the guest is still stopped")
		}
		awaitPause()
	})
}

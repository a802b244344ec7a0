package docker

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/paddock-sandbox/paddock/internal/limits"
)

type pauses struct {
	limits.Meter
	told string
}

func (p *pauses) Pause()  { p.told += "pause " }
func (p *pauses) Resume() { p.told += "resume" }

func TestAForgottenContainerEndsButNotWhileItsServerPausesAndResumesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ended atomic.Bool
		inner := &pauses{}
		meter := withDeadline(inner, time.Hour, func() { ended.Store(true) })
		for _, step := range []func(){func() {}, meter.Pause, meter.Resume} {
			step()
			time.Sleep(59 * time.Minute)
		}
		if ended.Load() || inner.told != "pause resume" {
			t.Fatalf("ended: %v; the commands were told to %q", ended.Load(), inner.told)
		}
		if time.Sleep(2 * time.Minute); !ended.Load() {
			t.Fatal("it is still running")
		}
	})
}

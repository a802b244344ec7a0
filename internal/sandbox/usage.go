package sandbox

import (
	"cmp"
	"time"

	"github.com/paddock-sandbox/paddock/internal/limits"
	"github.com/paddock-sandbox/paddock/internal/usage"
)

// keepUsage writes nothing in the first second, so that a short run pays nothing.
func (s *Sandbox) keepUsage() {
	p := s.options.Policy
	history := usage.Writer{
		Folder: s.manager.Store.Sandbox(s.ID), Started: s.Workspace.Started,
		Limits: usage.Limits{MilliCPUs: p.Limits.MilliCPUs, Memory: p.Limits.Memory, Disk: p.Limits.Disk},
	}
	tighter := func(a, b int64) int64 { return min(cmp.Or(a, b), cmp.Or(b, a)) }
	for _, budget := range p.Network.Budgets {
		if l := &history.Limits; budget.Host.String() == "" {
			l.Bandwidth, l.Upload = tighter(l.Bandwidth, budget.Bandwidth), tighter(l.Upload, budget.Upload)
		}
	}
	s.watcher.Gauge(usage.Interval, func(now limits.Usage) {
		sent, received := s.gateway.Traffic()
		history.Add(time.Now(), usage.Used{CPU: now.CPUTime.Milliseconds(), Memory: now.Memory, Disk: now.Disk, Sent: sent, Received: received})
	})
}

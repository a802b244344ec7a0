package guest

import (
	"slices"
	"sync/atomic"
	"time"
)

// seizure is a thread that we trace through an exec.
type seizure struct {
	thread, process int
	// awaited says that it is traced, and its stop is still to come.
	awaited atomic.Bool
	// taken, under the guest's mutex, is closed and dropped when that stop has come. ended is closed when we have let go.
	taken, ended chan struct{}
	// wanted, under the guest's mutex, says that a debugger waits for that.
	wanted bool
}

func (s *seizure) isOf(pid int) bool { return s.thread == pid || s.process == pid }

func (g *Guest) isAwaited(thread int) bool {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return slices.ContainsFunc(g.seized, func(s *seizure) bool { return s.thread == thread && s.awaited.Load() })
}

func (g *Guest) beginSeizure(thread, process int) *seizure {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	s := &seizure{thread: thread, process: process, taken: make(chan struct{}), ended: make(chan struct{})}
	g.seized = append(g.seized, s)
	return s
}

// markTaken must come before the thread runs again, or its next exec would pass as awaited.
func (g *Guest) markTaken(s *seizure) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	s.awaited.Store(false)
	close(s.taken)
	s.taken = nil
}

func (g *Guest) endSeizure(s *seizure) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.seized = slices.DeleteFunc(g.seized, func(other *seizure) bool { return other == s })
	close(s.ended)
}

// letAttachLater reports whether it has taken over a debugger's call, which would fail while we trace its target.
func (g *Guest) letAttachLater(l *listener, call *notification) bool {
	const patience = 2 * time.Second
	g.mutex.Lock()
	defer g.mutex.Unlock()
	i := slices.IndexFunc(g.seized, func(s *seizure) bool { return s.isOf(int(int32(call.args[1]))) && !s.wanted })
	if i < 0 {
		return false
	}
	s := g.seized[i]
	s.wanted = true
	l.busy.Go(func() {
		select {
		case <-s.ended:
		case <-time.After(patience):
		}
		l.proceed(call)
	})
	return true
}

package gateway

import (
	"sync"
	"syscall"
	"time"
)

// What a guest can make the gateway hold or do, besides policy.MostConnections.
const (
	mostPerSecond   = 20_000
	mostRequests    = 1024
	mostTurningAway = 256
	mostHeaderBytes = 64 << 10

	// openingTime is for a client's first bytes, a handshake and a request's header.
	openingTime = 30 * time.Second
	idleTime    = 10 * time.Minute
	// When a sandbox has ended, dials get finishTime, and the bytes that it sent lingerTime.
	finishTime = time.Second
	lingerTime = 5 * time.Second
)

// descriptorShare lowers the bounds if this process may open few files. A supervisor that ran
// out could no longer watch the limits.
func descriptorShare(crowded bool) func(bound int64) int64 {
	const enough = 16 << 10
	limit := syscall.Rlimit{Cur: enough}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	if crowded {
		const part = 16
		limit.Cur = min(limit.Cur, enough) / part
	}
	return func(bound int64) int64 { return max(1, bound*int64(min(limit.Cur, enough))/enough) }
}

// slots bounds how many of something there are.
type slots chan struct{}

func (s slots) take() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

func (s slots) free() { <-s }

// recent is a set that forgets all when it is full.
type recent[T comparable] struct {
	mutex   sync.Mutex
	members map[T]bool
}

func (r *recent[T]) has(member T) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.members[member]
}

func (r *recent[T]) add(member T) {
	const most = 1024
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.members == nil || len(r.members) >= most {
		r.members = map[T]bool{}
	}
	r.members[member] = true
}

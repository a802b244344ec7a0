package cli

import (
	"runtime/debug"
	"time"
)

// trimMemory gives back what watching a sandbox leaves behind, which Go would let grow to several times what is in use.
func trimMemory() (stop func()) {
	ticks, stopped := time.NewTicker(10*time.Second), make(chan struct{})
	go func() {
		for {
			select {
			case <-ticks.C:
				debug.FreeOSMemory()
			case <-stopped:
				return
			}
		}
	}()
	return func() { close(stopped) }
}

package guest

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// EndAll kills every other process of the guest, starts no more, and returns when they are gone.
// It is for a guest that outlives its commands, to hand over what they wrote.
func (g *Guest) EndAll() {
	if os.Getpid() != 1 {
		panic("guest: bug: this would kill processes outside the sandbox")
	}
	g.mutex.Lock()
	g.ending = true
	g.mutex.Unlock()
	for {
		_ = unix.Kill(-1, unix.SIGKILL)
		if _, err := awaitChild(unix.P_ALL, 0, unix.WEXITED|unix.WNOWAIT|unix.WNOHANG); err != nil {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

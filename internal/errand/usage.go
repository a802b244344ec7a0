package errand

import (
	"os"
	"time"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/limits"
)

func usage(_ string, o Options) error {
	const look = 100 * time.Millisecond
	before, began := limits.Sample(), time.Now()
	time.Sleep(look)
	after := limits.Sample()
	u := Usage{Memory: after.Memory, Cache: after.Mapped, Cores: max(0, (after.CPUTime-before.CPUTime).Seconds()/time.Since(began).Seconds())}
	u.Disk, _ = files.Usage(o.Folders...)
	for _, path := range o.Leave {
		if _, err := os.Stat(path); err == nil && files.WithinAny(o.Folders, path) {
			size, _ := files.Usage(path)
			u.Disk -= size
		}
	}
	return send(reply{Usage: &u})
}

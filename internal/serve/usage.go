package serve

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/web"
)

// samples are a run's latest metrics. One is taken whenever a client asks, since idle sandboxes are to cost nothing.
type samples struct {
	mutex sync.Mutex
	taken []sample
}

type sample struct {
	Time     time.Time `json:"timestamp"`
	Unix     int64     `json:"timestampUnix"`
	CPUs     int64     `json:"cpuCount"`
	Percent  float64   `json:"cpuUsedPct"`
	Memory   int64     `json:"memUsed"`
	Cache    int64     `json:"memCache"`
	MemoryOf int64     `json:"memTotal"`
	Disk     int64     `json:"diskUsed"`
	DiskOf   int64     `json:"diskTotal"`
}

// attached gives a run's one value of a type.
func attached[T any](run *fleet.Run) *T {
	value, ok := run.Attached.Load((*T)(nil))
	if !ok {
		value, _ = run.Attached.LoadOrStore((*T)(nil), new(T))
	}
	return value.(*T)
}

func usage(c call, box *fleet.Box) error {
	const mostKept = 720
	start, startErr := strconv.ParseInt(cmp.Or(c.URL.Query().Get("start"), "0"), 10, 64)
	end, endErr := strconv.ParseInt(cmp.Or(c.URL.Query().Get("end"), strconv.Itoa(math.MaxInt)), 10, 64)
	if startErr != nil || endErr != nil {
		return fleet.Invalid("start and end are seconds since 1970")
	}
	run, ctx, cancel, err := whileRunning(c.Context(), box)
	if err != nil && box.State().Paused != nil {
		return web.Send(c.w, http.StatusOK, []sample{})
	} else if err != nil {
		return err
	}
	defer cancel()
	history, state := attached[samples](run), box.State()
	history.mutex.Lock()
	defer history.mutex.Unlock()
	if now := time.Now().UTC().Truncate(time.Second); len(history.taken) == 0 || history.taken[len(history.taken)-1].Time.Before(now) {
		used, err := run.Usage(ctx)
		if err != nil {
			return err
		}
		history.taken = append(history.taken[max(0, len(history.taken)+1-mostKept):], sample{
			now, now.Unix(), cpusOf(state), min(100, 100*used.Cores/float64(cpusOf(state))), used.Memory, used.Cache, state.Limits.Memory, used.Disk, state.Limits.Disk,
		})
	}
	return web.Send(c.w, http.StatusOK, slices.DeleteFunc(slices.Clone(history.taken), func(s sample) bool { return s.Unix < start || s.Unix > end }))
}

package serve

import (
	"context"
	"net/http"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/errand"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/tenant"
)

// A sandbox has at most mostWatchers that are polled, each with so many changes that wait.
const mostWatchers, mostWaiting = 32, 2000

type watchRequest struct {
	atPath
	Recursive bool `json:"recursive"`
	WithEntry bool `json:"includeEntry"`
}

// watch is under way until its context ends. When changes is closed, err says why.
type watch struct {
	changes chan object
	err     error
}

func startWatch(ctx context.Context, c rpc, r *watchRequest, room int) (*watch, error) {
	stream, err := c.Errands().Watch(ctx, c.path(r.Path), r.Recursive)
	if err != nil {
		return nil, err
	}
	w := &watch{changes: make(chan object, room)}
	go func() {
		defer close(w.changes)
		defer stream.Close()
		for w.err == nil {
			var event errand.Event
			if event, w.err = stream.Event(); w.err != nil {
				return
			}
			change := object{"name": event.Name, "type": "EVENT_TYPE_" + strings.ToUpper(event.Type)}
			if r.WithEntry && event.Entry != nil {
				change["entry"] = describeEntry(*event.Entry)
			}
			// If nobody takes them, the kernel's queue overflows in the end, and the watch says so.
			select {
			case w.changes <- change:
			case <-ctx.Done():
				w.err = ctx.Err()
			case <-c.Gone():
				w.err = errGone
			}
		}
	}()
	return w, nil
}

func streamWatch(c rpc, r *watchRequest, send func(object) error) error {
	w, err := startWatch(c, c, r, 0)
	if err != nil {
		return err
	}
	silence, every := c.keepAlive()
	defer silence.Stop()
	for err = send(object{"start": object{}}); err == nil; silence.Reset(every) {
		select {
		case change, more := <-w.changes:
			if !more {
				return w.err
			}
			err = send(object{"filesystem": change})
		case <-silence.C:
			err = send(object{"keepalive": object{}})
		}
	}
	return err
}

// watchers are those of a run that a client polls.
type watchers struct {
	mutex sync.Mutex
	all   map[string]watcher
}

type watcher struct {
	*watch
	stop context.CancelFunc
}

type watcherID struct {
	ID string `json:"watcherId"`
}

func createWatcher(c rpc, r *watchRequest) (object, error) {
	ctx, stop := context.WithCancel(context.Background())
	// Only its start depends on this request.
	defer context.AfterFunc(c, stop)()
	w, err := startWatch(ctx, c, r, mostWaiting)
	table, id := attached[watchers](c.Run), tenant.RandomHex(8)
	table.mutex.Lock()
	defer table.mutex.Unlock()
	if err == nil && len(table.all) == mostWatchers {
		err = fleet.Refuse(http.StatusTooManyRequests, "a sandbox has at most %d watchers; stop one", mostWatchers)
	}
	if err != nil {
		stop()
		return nil, err
	}
	if table.all == nil {
		table.all = map[string]watcher{}
	}
	table.all[id] = watcher{w, stop}
	return object{"watcherId": id}, nil
}

func (r watcherID) find(c rpc, andRemove bool) (watcher, error) {
	table := attached[watchers](c.Run)
	table.mutex.Lock()
	defer table.mutex.Unlock()
	found, ok := table.all[r.ID]
	if !ok {
		return found, fleet.NotFound("watcher", r.ID)
	}
	if andRemove {
		delete(table.all, r.ID)
		found.stop()
	}
	return found, nil
}

func pollWatcher(c rpc, r *watcherID) (object, error) {
	found, err := r.find(c, false)
	if err != nil {
		return nil, err
	}
	changes := []object{}
	for more := true; more && len(changes) < mostWaiting; {
		select {
		case change, isOpen := <-found.changes:
			if more = isOpen; isOpen {
				changes = append(changes, change)
			} else if len(changes) == 0 {
				return nil, found.err
			}
		default:
			more = false
		}
	}
	return object{"events": changes}, nil
}

func removeWatcher(c rpc, r *watcherID) (object, error) {
	_, err := r.find(c, true)
	return object{}, err
}

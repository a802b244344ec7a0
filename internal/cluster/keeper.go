package cluster

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/state"
)

const (
	// Each sandbox's record is fetched at least every collectPause.
	collectPause = 30 * time.Second
	// A supervisor ends its sandbox by itself. One that has not been heard of for lateness after the deadline loses its Pod.
	lateness = time.Minute
	// longestRollout is how long old and new replicas may run side by side.
	longestRollout = 15 * time.Minute
)

// keeper is one term of office. Only its loop uses the fields, but for busy.
type keeper struct {
	*Cluster
	pools []*pool
	// busy has the Pods that a chore is under way for. Each of the two lanes bounds its chores, so that routine ones hold up no end.
	busy            sync.Map
	urgent, routine chan struct{}
	// visited has when a chore for each Pod began last.
	visited map[string]time.Time
}

func (c *Cluster) keep(ctx context.Context) {
	c.log.Info("this replica is the keeper")
	k := &keeper{Cluster: c, pools: c.newPools(), urgent: make(chan struct{}, mostCollecting), routine: make(chan struct{}, mostCollecting)}
	go every(ctx, time.Hour, c.dropOldRecords)
	var missing map[string]bool
	go every(ctx, 5*time.Second, func() { missing = c.sealLost(ctx, missing) })
	every(ctx, 200*time.Millisecond, func() { k.tend(ctx) })
}

func (k *keeper) tend(ctx context.Context) {
	visited := map[string]time.Time{}
	for _, p := range k.pods.all() {
		last := k.visited[p.Name]
		if visited[p.Name] = last; time.Since(last) < time.Second {
			continue
		}
		if chore, lane := k.choreFor(p, last); chore != nil && k.begin(ctx, p, lane, chore) {
			visited[p.Name] = time.Now()
		}
	}
	k.visited = visited
	for _, pool := range k.pools {
		pool.fill(ctx)
	}
}

type chore func(context.Context, sandboxPod) error

func (k *keeper) begin(ctx context.Context, p sandboxPod, lane chan struct{}, work chore) bool {
	if _, isBusy := k.busy.Load(p.Name); isBusy || len(lane) == cap(lane) {
		return false
	}
	lane <- struct{}{}
	k.busy.Store(p.Name, true)
	go func() {
		defer func() { <-lane }()
		defer k.busy.Delete(p.Name)
		if err := work(ctx, p); err != nil && ctx.Err() == nil && !isGone(err) && !isLost(err) && !k.store.hasEnded(p.Name) {
			k.log.Warn("a chore has failed, and will be tried again", "pod", p.Name, "error", err)
		}
	}()
	return true
}

func (k *keeper) choreFor(p sandboxPod, last time.Time) (chore, chan struct{}) {
	// A key that is newer than this replica may be one that a rollout is bringing.
	isRevoked := k.owners[p.key()] == nil && (p.CreationTimestamp.Time.Before(k.started) || time.Since(p.CreationTimestamp.Time) > longestRollout)
	switch isLeaving := p.DeletionTimestamp != nil; {
	case p.phase() != claimed:
		return k.choreInPool(p), k.urgent
	case isLeaving && (p.isSilent() || !p.hasOwner()):
		return nil, nil
	case !isLeaving && (p.isSilent() || isRevoked || !p.hasOwner() && p.overdue() > 0):
		return k.pods.remove, k.urgent
	case !p.hasOwner():
		return nil, nil
	case p.isOver() || p.overdue() > 0:
		return k.collectOrRemove, k.urgent
	case time.Since(last) > collectPause:
		return k.collectOrRemove, k.routine
	}
	return nil, nil
}

func (k *keeper) collectOrRemove(ctx context.Context, p sandboxPod) error {
	_, err := k.collect(ctx, p)
	if err != nil && p.overdue() > lateness {
		// The cache may be behind, and the deadline have been moved.
		if p, err = k.pods.fresh(ctx, p.Name); err == nil && p.overdue() > lateness {
			err = k.pods.remove(ctx, p)
		}
	}
	return err
}

// sealLost ends the records of sandboxes whose supervisors went without handing them over. It waits for a second look,
// since a replica may still be writing what it had fetched. It gives those that it has seen for the first time.
func (c *Cluster) sealLost(ctx context.Context, seen map[string]bool) (missing map[string]bool) {
	missing = map[string]bool{}
	for _, name := range files.List(filepath.Dir(c.store.live(""))) {
		id, isNote := strings.CutSuffix(name, ".json")
		if p, found := c.cached(id); !isNote || found && !p.isSilent() {
			continue
		}
		if missing[id] = true; !seen[id] {
			continue
		}
		p, err := c.pods.fresh(ctx, id)
		if err == nil && !p.isSilent() || err != nil && !isGone(err) {
			continue
		}
		note, err := c.store.loadLive(id)
		if err == nil {
			note.State.Cause = cmp.Or(note.State.Cause, state.Crashed)
			if !c.store.hasEnded(id) {
				if err := c.store.sealLost(id, state.Crashed); err != nil {
					c.log.Error("a sandbox gets no receipt", "sandbox", id, "error", err)
				}
			}
			err = c.noteEnded(note.Key, note.State, time.Now())
		}
		if err != nil && !files.Missing(err) {
			c.log.Error("cannot note a sandbox's end", "sandbox", id, "error", err)
		}
	}
	return missing
}

// dropOldRecords also covers the keys that have been removed.
func (c *Cluster) dropOldRecords() {
	for _, key := range files.List(c.store.endings("")) {
		endings := fleet.Endings{Folder: c.store.endings(key)}
		endings.Sweep(time.Duration(c.KeepDays)*24*time.Hour, func(s fleet.State) {
			if state.CheckName(s.ID) == nil {
				_ = files.RemoveAll(c.store.evidence(s.ID))
			}
		})
	}
}

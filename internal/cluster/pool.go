package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// oldestWarm bounds how stale the image of a Pod in a pool gets.
	oldestWarm = 6 * time.Hour
	// A Pod of a pool may take slowestStart, as for a new node. After a failure its pool waits for failedPause.
	slowestStart, failedPause = 10 * time.Minute, 30 * time.Second
	// mostStarting spares the nodes of a pool that is filled from nothing.
	mostStarting = 50
)

// pool keeps some Pods of one shape waiting. It is one key's, since each has booted under that key's policy.
type pool struct {
	shape
	label string
	size  int
	// made has when each Pod was created that the cache does not show yet.
	made map[string]time.Time
	// failed is a time, in nanoseconds since 1970.
	failed atomic.Int64
}

func (c *Cluster) newPools() (pools []*pool) {
	for _, o := range c.owners {
		for typed, size := range o.config.Pool {
			template, _ := o.resolve(typed)
			s := shape{o, template, o.ceiling.Limits}
			pools = append(pools, &pool{shape: s, label: s.digest(), size: size, made: map[string]time.Time{}})
		}
	}
	return pools
}

func (p *pool) fail(err error) {
	p.failed.Store(time.Now().UnixNano())
	p.owner.log.Warn("cannot fill a pool", "key", p.owner.key.Name, "template", p.template, "error", err)
}

func (p *pool) fill(ctx context.Context) {
	c := p.owner.Cluster
	for id, made := range p.made {
		if _, found := c.cached(id); found || time.Since(made) > callPatience {
			delete(p.made, id)
		}
	}
	members := slices.DeleteFunc(c.pods.by(poolLabel, p.label), sandboxPod.isOver)
	count, unready := len(p.made), len(p.made)
	// Two keepers may have overlapped. The oldest stay.
	slices.SortFunc(members, func(a, b sandboxPod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for i, member := range members {
		if count++; i >= p.size {
			_ = c.pods.remove(ctx, member)
		} else if member.phase() == starting {
			unready++
		}
	}
	for ; count < p.size && unready < mostStarting && time.Since(time.Unix(0, p.failed.Load())) > failedPause; count, unready = count+1, unready+1 {
		id := c.newID()
		if _, err := c.pods.create(ctx, p.newPod(id, starting)); err != nil {
			p.fail(err)
		} else {
			p.made[id] = time.Now()
		}
	}
}

func (k *keeper) choreInPool(p sandboxPod) chore {
	i, age := slices.IndexFunc(k.pools, func(pool *pool) bool { return pool.label == p.Labels[poolLabel] }), time.Since(p.CreationTimestamp.Time)
	giveUp := func(ctx context.Context, why error) error {
		k.pools[i].fail(why)
		return k.pods.remove(ctx, p)
	}
	switch trouble := p.trouble(); {
	case p.DeletionTimestamp != nil:
		return nil
	case i < 0 || p.phase() == warm && (p.isOver() || age > oldestWarm):
		return k.pods.remove
	case p.phase() == warm:
		return nil
	case trouble != "" || age > slowestStart:
		return func(ctx context.Context, _ sandboxPod) error {
			return giveUp(ctx, fmt.Errorf("the Pod %s cannot start: %s", p.Name, cmp.Or(trouble, p.wait())))
		}
	case !p.runs():
		return nil
	}
	return func(ctx context.Context, _ sandboxPod) error {
		if err := k.pools[i].owner.prepare(ctx, p); err != nil {
			return giveUp(ctx, err)
		}
		_, err := k.pods.patch(ctx, p, map[string]string{phaseLabel: warm}, nil)
		return err
	}
}

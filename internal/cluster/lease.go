package cluster

import (
	"context"
	"os"
	"time"

	coordination "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock-sandbox/paddock/internal/tenant"
)

const (
	leaseName          = "paddock-keeper"
	leaseTime, renewal = 10 * time.Second, 2 * time.Second
)

// candidate holds a Lease when it can. Nothing depends on there being one keeper: the chores are safe if two do them, and only wasteful.
type candidate struct {
	api  leaseAPI
	name string
	// seen is when the Lease was first seen at version. That needs no other machine's clock.
	version string
	seen    time.Time
}

// hold writes a holder into the Lease, if that is ours, free or stale. The API takes only the first of two such writes.
func (c *candidate) hold(ctx context.Context, holder string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, leaseTime/2)
	defer cancel()
	spec := coordination.LeaseSpec{HolderIdentity: &holder, RenewTime: new(meta.NowMicro()), LeaseDurationSeconds: new(int32(leaseTime.Seconds()))}
	lease, err := c.api.Get(ctx, leaseName, meta.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = c.api.Create(ctx, &coordination.Lease{ObjectMeta: meta.ObjectMeta{Name: leaseName}, Spec: spec}, meta.CreateOptions{})
		return err == nil, err
	} else if err != nil {
		return false, err
	}
	if lease.ResourceVersion != c.version {
		c.version, c.seen = lease.ResourceVersion, time.Now()
	}
	if other := lease.Spec.HolderIdentity; other != nil && *other != "" && *other != c.name && time.Since(c.seen) < leaseTime {
		return false, nil
	}
	lease.Spec = spec
	_, err = c.api.Update(ctx, lease, meta.UpdateOptions{})
	return err == nil, err
}

func (c *Cluster) standForKeeper(ctx context.Context, leases leaseAPI) {
	host, _ := os.Hostname()
	me := candidate{api: leases, name: host + "_" + tenant.RandomHex(4)}
	var resign context.CancelFunc
	every(ctx, renewal, func() {
		holds, err := me.hold(ctx, me.name)
		switch {
		case err != nil && !isLost(err) && !apierrors.IsAlreadyExists(err) && ctx.Err() == nil:
			// It goes on as it was, until the API can say.
			c.log.Warn("cannot use the keeper's Lease", "error", err)
		case holds && resign == nil:
			var term context.Context
			term, resign = context.WithCancel(ctx)
			go c.keep(term)
		case !holds && resign != nil && ctx.Err() == nil:
			resign()
			resign = nil
		}
	})
	if resign != nil {
		resign()
		_, _ = me.hold(context.Background(), "")
	}
}

package fleet

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/google/uuid"
)

// MostForks is how many sandboxes one fork makes.
const MostForks = 100

// Snapshot keeps a running sandbox's files as a template, and gives that with the tag. The name may be empty.
func (b *Box) Snapshot(ctx context.Context, typed string) (Template, string, error) {
	t := b.Tenant
	name, tag := t.split(typed)
	if tag = cmp.Or(tag, DefaultTag); typed != "" {
		if err := checkNames(name, tag); err != nil {
			return Template{}, "", err
		}
	}
	origin, err := b.asOrigin(ctx)
	if err != nil {
		return Template{}, "", err
	}
	origin.Setup.Env = merged(origin.Setup.Env, b.State().Env)
	tp, err := t.change(name, true, func(tp *Template) error {
		if tp.Sandbox == "" && len(tp.Builds) > 0 {
			return conflict("%q is a template that was built; give the snapshot another name", name)
		}
		now := time.Now()
		build := Build{ID: uuid.NewString(), Status: Ready, Created: now, Updated: now, Files: origin.Files, Setup: origin.Setup, Size: origin.Size}
		tp.Sandbox, tp.Tags[tag], tp.Builds = b.ID, build.ID, append(tp.Builds, build)
		return nil
	})
	if err != nil {
		t.drop(origin.Files)
	}
	return tp, tag, err
}

func (b *Box) asOrigin(ctx context.Context) (origin Origin, err error) {
	b.changing.Lock()
	defer b.changing.Unlock()
	r, release, err := b.holdRequests()
	if err != nil {
		return origin, err
	}
	defer release()
	defer b.thaw(r)
	origin = b.State().Origin
	origin.Files, err = b.keep(ctx, r)
	return origin, err
}

// Forked is one sandbox of a fork, or why there is none.
type Forked struct {
	Box *Box
	Err error
}

// Fork makes sandboxes that start with a running one's files, variables and rules, and none of its processes.
func (b *Box) Fork(ctx context.Context, count int, timeout time.Duration) ([]Forked, error) {
	t := b.Tenant
	if count < 1 || count > MostForks {
		return nil, Invalid("count is from 1 to %d", MostForks)
	}
	if err := t.checkTimeout(timeout); err != nil {
		return nil, err
	}
	origin, err := b.asOrigin(ctx)
	if err != nil {
		return nil, err
	}
	defer t.drop(origin.Files)
	forks, wish := make([]Forked, count), b.State().Wish
	var all sync.WaitGroup
	for i := range forks {
		all.Go(func() { forks[i].Box, forks[i].Err = t.create(ctx, origin, false, timeout, wish) })
	}
	all.Wait()
	return forks, nil
}

package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/cluster/sidecar"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/serve"
)

// startPatience is how long a client waits for a Pod. One that is claimed and has no owner by then is an orphan.
const startPatience = 3 * time.Minute

// mostTries is how many Pods one creation may use up.
const mostTries = 4

// quota counts the creations of this replica that its cache may not show yet.
type quota struct {
	mutex sync.Mutex
	// pending points to the name of each one's Pod, which is empty until that is known.
	pending map[*string]bool
}

func (o *owner) reserve() (name *string, release func(), err error) {
	q := &o.quota
	q.mutex.Lock()
	defer q.mutex.Unlock()
	counted := map[string]bool{}
	for _, p := range o.pods.by(keyLabel, o.key.Name) {
		if p.phase() == claimed && !p.isOver() {
			counted[p.Name] = true
		}
	}
	count := len(counted)
	for other := range q.pending {
		if !counted[*other] {
			count++
		}
	}
	if count >= o.key.Sandboxes {
		return nil, nil, fleet.Refuse(http.StatusTooManyRequests, "this key can have %d sandboxes at once; kill one", o.key.Sandboxes)
	}
	if name = new(string); q.pending == nil {
		q.pending = map[*string]bool{}
	}
	q.pending[name] = true
	return name, func() {
		q.mutex.Lock()
		defer q.mutex.Unlock()
		delete(q.pending, name)
	}, nil
}

type created struct {
	reply serve.Reply
	warm  bool
}

func (o *owner) Create(ctx context.Context, typed string, size fleet.Size, request serve.Message) (serve.Reply, bool, error) {
	template, err := o.resolve(typed)
	if err != nil {
		return serve.Reply{}, false, err
	}
	p, err := fleet.Within(o.ceiling, size)
	if err != nil {
		return serve.Reply{}, false, err
	}
	repeat := o.token("request", o.key.Name+" "+cmp.Or(request.IdempotencyKey, o.newID()))[:32]
	result, err, _ := o.repeats.Do(repeat, func() (any, error) {
		if request.IdempotencyKey != "" {
			if reply, err := o.earlierReply(ctx, repeat, request); err != nil || reply.Status == http.StatusCreated {
				return created{reply, true}, err
			}
		}
		return o.create(ctx, shape{o, template, p.Limits}, repeat, request)
	})
	made, _ := result.(created)
	return made.reply, made.warm, err
}

// earlierReply asks the API, since the first try may have gone to another replica, and may still be under way there.
func (o *owner) earlierReply(ctx context.Context, repeat string, request serve.Message) (serve.Reply, error) {
	for ; ; time.Sleep(250 * time.Millisecond) {
		earlier, err := o.pods.list(ctx, requestLabel+"="+repeat)
		if earlier = slices.DeleteFunc(earlier, func(p sandboxPod) bool { return p.isOver() || !p.hasOwner() && p.overdue() > 0 }); len(earlier) == 0 {
			return serve.Reply{}, err
		}
		if i := slices.IndexFunc(earlier, sandboxPod.hasOwner); i >= 0 {
			// Its supervisor remembers the answer.
			reply, err := o.Send(ctx, earlier[i].Name, request)
			if isGone(err) {
				err = nil
			}
			return reply, err
		}
	}
}

func (o *owner) create(ctx context.Context, s shape, repeat string, request serve.Message) (created, error) {
	name, release, err := o.reserve()
	if err != nil {
		// The cache may not show yet a sandbox that has just been killed.
		time.Sleep(200 * time.Millisecond)
		name, release, err = o.reserve()
	}
	if err != nil {
		return created{}, err
	}
	defer release()
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	labels := map[string]string{phaseLabel: claimed, requestLabel: repeat}
	notes := map[string]string{deadlineNote: time.Now().Add(startPatience).UTC().Format(time.RFC3339Nano)}
	for tries := 1; ; tries++ {
		p, isWarm, err := o.obtain(ctx, s, labels, notes)
		if err != nil {
			return created{}, err
		}
		o.quota.mutex.Lock()
		*name = p.Name
		o.quota.mutex.Unlock()
		p, reply, err := o.handOver(ctx, p, isWarm, request)
		// A warm one may have died unnoticed. Any other failure would only use up the pool.
		hasDied := isWarm && (err != nil || reply.Status >= http.StatusInternalServerError)
		if err == nil && reply.Status == http.StatusCreated {
			if _, err = o.collect(ctx, p); err == nil {
				o.log.Info("sandbox created", "key", o.key.Name, "sandbox", p.Name, "template", s.template, "warm", isWarm)
				return created{reply, isWarm}, nil
			}
		}
		if o.discard(p); !hasDied || tries == mostTries || ctx.Err() != nil {
			return created{reply, isWarm}, err
		}
	}
}

func (c *Cluster) discard(p sandboxPod) {
	ctx, cancel := context.WithTimeout(context.Background(), callPatience)
	defer cancel()
	if err := c.pods.remove(ctx, p); err != nil {
		c.log.Warn("cannot delete a Pod; the keeper will", "pod", p.Name, "error", err)
	}
}

// obtain gives a Pod that is this request's alone: of two patches to one version of a Pod, the API takes only the first.
func (o *owner) obtain(ctx context.Context, s shape, labels, notes map[string]string) (_ sandboxPod, isWarm bool, _ error) {
	waiting := o.pods.by(poolLabel, s.digest())
	// So that replicas seldom try the same one.
	rand.Shuffle(len(waiting), func(i, j int) { waiting[i], waiting[j] = waiting[j], waiting[i] })
	for _, p := range waiting {
		if p.phase() != warm || p.isOver() {
			continue
		}
		if taken, err := o.pods.patch(ctx, p, labels, notes); !isLost(err) {
			return taken, true, err
		}
	}
	spec := s.newPod(o.newID(), claimed)
	spec.Labels[requestLabel], spec.Annotations[deadlineNote] = labels[requestLabel], notes[deadlineNote]
	p, err := o.pods.create(ctx, spec)
	return p, false, err
}

// handOver also gives the Pod as it is by then, with its address.
func (o *owner) handOver(ctx context.Context, p sandboxPod, isWarm bool, request serve.Message) (_ sandboxPod, reply serve.Reply, err error) {
	if !isWarm {
		if p, err = o.awaitStart(ctx, p); err == nil {
			err = o.prepare(ctx, p)
		}
	}
	if err == nil {
		reply, err = o.send(ctx, p, request)
	}
	return p, reply, err
}

func (o *owner) awaitStart(ctx context.Context, p sandboxPod) (sandboxPod, error) {
	for wasCached := false; !p.runs(); {
		select {
		case <-ctx.Done():
			o.log.Warn("a Pod has not started in time", "pod", p.Name, "why", p.wait())
			return p, fleet.Refuse(http.StatusServiceUnavailable, "the sandbox's Pod has not started in time: %s; try again", p.wait())
		case <-time.After(20 * time.Millisecond):
		}
		now, isCached := o.cached(p.Name)
		if isCached {
			p, wasCached = now, true
		} else if wasCached {
			return p, fleet.Refuse(http.StatusServiceUnavailable, "the sandbox's Pod was deleted as it started; try again")
		}
		if trouble := p.trouble(); trouble != "" {
			return p, fmt.Errorf("the Pod %s cannot start: %s", p.Name, trouble)
		}
	}
	return p, nil
}

// prepare has the supervisor of a Pod that runs boot its sandbox. That may be asked for more than once.
func (o *owner) prepare(ctx context.Context, p sandboxPod) error {
	image := p.status(workload)
	preparation := sidecar.Preparation{
		Key: o.key.Name, Terms: o.terms, Env: o.env, Domain: o.Domain, Template: p.Annotations[templateNote],
		Image: cmp.Or(image.ImageID[strings.LastIndex(image.ImageID, "@")+1:], image.Image), AccessToken: o.token("access", p.Name), TrafficToken: o.token("traffic", p.Name),
	}
	if err := json.Unmarshal([]byte(p.Annotations[limitsNote]), &preparation.Limits); err != nil {
		return err
	}
	body, err := json.Marshal(preparation)
	if err != nil {
		return err
	}
	// It may not listen yet, nor the network plugin know of it.
	const patience = 30 * time.Second
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		reply, err := o.send(ctx, p, serve.Message{Method: http.MethodPost, URI: sidecar.PrepareRoute, Body: body})
		switch {
		case err == nil && reply.Status != http.StatusOK:
			return fmt.Errorf("the sandbox in the Pod %s cannot boot: %s", p.Name, strings.TrimSpace(string(reply.Body)))
		case err == nil || ctx.Err() != nil || time.Since(began) > patience:
			return err
		}
	}
}

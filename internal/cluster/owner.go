package cluster

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/paddock-sandbox/paddock/internal/cluster/sidecar"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/serve"
	"github.com/paddock-sandbox/paddock/internal/tenant"
)

// owner implements serve.Owner.
type owner struct {
	*Cluster
	config  KeyConfig
	key     tenant.Key
	terms   sidecar.Terms
	env     map[string]string
	ceiling policy.Policy
	endings fleet.Endings

	pace *rate.Limiter
	open atomic.Int64
	// repeats joins creations with one Idempotency-Key.
	repeats singleflight.Group
	quota   quota
}

func (o *owner) Key() tenant.Key        { return o.key }
func (o *owner) Ceiling() policy.Policy { return o.ceiling }

func (o *owner) RecordFolders(run string) []string {
	return []string{o.store.evidence(run), o.store.evidence(run)}
}

func (o *owner) Enter(bool) (leave func(), err error) {
	if !o.pace.Allow() {
		return nil, fleet.Refuse(http.StatusTooManyRequests, "this key can make %d requests a second to each replica", o.key.Rate)
	}
	if o.open.Add(1) > fleet.MostOpen {
		o.open.Add(-1)
		return nil, fleet.Refuse(http.StatusTooManyRequests, "this key can have %d requests open at each replica", fleet.MostOpen)
	}
	return func() { o.open.Add(-1) }, nil
}

// resolve gives a template's name as the configuration has it.
func (o *owner) resolve(typed string) (string, error) {
	name := strings.TrimSuffix(strings.ToLower(strings.TrimSpace(typed)), ":"+fleet.DefaultTag)
	mayUse := len(o.config.Templates) == 0 || slices.ContainsFunc(o.config.Templates, func(granted string) bool { return strings.EqualFold(granted, name) })
	if o.Templates[name] == "" || !mayUse {
		return "", fleet.Refuse(http.StatusNotFound, "the template %.100q was not found; on a cluster, each is an image in the chart's values", typed)
	}
	return name, nil
}

func statesOf(all []sandboxPod) (states []fleet.State) {
	for _, p := range all {
		if p.hasOwner() && !p.isOver() {
			states = append(states, p.report().State)
		}
	}
	return states
}

// Alive asks the API, so that a client finds at one replica what it has just done at another.
func (o *owner) Alive(ctx context.Context) ([]fleet.State, error) {
	all, err := o.pods.list(ctx, keyLabel+"="+o.key.Name+","+phaseLabel+"="+claimed)
	return statesOf(all), err
}

func (o *owner) Known() []fleet.State     { return statesOf(o.pods.by(keyLabel, o.key.Name)) }
func (o *owner) Histories() []fleet.State { return o.endings.After(o.Known()) }

// find gives one of the key's own.
func (o *owner) find(ctx context.Context, id string) (sandboxPod, error) {
	p, err := o.locate(ctx, id)
	if err == nil && p.key() != o.key.Name {
		return p, fleet.NotFound("sandbox", id)
	}
	return p, err
}

// Recall also brings the record up to date.
func (o *owner) Recall(ctx context.Context, id string) (fleet.State, error) {
	if ended, err := o.endings.Load(id); err == nil {
		return ended, nil
	}
	p, err := o.find(ctx, id)
	if err != nil && !isGone(err) {
		return fleet.State{}, err
	} else if err == nil {
		if s, err := o.collect(ctx, p); err == nil && s.Cause == "" {
			return s, nil
		}
	}
	if ended, err := o.endings.Load(id); err == nil {
		return ended, nil
	}
	// Its supervisor does not answer, and the keeper has not given it up yet.
	if note, err := o.store.loadLive(id); err == nil && note.Key == o.key.Name {
		return note.State, nil
	}
	return o.endings.Load(id)
}

func (o *owner) Send(ctx context.Context, id string, request serve.Message) (serve.Reply, error) {
	p, err := o.find(ctx, id)
	if err != nil {
		return serve.Reply{}, err
	}
	reply, err := o.send(ctx, p, request)
	if err != nil {
		return reply, o.explainSilence(ctx, id, err)
	}
	if request.Method != http.MethodGet {
		// Even if the client has gone.
		if _, err := o.collect(context.WithoutCancel(ctx), p); err != nil && !isGone(err) {
			o.log.Warn("cannot note what a request has changed; the keeper will", "sandbox", id, "error", err)
		}
	}
	return reply, nil
}

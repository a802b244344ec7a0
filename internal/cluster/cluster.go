// Package cluster is a replica of the server on Kubernetes. It keeps nothing, and any number can run.
//
//	client --- replica --- supervisor --- workload
//	              |        \---- a sandbox's Pod ----/
//	              +--- the Kubernetes API: whose each Pod is, its phase and its deadline
//	              +--- a shared volume: records, receipts, and how each sandbox ended
//
// A Pod is starting, then warm, then claimed; or claimed from the first. One replica at a time, by a Lease, is the keeper:
// it fills the pools, and collects what has ended.
package cluster

import (
	"context"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/serve"
	"github.com/paddock-sandbox/paddock/internal/tenant"
)

// Cluster implements serve.Cluster.
type Cluster struct {
	Config
	log     *slog.Logger
	manager *sandbox.Manager
	pods    *pods
	store   store
	started time.Time
	// seed is the one secret from which all replicas derive the same keys and tokens.
	seed        []byte
	identity    ed25519.PrivateKey
	supervisors *http.Transport

	owners map[string]*owner
	byHash atomic.Pointer[map[string]*owner]
	onEnd  atomic.Pointer[func(key, cause string)]
	// touched has the ids of the sandboxes that were used since their record was fetched.
	touched sync.Map
	// work counts what must end before the replica does.
	work sync.WaitGroup
}

// Open returns when the replica knows all Pods. It works on until ctx ends, and Wait returns when it has stopped.
func Open(ctx context.Context, config Config, access *rest.Config, manager *sandbox.Manager, log *slog.Logger) (*Cluster, error) {
	c := &Cluster{Config: config, log: log, manager: manager, started: time.Now(), owners: map[string]*owner{}}
	seed, err := config.secret("seed")
	if err != nil {
		return nil, err
	}
	c.seed = []byte(seed)
	c.identity = ed25519.NewKeyFromSeed(c.derive("paddock replicas"))
	if err := audit.StoreDerivedKey(manager.Store.SigningKey(), c.seed); err != nil {
		return nil, err
	}
	if c.store, err = openStore(config.Records, manager.Store.SigningKey()); err != nil {
		return nil, fmt.Errorf("cannot write to the records' volume: %w", err)
	}
	if c.supervisors, err = c.newTransport(); err != nil {
		return nil, err
	}
	if err := c.loadOwners(); err != nil {
		return nil, err
	}
	api, leases, err := connect(*access, config.Namespace)
	if err != nil {
		return nil, err
	}
	if c.pods, err = watchPods(ctx, api); err != nil {
		return nil, fmt.Errorf("cannot list the Pods in %s: %w", config.Namespace, err)
	}
	c.work.Go(func() { c.standForKeeper(ctx, leases) })
	c.work.Go(func() { c.followTouched(ctx) })
	c.work.Go(func() { c.followSecrets(ctx) })
	return c, nil
}

// Wait is described at Open.
func (c *Cluster) Wait() { c.work.Wait() }

func (c *Cluster) derive(purpose string) []byte {
	key, _ := hkdf.Key(sha256.New, c.seed, nil, purpose, 32)
	return key
}

func (c *Cluster) token(purpose, id string) string {
	mac := hmac.New(sha256.New, c.seed)
	mac.Write([]byte(purpose + " " + id))
	return hex.EncodeToString(mac.Sum(nil))
}

const checkDigits = 8

// newID gives the name of a sandbox and of its Pod. Its end is a check, so that made-up ones never reach the Kubernetes API.
func (c *Cluster) newID() string {
	random := "i" + tenant.RandomHex(12)
	return random + c.token("id", random)[:checkDigits]
}

func (c *Cluster) isID(id string) bool {
	split := max(0, len(id)-checkDigits)
	return hmac.Equal([]byte(id[split:]), []byte(c.token("id", id[:split])[:checkDigits]))
}

// Authenticate implements serve.Cluster.
func (c *Cluster) Authenticate(secret string) (serve.Owner, error) {
	if o := (*c.byHash.Load())[tenant.Hash(secret)]; o != nil && secret != "" {
		return o, nil
	}
	return nil, fleet.Refuse(http.StatusUnauthorized, "the API key is missing or unknown; set E2B_API_KEY to one of the chart's keys")
}

// Signer implements serve.Cluster. It tries the warm Pods too, since another replica may just have claimed one.
func (c *Cluster) Signer(fits func(token string) bool) string {
	for _, p := range c.pods.all() {
		if fits(c.token("access", p.Name)) {
			return p.Name
		}
	}
	return ""
}

// Census implements serve.Cluster.
func (c *Cluster) Census() map[string]fleet.Census {
	all := map[string]fleet.Census{}
	for name := range c.owners {
		var census fleet.Census
		for _, p := range c.pods.by(keyLabel, name) {
			switch s := p.report().State; {
			case p.isOver():
			case p.phase() == warm:
				census.Warm++
			case s.Paused != nil:
				census.Paused++
			case s.ID != "":
				census.Running++
			}
		}
		all[name] = census
	}
	return all
}

// OnEnd implements serve.Cluster.
func (c *Cluster) OnEnd(tell func(key, cause string)) { c.onEnd.Store(&tell) }

func isGone(err error) bool {
	refusal, ok := errors.AsType[*fleet.Error](err)
	return ok && refusal.Status == http.StatusNotFound
}

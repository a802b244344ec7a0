package sidecar

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/frontend"
	"github.com/paddock-sandbox/paddock/internal/isolation/pod"
	"github.com/paddock-sandbox/paddock/internal/serve"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/tenant"
	"github.com/paddock-sandbox/paddock/internal/web"
)

// Deleted is the cause of a sandbox whose Pod was deleted or evicted.
const Deleted state.Cause = "deleted"

// patience is how long it waits for a replica, before its sandbox and after.
const patience = 15 * time.Minute

type sidecar struct {
	id, program string
	log         *slog.Logger
	routes      *http.ServeMux
	// secret is the key of the server within, and never leaves this process.
	secret string

	preparing sync.Once
	failure   error
	booted    atomic.Pointer[booted]
	// prepared is closed when the sandbox has booted, or has failed to.
	prepared, collected chan struct{}
	collecting          sync.Once

	// reporting guards reported.
	reporting sync.Mutex
	reported  Report
}

type booted struct {
	http.Handler
	fleet  *fleet.Fleet
	tenant *fleet.Tenant
	ended  <-chan struct{}
}

// Run is the supervisor's whole life. ctx ends when the Pod is being deleted. program is paddock.
func Run(ctx context.Context, program string, log *slog.Logger) error {
	replicas, _ := hex.DecodeString(os.Getenv(KeyVariable))
	seed, _ := hex.DecodeString(os.Getenv(OwnKeyVariable))
	s := &sidecar{id: os.Getenv(IDVariable), program: program, log: log, routes: http.NewServeMux(), prepared: make(chan struct{}), collected: make(chan struct{})}
	if len(replicas) != ed25519.PublicKeySize || len(seed) != ed25519.SeedSize || s.id == "" {
		return errors.New("only a sandbox's Pod runs this")
	}
	config, err := onlyFrom(replicas, ed25519.NewKeyFromSeed(seed))
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", fmt.Sprint(":", Port))
	if err != nil {
		return err
	}
	s.routes.HandleFunc("POST "+PrepareRoute, s.prepare)
	s.routes.HandleFunc("GET "+ReportRoute, s.report)
	s.routes.HandleFunc("GET "+EvidenceRoute+"{file}", s.evidence)
	s.routes.HandleFunc("POST "+CollectedRoute, func(http.ResponseWriter, *http.Request) { s.collecting.Do(func() { close(s.collected) }) })
	server, _ := (&frontend.Endpoint{Listener: tls.NewListener(listener, config)}).Serve(s)
	err = s.live(ctx)
	// The last reply is still on its way.
	last, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = server.Shutdown(last)
	return err
}

func (s *sidecar) live(ctx context.Context) error {
	select {
	case <-s.prepared:
	case <-ctx.Done():
		return nil
	case <-time.After(patience):
		return errors.New("no replica has come; see whether the NetworkPolicy lets them in")
	}
	b := s.booted.Load()
	if b == nil {
		return s.failure
	}
	select {
	case <-b.ended:
	case <-ctx.Done():
		b.fleet.EndSingle(Deleted)
	}
	if _, err := b.tenant.History(s.id); err != nil {
		return nil //nolint:nilerr // It never had an owner, and its record is of no use.
	}
	select {
	case <-s.collected:
		return nil
	case <-time.After(patience):
		return errors.New("no replica has fetched the record")
	}
}

func (s *sidecar) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	isControl, b := r.Header.Get(ControlHeader) != "", s.booted.Load()
	switch {
	case isControl && strings.HasPrefix(r.URL.Path, "/pod/"):
		s.routes.ServeHTTP(w, r)
		return
	case b == nil:
		http.Error(w, "the sandbox has not booted", http.StatusNotFound)
		return
	case isControl:
		r.Header.Set("Authorization", "Bearer "+s.secret)
	}
	// So that a program behind a port learns of the client, and not of the replica.
	if r.RemoteAddr = net.JoinHostPort(r.Header.Get("X-Forwarded-For"), "0"); r.Header.Get("X-Forwarded-Proto") != "https" {
		r.TLS = nil
	}
	b.ServeHTTP(w, r)
}

func (s *sidecar) prepare(w http.ResponseWriter, r *http.Request) {
	var p Preparation
	if err := web.Decode(w, r, 16<<20, &p); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	s.preparing.Do(func() {
		s.failure = s.boot(p)
		close(s.prepared)
	})
	if s.failure != nil {
		http.Error(w, s.failure.Error(), http.StatusConflict)
	}
}

func (s *sidecar) boot(p Preparation) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	manager, err := frontend.OpenManager(s.program, func(message string) { s.log.Warn(message) })
	if err != nil {
		return err
	}
	grant, err := p.Terms.Lay(filepath.Join(manager.Store.Folder, "terms"))
	for name, value := range p.Env {
		err = cmp.Or(err, os.Setenv(name, value))
	}
	if err := cmp.Or(err, tenant.In(manager.Store.Folder).Change(p.Key, func(key *tenant.Key) error {
		key.Grant, s.secret = grant, key.NewSecret()
		key.Sandboxes, key.Pool = 1, 0
		return nil
	})); err != nil {
		return err
	}
	if manager.Boundary, err = pod.Meet(ctx, p.Image); err != nil {
		return err
	}
	var b booted
	single := &fleet.Single{ID: s.id, Template: p.Template, Limits: p.Limits, AccessToken: p.AccessToken, TrafficToken: p.TrafficToken}
	if b.Handler, b.fleet, err = serve.Supervisor(fleet.Config{Manager: manager, Program: s.program, Capacity: 1, Log: s.log, Single: single}, p.Domain); err != nil {
		return err
	}
	if b.tenant, b.ended, err = b.fleet.Prepare(ctx); err == nil {
		s.booted.Store(&b)
	}
	return err
}

func (s *sidecar) report(w http.ResponseWriter, _ *http.Request) {
	s.reporting.Lock()
	defer s.reporting.Unlock()
	var now fleet.State
	if b := s.booted.Load(); b != nil {
		now = b.tenant.Settled(s.id)
	}
	// This goes into the Pod's annotations.
	if now.AccessToken, now.TrafficToken, now.Env, now.Network = "", "", nil, (fleet.Network{}); !reflect.DeepEqual(now, s.reported.State) {
		s.reported = Report{s.reported.Number + 1, now}
	}
	_ = web.Send(w, http.StatusOK, s.reported)
}

func (s *sidecar) evidence(w http.ResponseWriter, r *http.Request) {
	if b := s.booted.Load(); b != nil {
		for _, folder := range b.fleet.RecordFolders(s.id) {
			if file, err := os.Open(filepath.Join(folder, filepath.Base(r.PathValue("file")))); err == nil {
				defer file.Close()
				http.ServeContent(w, r, "", time.Time{}, file)
				return
			}
		}
	}
	w.WriteHeader(http.StatusNoContent)
}

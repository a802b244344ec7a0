package serve

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/console"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/web"
)

// front is what a server has whether it holds its sandboxes, or routes to them.
type front struct {
	log *slog.Logger
	// domain is what sandboxes' ports are reached below. It may have a port.
	domain string
	// manager has the key that signs receipts.
	manager      *sandbox.Manager
	authenticate func(secret string) (Account, error)
	metrics      *metrics
	control      *http.ServeMux
	draining     atomic.Bool
	// busy counts the requests under way.
	busy atomic.Int64
}

// call is a request of the control plane, from a known key.
type call struct {
	w http.ResponseWriter
	*http.Request
	account Account
	// tenant is nil on a cluster.
	tenant *fleet.Tenant
}

func (c call) decode(value any) error { return web.Decode(c.w, c.Request, largestControl, value) }

// admit gives a key's account, and counts a request against its rate.
func (s *front) admit(w http.ResponseWriter, key string) (a Account, leave func(), err error) {
	if a, err = s.authenticate(key); err == nil {
		w.(*recorder).key = a.Key().Name
		leave, err = a.Enter(false)
	}
	return a, leave, err
}

func (s *front) keyed(handle func(call) error) http.HandlerFunc {
	return s.open(func(w http.ResponseWriter, r *http.Request) error {
		account, leave, err := s.admit(w, cmp.Or(r.Header.Get("X-Api-Key"), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")))
		if err != nil {
			return err
		}
		defer leave()
		here, _ := account.(held)
		return handle(call{w, r, account, here.Tenant})
	})
}

func (s *front) open(handle func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := handle(w, r); err != nil {
			if v, inSandbox := r.Context().Value(visitKey{}).(visit); inSandbox && mayBeDeath(err) && v.EndsSoon() {
				err = errGone
			}
			s.fail(w, err)
		}
	}
}

func mayBeDeath(err error) bool {
	return statusOf(err) == http.StatusInternalServerError || statusOf(err) == http.StatusConflict && !isErrandsAnswer(err)
}

// route adds some routes of the control plane to those that every server has. Patterns are divided by |.
func (s *front) route(names []string, tables ...map[string]func(call) error) {
	s.control = http.NewServeMux()
	for _, table := range append(tables, s.commonRoutes()) {
		for patterns, handle := range table {
			for pattern := range strings.SplitSeq(patterns, "|") {
				s.control.Handle(pattern, s.keyed(handle))
			}
		}
	}
	page := s.newConsole(names)
	s.control.Handle("GET /{$}", page)
	s.control.Handle(console.Path, page)
	s.control.Handle("GET /health", s.open(s.health))
	s.control.Handle("GET /paddock/v1/openapi.json", s.open(describeAPI))
}

func (s *front) health(w http.ResponseWriter, _ *http.Request) error {
	if s.draining.Load() {
		return fleet.Refuse(http.StatusServiceUnavailable, "the server is shutting down")
	}
	return web.Send(w, http.StatusOK, object{"status": "ok"})
}

// drain serves on until no request is under way, the time is over, or a further signal comes. Then it closes the listener, and calls end meanwhile.
func (s *front) drain(listener *http.Server, patience time.Duration, signals <-chan os.Signal, end func()) {
	s.draining.Store(true)
	s.log.Info("draining", "requests", s.busy.Load(), "seconds", patience.Seconds())
	for over := time.After(patience); s.busy.Load() > 0 && over != nil; {
		select {
		case <-time.After(20 * time.Millisecond):
		case <-over:
			over = nil
		case <-signals:
			over = nil
		}
	}
	var both sync.WaitGroup
	both.Go(end)
	both.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = listener.Shutdown(ctx)
		_ = listener.Close()
	})
	both.Wait()
	s.log.Info("stopped")
}

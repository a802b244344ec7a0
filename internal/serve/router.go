package serve

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/frontend"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/text"
	"github.com/paddock-sandbox/paddock/internal/web"
)

// Cluster is where a router's sandboxes are. Each has a Supervisor of its own.
type Cluster interface {
	Authenticate(secret string) (Owner, error)
	// Forward passes a request on to a sandbox. After an error it has written nothing.
	Forward(w http.ResponseWriter, r *http.Request, id string) error
	// Signer finds the sandbox with some access token, or gives "".
	Signer(fits func(token string) bool) string
	Census() map[string]fleet.Census
	// OnEnd has tell called for each sandbox whose end this router notes.
	OnEnd(tell func(key, cause string))
}

// Owner is one key on a Cluster.
type Owner interface {
	Ledger
	Ceiling() policy.Policy
	// Known is Alive from a cache, which may be a moment behind.
	Known() []fleet.State
	// Create claims a Pod, and has its supervisor answer the client's request.
	Create(ctx context.Context, template string, size fleet.Size, request Message) (reply Reply, warm bool, err error)
	// Send has a sandbox's supervisor answer a request of the control plane. What that changes is known to all routers when it returns.
	Send(ctx context.Context, id string, request Message) (Reply, error)
}

// Message is a request for a supervisor.
type Message struct {
	Method, URI, IdempotencyKey string
	Body                        []byte
}

// Reply is its answer.
type Reply struct {
	Status int
	Body   []byte
}

// router is a server that keeps nothing.
type router struct {
	front
	cluster Cluster
}

// RouterConfig is what Route needs.
type RouterConfig struct {
	Cluster Cluster
	Manager *sandbox.Manager
	Domain  string
	Drain   time.Duration
	Log     *slog.Logger
}

// Route serves a cluster until a signal has come, and the requests under way have ended.
func Route(config RouterConfig, endpoint *frontend.Endpoint, signals <-chan os.Signal) (err error) {
	s := &router{cluster: config.Cluster, front: front{
		log: config.Log, domain: strings.ToLower(config.Domain), manager: config.Manager, metrics: newMetrics(0, config.Cluster.Census),
		authenticate: func(secret string) (Account, error) {
			owner, err := config.Cluster.Authenticate(secret)
			return routed{owner}, err
		},
	}}
	s.cluster.OnEnd(s.metrics.ended)
	routes := map[string]func(call) error{creationRoutes: s.create}
	for patterns := range new(server).boxRoutes() {
		routes[patterns] = relay
	}
	for patterns := range new(server).keepingRoutes() {
		routes[patterns] = unsupported("snapshots, forks or the building of templates on a cluster", "its operator names an image for each template")
	}
	routes["GET /snapshots"] = func(c call) error { return sendPage(c, nil) }
	s.route([]string{s.domain}, routes)
	listener, stopped := endpoint.Serve(s)
	s.log.Info("listening", "url", endpoint.URL)
	select {
	case err = <-stopped:
	case <-signals:
	}
	s.drain(listener, config.Drain, signals, func() {})
	return err
}

func (s *router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.dispatch(w, r, func(w *recorder, id string, _ uint16) { s.forward(w, r, id) }, func(w *recorder, r *http.Request) {
		if r.URL.Query().Has("signature") {
			if id := s.cluster.Signer(signatureCheck(r)); id != "" {
				s.forward(w, r, id)
				return
			}
		}
		w.route = "/files"
		s.fail(w, errUnsigned)
	})
}

func (s *router) forward(w *recorder, r *http.Request, id string) {
	// A program inside may have a key of its own in that header, but must not learn one of ours.
	if _, err := s.authenticate(r.Header.Get("X-Api-Key")); err == nil {
		r.Header.Del("X-Api-Key")
	}
	// The supervisor sets them again.
	w.Header().Del("Access-Control-Allow-Origin")
	w.Header().Del("Access-Control-Allow-Headers")
	w.route = "sandbox"
	if err := s.cluster.Forward(w, r, id); statusOf(err) == http.StatusNotFound {
		s.fail(w, errGone)
	} else if err != nil {
		s.fail(w, err)
	}
}

func messageOf(c call) (Message, error) {
	body, err := web.BodyOf(c.w, c.Request, largestControl)
	if err != nil {
		return Message{}, err
	}
	data, err := io.ReadAll(body)
	return Message{c.Method, c.URL.RequestURI(), c.Header.Get("Idempotency-Key"), data}, err
}

func (r Reply) sendTo(w http.ResponseWriter) error {
	if len(r.Body) > 0 {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Content-Type-Options", "nosniff")
	}
	if r.Status == http.StatusTooManyRequests || r.Status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	w.WriteHeader(r.Status)
	_, _ = w.Write(r.Body)
	return nil
}

func relay(c call) error {
	message, err := messageOf(c)
	if err != nil {
		return err
	}
	reply, err := c.account.(routed).Send(c.Context(), c.PathValue("id"), message)
	if err != nil {
		return err
	}
	return reply.sendTo(c.w)
}

// create refuses first what the supervisor would, so that a bad request costs no Pod.
func (s *router) create(c call) error {
	began, owner := time.Now(), c.account.(routed)
	var asked creation
	message, err := messageOf(c)
	if err == nil {
		err = web.ParseJSON(message.Body, &asked)
	}
	if err != nil {
		return err
	}
	wish, err := asked.wish()
	if err == nil {
		_, err = wish.Check(owner.Ceiling(), asked.orElse(0))
	}
	// It goes into an annotation, where a control character takes six bytes.
	const largestMetadata = 128 << 10
	if encoded, _ := json.Marshal(asked.Metadata); err == nil && len(encoded) > largestMetadata {
		err = fleet.Invalid("on a cluster, metadata can have %s as JSON", text.Size(largestMetadata))
	}
	if err == nil && s.draining.Load() {
		err = fleet.Refuse(http.StatusServiceUnavailable, "the server is shutting down")
	}
	if err != nil {
		return err
	}
	reply, warm, err := owner.Create(c.Context(), asked.Template, fleet.Size(asked.size), message)
	if err != nil {
		return err
	}
	if reply.Status == http.StatusCreated {
		s.metrics.created(owner.Key().Name, warm, time.Since(began))
	}
	return reply.sendTo(c.w)
}

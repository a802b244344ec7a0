package serve

import (
	"cmp"
	"context"
	"crypto/subtle"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fleet"
)

// The ports at which E2B's clients expect its daemon and its interpreter. Here the server is both.
const (
	daemonPort      = 49983
	interpreterPort = 49999
)

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.dispatch(w, r, func(w *recorder, id string, port uint16) { s.serveSandbox(w, r, s.fleet.Find(id), port) }, s.serveSigned)
}

// dispatch tells a sandbox's traffic, and a signed URL that names no sandbox, from the control plane's.
func (s *front) dispatch(w http.ResponseWriter, r *http.Request, named func(w *recorder, id string, port uint16), signed func(*recorder, *http.Request)) {
	s.busy.Add(1)
	reply, began := &recorder{ResponseWriter: w, route: "unknown"}, time.Now()
	defer func() {
		s.metrics.served(reply, time.Since(began))
		s.busy.Add(-1)
	}()
	id, port, forSandbox := s.addressee(r)
	if r.URL.Path == "/files" && r.URL.Query().Has("signature") && (!forSandbox || port == daemonPort) {
		// The signature is all its authority, so any page may use it.
		w.Header().Set("Access-Control-Allow-Origin", "*")
		if w.Header().Set("Access-Control-Allow-Headers", allowedHeaders(r)); r.Method == http.MethodOptions {
			reply.WriteHeader(http.StatusNoContent)
			return
		}
	}
	switch {
	case forSandbox:
		named(reply, id, port)
	case r.URL.Path == "/files":
		signed(reply, r)
	default:
		_, reply.route = s.control.Handler(r)
		s.control.ServeHTTP(reply, r)
	}
}

// allowedHeaders are not all: with E2b-Sandbox-Port, a page could put a sandbox's own reply into the browser's cache as ours.
func allowedHeaders(r *http.Request) string {
	allowed := "Content-Type, Content-Encoding, Range, If-Range, Cache-Control, X-Requested-With"
	for name := range strings.SplitSeq(strings.ToLower(r.Header.Get("Access-Control-Request-Headers")), ",") {
		if name = strings.TrimSpace(name); strings.HasPrefix(name, "x-metadata-") {
			allowed += ", " + name
		}
	}
	return allowed
}

// addressee reads PORT-ID.DOMAIN, or else the two headers. The name comes first, so that a page of one sandbox cannot speak to another as itself.
func (s *front) addressee(r *http.Request) (id string, port uint16, found bool) {
	label, rest, _ := strings.Cut(strings.ToLower(withoutPort(r.Host)), ".")
	digits, id, _ := strings.Cut(label, "-")
	number, err := strconv.ParseUint(digits, 10, 16)
	if rest != withoutPort(s.domain) || id == "" || err != nil {
		id = r.Header.Get("E2b-Sandbox-Id")
		number, _ = strconv.ParseUint(cmp.Or(r.Header.Get("E2b-Sandbox-Port"), strconv.Itoa(daemonPort)), 10, 32)
	}
	if number > 1<<16-1 {
		number = 0
	}
	return id, uint16(number), id != ""
}

func withoutPort(host string) string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		return name
	}
	return host
}

func same(given, token string) bool {
	return subtle.ConstantTimeCompare([]byte(given), []byte(token)) == 1
}

// visit is a request's hold on a sandbox that runs.
type visit struct {
	*fleet.Run
	box *fleet.Box
}

type visitKey struct{}

func visitOf(ctx context.Context) visit { return ctx.Value(visitKey{}).(visit) }

// errGone is a 502, since a 404 would read as a missing file. The SDKs look for the words.
var errGone = fleet.Refuse(http.StatusBadGateway, "the sandbox was not found; it is paused, or has ended, as at its timeout or its disk limit; /paddock/v1/sandboxes/ID says why")

func (s *server) serveSandbox(w *recorder, r *http.Request, box *fleet.Box, port uint16) {
	if w.route = "sandbox"; box == nil {
		s.fail(w, errGone)
		return
	}
	state := box.State()
	hasAccess, hasTraffic := same(r.Header.Get("X-Access-Token"), state.AccessToken), same(r.Header.Get("E2b-Traffic-Access-Token"), state.TrafficToken)
	// The interpreter's client may have put a second slash in front.
	if port == interpreterPort && strings.HasPrefix(r.URL.Path, "//") {
		r.URL.Path = r.URL.Path[1:]
	}
	switch isOurs := port == daemonPort || port == interpreterPort; {
	case isOurs && r.URL.Path == "/health":
		w.route = "sandbox health"
		if _, _, err := box.Running(r.Context(), false); err != nil {
			s.fail(w, errGone)
		} else if port == daemonPort {
			w.WriteHeader(http.StatusNoContent)
		}
	case port == daemonPort && (hasAccess || r.URL.Path == "/files" && isSigned(r, state)):
		s.enter(w, r, box, s.daemon)
	case port == interpreterPort && (hasAccess || hasTraffic):
		s.enter(w, r, box, s.interpreter)
	case isOurs:
		s.fail(w, fleet.Refuse(http.StatusUnauthorized, "the sandbox's access token or signature is missing, wrong or expired"))
	case port == 0:
		s.fail(w, fleet.Invalid("a port is a number from 1 to 65535"))
	case state.Network.Private && !hasTraffic:
		s.fail(w, fleet.Refuse(http.StatusForbidden, "this sandbox's ports need its token in the header E2B-Traffic-Access-Token"))
	default:
		w.route = "port"
		s.enter(w, r, box, s.proxy(port, state.Network))
	}
}

// enter serves a request that has shown its right. If the sandbox stops meanwhile, a reply that has begun is broken
// off, since a clean end would pass for success.
func (s *server) enter(w *recorder, r *http.Request, box *fleet.Box, handler http.Handler) {
	if routes, ok := handler.(*http.ServeMux); ok {
		_, w.route = routes.Handler(r)
	}
	leave, err := box.Tenant.Enter(w.route == "port")
	if err != nil {
		s.fail(w, err)
		return
	}
	defer leave()
	w.key = box.Tenant.Key().Name
	run, awake, err := box.Running(r.Context(), true)
	if statusOf(err) == http.StatusNotFound {
		err = errGone
	}
	if err != nil {
		s.fail(w, err)
		return
	}
	ctx, cancel := context.WithCancel(context.WithValue(r.Context(), visitKey{}, visit{run, box}))
	defer cancel()
	w.hasStopped = func() bool { return awake.Err() != nil || run.IsGone() }
	cut := make(chan struct{})
	stop := context.AfterFunc(awake, func() {
		cancel()
		w.interrupt()
		close(cut)
	})
	defer func() {
		if !stop() {
			<-cut
		}
	}()
	handler.ServeHTTP(w, r.WithContext(ctx))
	if !w.swallowed.Load() {
		return
	}
	if w.status.Load() != 0 {
		panic(http.ErrAbortHandler)
	}
	w.hasStopped = nil
	clear(w.Header())
	w.Header().Set("Connection", "close")
	s.fail(w, errGone)
}

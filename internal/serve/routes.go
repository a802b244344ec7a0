package serve

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/console"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/web"
)

// call is a request of the control plane, from a known key.
type call struct {
	w http.ResponseWriter
	*http.Request
	tenant *fleet.Tenant
}

func (c call) decode(value any) error { return web.Decode(c.w, c.Request, largestControl, value) }

// admit gives a key's tenant, and counts a request against its rate.
func (s *server) admit(w http.ResponseWriter, key string) (t *fleet.Tenant, leave func(), err error) {
	if t, err = s.fleet.Authenticate(key); err == nil {
		w.(*recorder).key = t.Key().Name
		leave, err = t.Enter(false)
	}
	return t, leave, err
}

func (s *server) keyed(handle func(call) error) http.HandlerFunc {
	return s.open(func(w http.ResponseWriter, r *http.Request) error {
		t, leave, err := s.admit(w, cmp.Or(r.Header.Get("X-Api-Key"), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")))
		if err != nil {
			return err
		}
		defer leave()
		return handle(call{w, r, t})
	})
}

func (s *server) open(handle func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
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

// onBox is for a route that names a sandbox.
func onBox(handle func(call, *fleet.Box) error) func(call) error {
	return func(c call) error {
		box, err := c.tenant.Box(c.PathValue("id"))
		if err != nil {
			return err
		}
		return handle(c, box)
	}
}

func unsupported(what, instead string) func(call) error {
	return func(call) error { return fleet.Unsupported(what, instead) }
}

func (s *server) controlRoutes() *http.ServeMux {
	routes := http.NewServeMux()
	for patterns, handle := range map[string]func(call) error{
		"POST /sandboxes|POST /v2/sandboxes": s.create,
		"GET /sandboxes|GET /v2/sandboxes":   s.list,
		"GET /sandboxes/{id}":                onBox(s.describe),
		"DELETE /sandboxes/{id}":             onBox(kill),
		"POST /sandboxes/{id}/connect|POST /v2/sandboxes/{id}/connect|POST /sandboxes/{id}/resume": onBox(s.connect),
		"POST /sandboxes/{id}/timeout":         onBox(setTimeout),
		"POST /sandboxes/{id}/pause":           onBox(pause),
		"PUT /sandboxes/{id}/paused-retention": onBox(setRetention),
		"PUT /sandboxes/{id}/network":          onBox(setNetwork),
		"GET /sandboxes/{id}/metrics":          onBox(usage),
		"POST /sandboxes/{id}/fork":            onBox(s.fork),
		"POST /sandboxes/{id}/snapshots":       onBox(snapshot),
		"GET /snapshots":                       listSnapshots,

		"POST /v3/templates":                              newBuild,
		"POST /v2/templates/{template}/builds/{build}":    startBuild,
		"GET /templates/{template}/builds/{build}/status": buildStatus,
		"GET /templates/{template}/files/{hash}":          offerUpload,
		"GET /templates/{template}/{part}":                templatePart,
		"GET /v2/templates":                               listTemplates,
		"GET /v2/templates/{template}":                    describeTemplate,
		"DELETE /templates/{template}":                    deleteTemplate,
		"POST /templates/tags":                            addTags,
		"DELETE /templates/tags":                          removeTags,

		"GET /paddock/v1/requests":               listRequests,
		"POST /paddock/v1/requests/{request}":    answerRequest,
		"GET /paddock/v1/sandboxes/{id}":         history,
		"GET /paddock/v1/sandboxes/{id}/record":  s.record,
		"GET /paddock/v1/sandboxes/{id}/receipt": s.receipt,
		"GET /paddock/v1/sandboxes/{id}/changes": onBox(listChanges),
		"GET /paddock/v1/public-key":             s.publicKey,
		"GET /metrics":                           s.metrics.serve,

		"/volumes|/volumes/|/volumecontent/": unsupported("volumes", "keep files in a snapshot or a template"),
		"/secrets|/secrets/":                 unsupported("E2B's secrets", "a [[secret]] in the key's policy does the same"),
		"/": func(c call) error {
			return fleet.Unsupported(c.Method+" "+c.URL.EscapedPath()[:min(len(c.URL.EscapedPath()), 200)], "docs/e2b.md lists what it has")
		},
	} {
		for pattern := range strings.SplitSeq(patterns, "|") {
			routes.Handle(pattern, s.keyed(handle))
		}
	}
	for _, pattern := range []string{"GET /{$}", console.Path} {
		routes.Handle(pattern, s.console)
	}
	routes.Handle("GET /health", s.open(s.health))
	routes.Handle("GET /paddock/v1/openapi.json", s.open(describeAPI))
	routes.Handle("PUT /paddock/v1/uploads/{token}", s.open(s.upload))
	return routes
}

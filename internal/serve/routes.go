package serve

import (
	"strings"

	"github.com/paddock-sandbox/paddock/internal/fleet"
)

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

const creationRoutes = "POST /sandboxes|POST /v2/sandboxes"

// boxRoutes name a sandbox, and are answered where that runs.
func (s *server) boxRoutes() map[string]func(call) error {
	return map[string]func(call) error{
		"GET /sandboxes/{id}":    onBox(s.describe),
		"DELETE /sandboxes/{id}": onBox(kill),
		"POST /sandboxes/{id}/connect|POST /v2/sandboxes/{id}/connect|POST /sandboxes/{id}/resume": onBox(s.connect),
		"POST /sandboxes/{id}/timeout":         onBox(setTimeout),
		"POST /sandboxes/{id}/pause":           onBox(pause),
		"PUT /sandboxes/{id}/paused-retention": onBox(setRetention),
		"PUT /sandboxes/{id}/network":          onBox(setNetwork),
		"GET /sandboxes/{id}/metrics":          onBox(usage),
	}
}

// keepingRoutes keep files beyond a sandbox's life.
func (s *server) keepingRoutes() map[string]func(call) error {
	return map[string]func(call) error{
		"POST /sandboxes/{id}/fork":      onBox(s.fork),
		"POST /sandboxes/{id}/snapshots": onBox(snapshot),
		"GET /snapshots":                 listSnapshots,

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
	}
}

func (s *front) commonRoutes() map[string]func(call) error {
	return map[string]func(call) error{
		"GET /sandboxes|GET /v2/sandboxes":       list,
		"GET /paddock/v1/requests":               listRequests,
		"POST /paddock/v1/requests/{request}":    answerRequest,
		"GET /paddock/v1/sandboxes/{id}":         history,
		"GET /paddock/v1/sandboxes/{id}/record":  record,
		"GET /paddock/v1/sandboxes/{id}/receipt": receipt,
		"GET /paddock/v1/sandboxes/{id}/changes": listChanges,
		"GET /paddock/v1/public-key":             s.publicKey,
		"GET /metrics":                           s.metrics.serve,

		"/volumes|/volumes/|/volumecontent/": unsupported("volumes", "keep files in a snapshot or a template"),
		"/secrets|/secrets/":                 unsupported("E2B's secrets", "a [[secret]] in the key's policy does the same"),
		"/": func(c call) error {
			return fleet.Unsupported(c.Method+" "+c.URL.EscapedPath()[:min(len(c.URL.EscapedPath()), 200)], "docs/e2b.md lists what it has")
		},
	}
}

// addRoutes takes the server's names, the first of which is its domain.
func (s *server) addRoutes(names ...string) {
	s.domain, s.daemon, s.interpreter = strings.ToLower(names[0]), s.daemonRoutes(), s.interpreterRoutes()
	s.route(names, map[string]func(call) error{creationRoutes: s.create}, s.boxRoutes(), s.keepingRoutes())
	s.control.Handle("PUT /paddock/v1/uploads/{token}", s.open(s.upload))
}

// Package console is the web page on which a person watches sandboxes, answers their requests and reviews their changes.
// `paddock console` serves it for the user's own, and `paddock serve` for each tenant's. The routes below api/ are the
// page's alone, and change with it.
package console

import (
	"embed"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Path is where the page is.
const Path = "/console/"

//go:embed page
var page embed.FS

const (
	// With trusted types, no string can become markup in the page, even by a mistake of ours.
	pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; frame-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
	// The frame of a preview runs what its parent sends, so it must never have our origin, however it is opened.
	framePolicy = "sandbox allow-scripts; frame-ancestors 'self'; default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; " +
		"worker-src blob:; style-src 'unsafe-inline'; img-src data:; font-src data:; media-src data:; form-action 'none'"
	dataPolicy = "sandbox; default-src 'none'; frame-ancestors 'none'"
)

// Config is what a server gives the console.
type Config struct {
	Manager *sandbox.Manager
	// Names are those of the server, beside localhost and any address.
	Names []string
	// Realm is "token" or "key", and tells the page what to ask for.
	Realm string
	// Enter gives the viewer that a token stands for. leave is called at the end of the request.
	Enter func(w http.ResponseWriter, r *http.Request, token string) (viewer Viewer, leave func(), err error)
	// Fail replies with an error.
	Fail func(http.ResponseWriter, error)
}

type console struct {
	Config
	routes *http.ServeMux
	flags  flagCache
}

// call is a request with a good token.
type call struct {
	w http.ResponseWriter
	*http.Request
	Viewer
}

// New gives the handler for all below Path.
func New(config Config) http.Handler {
	c := &console{Config: config, routes: http.NewServeMux()}
	for route, handle := range map[string]func(call) error{
		"GET inbox":                          inbox,
		"POST requests/{request}":            answer,
		"GET sandboxes":                      c.list,
		"GET sandboxes/{id}":                 onSandbox(c.describe),
		"POST sandboxes/{id}/stop":           onSandbox(stop),
		"GET sandboxes/{id}/usage":           onSandbox(plots),
		"GET sandboxes/{id}/events":          onSandbox(events),
		"GET sandboxes/{id}/event":           onSandbox(event),
		"GET sandboxes/{id}/receipt":         onSandbox(c.receipt),
		"GET sandboxes/{id}/evidence/{file}": onSandbox(c.evidence),
		"GET sandboxes/{id}/changes":         onSandbox(listChanges),
		"GET sandboxes/{id}/diff":            onSandbox(showDiff),
		"GET sandboxes/{id}/file":            onSandbox(sendFile),
		"POST sandboxes/{id}/{review}":       onSandbox(review),
	} {
		method, path, _ := strings.Cut(route, " ")
		c.routes.Handle(method+" "+Path+"api/"+path, c.withToken(handle))
	}
	files, _ := fs.Sub(page, "page")
	assets := http.StripPrefix(Path, http.FileServerFS(files))
	for _, pattern := range []string{"{$}", "{file}"} {
		c.routes.HandleFunc("GET "+Path+pattern, func(w http.ResponseWriter, r *http.Request) {
			if w.Header().Set("Content-Security-Policy", pagePolicy); r.PathValue("file") == "frame.html" {
				w.Header().Set("Content-Security-Policy", framePolicy)
			}
			assets.ServeHTTP(w, r)
		})
	}
	c.routes.Handle("GET /{$}", http.RedirectHandler(Path, http.StatusFound))
	return c
}

func (s *console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for name, value := range map[string]string{
		"Content-Security-Policy": dataPolicy, "Cache-Control": "no-store", "Referrer-Policy": "no-referrer", "X-Content-Type-Options": "nosniff",
		"Cross-Origin-Resource-Policy": "same-origin", "Cross-Origin-Opener-Policy": "same-origin", "Origin-Agent-Cluster": "?1",
	} {
		w.Header().Set(name, value)
	}
	if err := s.checkHost(r.Host); err != nil {
		s.Fail(w, err)
		return
	}
	s.routes.ServeHTTP(w, r)
}

// checkHost refuses a name that a stranger's DNS may have led here. The port may be a tunnel's.
func (s *console) checkHost(host string) error {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	host = strings.ToLower(strings.Trim(host, "[]"))
	if _, err := netip.ParseAddr(host); err == nil || host == "localhost" || host != "" && slices.Contains(s.Names, host) {
		return nil
	}
	return fleet.Refuse(http.StatusMisdirectedRequest, "the console does not answer to the name %.100q; use its address, or start it with that name in --domain", host)
}

func isFromAnotherOrigin(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" && site != "same-origin" && site != "none" {
		return true
	}
	origin, err := url.Parse(r.Header.Get("Origin"))
	return r.Header.Get("Origin") != "" && (err != nil || !strings.EqualFold(origin.Host, r.Host))
}

var errOtherOrigin = fleet.Refuse(http.StatusForbidden, "only the console's own page may ask this; a proxy in front must pass the header Host on unchanged")

// withToken takes no cookie, since a browser sends those to every port of a host, a sandbox's too.
func (s *console) withToken(handle func(call) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if isFromAnotherOrigin(r) {
			s.Fail(w, errOtherOrigin)
			return
		}
		w.Header().Set("WWW-Authenticate", `Bearer realm="`+s.Realm+`"`)
		viewer, leave, err := s.Enter(w, r, strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		if err == nil {
			defer leave()
			err = handle(call{w, r, viewer})
		}
		if err != nil {
			s.Fail(w, err)
		}
	}
}

func onSandbox(handle func(call, Sandbox) error) func(call) error {
	return func(c call) error {
		box, err := c.Sandbox(c.PathValue("id"))
		if err != nil {
			return err
		}
		return handle(c, box)
	}
}

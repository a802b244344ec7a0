package gateway

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/policy"
)

// hangUpTime is how long a request goes on after its client has stopped sending. That may be a
// client that has gone, or one that has closed its half and waits for the answer.
const hangUpTime = 2 * time.Second

func (s *session) serveRequest(w http.ResponseWriter, r *http.Request) {
	path := cmp.Or(r.URL.EscapedPath(), "/")
	refuse := func(w http.ResponseWriter, refusal *Refusal, noted bool) {
		if refusal.Request = clip(r.Method + " " + path); !noted {
			s.note(refusal)
		}
		refusal.respond(w)
	}
	if !s.requests.take() {
		refuse(w, &Refusal{Host: s.route.Target.Host(), Port: s.route.Target.Port, Rule: "built in", Reason: "too many requests are under way", retryAfter: time.Second}, false)
		return
	}
	defer s.requests.free()
	credentials, refusal := s.judge(r, path)
	if refusal != nil {
		refuse(w, refusal, false)
		return
	}
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	defer context.AfterFunc(r.Context(), func() { s.hangUp(ctx, cancel, r.ProtoMajor == 1) })()

	reply := &replyWriter{ResponseWriter: w, credentials: credentials}
	defer reply.cleanHeader()
	// Otherwise the server would stop reading the request when the answer begins.
	_ = http.NewResponseController(w).EnableFullDuplex()
	forwarder := httputil.ReverseProxy{
		Transport: s.transport(r.ProtoMajor == 2), BufferPool: &buffers, ErrorLog: s.web().quiet,
		Rewrite: func(request *httputil.ProxyRequest) { s.rewrite(request, credentials) },
		ModifyResponse: func(answer *http.Response) error {
			if answer.StatusCode == http.StatusProxyAuthRequired && s.plainProxy(r.ProtoMajor == 2) != nil {
				return errProxyLogin
			}
			return credentials.cleanReply(answer)
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if cut := s.cut.Load(); cut != nil {
				refuse(w, s.failure(cut), true)
			} else {
				refuse(w, s.failure(err), r.Context().Err() != nil)
			}
		},
	}
	defer s.upstreams.release()
	// The key tells ReverseProxy that it may abort a reply which breaks off, so that it does not look whole.
	forwarder.ServeHTTP(reply, r.WithContext(context.WithValue(ctx, http.ServerContextKey, r.Context().Value(http.ServerContextKey))))
}

func (s *session) hangUp(request context.Context, cancel func(), mayBeWaiting bool) {
	if mayBeWaiting {
		select {
		case <-time.After(hangUpTime):
		case <-request.Done():
		}
	}
	cancel()
}

// judge charges the budget last, so that a refused request costs none.
func (s *session) judge(r *http.Request, path string) (credentials, *Refusal) {
	switch {
	case r.Method == http.MethodConnect:
		return credentials{}, s.malformed("a tunnel could lead anywhere; connect to the host itself, with no proxy variables")
	case r.URL.Opaque != "" || !strings.HasPrefix(path, "/") && path != "*":
		return credentials{}, s.malformed("its path does not start with /")
	case r.Host != "":
		if refusal := s.checkClaim("Host header", (&url.URL{Host: r.Host}).Hostname()); refusal != nil {
			return credentials{}, refusal
		}
	}
	if refusal := s.refusalFor(s.Policy.Request(s.route.Target, methodsOf(r), path)); refusal != nil {
		return credentials{}, refusal
	}
	found, verdict := findCredentials(r, s.route.Target, s.opened, s.Secrets)
	if verdict.Action != policy.Allow {
		return credentials{}, s.refusalFor(verdict)
	}
	return found, s.account.request(time.Now(), r.ContentLength)
}

// methodsOf adds the methods that many frameworks let a request stand in for.
func methodsOf(r *http.Request) []string {
	methods := []string{r.Method}
	for name, values := range r.Header {
		if name = plainName(name); strings.HasSuffix(name, "method-override") || name == "x-http-method" {
			methods = append(methods, values...)
		}
	}
	for name, value := range parameters(r.URL.RawQuery) {
		if name == "-method" {
			methods = append(methods, value)
		}
	}
	const most = 4
	if len(methods) > most {
		// Judging each would be slow. These stand for anything.
		return []string{r.Method, "POST", "PUT", "PATCH", "DELETE", "GET", "?"}
	}
	return methods
}

func (s *session) plainProxy(http2 bool) *url.URL {
	if s.opened || http2 {
		return nil
	}
	return s.proxy.forPlainHTTP(s.route.Target)
}

func (s *session) rewrite(request *httputil.ProxyRequest, credentials credentials) {
	in, out, target := request.In, request.Out, s.route.Target
	// ReverseProxy tidies these for a server that trusts it. We are to be unseen.
	out.URL = &url.URL{Scheme: "http", Host: target.String(), Path: in.URL.Path, RawPath: in.URL.RawPath, RawQuery: in.URL.RawQuery, ForceQuery: in.URL.ForceQuery}
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := in.Header[name]; ok && !s.Policy.Guards(target) {
			out.Header[name] = values
		}
	}
	if s.opened {
		out.URL.Scheme = "https"
	}
	// After such an upgrade there would be further requests, and we would not see them.
	if upgrade := strings.ToLower(out.Header.Get("Upgrade")); strings.Contains(upgrade, "h2") || strings.Contains(upgrade, "http") || strings.Contains(upgrade, "tls") {
		out.Header.Del("Upgrade")
		out.Header.Del("Connection")
	}
	out.Header.Del(identityHeader)
	if s.plainProxy(in.ProtoMajor == 2) != nil {
		// A proxy goes where the Host says.
		out.Host = strings.TrimSuffix(target.String(), ":80")
		if s.identify(out.Header); s.proxy.key != "" {
			out.Header.Add("Connection", identityHeader)
		}
	}
	credentials.put(out)
}

// replyWriter cleans each header that goes to the guest, informational ones too.
type replyWriter struct {
	http.ResponseWriter
	credentials credentials
}

func (w *replyWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
func (w *replyWriter) cleanHeader()                { w.credentials.cleanHeader(w.Header()) }

// Write passes each piece on at once. ReverseProxy would do that with a goroutine for each request.
func (w *replyWriter) Write(data []byte) (int, error) {
	n, err := w.ResponseWriter.Write(data)
	if err == nil {
		err = http.NewResponseController(w.ResponseWriter).Flush()
	}
	return n, err
}

func (w *replyWriter) WriteHeader(status int) {
	w.cleanHeader()
	// Package http would make these up.
	for _, name := range []string{"Content-Type", "Date"} {
		if _, ok := w.Header()[name]; !ok {
			w.Header()[name] = nil
		}
	}
	w.ResponseWriter.WriteHeader(status)
}

package gateway

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/text"
)

func (s *session) serveRequest(w http.ResponseWriter, r *http.Request) {
	s.unanswered.Store(false)
	r.URL.RawPath = completeEscapes(r.URL.RawPath)
	path := cmp.Or(r.URL.EscapedPath(), "/")
	refuse := func(w http.ResponseWriter, refusal *Refusal, noted bool) {
		if refusal.Request = clip(r.Method + " " + path); !noted {
			s.note(refusal)
		}
		if r.ProtoMajor == 1 && r.ContentLength != 0 {
			// The rest of the body is not read, so the connection cannot serve again.
			w.Header().Set("Connection", "close")
		}
		refusal.respond(w)
	}
	if !s.requests.take() {
		refuse(w, s.crowded("too many requests are under way"), false)
		return
	}
	defer s.requests.free()
	credentials, refusal := s.judge(r, path)
	if refusal != nil {
		refuse(w, refusal, false)
		return
	}
	reply := &replyWriter{ResponseWriter: w, credentials: credentials}
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	defer context.AfterFunc(r.Context(), func() {
		if r.ProtoMajor == 1 {
			s.awaitSilence(ctx, reply)
		}
		cancel()
	})()
	defer reply.cleanHeader()
	// Otherwise the server would stop reading the request when the answer begins.
	_ = http.NewResponseController(w).EnableFullDuplex()
	forwarder := httputil.ReverseProxy{
		Transport: s.transport(r.ProtoMajor == 2), BufferPool: &buffers, ErrorLog: s.web().quiet,
		Rewrite: func(request *httputil.ProxyRequest) { s.rewrite(request, credentials) },
		ModifyResponse: func(answer *http.Response) error {
			if proxy := s.plainProxy(r.ProtoMajor == 2); proxy != nil && answer.StatusCode == http.StatusProxyAuthRequired {
				return errProxyLogin
			} else if proxy != nil && proxy.User != nil && answer.StatusCode >= http.StatusBadRequest {
				// A proxy's page of an error may quote the request.
				answer.Body = &maskedBody{ReadCloser: answer.Body, mask: maskOfLogin(proxy.User)}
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
	// In HTTP/1.0 a reply may end by closing, so one that breaks off needs a reset.
	aborted := !r.ProtoAtLeast(1, 1)
	defer func() {
		if aborted {
			channel.Reset(s.guest.Conn)
		}
	}()
	// The key tells ReverseProxy that it may abort a reply which breaks off, so that it does not look whole.
	forwarder.ServeHTTP(reply, r.WithContext(context.WithValue(ctx, http.ServerContextKey, r.Context().Value(http.ServerContextKey))))
	aborted = false
}

// completeEscapes escapes what a client left raw. Package url would start afresh from the decoded path, and lose each %2F.
func completeEscapes(path string) string {
	var escaped strings.Builder
	for _, c := range []byte(path) {
		if c <= ' ' || c > '~' || strings.IndexByte("\"#<>\\^`{|}", c) >= 0 {
			fmt.Fprintf(&escaped, "%%%02X", c)
		} else {
			escaped.WriteByte(c)
		}
	}
	return escaped.String()
}

// judge charges the budget last, so that a refused request costs none.
func (s *session) judge(r *http.Request, path string) (credentials, *Refusal) {
	const mostMethods = 3
	methods := methodsOf(r)
	switch {
	case len(methods) > mostMethods:
		return credentials{}, s.malformed("it names several methods")
	case strings.ContainsFunc(r.Method, func(c rune) bool { return c <= ' ' || c > '~' }):
		// Package http checks that only in HTTP/1.
		return credentials{}, s.malformed("its method is not one word")
	case strings.EqualFold(r.Method, http.MethodTrace) && s.plainProxy(r.ProtoMajor == 2) != nil:
		return credentials{}, s.malformed("TRACE would have the proxy send its login back")
	case r.Method == http.MethodConnect:
		return credentials{}, s.malformed("a tunnel could lead anywhere; connect to the host itself, with no proxy variables")
	case r.URL.Opaque != "" || !strings.HasPrefix(path, "/") && path != "*":
		return credentials{}, s.malformed("its path does not start with /")
	case r.Host != "":
		if refusal := s.checkClaim("Host header", (&url.URL{Host: r.Host}).Hostname()); refusal != nil {
			return credentials{}, refusal
		}
	}
	verdict := s.Policy.Request(s.route.Target, methods, path)
	if verdict.Action == policy.Deny {
		return credentials{}, s.refusalFor(verdict)
	}
	found, misuse := findCredentials(r, s.route.Target, s.opened, s.Secrets)
	if misuse.Allowed() {
		_, misuse = findCredentials(r, s.route.Target, s.opened, s.withheld)
	}
	if !misuse.Allowed() {
		return credentials{}, s.refusalFor(misuse)
	}
	// The person must see each method that the server may take it for.
	answer, refusal := s.consentToRequest(r, verdict, clip(strings.Join(methods, " or ")+" "+path))
	if refusal == nil {
		refusal = s.chargeRequest(r.ContentLength)
	}
	if refusal != nil {
		return credentials{}, refusal
	}
	event := s.event(audit.Request)
	event.Method, event.Path = r.Method, text.Raw(path)
	s.record.Add(answered(event, answer))
	return found, nil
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
	slices.Sort(methods)
	return slices.Compact(methods)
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

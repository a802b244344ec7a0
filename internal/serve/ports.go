package serve

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/web"
)

// portMark stands for the port in a masked host.
const portMark = "${PORT}"

// proxy passes HTTP and WebSockets on to a port of a sandbox. Each request has a connection of its own, so none can reach another sandbox.
func (s *server) proxy(port uint16, rules fleet.Network) http.Handler {
	number := strconv.Itoa(int(port))
	return web.Duplex(&httputil.ReverseProxy{
		FlushInterval: -1,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetXForwarded()
			if r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.RawQuery = "http", "localhost:"+number, r.In.URL.RawQuery; slices.Contains(rules.HTTPS, port) {
				r.Out.URL.Scheme = "https"
			}
			if rules.MaskHost != "" {
				r.Out.Host = strings.ReplaceAll(rules.MaskHost, portMark, number)
			}
			for _, ours := range []string{"E2b-Traffic-Access-Token", "E2b-Sandbox-Id", "E2b-Sandbox-Port"} {
				r.Out.Header.Del(ours)
			}
			// A program inside may have a key of its own in that header, but must not learn one of ours.
			if _, err := s.fleet.Authenticate(r.In.Header.Get("X-Api-Key")); err == nil {
				r.Out.Header.Del("X-Api-Key")
			}
		},
		Transport: &http.Transport{
			DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 1 << 20,
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return visitOf(ctx).Dial(port) },
			// The connection never leaves the sandbox's loopback, and a certificate there proves nothing.
			TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			// The SDKs look for the words.
			s.fail(w, fleet.Refuse(http.StatusBadGateway, "the sandbox is running but the port is not open, or did not answer in HTTP: %d", port))
		},
	})
}

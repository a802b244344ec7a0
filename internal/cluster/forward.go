package cluster

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"time"

	"github.com/paddock-sandbox/paddock/internal/cluster/sidecar"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/serve"
	"github.com/paddock-sandbox/paddock/internal/web"
)

// callPatience bounds a call of our own to a supervisor or to the API.
const callPatience = 20 * time.Second

var errStranger = errors.New("another Pod has its address")

// addressOf is the key, in a request's context, of where its Pod is. The URL has the Pod's name, since an address may pass to another.
type addressOf struct{}

func (c *Cluster) supervisorKey(id string) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(c.derive("paddock supervisor " + id))
}

func (c *Cluster) newTransport() (*http.Transport, error) {
	certificate, err := sidecar.Certificate(c.identity)
	// A Pod that vanishes sends no word, and its streams must still end.
	dialer := net.Dialer{Timeout: 5 * time.Second, KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 3}}
	return &http.Transport{
		TLSClientConfig: &tls.Config{
			// There is no authority: each side knows the other's key.
			Certificates: []tls.Certificate{certificate}, InsecureSkipVerify: true, MinVersion: tls.VersionTLS13,
			VerifyConnection: func(state tls.ConnectionState) error {
				if !sidecar.PeerHas(state, c.supervisorKey(state.ServerName).Public().(ed25519.PublicKey)) {
					return errStranger
				}
				return nil
			},
		},
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, network, ctx.Value(addressOf{}).(string))
		},
		TLSHandshakeTimeout: callPatience, DisableCompression: true, MaxIdleConnsPerHost: 4, MaxIdleConns: 4096, IdleConnTimeout: 30 * time.Second, MaxResponseHeaderBytes: 1 << 20,
	}, err
}

// locate gives a Pod that has an owner, and whose supervisor may still answer.
func (c *Cluster) locate(ctx context.Context, id string) (p sandboxPod, err error) {
	if !c.isID(id) {
		return p, fleet.NotFound("sandbox", id)
	}
	p, isCached := c.cached(id)
	// Another replica may have handed it out a moment ago. One that has ended has a receipt.
	if isCached && !p.hasOwner() || !isCached && !c.store.hasEnded(id) {
		p, err = c.pods.fresh(ctx, id)
	}
	if err == nil && (p.Pod == nil || !p.hasOwner() || p.isSilent()) {
		err = fleet.NotFound("sandbox", id)
	}
	return p, err
}

func aim(r *http.Request, p sandboxPod) *http.Request {
	r.URL.Scheme, r.URL.Host = "https", p.Name
	r.Header.Del(sidecar.ControlHeader)
	return r.WithContext(context.WithValue(r.Context(), addressOf{}, net.JoinHostPort(p.Status.PodIP, strconv.Itoa(sidecar.Port))))
}

// call is for the control plane. The caller closes the body.
func (c *Cluster) call(ctx context.Context, p sandboxPod, m serve.Message, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, m.Method, "https://localhost"+m.URI, bytes.NewReader(m.Body))
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	request = aim(request, p)
	if request.Header.Set(sidecar.ControlHeader, "1"); m.IdempotencyKey != "" {
		request.Header.Set("Idempotency-Key", m.IdempotencyKey)
	}
	return c.supervisors.RoundTrip(request)
}

func (c *Cluster) send(ctx context.Context, p sandboxPod, m serve.Message) (serve.Reply, error) {
	const largest, longest = 64 << 20, 2 * time.Minute
	ctx, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	response, err := c.call(ctx, p, m, nil)
	if err != nil {
		return serve.Reply{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, largest))
	return serve.Reply{Status: response.StatusCode, Body: body}, err
}

// explainSilence tells a sandbox that has gone from one that cannot be reached.
func (c *Cluster) explainSilence(ctx context.Context, id string, cause error) error {
	// The kubelet takes a moment to tell of a container's end.
	for pause := 50 * time.Millisecond; pause < 2*time.Second; pause *= 2 {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if p, err := c.pods.fresh(ctx, id); isGone(err) || err == nil && p.isOver() || errors.Is(cause, errStranger) || c.store.hasEnded(id) {
			return fleet.NotFound("sandbox", id)
		}
		time.Sleep(pause)
	}
	c.log.Warn("a supervisor does not answer", "sandbox", id, "error", cause)
	return fleet.Refuse(http.StatusServiceUnavailable, "the sandbox's Pod cannot be reached just now; try again")
}

// Forward implements serve.Cluster. The supervisor checks the sandbox's tokens.
func (c *Cluster) Forward(w http.ResponseWriter, r *http.Request, id string) error {
	p, err := c.locate(r.Context(), id)
	if err != nil {
		return err
	}
	open, closed := context.WithCancel(r.Context())
	defer closed()
	go every(open, followPause, func() { c.touched.Store(id, true) })
	defer c.touched.Store(id, true)
	proxy := httputil.ReverseProxy{
		Transport: c.supervisors, FlushInterval: -1,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetXForwarded()
			// An Ingress may have ended TLS.
			if r.In.Header.Get("X-Forwarded-Proto") == "https" {
				r.Out.Header.Set("X-Forwarded-Proto", "https")
			}
			r.Out = aim(r.Out, p)
			r.Out.URL.RawQuery = r.In.URL.RawQuery
		},
		ErrorHandler: func(_ http.ResponseWriter, r *http.Request, cause error) {
			err = c.explainSilence(r.Context(), id, cause)
		},
	}
	web.Duplex(&proxy).ServeHTTP(w, r)
	return err
}

package gateway

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"
	socks "golang.org/x/net/proxy"

	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/secret"
)

// identityHeader tells a company's proxy which sandbox is asking.
const identityHeader = "Paddock-Sandbox"

// proxy is the company's proxy, if there is one.
type proxy struct {
	// plain is for plain HTTP, and tunnels for all else.
	plain, tunnels *url.URL
	bypass         []policy.Host
	// wanted gives nil for a URL that NO_PROXY, or being local, exempts.
	wanted func(*url.URL) (*url.URL, error)
	key    string
}

func findProxy(network policy.Network) (proxy, error) {
	p := proxy{bypass: network.Bypass}
	// Only whether it gives a proxy matters, not which.
	exempt := httpproxy.Config{HTTPProxy: "proxy"}
	var err error
	switch network.Proxy {
	case policy.NoProxy:
	case "":
		exempt.NoProxy = cmp.Or(os.Getenv("NO_PROXY"), os.Getenv("no_proxy"))
		if p.plain, err = proxyFromEnvironment("HTTP_PROXY"); err == nil {
			p.tunnels, err = proxyFromEnvironment("HTTPS_PROXY")
		}
		// Otherwise plain HTTP would ask for a tunnel to port 80, which proxies refuse.
		p.plain = cmp.Or(p.plain, p.tunnels)
	default:
		p.tunnels, err = policy.ParseProxy(network.Proxy)
		p.plain = p.tunnels
	}
	p.wanted = exempt.ProxyFunc()
	if file := network.ProxyKey; err == nil && file.Path != "" {
		const shortestKey = 32
		if p.key, err = secret.ReadFile(file.Path); err != nil {
			return p, file.Origin.Errorf("cannot read the proxy's key: %w", err)
		}
		if len(p.key) < shortestKey {
			return p, file.Origin.Errorf("the proxy's key needs at least %d characters; make one with: openssl rand -hex 32", shortestKey)
		}
	}
	return p, err
}

func proxyFromEnvironment(own string) (*url.URL, error) {
	for _, variable := range []string{own, strings.ToLower(own), "ALL_PROXY", "all_proxy"} {
		if value := os.Getenv(variable); value != "" {
			address, err := policy.ParseProxy(value)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", variable, err)
			}
			return address, nil
		}
	}
	return nil, nil
}

func (p proxy) unlessExempt(address *url.URL, target policy.Target) *url.URL {
	if address == nil || slices.ContainsFunc(p.bypass, func(h policy.Host) bool { return h.Binds(target) }) {
		return nil
	}
	if wanted, _ := p.wanted(&url.URL{Scheme: "http", Host: target.String()}); wanted == nil {
		return nil
	}
	return address
}

func (p proxy) forTunnel(target policy.Target) *url.URL {
	if target.Port == 80 {
		return p.unlessExempt(p.plain, target)
	}
	return p.unlessExempt(p.tunnels, target)
}

// forPlainHTTP gives the proxy that takes a target's plain requests as they are, without a tunnel.
func (p proxy) forPlainHTTP(target policy.Target) *url.URL {
	if address := p.unlessExempt(p.plain, target); address != nil && !isSOCKS(address) {
		return address
	}
	return nil
}

func isSOCKS(address *url.URL) bool { return strings.HasPrefix(address.Scheme, "socks") }

// proxyError names neither the proxy nor its password: the guest reads it.
type proxyError struct{ reason string }

func (e *proxyError) Error() string { return "the host's proxy " + e.reason }

var errProxyLogin = &proxyError{"answered 407 Proxy Authentication Required; check the user and password in its URL"}

func proxyFailed(err error) error {
	var operation *net.OpError
	for errors.As(err, &operation) {
		err = operation.Err
	}
	if errors.As(err, new(*net.DNSError)) {
		return &proxyError{"has a name that cannot be resolved"}
	}
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		return &proxyError{"has a certificate that is not trusted; check its name in the proxy's URL, or add its authority to " + string(policy.KeyCA)}
	}
	return &proxyError{"failed: " + err.Error()}
}

// dialProxy connects to an HTTP proxy, with TLS if its URL says so.
func (g *Gateway) dialProxy(ctx context.Context, address *url.URL) (conn net.Conn, err error) {
	dialer := &net.Dialer{Resolver: resolver, Timeout: dialTime}
	at := net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), address.Scheme))
	if address.Scheme == "https" {
		conn, err = (&tls.Dialer{NetDialer: dialer, Config: &tls.Config{RootCAs: g.roots()}}).DialContext(ctx, "tcp", at)
	} else {
		conn, err = dialer.DialContext(ctx, "tcp", at)
	}
	if err != nil {
		return nil, proxyFailed(err)
	}
	return conn, nil
}

func (s *session) tunnel(ctx context.Context, address *url.URL) (net.Conn, error) {
	if isSOCKS(address) {
		return s.tunnelSOCKS(ctx, address)
	}
	conn, err := s.dialProxy(ctx, address)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	target := s.route.Target.String()
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{"User-Agent": {"paddock"}}}
	if user := address.User; user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", basic(user.Username(), password))
	}
	s.identify(request.Header)
	var status int
	if err = request.Write(conn); err == nil {
		status, err = readTunnelStatus(conn, request)
	}
	switch {
	case err != nil:
		err = proxyFailed(err)
	case status == http.StatusProxyAuthRequired:
		err = errProxyLogin
	case status/100 != 2:
		err = &proxyError{fmt.Sprintf("answered %d %s; a host that it does not serve belongs in NO_PROXY", status, http.StatusText(status))}
	default:
		return conn, nil
	}
	_ = conn.Close()
	return nil, err
}

// readTunnelStatus reads a byte at a time, since what follows the header is the server's.
func readTunnelStatus(conn net.Conn, request *http.Request) (int, error) {
	var head []byte
	for next := make([]byte, 1); !bytes.HasSuffix(head, []byte("\n\r\n")) && !bytes.HasSuffix(head, []byte("\n\n")); head = append(head, next[0]) {
		if _, err := io.ReadFull(conn, next); err != nil {
			return 0, err
		}
		if len(head) > mostHeaderBytes {
			return 0, errors.New("its answer is too long")
		}
	}
	response, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(head)), request)
	if err != nil {
		return 0, errors.New("its answer is not HTTP")
	}
	return response.StatusCode, nil
}

func (s *session) tunnelSOCKS(ctx context.Context, address *url.URL) (net.Conn, error) {
	// The library wraps its connection, which would hide CloseWrite.
	raw := &rememberingDialer{Dialer: net.Dialer{Resolver: resolver}}
	dialer, err := socks.FromURL(address, raw)
	if err == nil {
		_, err = dialer.(socks.ContextDialer).DialContext(ctx, "tcp", s.route.Target.String())
	}
	if err != nil {
		return nil, proxyFailed(err)
	}
	return raw.conn, nil
}

type rememberingDialer struct {
	net.Dialer
	conn net.Conn
}

// DialContext must be there: after a bare Dial, the library may close the connection when its context ends, though it is in use by then.
func (d *rememberingDialer) DialContext(ctx context.Context, network, address string) (_ net.Conn, err error) {
	d.conn, err = d.Dialer.DialContext(ctx, network, address)
	return d.conn, err
}

// identify adds a JSON Web Token that names the sandbox and this one target, if there is a key to sign it.
func (s *session) identify(header http.Header) {
	if s.proxy.key == "" {
		return
	}
	now := time.Now()
	claims, _ := json.Marshal(map[string]any{
		"iss": "paddock", "sub": s.Sandbox, "aud": s.route.Target.String(), "iat": now.Unix(), "exp": now.Add(time.Minute).Unix(),
	})
	encode := base64.RawURLEncoding.EncodeToString
	token := encode([]byte(`{"alg":"HS256","typ":"JWT"}`)) + "." + encode(claims)
	signature := hmac.New(sha256.New, []byte(s.proxy.key))
	signature.Write([]byte(token))
	header.Set(identityHeader, token+"."+encode(signature.Sum(nil)))
}

// Package frontend is what `paddock serve` and `paddock mcp` share: taking over from paddock, listening, and scanning what leaves.
package frontend

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/netutil"

	"github.com/paddock-sandbox/paddock/internal/companion"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/tenant"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// MostConnections is how many a server has at once. Further ones wait.
const MostConnections = 4096

// Handed is what paddock has left in the environment.
type Handed struct {
	Flags []tenant.Flag
	// Secret is the value of PADDOCK_API_KEY.
	Secret string
}

// TakeOver reads a subcommand's request, and takes what was handed out of the environment, from where a policy could pass it on.
func TakeOver(args []string, request any) (handed Handed, err error) {
	// Package http logs there what a server sent out of turn, which may be a secret or steer the terminal.
	log.SetOutput(io.Discard)
	if len(args) != 1 || json.Unmarshal([]byte(args[0]), request) != nil || json.Unmarshal([]byte(os.Getenv(tenant.FlagsVariable)), &handed.Flags) != nil {
		return handed, errors.New("only paddock runs this; " + companion.Fix)
	}
	handed.Secret = os.Getenv(tenant.KeyVariable)
	return handed, cmp.Or(os.Unsetenv(tenant.FlagsVariable), os.Unsetenv(tenant.KeyVariable))
}

// OpenManager gives a manager whose guests get the paddock at a path.
func OpenManager(program string, say func(string)) (*sandbox.Manager, error) {
	companion.StandInFor(program)
	host, err := hostview.Find()
	if err != nil {
		return nil, err
	}
	return sandbox.Open(host, say)
}

// Say prints Paddock's own words, as paddock does.
func Say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "paddock: "+text.Block(fmt.Sprintf(format, args...)))
}

// Endpoint is where a server listens.
type Endpoint struct {
	net.Listener
	// URL is for clients.
	URL string
	tls *tls.Config
}

// Listen refuses a secret that could be guessed from another machine.
func Listen(l tenant.Listening, secret string) (*Endpoint, error) {
	const shortest = 20
	e, scheme := &Endpoint{}, "http://"
	if (l.Certificate == "") != (l.CertificateKey == "") {
		return nil, errors.New("--tls-cert and --tls-key go together")
	} else if l.Certificate != "" {
		renewed := &certificate{Listening: l}
		if _, err := renewed.get(nil); err != nil {
			return nil, fmt.Errorf("cannot use --tls-cert and --tls-key: %w", err)
		}
		e.tls, scheme = &tls.Config{GetCertificate: renewed.get, MinVersion: tls.VersionTLS12}, "https://"
	}
	host, _, err := net.SplitHostPort(l.Address)
	if err != nil {
		return nil, fmt.Errorf("--listen %s: write an address and a port, such as 127.0.0.1:3900", text.Line(l.Address))
	}
	listener, err := net.Listen("tcp", l.Address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("another program listens at %s; stop it, or choose another address with --listen", l.Address)
	} else if err != nil {
		return nil, err
	}
	at := listener.Addr().(*net.TCPAddr)
	if !at.IP.IsLoopback() && secret != "" && len(secret) < shortest {
		return nil, errors.Join(fmt.Errorf("beyond loopback, %s needs %d characters or more", tenant.KeyVariable, shortest), listener.Close())
	} else if !at.IP.IsLoopback() && e.tls == nil && !l.BehindProxy {
		Say("other machines can reach this, and keys travel in the clear; add --tls-cert and --tls-key, or a proxy that speaks TLS")
	}
	if at.IP.IsUnspecified() {
		host = "localhost"
	}
	e.Listener, e.URL = netutil.LimitListener(listener, MostConnections), scheme+net.JoinHostPort(host, fmt.Sprint(at.Port))
	return e, nil
}

// Serve starts a server. The channel tells why it has stopped.
func (e *Endpoint) Serve(handler http.Handler) (*http.Server, <-chan error) {
	server := &http.Server{Handler: handler, TLSConfig: e.tls, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 6 * time.Minute, MaxHeaderBytes: 64 << 10}
	stopped := make(chan error, 1)
	go func() {
		if e.tls != nil {
			stopped <- server.ServeTLS(e, "", "")
		} else {
			stopped <- server.Serve(e)
		}
	}()
	return server, stopped
}

// certificate reads its files again each minute, so that a renewal needs no restart.
type certificate struct {
	tenant.Listening
	mutex  sync.Mutex
	loaded *tls.Certificate
	at     time.Time
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if time.Since(c.at) > time.Minute {
		pair, err := tls.LoadX509KeyPair(c.Certificate, c.CertificateKey)
		if err == nil {
			c.loaded, c.at = &pair, time.Now()
		} else if c.loaded == nil {
			return nil, err
		}
	}
	return c.loaded, nil
}

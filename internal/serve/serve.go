// Package serve is `paddock serve`: E2B's API and Paddock's own routes, on one port. It parses, calls package fleet, and replies.
package serve

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/internal/console"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/frontend"
	"github.com/paddock-sandbox/paddock/internal/tenant"
	"github.com/paddock-sandbox/paddock/internal/text"
)

type server struct {
	fleet *fleet.Fleet
	log   *slog.Logger
	// domain is what sandboxes' ports are reached below. It may have a port.
	domain                       string
	control, daemon, interpreter *http.ServeMux
	console                      http.Handler
	metrics                      *metrics
	creations                    creations
	// busy counts the requests under way.
	busy atomic.Int64
}

// Command is paddock-server's subcommand.
func Command(args []string) error {
	var request tenant.ServeRequest
	handed, err := frontend.TakeOver(args, &request)
	if err != nil {
		return err
	}
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	// A log whose reader has gone must not end the sandboxes.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	s := &server{log: slog.New(slog.NewJSONHandler(os.Stderr, nil))}
	s.metrics = newMetrics(s)
	if err := s.openFleet(request, handed); err != nil {
		return err
	}
	endpoint, err := frontend.Listen(request.Listening, handed.Secret)
	if err != nil {
		return err
	}
	if err := s.fleet.Try(); err != nil {
		return err
	}
	// Only now, so that a secret is not made by a server that fails before it has told it.
	secret, err := s.storeFirstKey(handed.Secret != "")
	if err != nil {
		return err
	}
	s.domain = strings.ToLower(cmp.Or(request.Domain, fmt.Sprint("localhost:", endpoint.Addr().(*net.TCPAddr).Port)))
	s.console = s.newConsole(console.NamesOf(request.Address, s.domain))
	s.control, s.daemon, s.interpreter = s.controlRoutes(), s.daemonRoutes(), s.interpreterRoutes()
	if err := s.fleet.Start(); err != nil {
		s.log.Error("cannot load all keys", "error", err)
	}
	listener, stopped := endpoint.Serve(s)
	s.greet(endpoint.URL, request.Domain != "", secret, handed.Secret != "")
	select {
	case err = <-stopped:
	case <-signals:
	}
	s.drain(listener, request.Drain, signals)
	return err
}

func (s *server) openFleet(request tenant.ServeRequest, handed frontend.Handed) error {
	manager, err := frontend.OpenManager(request.Program, func(message string) { s.log.Warn(message) })
	if err != nil {
		return err
	}
	// With a command or two running, and room for the clients' connections.
	const descriptorsEach, usualCapacity = 16, 1000
	var open syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &open)
	capacity := cmp.Or(request.Capacity, int(min(usualCapacity, open.Cur*3/4/descriptorsEach)))
	if request.First.Sandboxes = 1 << 20; len(request.First.Warm) == 0 && request.First.Pool > 0 {
		request.First.Warm = []string{fleet.BaseTemplate}
	}
	s.fleet, err = fleet.Open(fleet.Config{
		Manager: manager, Program: request.Program, First: request.First, Flags: handed.Flags, FirstSecret: handed.Secret,
		Capacity: capacity, KeepRecords: request.KeepRecords, Log: s.log, Created: s.metrics.created, Ended: s.metrics.ended,
	})
	return err
}

// storeFirstKey gives the first key's secret if that is new.
func (s *server) storeFirstKey(isGiven bool) (secret string, err error) {
	err = tenant.In(s.fleet.Manager.Store.Folder).Change(tenant.First, func(key *tenant.Key) error {
		if key.Grant = s.fleet.First; key.Hash == "" && !isGiven {
			secret = key.NewSecret()
		}
		key.Sandboxes = s.fleet.Capacity
		return nil
	})
	return secret, err
}

// greet prints what a shell can read on standard output, which has nothing else.
func (s *server) greet(url string, hasDomain bool, secret string, isGiven bool) {
	if scheme, _, _ := strings.Cut(url, "://"); hasDomain {
		url = scheme + "://" + s.domain
	}
	var lines strings.Builder
	export := func(name, value string) { fmt.Fprintf(&lines, "export %s=%s\n", name, text.ShellWord(value)) }
	switch {
	case secret != "":
		lines.WriteString("# This key is not stored, and is shown only now.\n")
		export("E2B_API_KEY", secret)
	case isGiven:
		lines.WriteString("# E2B_API_KEY is the value of " + tenant.KeyVariable + ".\n")
	default:
		lines.WriteString("# E2B_API_KEY is as before; `paddock key rotate " + tenant.First + "` makes a new one.\n")
	}
	for _, t := range s.fleet.Tenants() {
		if p, err := t.Ceiling(); err == nil && t.Key().Name == tenant.First && p.Network.Sealed() {
			lines.WriteString("# Its sandboxes reach no network; --allow HOST or --network public opens some.\n")
		}
	}
	lines.WriteString("# Each key's console is at " + url + console.Path + "\n")
	export("E2B_DOMAIN", s.domain)
	export("E2B_API_URL", url)
	export("E2B_SANDBOX_URL", url)
	fmt.Print(lines.String())
	s.log.Info("listening", "url", url, "capacity", s.fleet.Capacity)
	notifySystemd("READY=1")
}

// drain refuses new sandboxes, and serves the others until no request is under way, the time is over, or a further signal comes.
func (s *server) drain(listener *http.Server, patience time.Duration, signals <-chan os.Signal) {
	notifySystemd("STOPPING=1")
	s.fleet.Drain()
	s.log.Info("draining", "requests", s.busy.Load(), "seconds", patience.Seconds())
	for over := time.After(patience); s.busy.Load() > 0 && over != nil; {
		select {
		case <-time.After(20 * time.Millisecond):
		case <-over:
			over = nil
		case <-signals:
			over = nil
		}
	}
	var both sync.WaitGroup
	both.Go(s.fleet.Close)
	both.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = listener.Shutdown(ctx)
		_ = listener.Close()
	})
	both.Wait()
	s.log.Info("stopped")
}

func notifySystemd(state string) {
	if conn, err := net.Dial("unixgram", os.Getenv("NOTIFY_SOCKET")); err == nil {
		_, _ = conn.Write([]byte(state))
		_ = conn.Close()
	}
}

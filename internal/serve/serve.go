// Package serve is `paddock serve`: E2B's API and Paddock's own routes, on one port. It parses, calls package fleet, and replies.
package serve

import (
	"cmp"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/console"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/frontend"
	"github.com/paddock-sandbox/paddock/internal/tenant"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// server holds its sandboxes itself.
type server struct {
	front
	fleet               *fleet.Fleet
	daemon, interpreter *http.ServeMux
	creations           creations
}

func openServer(config fleet.Config) (s *server, err error) {
	s = &server{front: front{log: config.Log, manager: config.Manager}}
	s.authenticate = func(secret string) (Account, error) {
		t, err := s.fleet.Authenticate(secret)
		return held{t, s.fleet}, err
	}
	s.metrics = newMetrics(config.Capacity, func() map[string]fleet.Census {
		all := map[string]fleet.Census{}
		for _, t := range s.fleet.Tenants() {
			all[t.Key().Name] = t.Census()
		}
		return all
	})
	config.Created, config.Ended = s.metrics.created, s.metrics.ended
	s.fleet, err = fleet.Open(config)
	return s, err
}

// Supervisor gives the server in a Pod, and its fleet.
func Supervisor(config fleet.Config, domain string) (http.Handler, *fleet.Fleet, error) {
	s, err := openServer(config)
	if err != nil {
		return nil, nil, err
	}
	s.addRoutes(domain)
	return s, s.fleet, nil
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
	config, err := configure(request, handed)
	if err != nil {
		return err
	}
	s, err := openServer(config)
	if err != nil {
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
	s.addRoutes(cmp.Or(request.Domain, fmt.Sprint("localhost:", endpoint.Addr().(*net.TCPAddr).Port)), request.Address)
	if err := s.fleet.Start(); err != nil {
		s.log.Error("cannot load all keys", "error", err)
	}
	listener, stopped := endpoint.Serve(s)
	s.greet(endpoint.URL, request.Domain != "", secret, handed.Secret != "")
	select {
	case err = <-stopped:
	case <-signals:
	}
	notifySystemd("STOPPING=1")
	s.fleet.Drain()
	s.drain(listener, request.Drain, signals, s.fleet.Close)
	return err
}

func configure(request tenant.ServeRequest, handed frontend.Handed) (fleet.Config, error) {
	log := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	manager, err := frontend.OpenManager(request.Program, func(message string) { log.Warn(message) })
	// With a command or two running, and room for the clients' connections.
	const descriptorsEach, usualCapacity = 16, 1000
	var open syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &open)
	capacity := cmp.Or(request.Capacity, int(min(usualCapacity, open.Cur*3/4/descriptorsEach)))
	if request.First.Sandboxes = 1 << 20; len(request.First.Warm) == 0 && request.First.Pool > 0 {
		request.First.Warm = []string{fleet.BaseTemplate}
	}
	return fleet.Config{
		Manager: manager, Program: request.Program, First: request.First, Flags: handed.Flags, FirstSecret: handed.Secret,
		Capacity: capacity, KeepRecords: request.KeepRecords, Log: log,
	}, err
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

func notifySystemd(state string) {
	if conn, err := net.Dial("unixgram", os.Getenv("NOTIFY_SOCKET")); err == nil {
		_, _ = conn.Write([]byte(state))
		_ = conn.Close()
	}
}

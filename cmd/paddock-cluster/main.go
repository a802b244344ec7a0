// Paddock-cluster is Paddock's server on Kubernetes. The Helm chart runs it, as each replica and in each sandbox's Pod.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/paddock-sandbox/paddock/internal/cluster"
	"github.com/paddock-sandbox/paddock/internal/cluster/sidecar"
	"github.com/paddock-sandbox/paddock/internal/companion"
	"github.com/paddock-sandbox/paddock/internal/frontend"
	"github.com/paddock-sandbox/paddock/internal/isolation/pod"
	"github.com/paddock-sandbox/paddock/internal/serve"
	"github.com/paddock-sandbox/paddock/internal/tenant"
)

func main() {
	// Package http logs there what a server sent out of turn, which may be a secret.
	log.SetOutput(io.Discard)
	if err := run(os.Args[1:], slog.New(slog.NewJSONHandler(os.Stderr, nil))); err != nil {
		fmt.Fprintln(os.Stderr, "paddock-cluster:", err)
		os.Exit(1)
	}
}

func run(args []string, log *slog.Logger) error {
	paddock, err := companion.Path("paddock")
	switch {
	case err != nil:
		return err
	case len(args) == 2 && args[0] == "serve":
		return replicate(args[1], paddock, log)
	case len(args) == 1 && args[0] == cluster.FenceCommand && os.Getpid() == 1:
		if !pod.IsGVisor() {
			err = sidecar.Fence()
		}
		return cmp.Or(err, pod.Furnish(paddock))
	case len(args) == 1 && args[0] == cluster.SupervisorCommand:
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		defer stop()
		return sidecar.Run(ctx, paddock, log)
	}
	return errors.New("only the Helm chart runs this; see docs/kubernetes.md, or use `paddock serve` on one machine")
}

func replicate(configFile, paddock string, log *slog.Logger) error {
	klog.SetSlogLogger(log)
	config, err := cluster.ReadConfig(configFile)
	if err != nil {
		return err
	}
	access, err := rest.InClusterConfig()
	if err != nil {
		return err
	}
	manager, err := frontend.OpenManager(paddock, func(message string) { log.Warn(message) })
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	c, err := cluster.Open(ctx, config, access, manager, log)
	if err != nil {
		return err
	}
	endpoint, err := frontend.Listen(tenant.Listening{Address: ":3900", BehindProxy: true}, "")
	if err != nil {
		return err
	}
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
	err = serve.Route(serve.RouterConfig{Cluster: c, Manager: manager, Domain: config.Domain, Drain: 30 * time.Second, Log: log}, endpoint, signals)
	// So that it hands the Lease on.
	stop()
	c.Wait()
	return err
}

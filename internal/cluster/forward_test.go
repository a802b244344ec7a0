package cluster

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/cluster/sidecar"
)

func TestNothingIsSentToAPodThatHasTakenAnothersAddress(t *testing.T) {
	c := &Cluster{seed: []byte("made up")}
	c.identity = ed25519.NewKeyFromSeed(c.derive("replicas"))
	transport, err := c.newTransport()
	certificate, certificateErr := sidecar.Certificate(c.supervisorKey("inew"))
	if err != nil || certificateErr != nil {
		t.Fatal(err, certificateErr)
	}
	var served atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served.Add(1) }))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	defer server.Close()
	ask := func(id string) error {
		ctx := context.WithValue(t.Context(), addressOf{}, server.Listener.Addr().String())
		response, err := transport.RoundTrip(httptest.NewRequestWithContext(ctx, http.MethodGet, "https://"+id, nil))
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	// In this order, so that an open connection is there to be misused.
	if right, wrong := ask("inew"), ask("iold"); right != nil || !errors.Is(wrong, errStranger) || served.Load() != 1 {
		t.Errorf("its own request gave %v, another's %v, and it served %d", right, wrong, served.Load())
	}
}

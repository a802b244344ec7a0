// Package remotetest joins a Link to a guest in the same process.
package remotetest

import (
	"net"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/isolation/remote"
)

// Exporter gives a link to a guest that runs no commands.
func Exporter(t *testing.T, export func(folder int, to *archive.Packer) error) *remote.Link {
	t.Helper()
	hostEnd, guestEnd := net.Pipe()
	go func() {
		if host, err := remote.Answer(guestEnd, new(struct{})); err == nil {
			host.Serve(remote.Ready{}, remote.Workings{Export: export})
		}
	}()
	link, err := remote.Connect(hostEnd, struct{}{}, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = link.Close() })
	return link
}

package remote_test

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation/remote"
	"github.com/paddock-sandbox/paddock/internal/isolation/remote/remotetest"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// An End without an error lets the guest's disk be removed.
func TestEndPassesOverAFolderThatIsGoneButNotOneThatCannotBeLookedAt(t *testing.T) {
	written := t.TempDir()
	if err := os.WriteFile(written+"/work", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]error{"gone": nil, strings.Repeat("x", 300): syscall.ENAMETOOLONG} {
		host := t.TempDir()
		link := remotetest.Exporter(t, func(_ int, to *archive.Packer) error { return to.AddTree(written) })
		err := link.End(remote.Kept{Folders: []remote.Folder{{Host: text.Raw(host + "/" + name)}, {Host: text.Raw(host)}}, Owner: files.Self(), Room: 1 << 20})
		if !errors.Is(err, want) || want == nil && !files.Exists(host+"/work") {
			t.Errorf("End gave %v and %q, and should give %v", err, files.List(host), want)
		}
	}
}

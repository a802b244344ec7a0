package microvm

import (
	"os"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation/remote"
	"github.com/paddock-sandbox/paddock/internal/isolation/remote/remotetest"
	"github.com/paddock-sandbox/paddock/internal/text"
)

func TestAMachineThatDrawsOutItsEndIsCutOffAndItsDiskKept(t *testing.T) {
	for patience, dawdles := range map[time.Duration]bool{time.Hour: false, 50 * time.Millisecond: true} {
		var b machine
		b.disk.path = t.TempDir() + "/disk"
		if err := os.WriteFile(b.disk.path, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		b.link = remotetest.Exporter(t, func(int, *archive.Packer) error {
			if dawdles {
				// Less than the link allows for one answer.
				time.Sleep(time.Minute)
			}
			return nil
		})
		err := b.collectWithin(patience, leftover{Kept: remote.Kept{Folders: []remote.Folder{{Host: text.Raw(t.TempDir())}}, Owner: files.Self(), Room: 1 << 20}})
		if kept := files.Exists(b.disk.path); (err != nil) != dawdles || kept != dawdles {
			t.Errorf("with %v to end in: %v; the disk is kept: %v", patience, err, kept)
		}
	}
}

package cluster

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/fleet"
)

// The fixture is of a test cluster, with its made-up seed, one sandbox that lives and one that has ended.
func TestWhatAnEarlierReleaseStoredOpens(t *testing.T) {
	const fixture, live, ended = "../../test/testdata/stored/cluster", "ib8426c89c859a76966fb8dc4bc390fa8", "i5d067082e9eaec15b42b94b47bf24785"
	folder := t.TempDir()
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	read := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join(folder, name))
		must(err)
		return data
	}
	must(os.CopyFS(folder, os.DirFS(fixture)))
	must(filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
		if plain, isFile := strings.CutSuffix(path, ".stored"); isFile {
			return os.Rename(path, plain)
		}
		return err
	}))
	c := &Cluster{seed: read("seed")}
	must(audit.StoreDerivedKey(folder+"/key", c.seed))
	s, err := openStore(folder, folder+"/key")
	must(err)
	if !bytes.Equal(s.key.Public().PEM(), read("signer.pem")) || !c.isID(live) || !strings.HasPrefix(c.token("access", live), "f7269a8fcf82") {
		t.Error("the seed gives another signer, id or token")
	}

	var p sandboxPod
	must(json.Unmarshal(read("pod.json"), &p.Pod))
	if p.key() != "first" || p.phase() != claimed || p.overdue() == 0 || p.report().State.Metadata["team"] != "payments" {
		t.Errorf("the Pod reads as %s, %s, %+v", p.key(), p.phase(), p.report())
	}
	note, err := s.loadLive(live)
	must(err)
	end, err := (&fleet.Endings{Folder: s.endings(note.Key)}).Load(ended)
	if must(err); note.State.ID != live || end.Cause != "stop" {
		t.Errorf("the notes read as %+v and %+v", note, end)
	}
	must(s.sealLost(live, "crash"))
	_, err = audit.Verify(s.evidence(live), s.key.Public(), nil)
	must(err)
}

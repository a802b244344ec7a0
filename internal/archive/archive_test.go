package archive

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/files"
)

func sh(t testing.TB, folder, script string) string {
	t.Helper()
	command := exec.Command("sh", "-ec", script)
	command.Dir = folder
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func scratch(t testing.TB) string {
	folder := t.TempDir()
	t.Cleanup(func() { _ = files.RemoveAll(folder) })
	return folder
}

const describe = `find . -mindepth 1 -printf '%p %y %m %n %l %T@\n' | sort; find . -type f -size -10M -exec sha256sum {} + | sort`

func TestATreeComesOutAsItWentIn(t *testing.T) {
	from, to := scratch(t), scratch(t)
	sh(t, from, `mkdir -p a/b shut; echo one > a/b/file; ln a/b/file twin; ln -s /etc/passwd link; mkfifo pipe; echo x > "$(printf 'odd\377\n=')x"
		echo two > shut/file; chmod 4755 twin; chmod 500 shut
		truncate -s 3M holes; echo middle >> holes; truncate -s 6M holes; echo end >> holes; chmod 400 holes; truncate -s 1T huge`)
	var stream bytes.Buffer
	packer := NewPacker(&stream)
	if err := errors.Join(packer.AddTree(from), packer.Close()); err != nil {
		t.Fatal(err)
	}
	// The second time is as after a crash.
	for range 2 {
		if err := (&Unpacker{Room: 1 << 20}).Unpack(to, bytes.NewReader(stream.Bytes())); err != nil {
			t.Fatal(err)
		}
		if got, want := sh(t, to, describe), sh(t, from, describe); got != want {
			t.Fatalf("got:\n%s\nwant:\n%s", got, want)
		}
	}
}

func TestThePathsThatAreHeldInMemoryAreBounded(t *testing.T) {
	folder := &tar.Header{Typeflag: tar.TypeDir, Name: strings.Repeat("a", 200), Mode: 0o755}
	for count, passes := range map[int]bool{3: true, 5: false} {
		u := &Unpacker{Room: 1 << 20, remembered: mostRemembered - 1000}
		if err := u.Unpack(scratch(t), bytes.NewReader(streamOf(slices.Repeat([]*tar.Header{folder}, count)...))); (err == nil) != passes {
			t.Errorf("%d folders: %v", count, err)
		}
	}
}

func streamOf(headers ...*tar.Header) []byte {
	var stream bytes.Buffer
	writer := tar.NewWriter(&stream)
	for _, header := range headers {
		_ = writer.WriteHeader(header)
		_, _ = writer.Write(make([]byte, header.Size))
	}
	_ = writer.Close()
	return stream.Bytes()
}

func TestDeletionsAreCarriedOutOrMarked(t *testing.T) {
	opaque := &tar.Header{Typeflag: tar.TypeDir, Name: "replaced", Mode: 0o755}
	MakeOpaque(opaque)
	stream := streamOf(Whiteout("gone"), opaque, &tar.Header{Name: "replaced/new"})
	for overlay, want := range map[bool]string{false: "kept f\nreplaced d\nreplaced/new f\n", true: "gone c\nreplaced d\nreplaced/new f\n"} {
		folder := scratch(t)
		if !overlay {
			sh(t, folder, `mkdir -p gone/below replaced; touch kept replaced/old`)
		}
		if err := (&Unpacker{Overlay: overlay, Room: 1 << 20}).Unpack(folder, bytes.NewReader(stream)); err != nil {
			t.Fatal(err)
		}
		if got := sh(t, folder, `find . -mindepth 1 -printf '%P %y\n' | sort`); got != want {
			t.Errorf("overlay %v:\n%s", overlay, got)
		}
	}
}

var hostile = map[string][]*tar.Header{
	"with ..":          {{Name: "../outside/file"}},
	"passes a link":    {{Typeflag: tar.TypeSymlink, Name: "a", Linkname: "../outside"}, {Name: "a/file"}},
	"hard link, and":   {{Typeflag: tar.TypeLink, Name: "a", Linkname: "../outside/file"}},
	"no file in":       {{Typeflag: tar.TypeSymlink, Name: "a", Linkname: "../outside"}, {Typeflag: tar.TypeLink, Name: "b", Linkname: "a/file"}},
	"a device":         {{Typeflag: tar.TypeBlock, Name: "disk", Devmajor: 8}},
	"room":             {{Name: "a", Size: 40 << 10}, {Name: "b", Size: 40 << 10}},
	"longer than":      {{Name: strings.Repeat("a/", MaxPath)}},
	"without its file": {{Typeflag: tar.TypeSymlink, Name: "a", Linkname: "../outside/file"}, {Name: "a", Size: 1, PAXRecords: map[string]string{offsetRecord: "0"}}},
}

// unpackBeside fails the test if anything outside the tree changes.
func unpackBeside(t *testing.T, stream []byte) error {
	base := scratch(t)
	sh(t, base, `mkdir tree outside; echo mine > outside/file`)
	before := sh(t, base+"/outside", describe+"; stat -c %a .; ls ..")
	err := (&Unpacker{Room: 64 << 10}).Unpack(filepath.Join(base, "tree"), bytes.NewReader(stream))
	if after := sh(t, base+"/outside", describe+"; stat -c %a .; ls .."); after != before {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
	return err
}

func TestAHostileStreamIsRefusedAndTouchesNothingOutside(t *testing.T) {
	for want, headers := range hostile {
		if err := unpackBeside(t, streamOf(headers...)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	// A folder whose mode is still to be set has become a link.
	swapped := streamOf(&tar.Header{Typeflag: tar.TypeDir, Name: "a"}, &tar.Header{Typeflag: tar.TypeSymlink, Name: "a", Linkname: "../outside"})
	if err := unpackBeside(t, swapped); err != nil {
		t.Error(err)
	}
	folder := scratch(t)
	err := (&Unpacker{Room: 1 << 10}).Unpack(folder, bytes.NewReader(streamOf(&tar.Header{Name: "/abs/file"})))
	if _, statErr := os.Stat(folder + "/abs/file"); err != nil || statErr != nil {
		t.Error(err, statErr)
	}
}

func FuzzUnpack(f *testing.F) {
	for _, headers := range hostile {
		f.Add(streamOf(headers...))
	}
	f.Fuzz(func(t *testing.T, stream []byte) { _ = unpackBeside(t, stream) })
}

// swapper puts a link in the place of a file while that is being written.
type swapper struct{ path, target string }

func (s swapper) Read(buffer []byte) (int, error) {
	return len(buffer), errors.Join(os.Remove(s.path), os.Symlink(s.target, s.path))
}

func TestALinkThatAppearsMeanwhileIsNotFollowed(t *testing.T) {
	folder := scratch(t)
	sh(t, folder, `mkdir tree; touch outside; chmod 600 outside`)
	u := Unpacker{Room: 1 << 20}
	header := func(name string) *tar.Header {
		return &tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o777, Size: 1}
	}
	if err := errors.Join(u.Open(folder+"/tree"), u.Add(header("swapped"), swapper{folder + "/tree/swapped", folder + "/outside"}),
		u.Add(header("plain"), strings.NewReader("x")), u.Close()); err != nil {
		t.Fatal(err)
	}
	if modes := sh(t, folder, `stat -c %a outside tree/plain`); modes != "600\n777\n" {
		t.Errorf("the modes are %q", modes)
	}
}

func TestHolesDoNotTravel(t *testing.T) {
	from, to := scratch(t), scratch(t)
	sh(t, from, `echo start > holed; truncate -s 900K holed; echo end >> holed; fallocate -l 2M reserved`)
	var stream bytes.Buffer
	packer := NewPacker(&stream)
	if err := errors.Join(packer.AddTree(from), packer.Close(), (&Unpacker{Room: 64 << 10}).Unpack(to, &stream)); err != nil {
		t.Fatal(err)
	}
	if got, want := sh(t, to, describe), sh(t, from, describe); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

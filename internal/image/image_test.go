package image

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func stored(t *testing.T, layers ...[]tar.Header) *Image {
	w, err := In(t.TempDir()).Begin(Options{})
	must(t, err)
	t.Cleanup(w.Close)
	var digests []string
	for _, headers := range layers {
		var data bytes.Buffer
		out := tar.NewWriter(&data)
		for _, header := range headers {
			must(t, out.WriteHeader(&header))
		}
		must(t, out.Close())
		unpacked, err := w.Unpack(w.Input(&data))
		must(t, err)
		must(t, unpacked.Keep())
		digests = append(digests, `"`+unpacked.Digest+`"`)
	}
	i, err := w.Commit([]byte(`{"os":"linux","architecture":"amd64","rootfs":{"diff_ids":[` + strings.Join(digests, ",") + `]}}`))
	must(t, err)
	return i
}

func link(name, target string) tar.Header {
	return tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}
}

func TestFindSeesWhatAGuestWould(t *testing.T) {
	i := stored(t,
		[]tar.Header{{Name: "before"}},
		[]tar.Header{{Name: ".wh..wh..opq"}, {Name: "usr/lib/a"}, {Name: "usr/lib/gone"}, {Name: "emptied/old"}, link("lib", "usr/lib"), link("out", "/etc"), link("loop", "loop")},
		[]tar.Header{{Name: "usr/lib/.wh.gone"}, {Name: "usr/lib/b"}, {Name: ".wh.emptied"}, {Name: "emptied/new"}})
	for name, want := range map[string]string{
		"/lib/a": "/usr/lib/a true", "/lib/b": "/usr/lib/b true", "/lib/gone": "/usr/lib/gone false", "/../lib/../lib/a": "/usr/lib/a true",
		"/emptied/old": "/emptied/old false", "/emptied/new": "/emptied/new true", "/out/passwd": "/etc/passwd false", "/loop": "/loop false", "/before": "/before false",
	} {
		if entry, found := i.Find(name); fmt.Sprint(entry.Path, " ", found) != want {
			t.Errorf("%s gives %s %t, want %s", name, entry.Path, found, want)
		}
	}
}

func TestSaveHasTheTrueOwnersAndModes(t *testing.T) {
	i := stored(t, []tar.Header{
		{Name: "etc/", Mode: 0o555}, {Name: "etc/shadow", Gid: 42}, {Name: "etc/a", Typeflag: tar.TypeLink, Linkname: "etc/shadow"}, {Name: "etc/.wh.gone"}, {Name: "su", Mode: 0o4755},
	})
	var saved bytes.Buffer
	_, err := i.Save(&saved, "a:b")
	must(t, err)
	outer := tar.NewReader(&saved)
	_, err = outer.Next()
	must(t, err)
	var got []string
	for entries := tar.NewReader(outer); ; {
		header, err := entries.Next()
		if err == io.EOF {
			break
		}
		must(t, err)
		got = append(got, fmt.Sprintf("%s %o %d:%d", header.Name, header.Mode, header.Uid, header.Gid))
	}
	if want := []string{"etc 555 0:0", "etc/a 0 0:42", "etc/.wh.gone 0 0:0", "etc/shadow 0 0:42", "su 4755 0:0"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

package test

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/image"
)

// eachWithImages is eachUser, and also the isolations that get their files from a container.
func eachWithImages(t *testing.T, test func(w *world)) {
	t.Helper()
	runEach(t, slices.DeleteFunc(variants(t, true), func(v variant) bool {
		return !slices.Contains([]string{"root", "user", "gvisor", "microvm"}, v.name)
	}), test)
}

// member is an entry of an archive. Without a kind it is a file, or a folder if its name ends in a slash.
type member struct {
	name, contents, link string
	kind                 byte
	mode                 int64
	owner                int
}

func tarOf(members ...member) []byte {
	var data bytes.Buffer
	out := tar.NewWriter(&data)
	for _, m := range members {
		if strings.HasSuffix(m.name, "/") {
			m.kind = tar.TypeDir
		} else if m.link != "" {
			m.kind = cmp.Or(m.kind, tar.TypeSymlink)
		}
		_ = out.WriteHeader(&tar.Header{
			Name: m.name, Typeflag: cmp.Or(m.kind, tar.TypeReg), Linkname: m.link, Size: int64(len(m.contents)), Mode: cmp.Or(m.mode, 0o755), Uid: m.owner, Gid: m.owner,
		})
		_, _ = out.Write([]byte(m.contents))
	}
	_ = out.Close()
	return data.Bytes()
}

func gzipOf(data []byte) []byte {
	var packed bytes.Buffer
	out, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = out.Write(data)
	_ = out.Close()
	return packed.Bytes()
}

func jsonOf(value any) []byte {
	data, _ := json.Marshal(value)
	return data
}

// busybox gives a layer with a small system, which has the user app.
func (w *world) busybox() []byte {
	program, err := os.ReadFile(need(w.T, "busybox"))
	w.must(err)
	members := []member{
		{name: "bin/busybox", contents: string(program)}, {name: "tmp/", mode: 0o1777}, {name: "root/", mode: 0o700},
		{name: "etc/passwd", contents: "root:x:0:0:root:/root:/bin/sh\napp:x:700:701::/home/app:/bin/sh\n", mode: 0o644},
		{name: "etc/group", contents: "root:x:0:\napp:x:701:\n", mode: 0o644},
	}
	for name := range strings.FieldsSeq("sh cat ls id echo touch mkdir rm mv ln chown chmod stat tar dd env grep sleep true test wget head find sort su readlink") {
		members = append(members, member{name: "bin/" + name, link: "busybox"})
	}
	return tarOf(members...)
}

// madeImage is an image's parts, as a registry and a layout have them.
type madeImage struct {
	config, manifest []byte
	// layers are compressed.
	layers [][]byte
}

const ociType = "application/vnd.oci.image."

func descriptorOf(kind string, data []byte) map[string]any {
	return map[string]any{"mediaType": ociType + kind, "digest": image.DigestOf(data), "size": len(data)}
}

func makeImage(architecture string, env []string, layers ...[]byte) madeImage {
	var m madeImage
	var digests []string
	var descriptors []any
	for _, layer := range layers {
		packed := gzipOf(layer)
		m.layers, digests, descriptors = append(m.layers, packed), append(digests, image.DigestOf(layer)), append(descriptors, descriptorOf("layer.v1.tar+gzip", packed))
	}
	m.config = jsonOf(map[string]any{
		"os": "linux", "architecture": cmp.Or(architecture, runtime.GOARCH), "config": map[string]any{"Env": env}, "rootfs": map[string]any{"type": "layers", "diff_ids": digests},
	})
	m.manifest = jsonOf(map[string]any{"schemaVersion": 2, "mediaType": ociType + "manifest.v1+json", "config": descriptorOf("config.v1+json", m.config), "layers": descriptors})
	return m
}

func (m madeImage) id() string { return image.DigestOf(m.config) }

// layout gives the members of an OCI layout. Its layers come first.
func (m madeImage) layout(name string) (members []member) {
	for _, blob := range append(slices.Clone(m.layers), m.config, m.manifest) {
		members = append(members, member{name: "blobs/sha256/" + image.Hex(image.DigestOf(blob)), contents: string(blob)})
	}
	entry := descriptorOf("manifest.v1+json", m.manifest)
	entry["annotations"] = map[string]string{"org.opencontainers.image.ref.name": name}
	return append(members, member{name: "oci-layout", contents: `{"imageLayoutVersion":"1.0.0"}`},
		member{name: "index.json", contents: string(jsonOf(map[string]any{"schemaVersion": 2, "manifests": []any{entry}}))})
}

// outside writes a file beside the home folder, and gives its path.
func (w *world) outside(name string, data []byte) string {
	path := filepath.Join(w.base, name)
	w.must(os.WriteFile(path, data, 0o644))
	w.own(path)
	return path
}

// importSmall imports busybox with some more layers.
func (w *world) importSmall(name string, env []string, layers ...[]byte) madeImage {
	w.Helper()
	m := makeImage("", env, append([][]byte{w.busybox()}, layers...)...)
	w.paddock("image", "import", w.outside("image.tar", tarOf(m.layout("latest")...)), name).exits(0)
	return m
}

// importSystem imports one of .ci/install-images, into a store that the user's worlds share.
func (w *world) importSystem(name string) {
	w.Helper()
	path := filepath.Join(hostsCache, "images", name+".tar")
	if _, err := os.Stat(path); err != nil || runtime.GOARCH != "amd64" {
		lacking(w.T, "needs amd64, and the systems that .ci/install-images makes")
	}
	w.shareState("images")
	w.sh(`flock ` + stateFolder + `/images/ sh -c 'paddock image ls | grep -q "^` + name + `:" || paddock image import --skip-devices ` + path + ` ` + name + `'`)
}

// storedLayers counts those in the store, and fails if anything is half there.
func (w *world) storedLayers() int {
	w.Helper()
	w.equal("what is being written", w.sh(`ls -A `+stateFolder+`/images/work`), "")
	return len(strings.Fields(w.sh(`ls -A ` + stateFolder + `/images/layers`)))
}

// build32 builds a program of testdata for i386, into the project.
func (w *world) build32(name string) {
	if runtime.GOARCH != "amd64" {
		w.Skip("only i386 has socketcall")
	}
	build := exec.Command("go", "build", "-o", filepath.Join(w.project, name), "./testdata/"+name)
	build.Env = append(os.Environ(), "GOARCH=386", "CGO_ENABLED=0")
	w.must(build.Run())
	w.own(filepath.Join(w.project, name))
}

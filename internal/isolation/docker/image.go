package docker

import (
	"archive/tar"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/companion"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/image"
)

// An engine gets each of the store's images once. A container's image is that with one small layer more, which has
// Paddock's program and the links to the generated files. Both are named by digests of all that is in them.

// derived is the image of a container.
type derived struct {
	tag, base string
	// stored, if set, is what base is loaded from.
	stored *image.Image
	// program is a digest.
	program string
	links   map[string]string
}

// tagOf names no registry's image.
func tagOf(kind string, parts ...string) string {
	const digits = 32
	return "localhost/paddock:" + kind + "-" + image.Hex(image.DigestOf([]byte(strings.Join(parts, "\x00"))))[:digits]
}

func (d *Docker) derive(base string, stored *image.Image, links map[string]string) (derived, error) {
	program, err := d.programDigest()
	parts := []string{base, program}
	for _, path := range slices.Sorted(maps.Keys(links)) {
		parts = append(parts, path, links[path])
	}
	return derived{tagOf("run", parts...), base, stored, program, links}, err
}

// programDigest remembers the last one, since working it out would slow every start.
func (d *Docker) programDigest() (string, error) {
	program, err := os.Open(companion.RunningProgram())
	if err != nil {
		return "", err
	}
	defer program.Close()
	info, err := program.Stat()
	if err != nil {
		return "", err
	}
	status, memo := files.Stat(info), filepath.Join(d.options.Cache, "program")
	identity := fmt.Sprintln(status.Dev, status.Ino, status.Size, status.Ctim.Nano())
	known, _ := files.Read(memo, 1<<10)
	if digest, ok := strings.CutPrefix(string(known), identity); ok && image.IsDigest(digest) {
		return digest, nil
	}
	sum := sha256.New()
	if _, err := io.Copy(sum, program); err != nil {
		return "", err
	}
	digest := fmt.Sprintf("sha256:%x", sum.Sum(nil))
	if os.MkdirAll(d.options.Cache, 0o700) == nil {
		_ = files.Replace(memo, []byte(identity+digest), files.Unsynced)
	}
	return digest, nil
}

// checkProgram refuses one that would need the libraries of an image. Package elf would slow every start.
func checkProgram() error {
	const tableAt, entrySizeAt, countAt, interpreter = 32, 54, 56, 3
	program, err := os.Open(companion.RunningProgram())
	if err != nil {
		return err
	}
	defer program.Close()
	head := make([]byte, 4<<10)
	if _, err := io.ReadFull(program, head); err != nil {
		return err
	}
	at, size := int(binary.NativeEndian.Uint64(head[tableAt:])), int(binary.NativeEndian.Uint16(head[entrySizeAt:]))
	for count := binary.NativeEndian.Uint16(head[countAt:]); count > 0 && at+4 <= len(head); count, at = count-1, at+size {
		if binary.NativeEndian.Uint32(head[at:]) == interpreter {
			return errors.New("this build of Paddock needs the host's libraries, which a container has not\nBuild it with CGO_ENABLED=0")
		}
	}
	return nil
}

func (e engine) has(tag string) bool {
	_, err := e.ask("image", "inspect", "--format={{.Id}}", tag)
	return err == nil
}

// install puts an image on the engine. The container that this takes gets a name that Sweep knows.
func (d *Docker) install(e engine, container string, i derived) error {
	if _, err := e.check(); err != nil {
		return err
	}
	if err := cmp.Or(checkProgram(), os.MkdirAll(d.options.Cache, 0o700)); err != nil {
		return err
	}
	lock, err := files.Lock(filepath.Join(d.options.Cache, strings.TrimPrefix(i.base, "localhost/paddock:")+".lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	defer os.Remove(lock.Name())
	if e.has(i.tag) {
		return nil
	}
	if i.stored != nil && !e.has(i.base) {
		d.options.Say(fmt.Sprintf("loading the image %s into %s; later runs find it there", i.stored.Name, e))
		if err := e.work(func(to io.Writer) error { return saveFiles(to, i.stored, i.base) }, "load", "--quiet"); err != nil {
			return err
		}
	}
	if err := e.work(nil, "create", "--pull=never", "--network=none", "--label="+label, "--name="+container, i.base, programPath); err != nil {
		return err
	}
	if err = e.work(i.writeLayer, "cp", "-", container+":/"); err == nil {
		err = e.work(nil, "commit", container, i.tag)
	}
	return cmp.Or(err, e.remove(container))
}

func (i derived) writeLayer(to io.Writer) error {
	layer := tar.NewWriter(to)
	err := single{source: companion.RunningProgram()}.write(layer, programPath[1:])
	for path, target := range i.links {
		if err == nil {
			err = single{link: target}.write(layer, path[1:])
		}
	}
	return cmp.Or(err, layer.Close())
}

// saveFiles writes an image without its settings. An engine would act on those: it would mount volumes
// that nobody measures, and set variables for process 1.
func saveFiles(to io.Writer, stored *image.Image, tag string) error {
	saved, saving := io.Pipe()
	defer saved.Close()
	go func() {
		_, err := stored.Save(saving, "")
		saving.CloseWithError(err)
	}()
	out := tar.NewWriter(to)
	var config struct {
		Architecture string          `json:"architecture"`
		OS           string          `json:"os"`
		Config       map[string]any  `json:"config"`
		RootFS       json.RawMessage `json:"rootfs"`
		// History must have an entry for each layer, or Podman cannot add one.
		History []map[string]string `json:"history"`
	}
	var layers []string
	err := eachEntry(saved, func(header *tar.Header, contents io.Reader) error {
		switch {
		case header.Name == "manifest.json":
			return nil
		case strings.HasSuffix(header.Name, ".json"):
			return json.NewDecoder(contents).Decode(&config)
		}
		layers = append(layers, header.Name)
		err := out.WriteHeader(header)
		if err == nil {
			_, err = io.Copy(out, contents)
		}
		return err
	})
	if err != nil {
		return err
	}
	// What the engine starts is Paddock's program, also in a 32-bit image.
	config.Architecture, config.OS, config.Config = runtime.GOARCH, "linux", map[string]any{"Labels": map[string]string{label: ""}}
	config.History = slices.Repeat([]map[string]string{{"created": "1970-01-01T00:00:00Z"}}, len(layers))
	var encoded, manifest bytes.Buffer
	err = json.NewEncoder(&encoded).Encode(config)
	name := image.Hex(image.DigestOf(encoded.Bytes())) + ".json"
	return cmp.Or(err, json.NewEncoder(&manifest).Encode([]map[string]any{{"Config": name, "Layers": layers, "RepoTags": []string{tag}}}),
		single{contents: encoded.String()}.write(out, name), single{contents: manifest.String()}.write(out, "manifest.json"), out.Close())
}

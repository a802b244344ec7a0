package source

import (
	"archive/tar"
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// Import adds the images in an OCI layout or from `docker save`, or makes one of a system's files. Each
// can be a folder or an archive; "-" is standard input. called may be empty if the images have names.
func (g *Getter) Import(place, called string) error {
	var names []image.Name
	if called != "" {
		name, err := ParseTag(called)
		if err != nil {
			return err
		}
		names = append(names, name)
	}
	if files.IsFolder(place) {
		return g.importFolder(place, names)
	}
	file, size := os.Stdin, int64(0)
	if place != "-" {
		var err error
		if file, err = os.Open(place); err != nil {
			return errors.Unwrap(err)
		}
		defer file.Close()
	}
	if info, err := file.Stat(); err == nil {
		size = info.Size()
	}
	stream, done := g.Progress.Track("unpacking", size, g.Input(file))
	unpacked, err := g.UnpackWhole(stream)
	if done(err); err != nil {
		return err
	}
	// Its layers count against what was read of the archive around them.
	if found, err := g.importImages(folder{Getter: g, path: filepath.Join(unpacked.Tree, wrapper(unpacked.Tree))}, names); found {
		return err
	}
	return g.importSystem(unpacked, names)
}

// wrapper gives the one folder that holds all of a tree, as `tar -c folder` makes it, or else "".
func wrapper(tree string) string {
	if entries, _ := os.ReadDir(tree); len(entries) == 1 && entries[0].IsDir() {
		return entries[0].Name()
	}
	return ""
}

var errNoName = errors.New("it has no name of its own; give one, as in `paddock image import FILE NAME`")

func (g *Getter) importFolder(place string, names []image.Name) error {
	if found, err := g.importImages(folder{Getter: g, path: place, isInput: true}, names); found {
		return err
	}
	if len(names) == 0 {
		return errNoName
	}
	if files.Within(files.Resolve(place), g.Folder) {
		return errors.New("it holds Paddock's state, with the images themselves; pack the folders that you mean with tar, and import that")
	}
	unpacked, err := g.Receive(func(to io.Writer) error {
		packer, self := archive.NewPacker(to), files.Self()
		packer.Layer, packer.Choose = true, func(_ string, info fs.FileInfo) archive.Choice {
			if info.Mode()&(fs.ModeSocket|fs.ModeDevice) != 0 {
				return archive.Leave
			}
			return archive.Take
		}
		// Whoever unpacked a system without root owns all of it.
		packer.Amend = func(header *tar.Header) {
			if header.Uid == self.UID && self.UID != 0 {
				header.Uid, header.Gid = 0, 0
			}
		}
		return cmp.Or(packer.AddTree(place), packer.Close())
	})
	if err != nil {
		return err
	}
	return g.importSystem(unpacked, names)
}

// Receive makes a layer of the archive that a function writes.
func (g *Getter) Receive(write func(io.Writer) error) (*image.Unpacked, error) {
	from, to := io.Pipe()
	defer from.Close()
	go func() { to.CloseWithError(write(to)) }()
	return g.Unpack(g.Input(from))
}

func (g *Getter) importSystem(unpacked *image.Unpacked, names []image.Name) error {
	switch {
	case len(files.List(unpacked.Tree)) == 0:
		return errEmpty
	case len(names) == 0:
		return errNoName
	}
	if top := wrapper(unpacked.Tree); top != "" && top != "usr" && slices.Contains(files.List(filepath.Join(unpacked.Tree, top)), "usr") {
		return fmt.Errorf("its system lies inside the folder %s; import that folder, or pack it with `tar -C %[1]s -c .`", text.Path(top))
	}
	if err := unpacked.Keep(); err != nil {
		return err
	}
	config := v1.ConfigFile{OS: "linux", Architecture: g.Platforms[0].Architecture, Config: v1.Config{Env: []string{"PATH=" + image.UsualPath}}}
	digest, err := v1.NewHash(unpacked.Digest)
	config.RootFS = v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{digest}}
	if len(g.Platforms) > 1 {
		config.Architecture = cmp.Or(architectureOf(g.Draft(unpacked.Digest)), config.Architecture)
	}
	data, jsonErr := json.Marshal(config)
	if err := cmp.Or(err, jsonErr); err != nil {
		return err
	}
	_, err = g.Finish(data, nil, names...)
	return err
}

// architectureOf tells by the shell, if there is one.
func architectureOf(system *image.Image) string {
	shell, found := system.FindFile("/bin/sh")
	if !found {
		return ""
	}
	file, err := files.Open(shell.Source)
	if err != nil {
		return ""
	}
	defer file.Close()
	var header elf.Header32
	if binary.Read(file, binary.LittleEndian, &header) != nil || !bytes.HasPrefix(header.Ident[:], []byte(elf.ELFMAG)) {
		return ""
	}
	return map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_386: "386", elf.EM_AARCH64: "arm64", elf.EM_ARM: "arm"}[elf.Machine(header.Machine)]
}

// folder is an origin on the disk. No link in it is followed out of it.
type folder struct {
	*Getter
	path    string
	isInput bool
}

func (f folder) open(name string) (io.ReadCloser, error) {
	root, err := os.OpenRoot(f.path)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	file, err := files.Regular(root.OpenFile(name, files.ReadFlags, 0))
	if files.Missing(err) {
		return nil, fmt.Errorf("%s is missing", text.Path(name))
	}
	return file, err
}

func (f folder) read(name, digest string) ([]byte, error) {
	stream, err := f.open(name)
	return readDocument(digest, stream, err)
}

func blobPath(digest string) string { return "blobs/sha256/" + image.Hex(digest) }

func (f folder) manifest(digest string) (io.ReadCloser, error) { return f.open(blobPath(digest)) }
func (f folder) blob(digest string) (io.ReadCloser, error)     { return f.open(blobPath(digest)) }

func (f folder) layer(blob v1.Descriptor, _, label string, add func(io.Reader) error) error {
	return f.stream(blobPath(blob.Digest.String()), label, blob.Size, add)
}

// stream reads a layer even if the store has it, so that a damaged archive is always refused.
func (f folder) stream(name, label string, size int64, add func(io.Reader) error) error {
	file, err := f.open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	stream, done := f.Progress.Track(label, size, file)
	if f.isInput {
		stream = f.Input(stream)
	}
	err = add(stream)
	done(err)
	return err
}

func trimMark(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\ufeff")) }

// offer is one of the images in a folder.
type offer struct {
	// labels are what it is called there, which may be a tag alone.
	labels []string
	names  []image.Name
	add    func(names []image.Name) error
}

func (o *offer) label(labels ...string) {
	for _, label := range labels {
		if label == "" {
			continue
		}
		if o.labels = append(o.labels, label); strings.ContainsAny(label, ":/") {
			if name, _, err := ParseName(label); err == nil && !slices.ContainsFunc(o.names, func(n image.Name) bool { return n.Name == name.Name }) {
				o.names = append(o.names, name)
			}
		}
	}
}

func (g *Getter) importImages(from folder, names []image.Name) (found bool, err error) {
	var offers []offer
	switch has := func(name string) bool { return files.Exists(filepath.Join(from.path, name)) }; {
	case has("oci-layout") && has("index.json"):
		offers, err = from.layoutOffers()
	case has("manifest.json") && !has("bin") && !has("usr"):
		offers, err = from.savedOffers()
	case has("repositories") && !has("bin") && !has("usr"):
		err = errors.New("it was saved by a Docker before 1.10, and has no digests; load it there, and import what `docker export` gives")
	default:
		return false, nil
	}
	if err != nil {
		return true, err
	}
	var labels []string
	for _, o := range offers {
		labels = append(labels, o.labels...)
	}
	if len(names) > 0 && len(offers) > 1 {
		_, tag, _ := image.Split(names[0].Name)
		offers = slices.DeleteFunc(offers, func(o offer) bool {
			return !slices.Contains(o.labels, tag) && !slices.ContainsFunc(o.names, func(n image.Name) bool { return n.Name == names[0].Name })
		})
	}
	switch {
	case len(offers) == 0 || len(names) > 0 && len(offers) > 1:
		const longest = 300
		return true, fmt.Errorf("it does not hold just one image of that name or tag; it has: %s", text.Clip(text.Line(cmp.Or(strings.Join(labels, ", "), "no name")), longest))
	case len(names) > 0:
		return true, offers[0].add(names)
	case slices.ContainsFunc(offers, func(o offer) bool { return len(o.names) == 0 }):
		return true, errNoName
	}
	// None gets its name until all are known to be sound.
	g.unnamed = []func() error{}
	for _, o := range offers {
		if err := o.add(o.names); err != nil {
			return true, err
		}
	}
	for _, giveNames := range g.unnamed {
		err = cmp.Or(err, giveNames())
	}
	return true, err
}

func (f folder) layoutOffers() (offers []offer, err error) {
	data, err := f.read("index.json", "")
	if err != nil {
		return nil, err
	}
	index, err := parseDocument(data)
	if err != nil {
		return nil, err
	}
	// Entries with the same labels are one image's platforms.
	groups := map[string][]v1.Descriptor{}
	for _, d := range index.Manifests {
		var o offer
		o.label(d.Annotations["io.containerd.image.name"], d.Annotations["org.opencontainers.image.ref.name"])
		key := strings.Join(o.labels, "\n")
		if groups[key] = append(groups[key], d); len(groups[key]) > 1 {
			continue
		}
		o.add = func(names []image.Name) error {
			digest, err := f.choose(groups[key])
			if err != nil {
				return err
			}
			manifest, err := f.read(blobPath(digest), digest)
			if err != nil {
				return fmt.Errorf("its manifest: %w", err)
			}
			_, err = f.get(f, manifest, names...)
			return err
		}
		offers = append(offers, o)
	}
	return offers, nil
}

func (f folder) savedOffers() (offers []offer, err error) {
	data, err := f.read("manifest.json", "")
	if err != nil {
		return nil, err
	}
	var entries []struct {
		Config           string
		RepoTags, Layers []string
	}
	if err := json.Unmarshal(trimMark(data), &entries); err != nil {
		return nil, fmt.Errorf("its manifest.json is not that of `docker save`: %w", err)
	}
	for _, entry := range entries {
		o := offer{add: func(names []image.Name) error { return f.addSaved(entry.Config, entry.Layers, names) }}
		o.label(entry.RepoTags...)
		offers = append(offers, o)
	}
	return offers, nil
}

func (f folder) addSaved(configPath string, layers []string, names []image.Name) error {
	// The file is named for its digest.
	digest := "sha256:" + image.Hex(strings.TrimSuffix(path.Base(configPath), ".json"))
	if !image.IsDigest(digest) {
		digest = ""
	}
	config, err := f.read(configPath, digest)
	if err != nil {
		return fmt.Errorf("its configuration: %w", err)
	}
	described, err := f.describe(config, len(layers))
	if err != nil {
		return err
	}
	for i, name := range layers {
		label := fmt.Sprintf("layer %d of %d", i+1, len(layers))
		if err := f.stream(name, label, 0, func(stream io.Reader) error { return f.addLayer(stream, "", described.Layers[i]) }); err != nil {
			return fmt.Errorf("%s: %w", label, err)
		}
	}
	_, err = f.Finish(config, nil, names...)
	return err
}

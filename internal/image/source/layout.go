package source

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/text"
)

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

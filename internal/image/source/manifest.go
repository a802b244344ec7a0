package source

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// origin is a registry or an OCI layout. Nothing that it gives is trusted before its digest is checked.
type origin interface {
	manifest(digest string) (io.ReadCloser, error)
	blob(digest string) (io.ReadCloser, error)
	// layer calls add with a blob, unless it can do without.
	layer(blob v1.Descriptor, plain, label string, add func(io.Reader) error) error
}

// document is an index or a manifest.
type document struct {
	SchemaVersion     int
	Manifests, Layers []v1.Descriptor
	Config            v1.Descriptor
}

func parseDocument(data []byte) (d document, err error) {
	switch err := json.Unmarshal(trimMark(data), &d); {
	case err != nil:
		return d, fmt.Errorf("its manifest is damaged: %w", err)
	case d.SchemaVersion == 1:
		return d, errors.New("its manifest is of version 1, which has no digests for the contents; convert it with `skopeo copy`, and import that")
	case d.Manifests == nil && d.Config.Digest.Hex == "":
		return d, errors.New("its manifest names no image")
	}
	for _, named := range slices.Concat(d.Manifests, d.Layers, []v1.Descriptor{d.Config}[:1-min(1, len(d.Manifests))]) {
		if !image.IsDigest(named.Digest.String()) {
			return d, errors.New("its manifest names something by other than a SHA-256 digest")
		}
	}
	return d, nil
}

// get follows an index or a manifest to an image.
func (g *Getter) get(from origin, data []byte, names ...image.Name) (*image.Image, error) {
	const deepest = 4
	digests := []string{image.DigestOf(data)}
	d, err := parseDocument(data)
	for err == nil && d.Manifests != nil {
		digest, chooseErr := g.choose(d.Manifests)
		if chooseErr != nil {
			return nil, chooseErr
		}
		if digests = append(digests, digest); len(digests) > deepest {
			return nil, fmt.Errorf("its indexes are nested more than %d deep", deepest-1)
		}
		stream, openErr := from.manifest(digest)
		if data, err = readDocument(digest, stream, openErr); err != nil {
			return nil, fmt.Errorf("its manifest: %w", err)
		}
		d, err = parseDocument(data)
	}
	if err != nil {
		return nil, err
	}
	stream, err := from.blob(d.Config.Digest.String())
	config, err := readDocument(d.Config.Digest.String(), stream, err)
	if err != nil {
		return nil, fmt.Errorf("its configuration: %w", err)
	}
	described, err := g.describe(config, len(d.Layers))
	if err != nil {
		return nil, err
	}
	for i, blob := range d.Layers {
		label, plain := fmt.Sprintf("layer %d of %d", i+1, len(d.Layers)), described.Layers[i]
		if err := from.layer(blob, plain, label, func(stream io.Reader) error {
			// One byte more shows that there is more.
			return g.addLayer(io.LimitReader(stream, blob.Size+1), blob.Digest.String(), plain)
		}); err != nil {
			return nil, fmt.Errorf("%s: %w", label, err)
		}
	}
	return g.Finish(config, digests, names...)
}

func (g *Getter) choose(manifests []v1.Descriptor) (string, error) {
	for _, wanted := range g.Platforms {
		if i := slices.IndexFunc(manifests, func(d v1.Descriptor) bool { return d.Platform != nil && d.Platform.Satisfies(wanted) }); i >= 0 {
			return manifests[i].Digest.String(), nil
		}
	}
	var offered []string
	for _, d := range manifests {
		if d.Platform == nil {
			return d.Digest.String(), nil
		}
		// Attestations come as images of that system.
		if d.Platform.OS != "unknown" {
			offered = append(offered, d.Platform.String())
		}
	}
	const longest = 300
	return "", fmt.Errorf("it has no image for %s, only for: %s", g.Platforms[0], text.Clip(text.Line(strings.Join(offered, ", ")), longest))
}

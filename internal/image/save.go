package image

import (
	"archive/tar"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// Save writes the image as `docker save` does, with its true owners and modes, and gives the id that it has there.
// That is another than its own, since the layers are packed anew. tag may be empty. Each of extra writes one
// more layer, as a tar archive; it is called twice, and must write the same.
func (i *Image) Save(to io.Writer, tag string, extra ...func(io.Writer) error) (id string, err error) {
	var layers []func(io.Writer) error
	for _, digest := range i.Layers {
		layers = append(layers, func(to io.Writer) error { return i.store.packLayer(digest, to) })
	}
	out := tar.NewWriter(to)
	start := func(name string, size int64) error {
		return out.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size, Mode: 0o644})
	}
	digests, paths := []string{}, []string{}
	for index, write := range append(layers, extra...) {
		// A header comes before its file, and has the size.
		sum, size := sha256.New(), new(countingWriter)
		if err := write(io.MultiWriter(sum, size)); err != nil {
			return "", err
		}
		digests, paths = append(digests, digestPrefix+hex.EncodeToString(sum.Sum(nil))), append(paths, fmt.Sprintf("layer%d.tar", index))
		if err := cmp.Or(start(paths[index], int64(*size)), write(out)); err != nil {
			return "", err
		}
	}
	config, err := i.configWith(digests)
	if err != nil {
		return "", err
	}
	id = DigestOf(config)
	entry := map[string]any{"Config": Hex(id) + ".json", "Layers": paths}
	if tag != "" {
		entry["RepoTags"] = []string{tag}
	}
	manifest, err := json.Marshal([]any{entry})
	add := func(name string, data []byte) error {
		err := start(name, int64(len(data)))
		if err == nil {
			_, err = out.Write(data)
		}
		return err
	}
	return id, cmp.Or(err, add(Hex(id)+".json", config), add("manifest.json", manifest), out.Close())
}

func (i *Image) configWith(layers []string) ([]byte, error) {
	data, err := i.Config()
	var config map[string]json.RawMessage
	if err := cmp.Or(err, json.Unmarshal(data, &config)); err != nil {
		return nil, err
	}
	// It would have to match the layers.
	delete(config, "history")
	if config["rootfs"], err = json.Marshal(map[string]any{"type": "layers", "diff_ids": layers}); err != nil {
		return nil, err
	}
	return json.Marshal(config)
}

type countingWriter int64

func (w *countingWriter) Write(data []byte) (int, error) {
	*w += countingWriter(len(data))
	return len(data), nil
}

func (s Store) packLayer(digest string, to io.Writer) error {
	l, err := s.loadLayer(digest)
	if err != nil {
		return err
	}
	packer := archive.NewPacker(to)
	packer.Layer, packer.Amend = true, func(header *tar.Header) {
		truth, differs := l.Attributes[text.Raw(header.Name)]
		if header.Uid, header.Gid = truth.UID, truth.GID; differs {
			header.Mode = truth.Mode
		}
	}
	return cmp.Or(packer.AddTree(filepath.Join(s.layer(digest), treeName)), packer.Close())
}

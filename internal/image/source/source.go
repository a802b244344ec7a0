// Package source gets images from registries, archives and folders. Only the companion links it.
package source

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/bzip2"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// maxDocument bounds an index, a manifest and a configuration.
const maxDocument = 8 << 20

// Getter adds images through one writer.
type Getter struct {
	*image.Writer
	// Platforms are those to take, the best first.
	Platforms []v1.Platform
	PlainHTTP bool
	Progress  *Progress
	// unnamed, if not nil, takes the naming of images, for later.
	unnamed []func() error
}

// ParsePlatforms reads [linux/]ARCH[/VARIANT]. Nothing means whatever runs here.
func ParsePlatforms(typed string) (platforms []v1.Platform, err error) {
	if typed == "" {
		for _, architecture := range image.Architectures() {
			platforms = append(platforms, v1.Platform{OS: "linux", Architecture: architecture})
		}
		return platforms, nil
	}
	architecture, variant, _ := strings.Cut(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(typed)), "linux/"), "/")
	architecture = cmp.Or(map[string]string{"x86_64": "amd64", "i386": "386", "i686": "386", "aarch64": "arm64"}[architecture], architecture)
	if !slices.Contains([]string{"amd64", "386", "arm64", "arm"}, architecture) {
		return nil, fmt.Errorf("--platform %s: write linux/amd64, linux/386, linux/arm64 or linux/arm", text.Line(typed))
	}
	return []v1.Platform{{OS: "linux", Architecture: architecture, Variant: variant}}, nil
}

// ParseName checks a name, and gives it as the store and as a registry know it.
func ParseName(typed string, options ...name.Option) (image.Name, name.Reference, error) {
	reference, err := name.ParseReference(image.Spell(typed), options...)
	if _, _, digest := image.Split(typed); err != nil || strings.HasPrefix(typed, "-") || digest != "" && !image.IsDigest(digest) {
		const longest = 200
		return image.Name{}, nil, fmt.Errorf("%s is no image's name; write [REGISTRY/]NAME[:TAG], or NAME@sha256: and 64 digits", text.Clip(text.Path(typed), longest))
	}
	if strings.EqualFold(typed, policy.NoImage) || image.IsDigest(typed) {
		return image.Name{}, nil, fmt.Errorf("an image cannot be called %s, which means something else after --image", typed)
	}
	suffix := ":" + reference.Identifier()
	if _, byDigest := reference.(name.Digest); byDigest {
		suffix = "@" + reference.Identifier()
	}
	registry, path := reference.Context().RegistryStr(), reference.Context().RepositoryStr()+suffix
	if registry != name.DefaultRegistry {
		return image.Name{Name: registry + "/" + path}, reference, nil
	}
	stored := image.Name{Name: strings.TrimPrefix(path, "library/")}
	for _, host := range []string{"", registry + "/", strings.TrimPrefix(registry, "index.") + "/"} {
		stored.Aliases = append(stored.Aliases, host+path, host+stored.Name)
	}
	stored.Aliases = slices.DeleteFunc(slices.Compact(stored.Aliases), func(alias string) bool { return alias == stored.Name })
	return stored, reference, nil
}

// ParseTag is ParseName for an image that is made here.
func ParseTag(typed string) (image.Name, error) {
	stored, _, err := ParseName(typed)
	if strings.Contains(stored.Name, "@") {
		return stored, errors.New("only a registry gives a name with a digest; use a tag")
	}
	return stored, err
}

// Decompress gives what is in a stream, whichever way it is compressed, or not at all.
func Decompress(from io.Reader) (io.ReadCloser, error) {
	const bufferSize, maxWindow = 256 << 10, 256 << 20
	stream := bufio.NewReaderSize(from, bufferSize)
	start, _ := stream.Peek(10)
	switch has := func(magic string) bool { return bytes.HasPrefix(start, []byte(magic)) }; {
	case has("\x1f\x8b"):
		return gzip.NewReader(stream)
	case has("\x28\xb5\x2f\xfd"):
		decoder, err := zstd.NewReader(stream, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	case has("\xfd7zXZ\x00"):
		decoder, err := xz.NewReader(stream, 0)
		return io.NopCloser(decoder), err
	case has("BZh") && bytes.HasSuffix(start, []byte("1AY&SY")):
		return io.NopCloser(bzip2.NewReader(stream)), nil
	}
	return io.NopCloser(stream), nil
}

// UnpackAny is Unpack for an archive that may be compressed.
func (g *Getter) UnpackAny(from io.Reader) (*image.Unpacked, error) {
	plain, err := Decompress(from)
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	unpacked, err := g.Unpack(plain)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, fmt.Errorf("it is cut short (%w)", err)
	}
	return unpacked, err
}

// UnpackWhole is UnpackAny for an archive that no digest vouches for.
func (g *Getter) UnpackWhole(from io.Reader) (*image.Unpacked, error) {
	unpacked, err := g.UnpackAny(from)
	switch {
	case err != nil:
		return nil, err
	case len(files.List(unpacked.Tree)) == 0 && !unpacked.Ended:
		return nil, errEmpty
	case !unpacked.Ended:
		return nil, errors.New("it is cut short: the mark for its end is missing")
	}
	return unpacked, nil
}

var errEmpty = errors.New("it is empty")

func wrongDigest(got, want string) error {
	return fmt.Errorf("it has the wrong digest: %s, where %s was promised; it is damaged, or was tampered with", got, want)
}

// addLayer keeps a layer only if it has both digests: blob, if that is known, as it is, and plain when uncompressed.
func (g *Getter) addLayer(from io.Reader, blob, plain string) error {
	sum := sha256.New()
	stream := io.TeeReader(from, sum)
	unpacked, err := g.UnpackAny(stream)
	if errors.Is(err, image.ErrTooLarge) {
		return err
	}
	// A wrong digest is the cause of whatever else is wrong.
	_, readErr := io.Copy(io.Discard, stream)
	switch got := "sha256:" + hex.EncodeToString(sum.Sum(nil)); {
	case readErr != nil:
		return readErr
	case blob != "" && got != blob:
		return wrongDigest(got, blob)
	case err != nil:
		return err
	case unpacked.Digest != plain:
		return wrongDigest(unpacked.Digest, plain)
	}
	return unpacked.Keep()
}

// readDocument checks the digest, if there is one.
func readDocument(digest string, from io.ReadCloser, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer from.Close()
	data, err := io.ReadAll(io.LimitReader(from, maxDocument+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > maxDocument:
		return nil, fmt.Errorf("it is larger than the limit of %s", text.Size(maxDocument))
	case digest != "" && image.DigestOf(data) != digest:
		return nil, wrongDigest(image.DigestOf(data), digest)
	}
	return data, nil
}

// Finish commits an image, and names it.
func (g *Getter) Finish(config []byte, digests []string, names ...image.Name) (*image.Image, error) {
	added, err := g.Commit(config)
	if err != nil {
		return nil, err
	}
	giveNames := func() error {
		for _, name := range names {
			name.Digests = digests
			if err := g.Name(added, name); err != nil {
				return err
			}
			added.Name = name.Name
			g.Progress.Say("%s is %s (%s, linux/%s)", name.Name, image.Short(added.ID), text.Size(added.Size), added.Architecture)
		}
		return nil
	}
	if g.unnamed != nil {
		g.unnamed = append(g.unnamed, giveNames)
		return added, nil
	}
	return added, giveNames()
}

func (g *Getter) describe(config []byte, layers int) (*image.Image, error) {
	described, err := image.Describe(config)
	switch {
	case err != nil:
		return nil, err
	case len(described.Layers) != layers:
		return nil, fmt.Errorf("its manifest has %s, and its configuration %d", text.Count(layers, "layer"), len(described.Layers))
	case !slices.ContainsFunc(g.Platforms, func(p v1.Platform) bool { return p.Architecture == described.Architecture }):
		return nil, fmt.Errorf("it is for linux/%s, not for %s; --platform linux/%[1]s takes it all the same", text.Line(described.Architecture), g.Platforms[0])
	}
	return described, nil
}

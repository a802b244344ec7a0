// Package image is the store of images:
//
//	names/HASH.json   a name, and the image that it stands for
//	ids/HEX/          image.json, and config.json as it came. Each run holds a shared lock on the first
//	layers/HEX/       layer.json and tree/, by the digest of the uncompressed archive
//	steps/HEX.json    the layer that a step of a build made
//	work/             what is still being written
//	lock              shared by all who write; whoever removes must have it alone
//
// Each appears by one rename, after all that it refers to, so a crash leaves no partial image.
//
// A tree is a layer of an overlay. All of it belongs to the store's user, who can read it, so that it is
// the same to root and to others; layer.json has the true owners and modes. Getting images is for package source.
package image

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/text"
)

const (
	version = 1
	// MaxLayers is twice what Docker takes.
	MaxLayers = 256
	// UsualPath is the PATH of an image that names none.
	UsualPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

	// InterimComment in a configuration makes an image Interim.
	InterimComment = "a step of paddock image build"

	digestPrefix = "sha256:"
)

// Image is a stored image. Its files stay until Close.
type Image struct {
	Version int `json:"version"`
	// ID is the digest of its configuration, which covers its layers. Docker has the same one for it.
	ID           string   `json:"id"`
	Architecture string   `json:"architecture"`
	Env          []string `json:"env,omitempty"`
	User         string   `json:"user,omitempty"`
	// Layers are the digests of those that show, the lowest first.
	Layers []string `json:"layers"`
	Size   int64    `json:"size"`
	// Interim marks one that a step of a build ran in. Its layers are that build's cache, and outlive it.
	Interim bool `json:"interim,omitempty"`

	// Name is what it was found by.
	Name  string `json:"-"`
	store Store
	lease *os.File
}

// Close lets the image be removed.
func (i *Image) Close() {
	if i != nil && i.lease != nil {
		_ = i.lease.Close()
	}
}

// Trees gives the folders of its layers, the topmost first. All lie below LayerFolder.
func (i *Image) Trees() []string {
	trees := make([]string, 0, len(i.Layers))
	for _, digest := range slices.Backward(i.Layers) {
		trees = append(trees, filepath.Join(i.store.layer(digest), treeName))
	}
	return trees
}

// LayerFolder holds the layers of all images.
func (i *Image) LayerFolder() string { return i.store.path("layers") }

// Config gives its configuration, in the format of the OCI.
func (i *Image) Config() ([]byte, error) {
	return os.ReadFile(filepath.Join(i.store.image(i.ID), configName))
}

// Getenv gives one of its variables. PATH is never empty.
func (i *Image) Getenv(name string) string {
	for _, entry := range slices.Backward(i.Env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok && value != "" {
			return value
		}
	}
	if name == "PATH" {
		return UsualPath
	}
	return ""
}

// Shell gives the best one that it has.
func (i *Image) Shell() string {
	if _, found := i.FindFile("/bin/bash"); found {
		return "/bin/bash"
	}
	return "/bin/sh"
}

// Architectures gives those whose programs run on this machine, its own first.
func Architectures() []string {
	if runtime.GOARCH == "arm64" {
		return []string{"arm64", "arm"}
	}
	return []string{"amd64", "386"}
}

// CheckRuns refuses an image for another kind of processor.
func (i *Image) CheckRuns() error {
	if slices.Contains(Architectures(), i.Architecture) {
		return nil
	}
	return fmt.Errorf("the image %s is for %s, and this machine runs %s; get it with --platform linux/%s",
		i.Name, text.Line(i.Architecture), strings.Join(Architectures(), " and "), Architectures()[0])
}

// Describe reads a configuration, and refuses one that no sandbox could use.
func Describe(config []byte) (*Image, error) {
	var parsed struct {
		Architecture, OS, Comment string
		Config                    struct {
			Env  []string
			User string
		}
		RootFS struct {
			DiffIDs []string `json:"diff_ids"`
		}
	}
	if err := json.Unmarshal(config, &parsed); err != nil {
		return nil, fmt.Errorf("its configuration is damaged: %w", err)
	}
	const longest = 40
	layers := parsed.RootFS.DiffIDs
	switch {
	case parsed.OS == "" || parsed.Architecture == "":
		return nil, errors.New("its configuration names no system or processor, so it is no image of a container")
	case !strings.EqualFold(parsed.OS, "linux"):
		return nil, fmt.Errorf("it is for %s, not for Linux", text.Clip(text.Line(parsed.OS), longest))
	case len(layers) > MaxLayers:
		return nil, fmt.Errorf("it has %d layers, and the limit is %d", len(layers), MaxLayers)
	case slices.ContainsFunc(layers, func(digest string) bool { return !IsDigest(digest) }):
		return nil, errors.New("its configuration names a layer by something other than a SHA-256 digest")
	}
	return &Image{
		Version: version, ID: DigestOf(config), Architecture: text.Clip(strings.ToLower(parsed.Architecture), longest), User: parsed.Config.User, Layers: layers,
		Interim: parsed.Comment == InterimComment,
		Env:     slices.DeleteFunc(parsed.Config.Env, func(entry string) bool { return strings.Index(entry, "=") < 1 || strings.Contains(entry, "\x00") }),
	}, nil
}

// DigestOf gives the digest of some bytes.
func DigestOf(data []byte) string {
	sum := sha256.Sum256(data)
	return digestPrefix + hex.EncodeToString(sum[:])
}

// IsDigest reports whether a text is a whole digest, and so is safe in a path.
func IsDigest(digest string) bool {
	digits, ok := strings.CutPrefix(digest, digestPrefix)
	return ok && len(digits) == 2*sha256.Size && isHex(digits)
}

func isHex(digits string) bool { return strings.Trim(digits, "0123456789abcdef") == "" }

// Hex gives a digest's digits.
func Hex(digest string) string { return strings.TrimPrefix(digest, digestPrefix) }

const shortDigits = 12

// Short gives a digest as people see it.
func Short(digest string) string { return Hex(digest)[:min(shortDigits, len(Hex(digest)))] }

package image

import (
	"archive/tar"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// maxEntries bounds one layer.
const maxEntries = 2_000_000

// layer is layer.json.
type layer struct {
	Version int   `json:"version"`
	Size    int64 `json:"size"`
	// Opaque says that it hides all layers below, which an overlay cannot be told of a layer's top.
	Opaque bool `json:"opaque,omitempty"`
	// Attributes are given for the paths that are not root's, or have another mode than in the tree.
	Attributes map[text.Raw]Attributes `json:"attributes,omitempty"`
}

// Attributes are what a file truly has.
type Attributes struct {
	files.Owner
	Mode int64 `json:"mode"`
	// Folder and Size, which is a regular file's, are set by Image.Attributes.
	Folder bool  `json:"-"`
	Size   int64 `json:"-"`
}

// ShownMode gives the mode in the tree, where the owner can read everything.
func (a Attributes) ShownMode() int64 {
	if a.Folder {
		return a.Mode | 0o700
	}
	return a.Mode | 0o400
}

func (s Store) loadLayer(digest string) (l layer, err error) {
	err = files.LoadJSON(filepath.Join(s.layer(digest), layerName), version, &l)
	return l, err
}

// Unpacked is a layer that is not in the store yet.
type Unpacked struct {
	// Digest is that of the whole stream, and Tree the folder with its files.
	Digest, Tree string
	// Ended says that the archive had the mark for its end. One without may have been cut between two entries.
	Ended bool
	layer
	writer   *Writer
	unpacker archive.Unpacker
	hidden   []string
}

// Unpack reads an uncompressed archive to its end.
func (w *Writer) Unpack(from io.Reader) (*Unpacked, error) {
	folder, err := w.TempFolder()
	if err != nil {
		return nil, err
	}
	u := &Unpacked{
		Tree: filepath.Join(folder, treeName), writer: w, layer: layer{Version: version, Attributes: map[text.Raw]Attributes{}},
		unpacker: archive.Unpacker{Overlay: true},
	}
	if err := cmp.Or(files.Self().Mkdir(u.Tree, 0o755), u.unpacker.Open(u.Tree)); err != nil {
		return nil, err
	}
	sum := sha256.New()
	if err := errors.Join(u.unpack(io.TeeReader(from, sum)), u.unpacker.Close()); err != nil {
		return nil, errors.Join(err, files.RemoveAll(folder))
	}
	u.Digest = digestPrefix + hex.EncodeToString(sum.Sum(nil))
	return u, nil
}

func (u *Unpacked) unpack(from io.Reader) error {
	// The stream and the contents count as one, but either can be the larger: headers have padding, and files have holes.
	var streamed, spent int64
	spend := func() error {
		more := max(streamed, u.Size) - spent
		spent += more
		return u.writer.spend(more)
	}
	stream := &countingReader{from, func(n int64) error { streamed += n; return spend() }}
	var zeros trailingZeros
	entries := tar.NewReader(io.TeeReader(stream, &zeros))
	contents := &countingReader{entries, func(n int64) error { u.Size += n; return spend() }}
	for count := 0; ; count++ {
		if _, err := io.Copy(io.Discard, contents); err != nil {
			return err
		}
		before := streamed
		header, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			// The padding of the last entry is less than that, and a header that only extends the next is not all zeros.
			u.Ended = min(streamed-before, int64(zeros)) >= blockSize
			_, err := io.Copy(io.Discard, stream)
			return cmp.Or(err, u.finish())
		case errors.Is(err, tar.ErrHeader), count == 0 && errors.Is(err, io.ErrUnexpectedEOF) && streamed < blockSize:
			return errors.New("it is no tar archive, or a damaged one")
		case err != nil:
			return err
		case count == maxEntries:
			return fmt.Errorf("a layer has more than %d entries", maxEntries)
		}
		if err := u.add(header, contents); err != nil {
			return err
		}
	}
}

const blockSize = 512

// trailingZeros counts the zero bytes that all which was written to it ends with.
type trailingZeros int64

func (z *trailingZeros) Write(data []byte) (int, error) {
	rest := bytes.TrimRight(data, "\x00")
	if len(rest) > 0 {
		*z = 0
	}
	*z += trailingZeros(len(data) - len(rest))
	return len(data), nil
}

func (u *Unpacked) add(given *tar.Header, contents io.Reader) error {
	refuse := func(err error) error {
		const longest = 200
		return fmt.Errorf("%s: %w", text.Clip(text.Path(given.Name), longest), err)
	}
	name, err := archive.Clean(given.Name)
	if err != nil {
		return refuse(err)
	}
	// A new one, since records could ask the unpacker for more than a layer may.
	header := &tar.Header{Typeflag: given.Typeflag, Name: name, Linkname: given.Linkname, ModTime: given.ModTime}
	truth := Attributes{Owner: files.Owner{UID: given.Uid, GID: given.Gid}, Mode: given.Mode & 0o7777, Folder: given.Typeflag == tar.TypeDir}
	header.Mode = truth.ShownMode()
	folder, base := path.Split(name)
	switch deleted, isMark := strings.CutPrefix(base, archive.WhiteoutPrefix); {
	case name == archive.OpaqueName:
		u.Opaque = true
		return nil
	case base == archive.OpaqueName:
		u.hidden = append(u.hidden, folder)
		return cmp.Or(u.unpacker.Remember(name), u.charge(func() error { return u.ensureFolder(folder) }))
	case isMark && slices.Contains([]string{"", ".", ".."}, deleted):
		return refuse(errors.New("it deletes something that is no entry of its folder"))
	case isMark && !strings.HasPrefix(deleted, archive.WhiteoutPrefix):
		u.hidden, u.Size = append(u.hidden, folder+deleted), u.Size+int64(len(name))
		return u.unpacker.Remember(name)
	}
	switch given.Typeflag {
	case tar.TypeChar, tar.TypeBlock:
		if u.writer.SkipDevices {
			return nil
		}
		return refuse(errors.New("it is a device; --skip-devices leaves those out, as some old images need"))
	case tar.TypeSymlink:
		// One that starts at the top stays in the image, since nothing on the host follows it.
		if target := path.Join(folder, given.Linkname); !u.writer.AnyLinks && !path.IsAbs(given.Linkname) && (target == ".." || strings.HasPrefix(target, "../")) {
			return refuse(fmt.Errorf("it is a link that leads out of the tree, to %s", text.Clip(text.Path(given.Linkname), blockSize)))
		}
		header.Mode = truth.Mode
	case tar.TypeLink:
		target, _ := archive.Clean(given.Linkname)
		truth = u.Attributes[text.Raw(target)]
		header.Mode = 0
	case tar.TypeDir:
		// It has no contents, whatever its size says.
	default:
		header.Size = given.Size
	}
	if delete(u.Attributes, text.Raw(name)); truth != (Attributes{Mode: header.Mode, Folder: truth.Folder}) {
		u.Attributes[text.Raw(name)] = truth
		if err := u.unpacker.Remember(name); err != nil {
			return err
		}
	}
	return u.charge(func() error { return u.unpacker.Add(header, contents) }, header.Size)
}

// charge counts what a call writes besides some contents, such as the folders that it implies.
func (u *Unpacked) charge(write func() error, contents ...int64) error {
	u.unpacker.Room = math.MaxInt64
	err := write()
	u.Size += math.MaxInt64 - u.unpacker.Room - cmp.Or(contents...)
	return err
}

func (u *Unpacked) ensureFolder(name string) error {
	if info, err := os.Lstat(filepath.Join(u.Tree, name)); err == nil && info.IsDir() {
		return nil
	}
	return u.unpacker.Add(&tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o755}, nil)
}

// finish marks the deletions last, since they are of lower layers only, wherever they stand in this one.
func (u *Unpacked) finish() error {
	// Inner ones first: a mark cannot be made below another.
	slices.SortFunc(u.hidden, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, name := range u.hidden {
		before := u.Size
		if err := u.charge(func() error { return u.unpacker.Hide(name) }); errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOTSUP) {
			return fmt.Errorf("the file system of %s cannot hold an overlay's layers (%w); set PADDOCK_HOME to a folder on ext4, XFS or Btrfs", u.writer.Folder, err)
		} else if err != nil {
			return fmt.Errorf("the deletion of %s: %w", text.Clip(text.Path(name), blockSize), err)
		}
		if err := u.writer.spend(u.Size - before); err != nil {
			return err
		}
	}
	// The layers of AUFS have folders of its own, which their hard links lead into.
	for _, name := range files.List(u.Tree) {
		if strings.HasPrefix(name, archive.WhiteoutPrefix) {
			if err := files.RemoveAll(filepath.Join(u.Tree, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// Keep puts the layer into the store.
func (u *Unpacked) Keep() error {
	w, folder := u.writer, filepath.Dir(u.Tree)
	if w.HasLayer(u.Digest) {
		return files.RemoveAll(folder)
	}
	// The files must be on the disk before their name is.
	if err := cmp.Or(files.SaveJSON(filepath.Join(folder, layerName), u.layer, files.Unsynced), syncTree(folder)); err != nil {
		return err
	}
	w.added = append(w.added, u.Digest)
	return publish(folder, w.layer(u.Digest))
}

func syncTree(folder string) error {
	const enough = 1000
	var paths []string
	err := filepath.WalkDir(folder, func(path string, entry os.DirEntry, err error) error {
		if err != nil || len(paths) == enough {
			// With so many, the whole file system is flushed.
			return cmp.Or(err, filepath.SkipAll)
		}
		if entry.IsDir() || entry.Type().IsRegular() {
			paths = append(paths, path)
		}
		return nil
	})
	return cmp.Or(err, files.SyncAll(folder, paths))
}

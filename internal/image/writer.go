package image

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// Options say what a Writer takes.
type Options struct {
	// MaxSize bounds all that it unpacks. If it is set, that may be any multiple of what was read.
	MaxSize int64
	// SkipDevices leaves devices out, for which an archive is otherwise refused.
	SkipDevices bool
	// AnyLinks takes a link that climbs above the top, which in a sandbox's own files is no sign of malice.
	AnyLinks bool
}

// Writer adds to a store. Nothing is removed from that until Close. It is not safe for concurrent use.
type Writer struct {
	Store
	Options
	lock *os.File
	work string
	// read counts the bytes of Input, and free is what the disk had at the start.
	read, unpacked, free int64
	added                []string
}

// Begin makes the store if needed.
func (s Store) Begin(options Options) (w *Writer, err error) {
	for _, folder := range []string{"names", "ids", "layers", "steps", "work"} {
		if err := os.MkdirAll(s.path(folder), 0o700); err != nil {
			return nil, err
		}
	}
	// For what an interrupted writer left.
	_, _ = s.Sweep(false)
	w = &Writer{Store: s, Options: options, work: s.path("work", rand.Text())}
	if w.lock, err = lock(s.path("lock"), os.O_CREATE, unix.LOCK_SH); err != nil {
		return nil, err
	}
	var system unix.Statfs_t
	if err := cmp.Or(os.Mkdir(w.work, 0o700), unix.Statfs(w.work, &system)); err != nil {
		return nil, errors.Join(err, w.lock.Close())
	}
	w.free = int64(system.Bavail) * system.Bsize
	return w, nil
}

// Close frees what no image has come to need, but for whole layers: those spare the next try its work.
func (w *Writer) Close() {
	_ = files.RemoveAll(w.work)
	_ = w.lock.Close()
	_, _ = w.Sweep(false)
}

// Abandon is Close without those layers.
func (w *Writer) Abandon() {
	_ = files.RemoveAll(w.work)
	_ = w.lock.Close()
	_, _ = w.sweep(false, w.added)
}

// TempFolder makes a folder that goes at Close.
func (w *Writer) TempFolder() (string, error) { return os.MkdirTemp(w.work, "") }

// Input counts what is read from outside, of which only so many times as much may be unpacked.
func (w *Writer) Input(from io.Reader) io.Reader {
	return &countingReader{from, func(n int64) error {
		w.read += n
		return nil
	}}
}

type countingReader struct {
	io.Reader
	count func(int64) error
}

func (r *countingReader) Read(buffer []byte) (int, error) {
	n, err := r.Reader.Read(buffer)
	if over := r.count(int64(n)); over != nil {
		return 0, over
	}
	return n, err
}

// ErrTooLarge is in the error for an archive that unpacks to more than it may.
var ErrTooLarge = errors.New("it unpacks to more than")

// spend counts bytes that are about to be unpacked.
func (w *Writer) spend(n int64) error {
	// Programs and text shrink to about a third. The allowance is for small images with a large, empty file.
	const usualMaxSize, ratio, allowance, margin = 64 << 30, 100, 64 << 20, 64 << 20
	w.unpacked += n
	switch limit := cmp.Or(w.MaxSize, usualMaxSize); {
	case w.unpacked > limit:
		return fmt.Errorf("%w %s; --max-size raises that limit", ErrTooLarge, text.Size(limit))
	case w.MaxSize == 0 && w.unpacked > ratio*w.read+allowance:
		return fmt.Errorf("%w %d times its size, as a decompression bomb does; if you trust it, set a limit with --max-size", ErrTooLarge, ratio)
	case w.unpacked > w.free-margin:
		return fmt.Errorf("%w the %s that are free in %s", ErrTooLarge, text.Size(w.free), w.Folder)
	}
	return nil
}

// Commit stores the image of a configuration, whose layers must have been kept.
func (w *Writer) Commit(config []byte) (*Image, error) {
	i, err := Describe(config)
	if err != nil {
		return nil, err
	}
	all := i.Layers
	i.store, i.Name, i.Layers = w.Store, Short(i.ID), []string{}
	for _, digest := range slices.Backward(all) {
		// An overlay takes a layer only once, and it hides all of its earlier self.
		if slices.Contains(i.Layers, digest) {
			continue
		}
		l, err := w.loadLayer(digest)
		if err != nil {
			return nil, err
		}
		i.Layers, i.Size = slices.Insert(i.Layers, 0, digest), i.Size+l.Size
		if l.Opaque {
			break
		}
	}
	if files.Exists(w.image(i.ID)) {
		return i, nil
	}
	folder, err := w.TempFolder()
	if err != nil {
		return nil, err
	}
	err = cmp.Or(files.Replace(filepath.Join(folder, configName), config, files.Synced), files.SaveJSON(filepath.Join(folder, imageName), i, files.Synced))
	if err != nil {
		return nil, err
	}
	return i, publish(folder, w.image(i.ID))
}

// publish takes it for success if another writer was quicker: a name says what is in it.
func publish(folder, place string) error {
	if err := os.Rename(folder, place); err != nil && !files.Exists(place) {
		return err
	}
	return files.Sync(filepath.Dir(place))
}

// Name has a name stand for a committed image, and no longer for any other.
func (w *Writer) Name(i *Image, name Name) error {
	name.Version, name.ID, name.Added = version, i.ID, time.Now().UTC()
	return files.SaveJSON(w.nameFile(name.Name), name, files.Synced)
}

// Step gives the layer that was noted for the digest of all that a step of a build depends on.
func (w *Writer) Step(digest string) (layer string, ok bool) {
	return w.loadStep(w.path("steps", Hex(digest)+".json"))
}

// NoteStep is for a later Step.
func (w *Writer) NoteStep(digest, layer string) error {
	return files.SaveJSON(w.path("steps", Hex(digest)+".json"), step{version, layer}, files.Unsynced)
}

// Draft gives an image of kept layers, the lowest first, only to look into.
func (w *Writer) Draft(layers ...string) *Image { return &Image{Layers: layers, store: w.Store} }

package fleet

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/tenant"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// pinPrefix starts the names that keep tenants' images in the store. No tenant can name one.
const pinPrefix = "paddock-serve/"

// leastCharge is what anything kept counts for, so that the quota also bounds their number.
const leastCharge = 1 << 20

// Files are what a sandbox starts with.
type Files struct {
	// Image is an image's id, or empty for the host's system.
	Image string `json:"image,omitempty"`
	// ID is set if a tenant has kept them. It names the pin on the image, and the archive.
	ID string `json:"id,omitempty"`
	// Archive says that the home folder and /tmp come from one.
	Archive bool `json:"archive,omitempty"`
	// Size is what they count against the quota. It has the layers that the tenant made below them, which they keep alive.
	Size int64 `json:"size,omitempty"`
}

func (t *Tenant) pin(id string) string     { return pinPrefix + t.Key().ID + "/" + id + ":latest" }
func (t *Tenant) archive(id string) string { return t.path("files", id+".tar") }

func (t *Tenant) errStorage() error {
	return Refuse(http.StatusInsufficientStorage, "this key can keep %s of templates, snapshots and paused sandboxes; delete some", text.Size(t.Key().Storage))
}

// charge counts bytes as they are written, so that writers who race cannot pass the quota together.
type charge struct {
	io.Writer
	tenant *Tenant
	bytes  int64
}

func (c *charge) add(bytes int64) error {
	if c.bytes += bytes; c.tenant.stored.Add(bytes) > c.tenant.Key().Storage {
		return c.tenant.errStorage()
	}
	return nil
}

func (c *charge) Write(data []byte) (int, error) {
	if err := c.add(int64(len(data))); err != nil {
		return 0, err
	}
	return c.Writer.Write(data)
}

func (c *charge) refund() { c.tenant.stored.Add(-c.bytes) }

// keep stores a run's files, and has them on the disk when it returns. Whoever gets them must call drop.
func (t *Tenant) keep(ctx context.Context, r *Run) (Files, error) {
	kept, paid := Files{ID: tenant.RandomHex(10), Image: r.origin.Image, Archive: !r.Layered()}, &charge{tenant: t}
	pack := func(to io.Writer) error {
		paid.Writer = to
		buffered := bufio.NewWriterSize(paid, 1<<16)
		return cmp.Or(r.Pack(ctx, buffered), buffered.Flush())
	}
	err := paid.add(leastCharge)
	if err == nil && kept.Archive {
		err = writeSynced(t.archive(kept.ID), pack)
	} else if err == nil && !r.origin.Archive {
		err = paid.add(max(r.origin.Size-leastCharge, 0))
	}
	if err == nil && kept.Image != "" {
		kept.Image, err = t.keepImage(kept, pack)
	}
	if kept.Size = paid.bytes; err != nil {
		t.drop(kept)
		return Files{}, err
	}
	return kept, nil
}

func writeSynced(path string, write func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return cmp.Or(write(file), file.Sync(), file.Close(), files.Sync(filepath.Dir(path)))
}

// keepImage pins the image, with a further layer unless there is an archive.
func (t *Tenant) keepImage(kept Files, pack func(io.Writer) error) (id string, err error) {
	writer, err := t.fleet.Manager.Images().Begin(image.Options{MaxSize: max(t.Key().Storage, 1), AnyLinks: true})
	if err != nil {
		return "", err
	}
	defer func() {
		if err != nil {
			writer.Abandon()
		} else {
			writer.Close()
		}
	}()
	system, err := writer.Open(kept.Image)
	if err != nil {
		return "", err
	}
	defer system.Close()
	if !kept.Archive {
		if system, err = addLayer(writer, system, pack); err != nil {
			return "", err
		}
	}
	return system.ID, writer.Name(system, image.Name{Name: t.pin(kept.ID)})
}

func addLayer(writer *image.Writer, base *image.Image, pack func(io.Writer) error) (*image.Image, error) {
	// By their own keys, so that all else in the configuration stays.
	var config map[string]any
	data, err := base.Config()
	if err := cmp.Or(err, json.Unmarshal(data, &config)); err != nil {
		return nil, err
	}
	if len(base.Layers) >= image.MaxLayers {
		return nil, conflict("these files have %d layers, one for each snapshot or cold pause that they came by, and can take no more; copy them to a new sandbox", len(base.Layers))
	}
	from, to := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := pack(to)
		to.CloseWithError(err)
		packed <- err
	}()
	layer, err := writer.Unpack(from)
	_ = from.Close()
	if failure := <-packed; failure != nil && !errors.Is(failure, io.ErrClosedPipe) {
		return nil, failure
	} else if err != nil {
		return nil, conflict("the sandbox's files cannot be kept: %s", strings.ReplaceAll(err.Error(), writer.Folder, "the store"))
	}
	config["rootfs"] = map[string]any{"type": "layers", "diff_ids": append(base.Layers, layer.Digest)}
	delete(config, "history")
	if data, err = json.Marshal(config); err == nil {
		err = layer.Keep()
	}
	if err != nil {
		return nil, err
	}
	return writer.Commit(data)
}

// drop frees kept files. Sandboxes that have started from them go on.
func (t *Tenant) drop(kept Files) {
	if kept.ID == "" {
		return
	}
	t.stored.Add(-kept.Size)
	_ = os.Remove(t.archive(kept.ID))
	if images := t.fleet.Manager.Images(); kept.Image != "" {
		_, _ = images.Remove(t.pin(kept.ID))
		_, _ = images.Sweep(false)
	}
}

// unpinAllBut drops what a server kept and died before it could note.
func (t *Tenant) unpinAllBut(noted map[string]bool) {
	for _, name := range files.List(t.path("files")) {
		if !noted[strings.TrimSuffix(name, ".tar")] {
			_ = os.Remove(t.path("files", name))
		}
	}
	images := t.fleet.Manager.Images()
	names, _ := images.Names()
	for _, name := range names {
		if id, ours := strings.CutPrefix(name.Name, pinPrefix+t.Key().ID+"/"); ours && !noted[strings.TrimSuffix(id, ":latest")] {
			_, _ = images.Remove(name.Name)
		}
	}
	_, _ = images.Sweep(false)
}

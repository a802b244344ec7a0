package fleet

import (
	"cmp"
	"io"
	"maps"
	"net/http"
	"os"
	"time"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/tenant"
)

const (
	// An upload's address holds for uploadWindow, and its files stay for uploadLife after their last use.
	uploadWindow = time.Hour
	uploadLife   = 24 * time.Hour
	mostOffered  = 1000
)

// upload is an address at which a build's files are awaited.
type upload struct {
	hash    string
	expires time.Time
}

// OfferUpload gives the token for uploading some files, and reports whether the tenant has done that before. The hash is only a name.
func (t *Tenant) OfferUpload(hash string) (token string, present bool, err error) {
	if !isWord(hash) {
		return "", false, Invalid("a hash has up to 128 letters and digits")
	}
	present = os.Chtimes(t.path("uploads", hash), time.Time{}, time.Now()) == nil
	t.shelf.Lock()
	defer t.shelf.Unlock()
	maps.DeleteFunc(t.uploads, func(_ string, u upload) bool { return u.hash == hash && present || time.Now().After(u.expires) })
	if len(t.uploads) >= mostOffered {
		return "", false, overQuota("%d uploads are awaited already", mostOffered)
	}
	token = tenant.RandomHex(24)
	t.uploads[token] = upload{hash, time.Now().Add(uploadWindow)}
	return token, present, nil
}

// Upload takes the archive that a token was given for.
func (f *Fleet) Upload(token string, archive io.Reader) error {
	for _, t := range f.Tenants() {
		t.shelf.Lock()
		u, offered := t.uploads[token]
		t.shelf.Unlock()
		if offered && time.Now().Before(u.expires) {
			return t.receive(u.hash, archive)
		}
	}
	return Refuse(http.StatusForbidden, "this upload address is unknown or has expired; start the build again")
}

func (t *Tenant) receive(hash string, archive io.Reader) error {
	leave, err := t.Enter(false)
	if err != nil {
		return err
	}
	defer leave()
	part, paid := t.path("uploads", "."+tenant.RandomHex(8)), &charge{tenant: t}
	defer os.Remove(part)
	err = cmp.Or(paid.add(leastCharge), writeSynced(part, func(to io.Writer) error {
		paid.Writer = to
		_, err := io.Copy(paid, archive)
		return err
	}))
	t.shelf.Lock()
	defer t.shelf.Unlock()
	if err == nil {
		t.removeUpload(hash)
		err = os.Rename(part, t.path("uploads", hash))
	}
	if err != nil {
		paid.refund()
	}
	return err
}

// removeUpload needs the shelf.
func (t *Tenant) removeUpload(hash string) {
	if info, err := os.Stat(t.path("uploads", hash)); err == nil && os.Remove(t.path("uploads", hash)) == nil {
		t.stored.Add(-info.Size() - leastCharge)
	}
}

func (t *Tenant) sweepUploads() {
	t.shelf.Lock()
	defer t.shelf.Unlock()
	for _, hash := range files.List(t.path("uploads")) {
		if info, err := os.Stat(t.path("uploads", hash)); err == nil && isWord(hash) && time.Since(info.ModTime()) > uploadLife {
			t.removeUpload(hash)
		}
	}
}

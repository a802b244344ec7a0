package serve

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"io"
	"mime"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/errand"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/frontend"
	"github.com/paddock-sandbox/paddock/internal/scan"
)

// isSigned reports whether a request for a file bears a sandbox's signature, which has not expired.
func isSigned(r *http.Request, state fleet.State) bool { return signatureCheck(r)(state.AccessToken) }

func signatureCheck(r *http.Request) func(token string) bool {
	const longest = 8 << 10
	query, operation := r.URL.Query(), "read"
	if r.Method == http.MethodPost {
		operation = "write"
	}
	// An unescaped plus arrives as a space.
	given, expiry := strings.ReplaceAll(query.Get("signature"), " ", "+"), ""
	isLive := given != "" && len(r.URL.RawQuery) <= longest
	if query.Has("signature_expiration") {
		until, err := strconv.ParseInt(query.Get("signature_expiration"), 10, 64)
		isLive, expiry = isLive && err == nil && until >= time.Now().Unix(), ":"+strconv.FormatInt(until, 10)
	}
	signed := query.Get("path") + ":" + operation + ":" + query.Get("username") + ":"
	return func(token string) bool {
		if !isLive {
			return false
		}
		sum := sha256.Sum256([]byte(signed + token + expiry))
		return same(given, "v1_"+base64.RawStdEncoding.EncodeToString(sum[:]))
	}
}

// serveSigned finds the sandbox of a URL that names none.
func (s *server) serveSigned(w *recorder, r *http.Request) {
	fits := signatureCheck(r)
	for _, box := range s.fleet.Boxes() {
		// The second look notices a key that has just been removed.
		if fits(box.State().AccessToken) && s.fleet.Find(box.ID) == box {
			s.enter(w, r, box, s.daemon)
			return
		}
	}
	w.route = "/files"
	s.fail(w, errUnsigned)
}

var errUnsigned = fleet.Refuse(http.StatusUnauthorized, "the signature is missing, wrong or expired, or its sandbox has ended")

func download(w http.ResponseWriter, r *http.Request) error {
	// The console is at this origin, and takes scripts from it.
	if destination := r.Header.Get("Sec-Fetch-Dest"); r.Header.Get("Sec-Fetch-Site") == "same-origin" &&
		(destination == "script" || strings.HasSuffix(destination, "worker")) {
		return fleet.Refuse(http.StatusForbidden, "a sandbox's file is no script of this server")
	}
	v := visitOf(r.Context())
	user, err := v.User(r.URL.Query().Get("username"))
	if err != nil {
		return err
	}
	file := &remoteFile{ctx: r.Context(), errands: v.Errands(), path: v.Resolve(user, r.URL.Query().Get("path"))}
	defer file.close()
	if err := file.open(); err != nil {
		return err
	}
	var contents io.ReadSeeker = file
	if v.Policy().ScanOutput {
		// All of it, whichever range is asked for.
		data, err := io.ReadAll(io.LimitReader(file, scan.MaxFile+1))
		if err != nil {
			return err
		}
		if err := frontend.Vet(v.Sandbox, file.path, data); err != nil {
			return err
		}
		contents = bytes.NewReader(data)
	}
	// A browser shows it, but as no page of this server.
	for name, value := range map[string]string{
		"Content-Type": cmp.Or(mime.TypeByExtension(path.Ext(file.path)), "application/octet-stream"), "X-Content-Type-Options": "nosniff",
		"Content-Security-Policy": "sandbox", "Content-Disposition": mime.FormatMediaType("inline", map[string]string{"filename": path.Base(file.path)}),
	} {
		w.Header().Set(name, value)
	}
	// Several would each start an errand, in a goroutine that outlives this one. A server may send the whole instead.
	if strings.Contains(r.Header.Get("Range"), ",") {
		r.Header.Del("Range")
	}
	if r.Header.Get("Range") != "" || r.Method == http.MethodHead {
		http.ServeContent(w, r, "", time.Time{}, contents)
		return nil
	}
	// With no length, since a file may grow, and those of /proc seem empty.
	if _, err := io.Copy(w, contents); err != nil {
		panic(http.ErrAbortHandler)
	}
	return nil
}

// remoteFile is a file in a sandbox. Each seek starts another errand.
type remoteFile struct {
	ctx          context.Context
	errands      errand.Client
	path         string
	offset, size int64
	stream       *errand.Stream
}

func (f *remoteFile) open() error {
	stream, entry, err := f.errands.Open(f.ctx, f.path, f.offset)
	f.stream, f.size = stream, entry.Size
	return err
}

func (f *remoteFile) close() {
	if f.stream != nil {
		_ = f.stream.Close()
		f.stream = nil
	}
}

func (f *remoteFile) Read(buffer []byte) (int, error) {
	if f.stream == nil {
		if err := f.open(); err != nil {
			return 0, err
		}
	}
	n, err := f.stream.Read(buffer)
	f.offset += int64(n)
	return n, err
}

func (f *remoteFile) Seek(offset int64, whence int) (int64, error) {
	f.close()
	f.offset = offset + map[int]int64{io.SeekCurrent: f.offset, io.SeekEnd: f.size}[whence]
	return f.offset, nil
}

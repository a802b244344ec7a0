package serve

import (
	"cmp"
	"compress/gzip"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"path"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/errand"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/web"
)

const (
	largestUpload = 16 << 30
	mostParts     = 10_000
)

// upload takes one file as the body, or any number as a form.
func upload(w http.ResponseWriter, r *http.Request) error {
	v, named := visitOf(r.Context()), r.URL.Query().Get("path")
	user, err := v.User(r.URL.Query().Get("username"))
	metadata, unfit := metadataOf(r.Header)
	if err := cmp.Or(err, unfit); err != nil {
		return err
	}
	// A file is on the disk twice for a moment, and the disk limit would end the sandbox.
	body, err := inflated(w, r, min(largestUpload, cmp.Or(v.Policy().Limits.Disk*2/5, largestUpload)))
	if err != nil {
		return err
	}
	written := []object{}
	write := func(typed string, contents io.Reader) error {
		if typed == "" {
			return fleet.Invalid("name the file, by the parameter path or the part's filename")
		}
		entry, err := v.Errands().Write(r.Context(), v.Resolve(user, typed), contents, metadata)
		written = append(written, object{"name": path.Base(entry.Path), "path": entry.Path, "type": "file", "metadata": orEmpty(entry.Metadata)})
		return err
	}
	if kind, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind == "multipart/form-data" {
		err = eachFile(multipart.NewReader(body, parameters["boundary"]), named, write)
	} else {
		err = write(named, body)
	}
	if err != nil {
		// A client that is still sending may not read a reply.
		const polite = 8 << 20
		_, _ = io.CopyN(io.Discard, body, polite)
		return err
	}
	return web.Send(w, http.StatusOK, written)
}

// inflated bounds a body both as it comes and as it unpacks.
func inflated(w http.ResponseWriter, r *http.Request, largest int64) (io.Reader, error) {
	body, err := web.BodyOf(w, r, largest)
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); {
	case err != nil || encoding == "" || encoding == "identity":
		return body, err
	case encoding != "gzip":
		return nil, fleet.Invalid("the only Content-Encoding is gzip")
	}
	unpacked, err := gzip.NewReader(body)
	if err != nil {
		return nil, clientsFault(err)
	}
	return blaming{http.MaxBytesReader(w, unpacked, largest)}, nil
}

// blaming is a reader whose failures are the client's doing.
type blaming struct{ io.Reader }

func (b blaming) Read(buffer []byte) (int, error) {
	n, err := b.Reader.Read(buffer)
	if err != nil && err != io.EOF { //nolint:errorlint // A wrapped one is a failure.
		err = clientsFault(err)
	}
	return n, err
}

func clientsFault(err error) error {
	if statusOf(err) == http.StatusInternalServerError {
		return fleet.Invalid("the body is damaged or cut short: %.200v", err)
	}
	return err
}

func eachFile(form *multipart.Reader, named string, write func(name string, contents io.Reader) error) error {
	for files, parts := 0, 0; parts < mostParts; parts++ {
		part, err := form.NextRawPart()
		// Only a bare EOF: a wrapped one is a form that was cut short.
		if err == io.EOF && files > 0 {
			return nil
		} else if err != nil {
			return clientsFault(errors.Join(errors.New("the form needs a part named file, and its last boundary"), err))
		}
		// Part.FileName would drop the folders.
		_, parameters, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		if parameters["name"] != "file" {
			continue
		}
		if files++; files > 1 && named != "" {
			return fleet.Invalid("with the parameter path, a form can have one file")
		}
		if err := write(cmp.Or(named, strings.ReplaceAll(parameters["filename"], "%22", `"`)), blaming{part}); err != nil {
			return err
		}
	}
	return fleet.Invalid("a form has at most %d parts", mostParts)
}

func metadataOf(header http.Header) (map[string]string, error) {
	const longestKey = 246
	metadata, size := map[string]string{}, 0
	for name, values := range header {
		if key, ok := strings.CutPrefix(strings.ToLower(name), "x-metadata-"); ok {
			if metadata[key], size = values[0], size+len(key)+len(values[0]); size > errand.MostMetadata || key == "" || len(key) > longestKey {
				return nil, fleet.Invalid("a file's metadata has at most %d bytes, and each key from 1 to %d", errand.MostMetadata, longestKey)
			}
		}
	}
	if len(metadata) == 0 {
		metadata = nil
	}
	return metadata, nil
}

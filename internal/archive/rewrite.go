package archive

import (
	"archive/tar"
	"errors"
	"io"
)

// Rewrite copies a stream to its end. keep may change each header, and says whether the entry stays.
func Rewrite(to io.Writer, from io.Reader, keep func(*tar.Header) bool) error {
	out := tar.NewWriter(to)
	for entries := tar.NewReader(from); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, from)
			return errors.Join(err, out.Close())
		} else if err != nil {
			return err
		}
		if !keep(header) {
			continue
		}
		// The one format that holds whatever the header has become.
		header.Format = tar.FormatPAX
		if err := out.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.Copy(out, entries); err != nil {
			return err
		}
	}
}

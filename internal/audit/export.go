package audit

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// KeyFile is the name of the public key in an export.
const KeyFile = "key.pem"

// Export copies the record and the receipt in a folder to another, with the signer's key if there is one. It overwrites nothing.
func Export(from, to string, key *PublicKey) error {
	if err := os.MkdirAll(to, 0o777); err != nil {
		return err
	}
	for _, name := range []string{RecordFile, ReceiptFile, KeyFile} {
		if files.Exists(filepath.Join(to, name)) {
			return errors.New(to + " holds a " + name + " already; name a new folder")
		}
	}
	if err := errors.Join(Copy(from, to, RecordFile), Copy(from, to, ReceiptFile)); err != nil || key == nil {
		return err
	}
	return files.Write(filepath.Join(to, KeyFile), string(key.PEM()), 0o666)
}

// Copy makes the twin of a file in another folder.
func Copy(from, to, name string) error {
	source, err := files.Open(filepath.Join(from, name))
	if err != nil {
		return err
	}
	defer source.Close()
	twin, err := os.OpenFile(filepath.Join(to, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = io.Copy(twin, source)
	return errors.Join(err, twin.Close())
}

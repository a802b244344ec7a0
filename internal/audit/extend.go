package audit

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/files"
)

const (
	// extensionFile holds a new receipt on its first line, and then the lines that it adds. A record
	// and a receipt cannot change in one step, so this goes to the disk before either does.
	extensionFile = "extension"
	// pathsInLine keeps a line shorter than longestLine, however long and odd the paths.
	pathsInLine = 250
)

// Extend adds an apply, undo or discard to a record, and signs it anew. Only Verify gives a Checked,
// so no record is signed that did not match its old receipt. A Checked serves for one Extend.
func (c Checked) Extend(e Event, key *Key) error {
	if c.Converted {
		return ErrConverted
	}
	folder, account, links := c.folder, c.Receipt.Predicate, c.chain
	(*Redactor)(nil).clean(&e)
	// Many paths take several lines, of which the first has the count.
	var lines []byte
	for first, paths := true, e.Paths; first || len(paths) > 0; first = false {
		part := e
		part.Paths, paths = paths[:min(len(paths), pathsInLine)], paths[min(len(paths), pathsInLine):]
		if !first {
			part.Count, part.Reason = 0, "continued"
		}
		line := links.link(nil, &part, time.Now())
		links.advance(line)
		if lines = append(lines, line...); first {
			account.note(&part)
		}
	}
	account.Record = links.Tip
	envelope, err := key.sign(account.statement(links.digest()))
	if err != nil {
		return err
	}
	if err := files.Replace(filepath.Join(folder, extensionFile), slices.Concat(envelope, lines), files.Synced); err != nil {
		return err
	}
	return CompleteExtension(folder, key)
}

type extension struct {
	receipt *Receipt
	// lines belong in the record from the offset on.
	lines  []byte
	offset int64
}

// readExtension gives nil unless there is an extension that the key signed.
func readExtension(folder string, key PublicKey) *extension {
	data, _ := files.Read(filepath.Join(folder, extensionFile), changeBytes)
	split := bytes.IndexByte(data, '\n') + 1
	receipt, err := parseReceipt(data[:split])
	if err != nil || !receipt.SignedBy(key) {
		return nil
	}
	return &extension{receipt, data[split:], receipt.Predicate.Record.Bytes - int64(len(data)-split)}
}

// explains reports whether all that a record has beyond a size is the extension, or the start of it.
func (x *extension) explains(folder string, size int64) bool {
	if x == nil || x.offset != size {
		return false
	}
	file, err := files.Open(filepath.Join(folder, RecordFile))
	if err != nil {
		return false
	}
	defer file.Close()
	info, err := file.Stat()
	surplus := make([]byte, len(x.lines)+1)
	n, _ := file.ReadAt(surplus, size)
	return err == nil && info.Size() >= size && bytes.HasPrefix(x.lines, surplus[:n])
}

// Extending reports whether an Extend was cut short in a folder.
func Extending(folder string) bool { return files.Exists(filepath.Join(folder, extensionFile)) }

// CompleteExtension finishes an Extend that was cut short, if there is one. It signs nothing and overwrites no line.
func CompleteExtension(folder string, key *Key) error {
	if !Extending(folder) {
		return nil
	}
	if x := readExtension(folder, key.Public()); x != nil && x.explains(folder, x.offset) {
		file, err := os.OpenFile(filepath.Join(folder, RecordFile), os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		_, err = file.WriteAt(x.lines, x.offset)
		if err := errors.Join(cmp.Or(err, file.Sync()), file.Close()); err != nil {
			return err
		}
		if err := files.Replace(filepath.Join(folder, ReceiptFile), x.receipt.Envelope, files.Synced); err != nil {
			return err
		}
	}
	return os.Remove(filepath.Join(folder, extensionFile))
}

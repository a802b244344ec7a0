package workspace

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/changes"
)

// writtenTree is the folder that the guest wrote to.
type writtenTree struct {
	root *os.Root
	// modes holds the modes that we had to widen to read an entry. Each is logged before the
	// chmod, so that a capture which is repeated after a crash still knows it.
	modes map[string]uint32
	log   string
}

func openWritten(folder, log string) (*writtenTree, error) {
	t := &writtenTree{modes: map[string]uint32{}, log: log}
	logged, _ := os.ReadFile(log)
	for record := range strings.SplitSeq(string(logged), "\x00") {
		var mode uint32
		if octal, path, ok := strings.Cut(record, " "); ok {
			_, _ = fmt.Sscanf(octal, "%o", &mode)
			t.modes[path] = mode
		}
	}
	err := os.Chmod(folder, 0o700)
	if err == nil {
		t.root, err = os.OpenRoot(folder)
	}
	return t, err
}

func (t *writtenTree) describe(path string) (changes.Entry, fs.FileInfo, error) {
	entry, info, err := changes.Describe(t.root, path)
	if mode, ok := t.modes[path]; ok {
		entry.Mode = mode
	}
	need := map[changes.Kind]fs.FileMode{changes.File: 0o400, changes.Folder: 0o500}[entry.Kind]
	if err != nil || info == nil || info.Mode()&need == need || os.Geteuid() == 0 {
		return entry, info, err
	}
	log, err := os.OpenFile(t.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return entry, info, err
	}
	_, err = fmt.Fprintf(log, "%o %s\x00", entry.Mode, path)
	if err = cmp.Or(err, log.Close()); err == nil {
		err = t.root.Chmod(path, info.Mode()|need)
	}
	return entry, info, err
}

func (t *writtenTree) attribute(path, name string) (string, bool) {
	value := make([]byte, 256)
	size, err := unix.Lgetxattr(filepath.Join(t.root.Name(), path), name, value)
	return string(value[:max(size, 0)]), err == nil
}

func (t *writtenTree) isOpaque(path string) bool {
	value, _ := t.attribute(path, archive.OpaqueAttribute)
	return value == "y"
}

func (t *writtenTree) wasCopiedUp(path string) bool {
	_, ok := t.attribute(path, archive.OriginAttribute)
	return ok
}

package errand

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// metadataPrefix is where E2B keeps a file's metadata, and so where programs inside look for it.
const metadataPrefix = "user.e2b."

// MostMetadata is the size of one file's metadata.
const MostMetadata = 4096

var ownerNames = map[files.Owner][2]string{}

func namesOf(owner files.Owner) (string, string) {
	names, known := ownerNames[owner]
	if !known {
		names = [2]string{strconv.Itoa(owner.UID), strconv.Itoa(owner.GID)}
		if account, err := user.LookupId(names[0]); err == nil {
			names[0] = account.Username
		}
		if group, err := user.LookupGroupId(names[1]); err == nil {
			names[1] = group.Name
		}
		ownerNames[owner] = names
	}
	return names[0], names[1]
}

func describe(path string) (*Entry, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return nil, err
	}
	e := &Entry{Path: path, Kind: File, Size: info.Size(), Modified: info.ModTime()}
	e.Owner, e.Group = namesOf(files.OwnerOf(info))
	if info.Mode()&os.ModeSymlink != 0 {
		if target, err := os.Stat(path); err == nil {
			info, e.Target = target, files.Resolve(path)
		} else {
			e.Kind = Link
			e.Target, _ = os.Readlink(path)
		}
	}
	if e.Mode = info.Mode(); info.IsDir() {
		e.Kind = Folder
	}
	value := make([]byte, MostMetadata)
	for _, key := range metadataKeys(path) {
		if size, err := unix.Getxattr(path, metadataPrefix+key, value); err == nil {
			if e.Metadata == nil {
				e.Metadata = map[string]string{}
			}
			e.Metadata[key] = string(value[:size])
		}
	}
	return e, nil
}

func metadataKeys(path string) (keys []string) {
	names := make([]byte, 4*MostMetadata)
	size, _ := unix.Listxattr(path, names)
	for name := range strings.SplitSeq(string(names[:max(size, 0)]), "\x00") {
		if key, ok := strings.CutPrefix(name, metadataPrefix); ok {
			keys = append(keys, key)
		}
	}
	return keys
}

func setMetadata(path string, metadata map[string]string) (err error) {
	for _, key := range metadataKeys(path) {
		err = cmp.Or(err, unix.Removexattr(path, metadataPrefix+key))
	}
	for key, value := range metadata {
		err = cmp.Or(err, unix.Setxattr(path, metadataPrefix+key, []byte(value), 0))
	}
	if err != nil {
		return fmt.Errorf("%s is written, but cannot hold the metadata: %w", path, err)
	}
	return nil
}

func stat(path string, _ Options) error {
	entry, err := describe(path)
	if errors.Is(err, unix.ENOTDIR) {
		// Below a file there is nothing.
		err = &os.PathError{Op: "stat", Path: path, Err: unix.ENOENT}
	}
	if err != nil {
		return err
	}
	return send(reply{Entry: entry})
}

func checkFolder(path string) error {
	info, err := os.Stat(path)
	if err == nil && !info.IsDir() {
		return &os.PathError{Op: "open", Path: path, Err: unix.ENOTDIR}
	}
	return err
}

func list(path string, o Options) error {
	if err := checkFolder(path); err != nil {
		return err
	}
	entries, err := os.ReadDir(path)
	for _, listed := range entries {
		entry, gone := describe(filepath.Join(path, listed.Name()))
		if gone != nil {
			continue
		}
		if err := send(reply{Entry: entry}); err != nil {
			return err
		}
		if listed.IsDir() && o.Depth > 1 {
			if err := list(entry.Path, Options{Depth: o.Depth - 1}); err != nil && !files.Missing(err) && !errors.Is(err, os.ErrPermission) {
				return err
			}
		}
	}
	return err
}

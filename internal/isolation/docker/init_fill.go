package docker

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/files"
)

// filler puts what plan.write sends into the volumes. No command runs yet.
type filler struct {
	layout
	user files.Owner
}

func (t *trees) fill(from io.Reader, user files.Owner) error {
	f := filler{t.layout, user}
	volumes := t.volumes()
	for _, p := range t.Places {
		if err := cmp.Or(f.makeParents(string(p.Target)), f.prepare(p, volumes)); err != nil {
			return err
		}
		if err := f.unpack(p, from); err != nil {
			return fmt.Errorf("cannot fill %s: %w", p.Target, err)
		}
	}
	return eachEntry(from, f.addSingle)
}

func eachEntry(from io.Reader, add func(*tar.Header, io.Reader) error) error {
	for entries := tar.NewReader(from); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = add(header, entries)
		}
		if err != nil {
			return err
		}
	}
}

// makeParents also hands over the folders that the engine has made, on the way to a volume within a writable one.
func (f filler) makeParents(path string) error {
	parent, outer := filepath.Dir(path), f.around(path)
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return err
	}
	for ; outer != nil && outer.Use != readOnly && parent != string(outer.Target); parent = filepath.Dir(parent) {
		if err := f.user.Give(parent); err != nil {
			return err
		}
	}
	return nil
}

func (f filler) prepare(p place, volumes []string) error {
	target := string(p.Target)
	if err := cmp.Or(os.MkdirAll(target, 0o755), empty(target, volumes)); err != nil {
		return err
	}
	switch p.Use {
	case temporary:
		return os.Chmod(target, 0o777|fs.ModeSticky)
	case readOnly:
		return cmp.Or(files.Owner{}.Give(target), os.Chmod(target, 0o755))
	default:
		return cmp.Or(f.user.Give(target), os.Chmod(target, p.Mode))
	}
}

// empty removes what Podman has copied into a volume from the image, and spares the way to other volumes.
func empty(folder string, volumes []string) (err error) {
	for _, name := range files.List(folder) {
		path := filepath.Join(folder, name)
		if !slices.ContainsFunc(volumes, func(volume string) bool { return files.Within(path, volume) }) {
			err = cmp.Or(err, files.RemoveAll(path))
		} else if !slices.Contains(volumes, path) {
			err = cmp.Or(err, empty(path, volumes))
		}
	}
	return err
}

func (f filler) unpack(p place, from io.Reader) error {
	unpacker := archive.Unpacker{Room: math.MaxInt64}
	if p.Use != readOnly {
		unpacker.Owner = func(*tar.Header) files.Owner { return f.user }
	}
	if err := unpacker.Open(string(p.Target)); err != nil {
		return err
	}
	err := eachEntry(from, func(header *tar.Header, contents io.Reader) error {
		if p.Use == readOnly {
			header.Mode = int64(forAllToRead(header.FileInfo().Mode()))
		}
		return unpacker.Add(header, contents)
	})
	return errors.Join(err, unpacker.Close())
}

func (f filler) addSingle(header *tar.Header, contents io.Reader) error {
	path := header.Name
	if err := f.makeParents(path); err != nil {
		return err
	}
	// This fails for a file that the engine has mounted, which is then written through.
	_ = os.Remove(path)
	if header.Typeflag == tar.TypeSymlink {
		return os.Symlink(header.Linkname, path)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, fs.FileMode(header.Mode))
	if err != nil {
		return err
	}
	if _, err = io.Copy(file, contents); err == nil && header.Uid != 0 {
		err = f.user.Give(path)
	}
	if err == nil && header.ModTime.Unix() > 0 {
		err = os.Chtimes(path, header.ModTime, header.ModTime)
	}
	return errors.Join(err, file.Close())
}

package errand

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/files"
)

// pack writes one tar archive for each folder, one after the other. It leaves all other commands stopped, and so is only
// for a sandbox with its own process ids.
func pack(_ string, o Options) error {
	// All but process 1 and this one.
	_ = unix.Kill(-1, unix.SIGSTOP)
	out := bufio.NewWriterSize(os.Stdout, 1<<16)
	err := send(reply{})
	for _, folder := range o.Folders {
		packer := archive.NewPacker(out)
		packer.Unlock, packer.Choose = true, func(path string, _ fs.FileInfo) archive.Choice {
			if slices.Contains(o.Leave, filepath.Join(folder, path)) {
				return archive.Leave
			}
			return archive.Take
		}
		err = cmp.Or(err, packer.AddTree(folder), packer.Close())
	}
	if err := cmp.Or(err, out.Flush()); err != nil {
		return &streamError{err}
	}
	return nil
}

func resume(string, Options) error {
	_ = unix.Kill(-1, unix.SIGCONT)
	return send(reply{})
}

// restore puts what pack wrote in the place of the folders' contents.
func restore(_ string, o Options) error {
	in := bufio.NewReaderSize(os.Stdin, 1<<16)
	for _, folder := range o.Folders {
		empty(folder, o.Leave)
		if err := (&archive.Unpacker{Room: math.MaxInt64}).Unpack(folder, in); err != nil {
			return err
		}
	}
	return send(reply{})
}

func empty(folder string, leave []string) {
	for _, name := range files.List(folder) {
		switch path := filepath.Join(folder, name); {
		case slices.Contains(leave, path):
		case slices.ContainsFunc(leave, func(left string) bool { return files.Within(path, left) }):
			empty(path, leave)
		default:
			_ = files.RemoveAll(path)
		}
	}
}

func moveAcross(from, to string) error {
	work, err := os.MkdirTemp(filepath.Dir(to), ".move")
	if err != nil {
		return err
	}
	defer files.RemoveAll(work) //nolint:errcheck // It is empty after a success.
	packed, sink := io.Pipe()
	defer packed.Close()
	go func() {
		packer := archive.NewPacker(sink)
		packer.Choose = func(path string, _ fs.FileInfo) archive.Choice {
			if files.Within(filepath.Base(from), path) {
				return archive.Take
			}
			return archive.Leave
		}
		sink.CloseWithError(cmp.Or(packer.AddTree(filepath.Dir(from)), packer.Close()))
	}()
	if err := (&archive.Unpacker{Room: math.MaxInt64}).Unpack(work, packed); err != nil {
		return err
	}
	if err := os.Rename(filepath.Join(work, filepath.Base(from)), to); err != nil {
		return err
	}
	return files.RemoveAll(from)
}

// copyIn is a Dockerfile's COPY of a pattern, from an archive of its context: a folder's contents go into the
// target, and a file goes there too, or takes its name.
func copyIn(pattern string, o Options) error {
	pattern = filepath.Clean(pattern)
	intoFolder := strings.HasSuffix(o.To, "/") || files.IsFolder(o.To) || strings.ContainsAny(pattern, "*?[")
	unpacker, opened := &archive.Unpacker{Room: math.MaxInt64}, false
	for entries := tar.NewReader(bufio.NewReader(os.Stdin)); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fmt.Errorf("the uploaded files are no tar archive: %w", err)
		}
		name, matched := placeOf(pattern, header.Name)
		if !matched {
			continue
		}
		folder := o.To
		switch isSingle := name == "." && header.Typeflag != tar.TypeDir; {
		case isSingle && intoFolder:
			name = filepath.Base(header.Name)
		case isSingle:
			folder, name = filepath.Dir(o.To), filepath.Base(o.To)
		}
		if header.Name = name; header.Typeflag == tar.TypeLink {
			header.Linkname, _ = placeOf(pattern, header.Linkname)
		}
		if o.Mode != 0 {
			header.Mode = int64(o.Mode)
		}
		if !opened {
			opened, err = true, cmp.Or(os.MkdirAll(folder, 0o755), unpacker.Open(folder))
		}
		if err := cmp.Or(err, unpacker.Add(header, entries)); err != nil {
			return err
		}
	}
	if !opened {
		return fmt.Errorf("nothing that was uploaded matches %s", pattern)
	}
	return cmp.Or(unpacker.Close(), send(reply{}))
}

// placeOf gives a path from the topmost folder above it that a pattern matches.
func placeOf(pattern, path string) (string, bool) {
	parts := strings.Split(filepath.Clean(path), "/")
	for i := range len(parts) + 1 {
		top := cmp.Or(filepath.Join(parts[:i]...), ".")
		if top == pattern || i > 0 && doublestar.MatchUnvalidated(pattern, top) {
			return cmp.Or(filepath.Join(parts[i:]...), "."), true
		}
	}
	return "", false
}

// changed lists what has been written since the sandbox's note was, with the names in each such folder.
func changed(_ string, o Options) error {
	mark, err := os.Stat(os.Getenv("PADDOCK_NOTE"))
	if err != nil {
		return err
	}
	since := files.Stat(mark).Ctim.Nano()
	for _, folder := range o.Folders {
		if err := filepath.WalkDir(folder, func(path string, found fs.DirEntry, err error) error {
			if err != nil {
				return nil //nolint:nilerr // It has gone, or is closed to its owner.
			}
			if slices.Contains(o.Leave, path) {
				if found.IsDir() {
					return filepath.SkipDir
				}
				return nil
			}
			info, err := found.Info()
			if err != nil || files.Stat(info).Ctim.Nano() < since {
				return nil //nolint:nilerr // As above.
			}
			entry := &Entry{Path: path, Kind: File, Size: info.Size(), Mode: info.Mode(), Modified: info.ModTime()}
			if info.IsDir() {
				entry.Kind, entry.Names = Folder, files.List(path)
			}
			return send(reply{Entry: entry})
		}); err != nil {
			return err
		}
	}
	return nil
}

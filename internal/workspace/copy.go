package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/limits"
)

// manifest maps each path of a fresh copy to what identifies it there.
type manifest map[string]copied

type copied struct {
	Inode uint64
	Mode  uint32
}

func (w *Workspace) prepareCopy(request Request, root int, masks masks) error {
	if _, err := w.buildLayer(request, root, masks); err != nil {
		return err
	}
	c := copier{host: w.Roots[root], folder: request.written(root), masks: masks, guest: request.Guest, manifest: manifest{}}
	c.room = limits.FreeSpace(request.Scratch) / 2
	if err := c.copy(c.host); err != nil {
		return fmt.Errorf("%w; --hide leaves a path out of the copy", err)
	}
	w.Mounts = append(w.Mounts, isolation.Mount{Kind: isolation.Private, Source: c.folder, Target: c.host})
	w.Ready = time.Now()
	var encoded []byte
	for path, entry := range c.manifest {
		encoded = fmt.Appendf(encoded, "%d\x00%d\x00%s\x00", entry.Inode, entry.Mode, path)
	}
	return os.WriteFile(request.manifest(root), encoded, 0o600)
}

func readManifest(path string) (manifest, error) {
	data, err := os.ReadFile(path)
	m := manifest{}
	for fields := strings.Split(string(data), "\x00"); len(fields) > 3; fields = fields[3:] {
		inode, _ := strconv.ParseUint(fields[0], 10, 64)
		mode, _ := strconv.ParseUint(fields[1], 10, 32)
		m[fields[2]] = copied{inode, uint32(mode)}
	}
	return m, err
}

type copier struct {
	host, folder string
	masks        masks
	guest        files.Owner
	manifest     manifest
	// room is how many more bytes may be copied.
	room int64
}

func (c *copier) copy(from string) error {
	to := c.folder + strings.TrimPrefix(from, c.host)
	info, err := os.Lstat(from)
	_, redacted := c.masks.redacted[from]
	switch {
	case err != nil:
	case c.masks.hides(from):
		return nil
	case redacted:
		err = files.Copy(to, c.masks.reader(from), info.Mode())
	case info.IsDir():
		err = c.copyFolder(from, to)
	case info.Mode().IsRegular():
		if c.room -= info.Size(); c.room < 0 {
			return fmt.Errorf("at %s the copy would take more than half of the free disk space", from)
		}
		err = copyFile(from, to)
	case info.Mode()&fs.ModeSymlink != 0:
		var target string
		if target, err = os.Readlink(from); err == nil {
			err = os.Symlink(target, to)
		}
	default:
		return nil
	}
	// What has just gone, or what the user cannot read, is not in the copy, and so is never deleted.
	if files.Missing(err) || errors.Is(err, fs.ErrPermission) {
		return nil
	}
	if err := cmp.Or(err, c.guest.Give(to)); err != nil {
		return err
	}
	if info.Mode()&fs.ModeSymlink == 0 && (info.IsDir() || info.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0) {
		if err := cmp.Or(os.Chmod(to, info.Mode()), os.Chtimes(to, time.Time{}, info.ModTime())); err != nil {
			return err
		}
	}
	var made syscall.Stat_t
	rest, _ := files.Below(c.host, from)
	err = syscall.Lstat(to, &made)
	c.manifest[rest] = copied{made.Ino, made.Mode}
	return err
}

func (c *copier) copyFolder(from, to string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	if err := os.Mkdir(to, 0o700); err != nil {
		return err
	}
	for _, entry := range entries {
		if err := c.copy(filepath.Join(from, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

// copyFile keeps the time too: make and git both go by it.
func copyFile(from, to string) error {
	source, err := files.Regular(os.OpenFile(from, files.ReadFlags|syscall.O_NOFOLLOW, 0))
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	if err := files.Copy(to, source, info.Mode().Perm()); err != nil {
		return err
	}
	return os.Chtimes(to, time.Time{}, info.ModTime())
}

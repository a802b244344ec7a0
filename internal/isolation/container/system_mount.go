package container

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// makeGlue comes before the overlays, which must not see their lower layers change.
func (l *layered) makeGlue(whole layout) error {
	for _, at := range l.Places {
		if err := makePlace(at.Path, at.Folder); err != nil {
			return err
		}
	}
	for i, target := range l.Aliases {
		if err := unix.Symlink(target, aliasPath(i)); err != nil {
			return during("link to a layer", err)
		}
	}
	for _, m := range l.Copies {
		// What is not for every user of the host is not for the guest.
		if err := copyFile(m.From, glue+m.Target); err != nil && !errors.Is(err, unix.EACCES) {
			return during("copy "+m.Target, err)
		}
	}
	// The links last, so that no step follows one into the host's root.
	return cmp.Or(addFiles(glue, whole), addLinks(glue, whole.Links))
}

func copyFile(from, to string) error {
	source, err := files.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err := cmp.Or(err, makePlace(filepath.Dir(to), true)); err != nil {
		return err
	}
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|unix.O_NOFOLLOW, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// enter lays the overlay on the new root, and keeps the devices that are there.
func (l *layered) enter() error {
	l.setOwners()
	devices, err := cloneTree(unix.AT_FDCWD, newRoot+"/dev")
	if err != nil {
		return err
	}
	root, err := cloneTree(unix.AT_FDCWD, l.Root)
	if err == nil {
		err = attach(root, newRoot)
	}
	if err != nil {
		return err
	}
	return attach(devices, newRoot+"/dev")
}

// setOwners passes over a path that the glue hides.
func (l *layered) setOwners() {
	if len(l.Owners) == 0 {
		return
	}
	root, err := unix.Open(l.Root, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(root)
	for path, truth := range l.Owners {
		fd, err := unix.Openat2(root, "."+path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS})
		if err != nil {
			continue
		}
		// The mode comes after the owner, which would clear a part of it.
		if unix.Fchownat(fd, "", truth.UID, truth.GID, unix.AT_EMPTY_PATH) == nil {
			_ = unix.Chmod(files.ByDescriptor(fd), uint32(truth.Mode))
		}
		unix.Close(fd)
	}
}

// skeleton is the layer that lets root write to a folder of the host's. The host's root has no id inside, so nothing
// that it owns can be copied up, or written in. An overlay takes a folder's owner from the topmost layer that has it,
// so the skeleton has each folder again. The files in them can then be removed and replaced, though not edited.
type skeleton struct {
	From, To string
	// Settings has small folders copied whole, so that their files can be edited too, and leaves out what cannot be read.
	Settings bool
}

func (s skeleton) make() error {
	const mostFolders, mostSettings, largestSetting = 50_000, 64, 16 << 20
	queue := []string{""}
	for done := 0; done < min(len(queue), mostFolders); done++ {
		entries, _ := readFolder(s.From + queue[done])
		for _, entry := range entries {
			if !entry.IsDir() && (!s.Settings || !entry.Type().IsRegular() || len(entries) > mostSettings) {
				continue
			}
			path := queue[done] + "/" + entry.Name()
			var err error
			switch readable := unix.Access(s.From+path, unix.R_OK) == nil; {
			case !readable && s.Settings:
				err = unix.Mknod(s.To+path, unix.S_IFCHR, 0)
			case !readable:
			case entry.IsDir():
				// Something generated may be in its place, or a whiteout.
				if err = unix.Mkdir(s.To+path, 0o755); err == nil || isRealFolder(s.To+path) {
					queue = append(queue, path)
				}
			case !files.Exists(s.To + path):
				if info, statErr := entry.Info(); statErr == nil && info.Size() <= largestSetting {
					err = copyFile(s.From+path, s.To+path)
				}
			}
			if err != nil && !errors.Is(err, unix.EEXIST) {
				return during("make "+s.From+path+" writable", err)
			}
		}
	}
	return nil
}

func isRealFolder(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// readFolder spares the sorting of os.ReadDir.
func readFolder(path string) ([]fs.DirEntry, error) {
	folder, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return folder.ReadDir(-1)
}

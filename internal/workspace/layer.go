package workspace

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/gitrepo"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// layer is a folder that lies between the project and the guest's writes. It holds the masks,
// and git's state as it was at the start. An overlay is not a snapshot: without that, a commit
// made on the host meanwhile would become the parent of the guest's, which would revert it.
type layer struct {
	host, folder string
	// owner and mode are those of the host's folder.
	owner files.Owner
	mode  fs.FileMode
	// mounted is false under a copy, where the layer only remembers git's state.
	mounted bool
	made    map[string]bool
	// firstWhiteout is linked to for all others, which saves an inode each.
	firstWhiteout string
}

func (w *Workspace) buildLayer(request Request, root int, masks masks) (*layer, error) {
	info, err := os.Stat(w.Roots[root])
	if err != nil {
		return nil, err
	}
	l := &layer{
		host: w.Roots[root], folder: request.layer(root), owner: files.OwnerOf(info), mode: info.Mode().Perm(),
		mounted: w.Mode == policy.Overlay, made: map[string]bool{},
	}
	if _, err := l.mirror(l.host); err != nil {
		return nil, err
	}
	for _, repo := range w.Repos {
		if files.Within(l.host, repo.CommonDir) && !masks.hides(repo.GitDir) {
			err = errors.Join(err, l.pin(repo))
		}
	}
	for path := range masks.redacted {
		if files.Within(l.host, path) {
			err = errors.Join(err, l.add(path, func(to string) error {
				return cmp.Or(files.Copy(to, masks.reader(path), modeOf(path)), l.owner.Give(to))
			}))
		}
	}
	for _, path := range masks.hidden {
		if files.Within(l.host, path) {
			err = errors.Join(err, files.RemoveAll(l.path(path)), l.whiteout(path))
		}
	}
	return l, err
}

func modeOf(path string) fs.FileMode {
	if info, err := os.Stat(path); err == nil {
		return info.Mode().Perm()
	}
	return 0o755
}

func (l *layer) path(hostPath string) string {
	return l.folder + strings.TrimPrefix(hostPath, l.host)
}

// mirror makes the layer's twin of a host folder. The guest sees the twin's mode.
func (l *layer) mirror(hostFolder string) (string, error) {
	twin := l.path(hostFolder)
	if l.made[twin] {
		return twin, nil
	}
	if hostFolder != l.host {
		if _, err := l.mirror(filepath.Dir(hostFolder)); err != nil {
			return "", err
		}
	}
	l.made[twin] = true
	return twin, l.owner.Mkdir(twin, modeOf(hostFolder)|0o700)
}

func (l *layer) add(hostPath string, create func(to string) error) error {
	if _, err := l.mirror(filepath.Dir(hostPath)); err != nil {
		return err
	}
	return create(l.path(hostPath))
}

func (l *layer) whiteout(hostPath string) error {
	if !l.mounted {
		return nil
	}
	return l.add(hostPath, func(to string) error {
		if l.firstWhiteout != "" && os.Link(l.firstWhiteout, to) == nil {
			return nil
		}
		l.firstWhiteout = to
		if err := unix.Mknod(to, unix.S_IFCHR, 0); err != nil {
			return noOverlay(l.folder, err)
		}
		return nil
	})
}

func (l *layer) pin(repo gitrepo.Repo) error {
	for _, path := range repo.StatePaths() {
		info, err := os.Lstat(path)
		switch {
		case err == nil && info.IsDir():
			err = l.pinFolder(path)
		case err == nil:
			err = l.pinFile(path)
		}
		if files.Missing(err) {
			err = l.whiteout(path)
		}
		if err != nil {
			return err
		}
	}
	for _, path := range gitrepo.SharedIndexes(repo.GitDir) {
		if err := l.pinFile(path); err != nil && !files.Missing(err) {
			return err
		}
	}
	// What the host's git does from now on must not lock the guest's, or turn its commit into a merge.
	for _, name := range []string{"index.lock", "HEAD.lock", "MERGE_HEAD"} {
		if path := filepath.Join(repo.GitDir, name); name != "MERGE_HEAD" || !files.Exists(path) {
			if err := l.whiteout(path); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *layer) pinFolder(hostFolder string) error {
	twin, err := l.mirror(hostFolder)
	if err != nil {
		return err
	}
	if l.mounted {
		if err := unix.Setxattr(twin, archive.OpaqueAttribute, []byte("y"), 0); err != nil {
			return noOverlay(l.folder, err)
		}
	}
	return filepath.WalkDir(hostFolder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !strings.HasSuffix(path, ".lock") {
			err = l.pinFile(path)
		}
		if files.Missing(err) {
			return nil
		}
		return err
	})
}

// pinFile keeps a file as it is now. Git replaces these files by rename, so a link will do.
func (l *layer) pinFile(hostPath string) error {
	return l.add(hostPath, func(to string) error {
		if os.Link(hostPath, to) == nil {
			return nil
		}
		return cmp.Or(copyFile(hostPath, to), l.owner.Give(to))
	})
}

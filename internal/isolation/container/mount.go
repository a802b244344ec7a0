package container

import (
	"errors"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
)

// cloneTree gives a detached copy of the mounts at a path.
func cloneTree(folder int, path string) (int, error) {
	tree, err := unix.OpenTree(folder, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	return tree, during("mount "+path, err)
}

// setAttributes changes a mount and all below it.
func setAttributes(folder int, path string, attributes unix.MountAttr) error {
	return during("set a mount's flags", unix.MountSetattr(folder, path, unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attributes))
}

// newFilesystem gives a detached mount of a new file system.
func newFilesystem(kind string, attributes int, options ...string) (int, error) {
	context, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, err
	}
	defer unix.Close(context)
	for _, option := range options {
		key, value, _ := strings.Cut(option, "=")
		if err := unix.FsconfigSetString(context, key, value); err != nil {
			return -1, err
		}
	}
	if err := unix.FsconfigCreate(context); err != nil {
		return -1, err
	}
	return unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, attributes|unix.MOUNT_ATTR_NOSUID)
}

// makePlace makes a file or a folder to mount on, with the folders above it.
func makePlace(path string, folder bool) error {
	create := func() error {
		if folder {
			return unix.Mkdir(path, 0o755)
		}
		return unix.Mknod(path, unix.S_IFREG|0o644, 0)
	}
	err := withParents(path, create)
	if errors.Is(err, unix.EEXIST) {
		return nil
	}
	return during("make a place for "+path, err)
}

// withParents runs create, and once more after making the path's parents if it needs them.
func withParents(path string, create func() error) error {
	err := create()
	if errors.Is(err, unix.ENOENT) {
		if err = makePlace(filepath.Dir(path), true); err == nil {
			err = create()
		}
	}
	return err
}

// attach puts a detached mount at a path, and closes it.
func attach(tree int, path string) error {
	defer unix.Close(tree)
	var status unix.Stat_t
	if err := unix.Fstat(tree, &status); err != nil {
		return during("mount "+path, err)
	}
	if err := makePlace(path, status.Mode&unix.S_IFMT == unix.S_IFDIR); err != nil {
		return err
	}
	return during("mount "+path, unix.MoveMount(tree, "", unix.AT_FDCWD, path, unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_SYMLINKS))
}

func (o overlay) mount(path string) error {
	if o.Masked {
		if err := makePlace(o.Lowers[0], true); err != nil {
			return err
		}
	}
	for _, hidden := range o.Whiteouts {
		// A whiteout's own parent may be one already.
		whiteout := filepath.Join(o.Lowers[0], hidden)
		if files.WithinAny(o.Whiteouts, filepath.Dir(hidden)) {
			continue
		}
		if err := withParents(whiteout, func() error { return unix.Mknod(whiteout, unix.S_IFCHR, 0) }); err != nil && !errors.Is(err, unix.EEXIST) {
			return during("hide "+hidden, err)
		}
	}
	if o.Skeleton != nil {
		if err := o.Skeleton.make(); err != nil {
			return err
		}
	}
	// The extras that a kernel may turn on by default would all change what the upper layer means.
	options := "userxattr,index=off,metacopy=off,xino=off,lowerdir=" + strings.Join(o.Lowers, ":")
	if o.Upper != "" {
		// Without volatile, unmounting would flush the host's whole file system.
		options += ",volatile,upperdir=" + o.Upper + ",workdir=" + o.Work
	}
	if err := makePlace(path, true); err != nil {
		return err
	}
	err := unix.Mount("overlay", path, "overlay", unix.MS_NOSUID|unix.MS_NODEV, options)
	if err == nil && o.Upper != "" {
		// The kernel falls back to read-only when it cannot use the work folder.
		err = unix.Access(path, unix.W_OK)
	}
	if err != nil {
		return &isolation.OverlayError{Kind: o.Kind, Err: during("mount an overlay of "+o.Name, err)}
	}
	return nil
}

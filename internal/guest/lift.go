package guest

import (
	"crypto/rand"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// makeMovable rebuilds a folder of an overlay's lower layer in its upper layer. If that
// fails, the folder is as it was. It reports whether a mount below was the cause.
func makeMovable(parent int, name string) (busy bool) {
	var system unix.Statfs_t
	if name == "." || name == ".." || unix.Fstatfs(parent, &system) != nil || system.Type != unix.OVERLAYFS_SUPER_MAGIC {
		return false
	}
	// A chown that changes nothing copies the folder up. One that merges layers then reports one link.
	var status unix.Stat_t
	if unix.Fchownat(parent, name, -1, -1, unix.AT_SYMLINK_NOFOLLOW) != nil ||
		unix.Fstatat(parent, name, &status, unix.AT_SYMLINK_NOFOLLOW) != nil || status.Nlink != 1 {
		return false
	}
	aside := ".paddock-" + rand.Text()
	err := move(parent, name, parent, aside, 0)
	if err == nil {
		_ = unix.Renameat2(parent, aside, parent, name, unix.RENAME_NOREPLACE)
	}
	return errors.Is(err, unix.EBUSY)
}

// move renames an entry, going file by file where the overlay refuses a whole folder. The
// kernel copies each file up as it moves, with all its attributes.
func move(fromParent int, fromName string, toParent int, toName string, depth int) error {
	err := unix.Renameat2(fromParent, fromName, toParent, toName, unix.RENAME_NOREPLACE)
	// Moving a folder to another parent needs the right to write to it.
	if !errors.Is(err, unix.EXDEV) && (!errors.Is(err, unix.EACCES) || depth == 0) || depth > files.MaxDepth {
		return err
	}
	const flags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	from, err := unix.Openat(fromParent, fromName, flags, 0)
	if err != nil {
		return err
	}
	defer unix.Close(from)
	var status unix.Stat_t
	if err := unix.Fstat(from, &status); err != nil {
		return err
	}
	names, err := files.Names(from)
	if err != nil {
		return err
	}
	if err := unix.Mkdirat(toParent, toName, 0o700); err != nil {
		return err
	}
	to, err := unix.Openat(toParent, toName, flags, 0)
	if err != nil {
		return errors.Join(err, unix.Unlinkat(toParent, toName, unix.AT_REMOVEDIR))
	}
	defer unix.Close(to)

	err = unix.Fchmod(from, status.Mode|0o700)
	moved := 0
	for err == nil && moved < len(names) {
		if err = move(from, names[moved], to, names[moved], depth+1); err == nil {
			moved++
		}
	}
	if err == nil {
		err = unix.Unlinkat(fromParent, fromName, unix.AT_REMOVEDIR)
	}
	if err != nil {
		for _, name := range names[:moved] {
			_ = move(to, name, from, name, depth+1)
		}
		return errors.Join(err, unix.Fchmod(from, status.Mode), unix.Unlinkat(toParent, toName, unix.AT_REMOVEDIR))
	}
	_ = unix.Fchmod(to, status.Mode)
	_ = unix.UtimesNanoAt(toParent, toName, []unix.Timespec{status.Atim, status.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
	return nil
}

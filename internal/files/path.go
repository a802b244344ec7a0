// Package files holds the file operations that must stay safe on trees that a guest wrote.
package files

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Within reports whether path is folder or lies below it. Both must be clean.
func Within(folder, path string) bool {
	_, ok := Below(folder, path)
	return ok
}

// WithinAny reports whether path is within one of the folders.
func WithinAny(folders []string, path string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return Within(folder, path) })
}

// Below gives path relative to folder, "." for the folder itself, if it lies within it.
func Below(folder, path string) (string, bool) {
	if path == folder {
		return ".", true
	}
	if folder == "." {
		return path, true
	}
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(folder, "/"))
	if !ok || !strings.HasPrefix(rest, "/") {
		return "", false
	}
	return rest[1:], true
}

// Exists reports whether anything is at path, without following a last link.
func Exists(path string) bool {
	var status syscall.Stat_t
	return syscall.Lstat(path, &status) == nil
}

// IsFolder reports whether path leads to a folder.
func IsFolder(path string) bool {
	var status syscall.Stat_t
	return syscall.Stat(path, &status) == nil && status.Mode&syscall.S_IFMT == syscall.S_IFDIR
}

// Resolve resolves the links of a clean, absolute path, as far as it exists. A link that leads
// nowhere stays as it is.
func Resolve(path string) string {
	// Most paths have no link in them, and the kernel can tell that in one call.
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err == nil {
		_ = unix.Close(fd)
	}
	if err == nil || Missing(err) || path == filepath.Dir(path) {
		return path
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return filepath.Join(Resolve(filepath.Dir(path)), filepath.Base(path))
}

// Missing reports whether an error says that a path, or a folder on the way to it, is not there.
func Missing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// ByDescriptor gives a path that names an open descriptor, for calls that take only paths.
func ByDescriptor(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// Stat gives the kernel's own fields of a file's status.
func Stat(info fs.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }

// ChangedSince reports whether a file's contents or status changed after a moment.
func ChangedSince(info fs.FileInfo, moment time.Time) bool {
	changed := Stat(info).Ctim
	if changed.Nsec == 0 {
		// Some file systems round down to one or two whole seconds.
		return changed.Sec+2 > moment.Unix()
	}
	return changed.Nano() > moment.UnixNano()
}

// Owner is a user and a group.
type Owner struct {
	UID int `json:"uid"`
	GID int `json:"gid"`
}

// Self is the owner of the files that this process makes.
func Self() Owner { return Owner{os.Geteuid(), os.Getegid()} }

// OwnerOf gives a file's owner.
func OwnerOf(info fs.FileInfo) Owner { return Owner{int(Stat(info).Uid), int(Stat(info).Gid)} }

// Give hands a file to the owner. Only root can, and only root needs to.
func (o Owner) Give(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Lchown(path, o.UID, o.GID)
}

// Mkdir makes a folder for the owner, with exactly the given mode.
func (o Owner) Mkdir(path string, mode fs.FileMode) error {
	if err := os.Mkdir(path, 0o700); err != nil {
		return err
	}
	if err := o.Give(path); err != nil || mode == 0o700 {
		return err
	}
	return os.Chmod(path, mode)
}

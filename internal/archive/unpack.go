package archive

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// ErrTooLarge says that a stream holds more than its Room.
var ErrTooLarge = errors.New("it holds more than there is room for")

// entryCost is what each entry counts for against the room, apart from its contents.
const entryCost = 256

// mostRemembered bounds the paths that are held in memory, for one stream.
const mostRemembered = 256 << 20

// Unpacker writes entries into a folder. It makes no device, and follows no link, even one that a sandbox puts there meanwhile.
// Each entry replaces what is at its path, so a stream that was cut short can be unpacked again.
type Unpacker struct {
	// Overlay says that the folder is a layer of an overlay. Deletions are then marked, and not carried out.
	Overlay bool
	// Room is how many more bytes may be written.
	Room int64
	// Owner, if set, gives the owner of an entry.
	Owner func(*tar.Header) files.Owner

	top int
	// folders get their modes and times last, since those might keep us out.
	folders    []folderEnd
	remembered int
}

type folderEnd struct {
	name     string
	mode     uint32
	modified time.Time
}

// Remember counts a path that is held in memory until the stream's end.
func (u *Unpacker) Remember(name string) error {
	const overhead = 48
	if u.remembered += len(name) + overhead; u.remembered > mostRemembered {
		return fmt.Errorf("its paths take more than %s", text.Size(mostRemembered))
	}
	return nil
}

// Open starts unpacking into a folder. Close must follow.
func (u *Unpacker) Open(folder string) (err error) {
	if u.top, err = unix.Open(folder, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
		return &os.PathError{Op: "open", Path: folder, Err: err}
	}
	return nil
}

// Unpack writes a whole stream into a folder.
func (u *Unpacker) Unpack(folder string, from io.Reader) error {
	if err := u.Open(folder); err != nil {
		return err
	}
	for entries := tar.NewReader(from); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return u.Close()
		}
		if err == nil {
			err = u.Add(header, entries)
		}
		if err != nil {
			return errors.Join(err, u.Close())
		}
	}
}

// Close completes the folders.
func (u *Unpacker) Close() (err error) {
	defer unix.Close(u.top)
	slices.SortStableFunc(u.folders, func(a, b folderEnd) int { return cmp.Compare(len(b.name), len(a.name)) })
	for _, end := range u.folders {
		// A later entry may have put something else there.
		if folder, openErr := u.openFolder(end.name); openErr == nil {
			err = cmp.Or(err, setTime(folder, ".", end.modified), unix.Chmod(files.ByDescriptor(folder), end.mode))
			unix.Close(folder)
		}
	}
	u.folders = nil
	return err
}

// Clean gives an entry's path from the top of the tree, and refuses one that climbs.
func Clean(name string) (string, error) {
	switch {
	case slices.Contains(strings.Split(name, "/"), ".."):
		return "", errors.New("a path with .. in it may lead out of the tree")
	case len(name) > MaxPath+len("./"):
		return "", fmt.Errorf("its path is longer than %d bytes", MaxPath)
	}
	// The name may be a part of a large header, which it must not keep in memory.
	return strings.Clone(path.Clean(strings.TrimLeft(name, "/"))), nil
}

// Add writes one entry, and any folders above it that are missing.
func (u *Unpacker) Add(header *tar.Header, contents io.Reader) error {
	if err := u.add(header, contents); err != nil {
		const longest = 200
		return fmt.Errorf("%s: %w", text.Clip(text.Path(header.Name), longest), err)
	}
	return nil
}

func (u *Unpacker) add(given *tar.Header, contents io.Reader) error {
	name, err := Clean(given.Name)
	if err != nil || name == "." || given.Typeflag == tar.TypeXGlobalHeader {
		return err
	}
	header := *given
	if header.Name = name; header.Size > u.Room {
		return ErrTooLarge
	}
	if u.Room -= header.Size + entryCost + int64(len(name)); u.Room < 0 {
		return ErrTooLarge
	}
	parent, err := u.makeFolders(path.Dir(name))
	if err != nil {
		return err
	}
	defer unix.Close(parent)
	base := path.Base(name)
	if header.Typeflag == tar.TypeDir {
		return u.addFolder(parent, base, &header)
	}
	if _, isLaterPiece := header.PAXRecords[offsetRecord]; !isLaterPiece || header.Typeflag != tar.TypeReg {
		if err := remove(parent, base); err != nil {
			return err
		}
	}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse:
		err = writeFile(parent, base, &header, contents)
	case tar.TypeSymlink:
		err = unix.Symlinkat(header.Linkname, parent, base)
	case tar.TypeFifo:
		err = unix.Mknodat(parent, base, unix.S_IFIFO|0o600, 0)
	case tar.TypeLink:
		return u.link(header.Linkname, parent, base)
	default:
		if header.Typeflag != tar.TypeChar || header.Devmajor != 0 || header.Devminor != 0 {
			return errors.New("it is a device, or of an unknown kind")
		}
		if u.Overlay {
			return unix.Mknodat(parent, base, unix.S_IFCHR, 0)
		}
		return nil
	}
	// The mode comes after the owner, which would clear a part of it.
	if err = cmp.Or(err, u.give(parent, base, &header)); err == nil && header.Typeflag != tar.TypeSymlink {
		err = setMode(parent, base, uint32(header.Mode&0o7777))
	}
	return cmp.Or(err, setTime(parent, base, header.ModTime))
}

// Hide has a layer show nothing of the layers below at a path. What it has there itself stays.
func (u *Unpacker) Hide(name string) error {
	name, err := Clean(name)
	if err != nil {
		return err
	}
	parent, err := u.makeFolders(path.Dir(name))
	if err != nil {
		return err
	}
	defer unix.Close(parent)
	var there unix.Stat_t
	switch base := path.Base(name); {
	case unix.Fstatat(parent, base, &there, unix.AT_SYMLINK_NOFOLLOW) != nil:
		u.Room -= entryCost
		return unix.Mknodat(parent, base, unix.S_IFCHR, 0)
	case there.Mode&unix.S_IFMT == unix.S_IFDIR:
		return unix.Lsetxattr(files.ByDescriptor(parent)+"/"+base, OpaqueAttribute, []byte("y"), 0)
	}
	return nil
}

func (u *Unpacker) openFolder(name string) (int, error) {
	const flags = unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC
	folder, err := unix.Openat2(u.top, name, &unix.OpenHow{Flags: flags, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS})
	if !errors.Is(err, unix.ENOSYS) {
		return folder, err
	}
	// That is gVisor. The name has passed Clean, and so does not climb.
	folder, err = unix.Openat(u.top, ".", flags, 0)
	for part := range strings.SplitSeq(name, "/") {
		if above := folder; err == nil {
			folder, err = unix.Openat(above, part, flags|unix.O_NOFOLLOW, 0)
			unix.Close(above)
		}
	}
	return folder, err
}

func (u *Unpacker) makeFolders(name string) (int, error) {
	folder, err := u.openFolder(name)
	if errors.Is(err, unix.ENOENT) && name != "." {
		if err = u.add(&tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o755}, nil); err == nil {
			folder, err = u.openFolder(name)
		}
	}
	if errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTDIR) {
		return -1, errors.New("its path passes a link or a file, and may lead out of the tree")
	}
	return folder, err
}

func (u *Unpacker) addFolder(parent int, base string, header *tar.Header) error {
	var there unix.Stat_t
	opaque := header.PAXRecords[opaqueRecord] == "y"
	if unix.Fstatat(parent, base, &there, unix.AT_SYMLINK_NOFOLLOW) != nil || there.Mode&unix.S_IFMT != unix.S_IFDIR || opaque && !u.Overlay {
		if err := cmp.Or(remove(parent, base), unix.Mkdirat(parent, base, 0o700)); err != nil {
			return err
		}
	}
	err := cmp.Or(setMode(parent, base, 0o700), u.give(parent, base, header))
	place := files.ByDescriptor(parent) + "/" + base
	if u.Overlay && opaque {
		err = cmp.Or(err, unix.Lsetxattr(place, OpaqueAttribute, []byte("y"), 0))
	}
	if u.Overlay && header.PAXRecords[originRecord] != "" {
		err = cmp.Or(err, unix.Lsetxattr(place, OriginAttribute, nil, 0))
	}
	u.folders = append(u.folders, folderEnd{header.Name, uint32(header.Mode & 0o7777), header.ModTime})
	return cmp.Or(err, u.Remember(header.Name))
}

func remove(parent int, base string) error {
	switch err := unix.Unlinkat(parent, base, 0); {
	case errors.Is(err, unix.EISDIR):
		return files.RemoveAll(files.ByDescriptor(parent) + "/" + base)
	case errors.Is(err, unix.ENOENT):
		return nil
	default:
		return err
	}
}

func writeFile(parent int, base string, header *tar.Header, contents io.Reader) error {
	flags := unix.O_CREAT | unix.O_EXCL
	offset, isLaterPiece := header.PAXRecords[offsetRecord]
	if isLaterPiece {
		var there unix.Stat_t
		// Never a file with another name too, which may be one outside the tree.
		if unix.Fstatat(parent, base, &there, unix.AT_SYMLINK_NOFOLLOW) != nil || there.Mode&unix.S_IFMT != unix.S_IFREG || there.Nlink != 1 {
			return errors.New("a piece came without its file")
		}
		flags, _ = 0, setMode(parent, base, 0o600)
	}
	fd, err := unix.Openat(parent, base, flags|unix.O_WRONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), base)
	if whole, err := strconv.ParseInt(header.PAXRecords[sizeRecord], 10, 64); err == nil && !isLaterPiece {
		if err := file.Truncate(whole); err != nil {
			return errors.Join(err, file.Close())
		}
	}
	start, _ := strconv.ParseInt(offset, 10, 64)
	_, err = io.CopyN(io.NewOffsetWriter(file, start), contents, header.Size)
	return errors.Join(err, file.Close())
}

func (u *Unpacker) link(target string, parent int, base string) error {
	target, err := Clean(target)
	if err != nil {
		return fmt.Errorf("it is a hard link, and %w", err)
	}
	from, err := u.openFolder(path.Dir(target))
	if err == nil {
		defer unix.Close(from)
		err = unix.Linkat(from, path.Base(target), parent, base, 0)
	}
	if err != nil {
		return fmt.Errorf("it is a hard link to %s, which is no file in the tree (%w)", text.Path(target), err)
	}
	return nil
}

func (u *Unpacker) give(parent int, base string, header *tar.Header) error {
	if u.Owner == nil || os.Geteuid() != 0 {
		return nil
	}
	owner := u.Owner(header)
	return unix.Fchownat(parent, base, owner.UID, owner.GID, unix.AT_SYMLINK_NOFOLLOW)
}

// setMode leaves a link alone. Before Linux 6.6, chmod itself cannot be kept from following one.
func setMode(parent int, base string, mode uint32) error {
	fd, err := unix.Openat(parent, base, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var status unix.Stat_t
	if err := unix.Fstat(fd, &status); err != nil || status.Mode&unix.S_IFMT == unix.S_IFLNK {
		return err
	}
	return unix.Chmod(files.ByDescriptor(fd), mode)
}

func setTime(parent int, base string, at time.Time) error {
	if at.IsZero() {
		return nil
	}
	modified := unix.Timespec{Sec: at.Unix(), Nsec: int64(at.Nanosecond())}
	return unix.UtimesNanoAt(parent, base, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW)
}

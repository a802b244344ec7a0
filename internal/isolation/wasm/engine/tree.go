package engine

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	wasi "github.com/tetratelabs/wazero/experimental/sys"
	"github.com/tetratelabs/wazero/sys"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation/wasm"
)

// tree is a module's file system. wazero's own follows links wherever they lead; here each path is opened in an os.Root.
//
// WASI has no working folder. Go's modules make paths absolute with PWD, and those of C and Rust take the root for it.
// So a path that lies in no mount starts at the working folder.
type tree struct {
	view  wasm.View
	dir   string
	roots map[wasm.Mount]wasm.Source
}

func newTree(view wasm.View, dir string) *tree {
	return &tree{view: view, dir: dir, roots: map[wasm.Mount]wasm.Source{}}
}

// spot is a path that a module may use.
type spot struct {
	wasm.Place
	root wasm.Source
	// folderOnly says that the path ended with a slash.
	folderOnly bool
}

// find refuses to change a read-only mount. Unless follow, a link at the end is judged as itself.
func (t *tree) find(path string, changes, follow bool) (s spot, err error) {
	s.folderOnly = strings.HasSuffix(path, "/")
	path = filepath.Clean("/" + path)
	var ok bool
	if s.Place, ok = t.view.Find(path); !ok {
		s.Place, ok = t.view.Find(filepath.Join(t.dir, path))
	}
	judged, entry := s.Place, ""
	if !follow && !s.folderOnly {
		judged.Name, entry = filepath.Dir(s.Name), filepath.Base(s.Name)
	}
	switch {
	case !ok || judged.IsHidden(entry):
		return s, unix.ENOENT
	case changes && !s.Writable:
		return s, unix.EROFS
	}
	if s.root = t.roots[s.Mount]; s.root == nil {
		if s.root, err = s.Open(); err != nil {
			return s, err
		}
		t.roots[s.Mount] = s.root
	}
	if s.folderOnly {
		if info, err := s.root.Stat(s.Name); err == nil && !info.IsDir() {
			return s, unix.ENOTDIR
		}
	}
	return s, nil
}

// errno takes os.Root's word that a path leads out for a lack of permission, as WASI does.
func errno(err error) wasi.Errno {
	var number syscall.Errno
	switch {
	case err == nil:
		return 0
	case errors.As(err, &number):
		return wasi.UnwrapOSError(number)
	case errors.Is(err, fs.ErrClosed):
		return wasi.EBADF
	}
	return wasi.EPERM
}

func openFlags(flag wasi.Oflag) int {
	// Never wait for the other end of a named pipe.
	flags := files.ReadFlags
	for bit, same := range map[wasi.Oflag]int{
		wasi.O_RDWR: unix.O_RDWR, wasi.O_WRONLY: unix.O_WRONLY, wasi.O_APPEND: unix.O_APPEND, wasi.O_CREAT: unix.O_CREAT, wasi.O_EXCL: unix.O_EXCL,
		wasi.O_TRUNC: unix.O_TRUNC, wasi.O_DIRECTORY: unix.O_DIRECTORY, wasi.O_DSYNC: unix.O_DSYNC, wasi.O_SYNC: unix.O_SYNC,
	} {
		if flag&bit != 0 {
			flags |= same
		}
	}
	return flags
}

// OpenFile leaves a new file's mode to the umask. WASI has no modes, and wazero would make each file private.
func (t *tree) OpenFile(path string, flag wasi.Oflag, _ fs.FileMode) (wasi.File, wasi.Errno) {
	flags := openFlags(flag)
	s, err := t.find(path, flags&(unix.O_ACCMODE|unix.O_CREAT|unix.O_TRUNC) != 0, true)
	if err != nil {
		return nil, errno(err)
	}
	if flag&wasi.O_NOFOLLOW != 0 && !s.folderOnly {
		if info, err := s.root.Lstat(s.Name); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			return nil, wasi.ELOOP
		}
	}
	opened, err := s.root.OpenFile(s.Name, flags, 0o666)
	if err != nil {
		return nil, errno(err)
	}
	info, err := opened.Stat()
	if err != nil || !info.IsDir() && !info.Mode().IsRegular() {
		_ = opened.Close()
		return nil, wasi.EACCES
	}
	return &file{os: opened, place: s.Place, opened: sys.NewStat_t(info), appends: flag&wasi.O_APPEND != 0}, 0
}

func (t *tree) Stat(path string) (sys.Stat_t, wasi.Errno)  { return t.statOrWay(path, true) }
func (t *tree) Lstat(path string) (sys.Stat_t, wasi.Errno) { return t.statOrWay(path, false) }

// statOrWay also finds the folders on the way to a mount, which a program looks at to resolve a path.
func (t *tree) statOrWay(path string, follow bool) (sys.Stat_t, wasi.Errno) {
	status, failure := t.stat(path, follow)
	leadsTo := func(m wasm.Mount) bool { return files.Within(filepath.Clean("/"+path), string(m.Target)) }
	if failure == wasi.ENOENT && slices.ContainsFunc(t.view.Mounts, leadsTo) {
		return sys.Stat_t{Mode: fs.ModeDir | 0o555, Nlink: 1}, 0
	}
	return status, failure
}

func (t *tree) stat(path string, follow bool) (sys.Stat_t, wasi.Errno) {
	s, err := t.find(path, false, follow)
	switch {
	case err != nil:
		return described(nil, err)
	case follow || s.folderOnly:
		return described(s.root.Stat(s.Name))
	}
	return described(s.root.Lstat(s.Name))
}

func described(info fs.FileInfo, err error) (sys.Stat_t, wasi.Errno) {
	if err != nil {
		return sys.Stat_t{}, errno(err)
	}
	return sys.NewStat_t(info), 0
}

func (t *tree) Readlink(path string) (target string, _ wasi.Errno) {
	s, err := t.find(path, false, false)
	if err == nil {
		target, err = s.root.Readlink(s.Name)
	}
	return target, errno(err)
}

func (t *tree) change(path string, apply func(root *os.Root, name string) error) wasi.Errno {
	s, err := t.find(path, true, false)
	if err == nil {
		err = apply(s.root.(*os.Root), s.Name)
	}
	return errno(err)
}

func (t *tree) Mkdir(path string, _ fs.FileMode) wasi.Errno {
	return t.change(path, func(root *os.Root, name string) error { return root.Mkdir(name, 0o777) })
}

// Chmod is no call of WASI's.
func (t *tree) Chmod(string, fs.FileMode) wasi.Errno { return wasi.ENOSYS }

func (t *tree) Symlink(target, path string) wasi.Errno {
	if filepath.IsAbs(target) {
		return wasi.EPERM
	}
	return t.change(path, func(root *os.Root, name string) error { return root.Symlink(target, name) })
}

func (t *tree) Utimens(path string, accessed, modified int64) wasi.Errno {
	moment := func(nanoseconds int64) time.Time {
		if nanoseconds == wasi.UTIME_OMIT {
			return time.Time{}
		}
		return time.Unix(0, nanoseconds)
	}
	return t.change(path, func(root *os.Root, name string) error { return root.Chtimes(name, moment(accessed), moment(modified)) })
}

// inFolder is for the calls that follow no link at the end of a path, and that os.Root has only in part.
func (t *tree) inFolder(path string, apply func(folder int, name string) wasi.Errno) wasi.Errno {
	var result wasi.Errno
	if failure := t.change(path, func(root *os.Root, name string) error {
		if name == "." {
			return unix.EPERM
		}
		folder, err := root.OpenFile(filepath.Dir(name), os.O_RDONLY|unix.O_DIRECTORY, 0)
		if err != nil {
			return err
		}
		defer folder.Close()
		result = apply(int(folder.Fd()), filepath.Base(name))
		return nil
	}); failure != 0 {
		return failure
	}
	return result
}

func (t *tree) Rmdir(path string) wasi.Errno {
	return t.inFolder(path, func(folder int, name string) wasi.Errno { return errno(unix.Unlinkat(folder, name, unix.AT_REMOVEDIR)) })
}

func (t *tree) Unlink(path string) wasi.Errno {
	return t.inFolder(path, func(folder int, name string) wasi.Errno { return errno(unix.Unlinkat(folder, name, 0)) })
}

func (t *tree) between(from, to string, apply func(fromFolder int, fromName string, toFolder int, toName string) error) wasi.Errno {
	return t.inFolder(from, func(fromFolder int, fromName string) wasi.Errno {
		return t.inFolder(to, func(toFolder int, toName string) wasi.Errno {
			return errno(apply(fromFolder, fromName, toFolder, toName))
		})
	})
}

func (t *tree) Rename(from, to string) wasi.Errno { return t.between(from, to, unix.Renameat) }

func (t *tree) Link(from, to string) wasi.Errno {
	return t.between(from, to, func(fromFolder int, fromName string, toFolder int, toName string) error {
		return unix.Linkat(fromFolder, fromName, toFolder, toName, 0)
	})
}

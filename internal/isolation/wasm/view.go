package wasm

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/isolation/process"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// View is all that a module sees.
type View struct {
	Mounts []Mount
	// Hidden are host paths that no mount shows from above.
	Hidden []text.Raw
}

// Mount shows a host's file or folder at Target.
type Mount struct {
	Source, Target text.Raw
	Writable       bool
}

func newView(filesystem isolation.Filesystem, scratch string, read []string) View {
	v := View{Hidden: text.Convert[text.Raw](process.Unmounted(filesystem))}
	v.add(filepath.Join(scratch, isolation.TempFolder), "/tmp", true)
	v.add(filepath.Join(scratch, process.HomeFolder), filesystem.GuestHome, true)
	for _, path := range read {
		// What lies in the project is in its copy, and a rule may have hidden the rest again.
		source := files.Resolve(path)
		if files.Exists(source) && slices.ContainsFunc(filesystem.Mounts, func(m isolation.Mount) bool {
			return m.Kind != isolation.Private && files.Within(m.Source, source) && !v.hides(m.Source, source)
		}) {
			v.add(source, path, false)
		}
	}
	for _, m := range filesystem.Mounts {
		if m.Kind == isolation.Private {
			v.add(m.Source, m.Target, true)
		}
	}
	return v
}

func (v *View) add(source, target string, writable bool) {
	v.Mounts = append(v.Mounts, Mount{text.Raw(source), text.Raw(target), writable})
}

// withPrograms adds the folders in which any other isolation would find a command.
func (v View) withPrograms(filesystem isolation.Filesystem) View {
	all := View{Hidden: v.Hidden}
	for _, m := range filesystem.Mounts {
		if m.Kind != isolation.Private {
			all.add(m.Source, m.Target, false)
		}
	}
	all.Mounts = append(all.Mounts, v.Mounts...)
	return all
}

// hides reports whether a path is hidden from a mount of a folder.
func (v View) hides(folder, path string) bool {
	return slices.ContainsFunc(v.Hidden, func(hidden text.Raw) bool {
		return string(hidden) != folder && files.Within(folder, string(hidden)) && files.Within(string(hidden), path)
	})
}

// Place is a path in a Mount.
type Place struct {
	Mount
	// Name is the path below the Source.
	Name string

	view View
}

// Find gives the place of a clean, absolute path, in the deepest mount that holds it.
func (v View) Find(path string) (found Place, ok bool) {
	for _, m := range v.Mounts {
		if name, inside := files.Below(string(m.Target), path); inside && len(m.Target) >= len(found.Target) {
			found, ok = Place{m, name, v}, true
		}
	}
	return found, ok
}

// IsHidden reports whether the place, or an entry of it if one is named, is hidden. It follows links, which
// is safe where it matters: nothing is hidden in a folder that a module can write to.
func (p Place) IsHidden(entry string) bool {
	if p.Writable {
		return false
	}
	return p.view.hides(string(p.Source), filepath.Join(p.resolved(), entry))
}

func (p Place) resolved() string { return files.Resolve(filepath.Join(string(p.Source), p.Name)) }

// Source is a mount's Source, opened. No name leads out of it. A folder's is an *os.Root.
type Source interface {
	OpenFile(name string, flags int, mode fs.FileMode) (*os.File, error)
	Stat(name string) (fs.FileInfo, error)
	Lstat(name string) (fs.FileInfo, error)
	Readlink(name string) (string, error)
	io.Closer
}

// Open opens the Source.
func (m Mount) Open() (Source, error) {
	if !m.Writable && !files.IsFolder(string(m.Source)) {
		return singleFile(m.Source), nil
	}
	return os.OpenRoot(string(m.Source))
}

// singleFile is a file that is shown without its folder. Its only name is ".".
type singleFile string

func (f singleFile) OpenFile(name string, flags int, mode fs.FileMode) (*os.File, error) {
	if name != "." {
		return nil, unix.ENOTDIR
	}
	return os.OpenFile(string(f), flags, mode)
}

func (f singleFile) Stat(name string) (fs.FileInfo, error) {
	if name != "." {
		return nil, unix.ENOTDIR
	}
	return os.Stat(string(f))
}

func (f singleFile) Lstat(name string) (fs.FileInfo, error) { return f.Stat(name) }
func (singleFile) Readlink(string) (string, error)          { return "", unix.EINVAL }
func (singleFile) Close() error                             { return nil }

func (p Place) open() (*os.File, error) {
	if p.IsHidden("") {
		return nil, fs.ErrNotExist
	}
	source, err := p.Open()
	if err != nil {
		return nil, err
	}
	defer source.Close()
	return source.OpenFile(p.Name, files.ReadFlags, 0)
}

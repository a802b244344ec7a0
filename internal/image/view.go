package image

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/files"
)

// Entry is a file of an image.
type Entry struct {
	fs.FileInfo
	// Path has no link in it, and Source is the file on the host.
	Path, Source string
	// trees are those that have a part in it, the topmost first.
	trees []string
}

// Sources gives the folders on the host that a folder is made of, the topmost first.
func (e Entry) Sources() (folders []string) {
	for _, tree := range e.trees {
		folders = append(folders, path.Join(tree, e.Path))
	}
	return folders
}

func (e Entry) child(name string) (child Entry, found bool) {
	child.Path = path.Join(e.Path, name)
	for i, tree := range e.trees {
		info, err := os.Lstat(tree + child.Path)
		switch {
		case err != nil:
			continue
		case archive.IsWhiteout(info), found && !info.IsDir():
			return child, found
		case !found:
			child.FileInfo, child.Source, found = info, tree+child.Path, true
		}
		if child.trees = append(child.trees, tree); !info.IsDir() || i < len(e.trees)-1 && archive.IsOpaque(tree+child.Path) {
			break
		}
	}
	return child, found
}

// Find looks a path up as a guest would: through the layers, and through links, none of which can leave the image.
// If nothing is there, the entry still has the Path that a new file would get.
func (i *Image) Find(name string) (Entry, bool) {
	const mostLinks = 40
	way, rest := []Entry{{Path: "/", trees: i.Trees()}}, strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		here, next := way[len(way)-1], rest[0]
		switch rest = rest[1:]; next {
		case "", ".":
			continue
		case "..":
			way = way[:max(1, len(way)-1)]
			continue
		}
		entry, found := here.child(next)
		if found && entry.Mode()&fs.ModeSymlink != 0 && links < mostLinks {
			target, _ := os.Readlink(entry.Source)
			if links, rest = links+1, append(strings.Split(target, "/"), rest...); path.IsAbs(target) {
				way = way[:1]
			}
			continue
		}
		if !found || !entry.IsDir() && (len(rest) > 0 || entry.Mode()&fs.ModeSymlink != 0) {
			return Entry{Path: path.Join(entry.Path, path.Join(rest...))}, false
		}
		way = append(way, entry)
	}
	last := way[len(way)-1]
	if last.FileInfo == nil {
		last.FileInfo, _ = os.Stat(i.LayerFolder())
	}
	return last, last.FileInfo != nil
}

// FindFile is Find for a regular file.
func (i *Image) FindFile(name string) (Entry, bool) {
	entry, found := i.Find(name)
	return entry, found && entry.Mode().IsRegular()
}

// ReadFile gives nothing for a file that is missing, or larger than a file of settings.
func (i *Image) ReadFile(name string) string {
	const largest = 1 << 20
	var data []byte
	if entry, found := i.FindFile(name); found {
		data, _ = files.Read(entry.Source, largest)
	}
	return string(data)
}

// Attributes gives the paths that are not root's, or have another mode than in their tree, with what they truly have.
func (i *Image) Attributes() (map[string]Attributes, error) {
	all := map[string]Attributes{}
	folders := map[string]Entry{"/": {Path: "/", trees: i.Trees()}}
	// Unlike Find it follows no link, and remembers the folders.
	var look func(name string) (Entry, bool)
	look = func(name string) (Entry, bool) {
		if entry, known := folders[name]; known {
			return entry, true
		}
		parent, found := look(path.Dir(name))
		if !found || parent.FileInfo != nil && !parent.IsDir() {
			return Entry{}, false
		}
		entry, found := parent.child(path.Base(name))
		if found && entry.IsDir() {
			folders[name] = entry
		}
		return entry, found
	}
	for index, tree := range slices.Backward(i.Trees()) {
		l, err := i.store.loadLayer(i.Layers[len(i.Layers)-1-index])
		if err != nil {
			return nil, err
		}
		for name, attributes := range l.Attributes {
			if entry, found := look(path.Join("/", string(name))); found && entry.Source == tree+entry.Path {
				if attributes.Folder = entry.IsDir(); entry.Mode().IsRegular() {
					attributes.Size = entry.Size()
				}
				all[entry.Path] = attributes
			}
		}
	}
	return all, nil
}

package docker

import (
	"archive/tar"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// ownVolume has what only process 1 writes: the lists of what it was sent, and the files that links in the read-only root lead to.
const (
	ownVolume   = isolation.OwnFolder + "/own"
	linkedFiles = ownVolume + "/files"
)

// layout is where a guest has folders that are not the image's.
type layout struct {
	// Places has outer ones first.
	Places []place
}

type place struct {
	Target text.Raw
	Use    use
	// Mode is the folder's own.
	Mode fs.FileMode
	// Covered are the paths in it, from its top, where something else lies.
	Covered []text.Raw `json:",omitempty"`
	// source is the host's folder, if it is filled from one.
	source string
}

type use string

const (
	// A temporary place is anybody's. Private and kept ones are the commands' user's.
	temporary use = "temporary"
	private   use = "private"
	kept      use = "kept"
	// A readOnly place is root's, and lies in a volume like the others: nobody in the container can mount.
	readOnly use = "read-only"
)

// around gives the innermost place that a path lies below, or nil.
func (l layout) around(path string) *place {
	for i, p := range slices.Backward(l.Places) {
		if path != string(p.Target) && files.Within(string(p.Target), path) {
			return &l.Places[i]
		}
	}
	return nil
}

// volumes are few, since each slows the start.
func (l layout) volumes() []string {
	volumes := []string{ownVolume}
	for _, p := range l.Places {
		if outer := l.around(string(p.Target)); p.Use == kept || outer == nil || outer.Use == kept {
			volumes = append(volumes, string(p.Target))
		}
	}
	return volumes
}

// plan is a Filesystem as it is sent.
type plan struct {
	layout
	hidden []string
	// singles are the files and links that belong to no place's source, by the path where process 1 puts them.
	singles map[string]single
	// links go into the image, for the paths that process 1 cannot write to.
	links map[string]string
}

// single has one of contents, source and link.
type single struct {
	contents, source, link string
	// owned says that commands may change it.
	owned bool
}

func planFor(filesystem isolation.Filesystem, writableRoot bool) (plan, error) {
	p := plan{hidden: filesystem.Hidden, singles: map[string]single{}, links: map[string]string{}}
	places := map[string]place{"/tmp": {Use: temporary}, "/var/tmp": {Use: temporary}, filesystem.GuestHome: {Use: private, Mode: 0o700}}
	singles := map[string]single{}
	for path, contents := range filesystem.Files {
		singles[path] = single{contents: contents}
	}
	for path, target := range filesystem.Links {
		singles[path] = single{link: target}
	}
	var replacing []isolation.Mount
	for _, m := range filesystem.Mounts {
		info, err := os.Stat(m.Source)
		switch {
		case err != nil:
			return p, err
		case m.Replaces:
			replacing = append(replacing, m)
		case !info.IsDir():
			singles[m.Target] = single{source: m.Source}
		case m.Kind == isolation.Private:
			places[m.Target] = place{Use: kept, Mode: info.Mode().Perm(), source: m.Source}
		case m.Kind == isolation.Cache:
			places[m.Target] = place{Use: private, Mode: info.Mode().Perm(), source: m.Source}
		default:
			places[m.Target] = place{Use: readOnly, source: m.Source}
		}
	}
	// Sorted, a folder comes before what it holds.
	for _, target := range slices.Sorted(maps.Keys(places)) {
		next := places[target]
		next.Target = text.Raw(target)
		p.cover(target)
		p.Places = append(p.Places, next)
	}
	for name, contents := range filesystem.HomeFiles {
		path := filepath.Join(filesystem.GuestHome, name)
		if _, taken := singles[path]; !taken && p.around(path).source == "" {
			singles[path] = single{contents: contents, owned: true}
		}
	}
	for _, m := range replacing {
		_, shown := singles[m.Target]
		if outer := p.around(m.Target); outer != nil {
			shown = shown || outer.source != "" && files.Exists(outer.source+strings.TrimPrefix(m.Target, string(outer.Target)))
		} else if entry, found := filesystem.Image.FindFile(m.Target); found && !shown {
			m.Target, shown = entry.Path, true
		}
		if shown {
			singles[m.Target] = single{source: m.Source}
		}
	}
	for path, s := range singles {
		switch {
		case p.cover(path) || writableRoot:
			p.singles[path] = s
		case s.link != "":
			p.links[path] = s.link
		default:
			p.links[path], p.singles[linkedFiles+path] = linkedFiles+path, s
		}
	}
	return p, nil
}

// cover reports whether a path lies in a place, and notes it there.
func (p *plan) cover(path string) bool {
	outer := p.around(path)
	if outer != nil {
		rest, _ := files.Below(string(outer.Target), path)
		outer.Covered = append(outer.Covered, text.Raw(rest))
	}
	return outer != nil
}

// keptMounts are in the order of the places.
func (p plan) keptMounts() (mounts []isolation.Mount) {
	for _, at := range p.Places {
		if at.Use == kept {
			mounts = append(mounts, isolation.Mount{Kind: isolation.Private, Source: at.source, Target: string(at.Target)})
		}
	}
	return mounts
}

// write gives one archive for each place, and a last one of the singles.
func (p plan) write(to io.Writer) error {
	for _, at := range p.Places {
		packer := archive.NewPacker(to)
		packer.Choose = func(path string, info fs.FileInfo) archive.Choice {
			if p.sends(at, path, info) {
				return archive.Take
			}
			return archive.Leave
		}
		if at.source != "" {
			if err := packer.AddTree(at.source); err != nil {
				return fmt.Errorf("cannot send %s: %w", text.Path(string(at.Target)), err)
			}
		}
		if err := packer.Close(); err != nil {
			return err
		}
	}
	singles := tar.NewWriter(to)
	for path, s := range p.singles {
		if err := s.write(singles, path); err != nil {
			return fmt.Errorf("cannot send %s: %w", text.Path(strings.TrimPrefix(path, linkedFiles)), err)
		}
	}
	return singles.Close()
}

func (p plan) sends(at place, path string, info fs.FileInfo) bool {
	for _, covered := range at.Covered {
		// A link on the way to something else would lead that astray.
		if path == string(covered) || !info.IsDir() && files.Within(path, string(covered)) {
			return false
		}
	}
	source := filepath.Join(at.source, path)
	switch mode := info.Mode(); {
	case at.Use != kept && slices.Contains(p.hidden, source):
		return false
	case mode.IsDir():
		return unix.Access(source, unix.R_OK|unix.X_OK) == nil
	case mode.IsRegular():
		return unix.Access(source, unix.R_OK) == nil
	default:
		return mode&fs.ModeSymlink != 0
	}
}

func (s single) write(to *tar.Writer, path string) error {
	header := &tar.Header{Typeflag: tar.TypeReg, Name: path, Mode: 0o644, Size: int64(len(s.contents)), Format: tar.FormatPAX}
	var contents io.Reader = strings.NewReader(s.contents)
	switch {
	case s.owned:
		header.Uid = userID
	case s.link != "":
		header.Typeflag, header.Linkname = tar.TypeSymlink, s.link
	case s.source != "":
		file, err := files.Open(s.source)
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		header.Size, header.Mode, header.ModTime, contents = info.Size(), int64(forAllToRead(info.Mode())), info.ModTime(), file
	}
	err := to.WriteHeader(header)
	if err == nil {
		_, err = io.CopyN(to, contents, header.Size)
	}
	return err
}

// forAllToRead gives the mode by which root's copy of a file shows what the file shows its owner.
func forAllToRead(mode fs.FileMode) fs.FileMode {
	if mode.IsDir() || mode&0o111 != 0 {
		return 0o755
	}
	return 0o644
}

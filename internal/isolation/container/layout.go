package container

import (
	"cmp"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// layout is a Filesystem turned into steps for process 1. It first attaches the sources and
// mounts the overlays in a staging folder; the relative paths here are in that folder.
type layout struct {
	Sources  []source
	Overlays []overlay
	System   []systemMount
	// Mounts are in the order in which they must be made.
	Mounts []mount
	// Covers are paths in the guest that get an empty file or folder on top.
	Covers  []text.Raw
	Files   map[string]string
	Links   map[string]string
	Folders []string
	Home    home
	// Layered is set for a root that is an overlay.
	Layered *layered
	// Runtime is set for a jail.
	Runtime *runtimeLayout
}

// home is the guest's private home before anything is mounted in it.
type home struct {
	Folder  string
	Files   map[string]string
	Folders []string
}

type source struct {
	Path string
	// owner, if set, is the user as whom the guest sees the source.
	owner *files.Owner
	// needsMap, if set, makes a failure to arrange that fatal, and gives the error.
	needsMap func(error) error
}

type overlay struct {
	Kind isolation.MountKind
	// Name is what it shows, for errors.
	Name        string
	Lowers      []string
	Upper, Work string
	// Masked means that the first of Lowers is to be made, with these Whiteouts in it.
	Masked    bool
	Whiteouts []string
	// Skeleton, if set, is added to that layer.
	Skeleton *skeleton
}

type systemMount struct {
	Source, Target string
	Folder         bool
}

type mount struct {
	From, Target       string
	ReadOnly, Replaces bool
	// These are for planning only.
	isFile, isGenerated, isSystem bool
}

func sourcePath(index int) string  { return "s" + strconv.Itoa(index) }
func overlayPath(index int) string { return "o" + strconv.Itoa(index) }

type planner struct {
	machine
	layout
	filesystem isolation.Filesystem
	scratch    string
	guest      files.Owner
	say        func(message string)
	// writable says that the system can be written to, and manyIDs that its files can have other owners than root.
	writable, manyIDs bool
	// anchors maps a host folder to the overlay that shows it.
	anchors map[string]int
}

func planLayout(p planner) (layout, error) {
	p.anchors, p.Files, p.Links, p.Folders = map[string]int{}, p.filesystem.Files, p.filesystem.Links, p.filesystem.Folders
	if p.writable || p.filesystem.Image != nil {
		p.Layered = &layered{Writable: p.writable}
	}
	for _, m := range p.filesystem.Mounts {
		if err := p.add(m); err != nil {
			return layout{}, err
		}
	}
	if err := p.addPrivateFolders(); err != nil {
		return layout{}, err
	}
	// Stable, so that of two mounts at one place the later one is on top.
	slices.SortStableFunc(p.Mounts, func(a, b mount) int { return cmp.Compare(len(a.Target), len(b.Target)) })
	if p.Layered != nil {
		if err := p.addRoot(); err != nil {
			return layout{}, err
		}
	}
	return p.layout, nil
}

// addPrivateFolders adds /tmp, /var/tmp and the home folder, below any other mount at the same place.
func (p *planner) addPrivateFolders() error {
	if p.filesystem.GuestHome == "" {
		return nil
	}
	temp := filepath.Join(p.scratch, isolation.TempFolder)
	if err := p.guest.Mkdir(temp, 0o777|fs.ModeSticky); err != nil {
		return err
	}
	p.Home = home{Folder: p.privateSource(filepath.Join(p.scratch, "home")), Files: p.filesystem.HomeFiles}
	seeded, err := p.seededHome()
	if err != nil {
		return err
	}
	from := cmp.Or(seeded, p.Home.Folder)
	// The mount points in the home folder are many, and each costs ten times more on a disk than
	// in memory. So if an overlay takes throwaway writes anyway, they go into its tmpfs layer.
	if i := slices.IndexFunc(p.Overlays, func(o overlay) bool { return o.Kind == isolation.Shared && o.Upper != "" }); i >= 0 && seeded == "" {
		// The name is new each time, so that the host has nothing there to show through.
		name := ".home-" + strconv.FormatUint(rand.Uint64(), 36)
		p.Home.Folder, from = filepath.Join(p.Overlays[i].Lowers[0], name), filepath.Join(overlayPath(i), name)
	}
	for _, m := range p.Mounts {
		if rest, ok := files.Below(p.filesystem.GuestHome, m.Target); ok && strings.HasPrefix(m.From, "o") {
			p.Home.Folders = append(p.Home.Folders, rest)
		}
	}
	p.Mounts = append([]mount{
		{From: p.privateSource(temp), Target: "/tmp"}, {From: p.privateSource(temp), Target: "/var/tmp"}, {From: from, Target: p.filesystem.GuestHome},
	}, p.Mounts...)
	return nil
}

func (p *planner) add(m isolation.Mount) error {
	info, err := os.Stat(m.Source)
	if err != nil {
		return err
	}
	owner := files.OwnerOf(info)
	switch m.Kind {
	case isolation.System:
		if added, err := p.addWritable(m, info); added || err != nil {
			return err
		}
		p.System = append(p.System, systemMount{m.Source, m.Target, info.IsDir()})
		p.cover(m, p.sockets)
	case isolation.Private, isolation.Generated:
		p.Mounts = append(p.Mounts, mount{
			From: p.privateSource(m.Source), Target: m.Target, ReadOnly: m.Kind == isolation.Generated, Replaces: m.Replaces,
			isFile: !info.IsDir(), isGenerated: m.Kind == isolation.Generated,
		})
	case isolation.Direct:
		from := p.source(m.Source, &owner, func(err error) error { return fmt.Errorf("%w; use --workspace copy", err) })
		p.Mounts = append(p.Mounts, mount{From: from, Target: m.Target})
		p.cover(m, socketsBelow(m.Source))
	case isolation.Overlay:
		return p.addWorkspace(m, owner)
	case isolation.Shared, isolation.Cache:
		if info.IsDir() && !p.filesystem.Plain && p.mountBelow(m.Source) == "" {
			return p.addOverlaid(m)
		}
		// Without an overlay a cache can only be read-only.
		p.Mounts = append(p.Mounts, mount{From: p.source(m.Source, &owner, nil), Target: m.Target, ReadOnly: true, isFile: !info.IsDir()})
		p.cover(m, p.sockets)
	}
	return nil
}

func (p *planner) source(path string, owner *files.Owner, needsMap func(error) error) string {
	index := slices.IndexFunc(p.Sources, func(s source) bool { return s.Path == path && (s.owner == nil) == (owner == nil) })
	if index < 0 {
		index, p.Sources = len(p.Sources), append(p.Sources, source{path, owner, needsMap})
	}
	return sourcePath(index)
}

// privateSource reaches all folders of one sandbox through one mount, as an overlay's upper
// and work folders must be.
func (p *planner) privateSource(path string) string {
	if rest, ok := files.Below(p.scratch, path); ok {
		return filepath.Join(p.source(p.scratch, nil, nil), rest)
	}
	return p.source(path, nil, nil)
}

func overlayError(kind isolation.MountKind) func(error) error {
	return func(err error) error { return &isolation.OverlayError{Kind: kind, Err: err} }
}

func (p *planner) mountBelow(folder string) string {
	for _, point := range p.mountPoints {
		if point != folder && files.Within(folder, point) {
			return point
		}
	}
	return ""
}

func (p *planner) addWorkspace(m isolation.Mount, owner files.Owner) error {
	refuse := overlayError(isolation.Overlay)
	if point := p.mountBelow(m.Source); point != "" {
		return refuse(fmt.Errorf("an overlay cannot show the mount at %s", point))
	}
	if self := files.Self(); self.UID != 0 && owner != self {
		return refuse(fmt.Errorf("an overlay cannot write to %s, which belongs to another user or group", m.Source))
	}
	p.Mounts = append(p.Mounts, mount{From: overlayPath(len(p.Overlays)), Target: m.Target})
	p.Overlays = append(p.Overlays, overlay{
		Kind: isolation.Overlay, Name: m.Source,
		Lowers: []string{p.source(m.Layer, &owner, refuse), p.source(m.Source, &owner, refuse)},
		Upper:  p.privateSource(m.Upper), Work: p.privateSource(m.Work),
	})
	return nil
}

// addOverlaid shows a toolchain or a cache through an overlay. Unlike a read-only bind, that
// gives no way to connect to a socket in it, and it can leave files out.
//
// An overlay costs many times what a bind does. So one overlay lies over the whole home
// folder, in staging only, and just the wanted parts of it are bound into the guest.
func (p *planner) addOverlaid(m isolation.Mount) error {
	anchor := m.Source
	if home := p.filesystem.Home; files.Within(home, m.Source) && p.mountBelow(home) == "" && !p.withinHidden(m.Source) {
		anchor = home
	}
	index, ok := p.anchors[anchor]
	if !ok {
		info, err := os.Stat(anchor)
		if err != nil {
			return err
		}
		owner := files.OwnerOf(info)
		index = len(p.Overlays)
		p.anchors[anchor] = index
		p.Overlays = append(p.Overlays, overlay{
			Kind: isolation.Shared, Name: anchor, Masked: true,
			Lowers: []string{"m" + strconv.Itoa(index), p.source(anchor, &owner, overlayError(isolation.Shared))},
		})
	}
	o := &p.Overlays[index]
	if m.Kind == isolation.Cache && o.Upper == "" {
		upper, work := filepath.Join(p.scratch, "cache"+strconv.Itoa(index)), filepath.Join(p.scratch, "cachework"+strconv.Itoa(index))
		if err := cmp.Or(p.guest.Mkdir(upper, 0o700), p.guest.Mkdir(work, 0o700)); err != nil {
			return err
		}
		o.Upper, o.Work = p.privateSource(upper), p.privateSource(work)
	}
	for _, hidden := range p.strictlyBelow(m.Source, p.filesystem.Hidden) {
		rest, _ := files.Below(anchor, hidden)
		o.Whiteouts = append(o.Whiteouts, rest)
	}
	rest, _ := files.Below(anchor, m.Source)
	p.Mounts = append(p.Mounts, mount{From: filepath.Join(overlayPath(index), rest), Target: m.Target, ReadOnly: m.Kind == isolation.Shared})
	return nil
}

func (p *planner) withinHidden(path string) bool { return files.WithinAny(p.filesystem.Hidden, path) }

func (p *planner) strictlyBelow(folder string, paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		return path == folder || !files.Within(folder, path) || !files.Exists(path)
	})
}

// cover hides the hidden paths and the sockets that a bind would show.
func (p *planner) cover(m isolation.Mount, sockets []string) {
	for _, path := range p.strictlyBelow(m.Source, slices.Concat(p.filesystem.Hidden, sockets)) {
		rest, _ := files.Below(m.Source, path)
		if target := filepath.Join(m.Target, rest); !p.shownByAnother(m, target) {
			p.Covers = append(p.Covers, text.Raw(target))
		}
	}
}

// shownByAnother reports whether a deeper mount is on top of m at target, and so answers for it.
func (p *planner) shownByAnother(m isolation.Mount, target string) bool {
	return slices.ContainsFunc(p.filesystem.Mounts, func(other isolation.Mount) bool {
		return len(other.Target) > len(m.Target) && files.Within(other.Target, target)
	})
}

package container

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// With an image, or for root, the guest's root is an overlay and not a tmpfs:
//
//	upper    for root only, in the scratch folder
//	glue     in memory: the generated files, and a place for each mount
//	layers   the image's
//
// The glue has real folders on the way to all that is in it, and those hide an image's links. So none can lead a
// file or a mount astray. Without an image, each of the host's system folders is a further overlay, below its part of the glue.
const (
	glue        = "glue"
	homeLayer   = "home"
	systemUpper = isolation.SystemFolder
)

// layered is the part of a layout for such a root. Relative paths are in the staging folder.
type layered struct {
	// Root is the overlay's folder.
	Root     string
	Writable bool
	// Aliases are the targets of the links that aliasPath names. A mount's options are short, and cannot hold every path.
	Aliases []string
	Places  []place
	Copies  []mount
	// RuntimeLinks are those of a layout that are not for the glue.
	RuntimeLinks map[string]string
	// Owners are set in the overlay, which shows all of an image as root's.
	Owners map[string]image.Attributes
}

type place struct {
	Path   string
	Folder bool
}

func aliasPath(index int) string { return "l" + strconv.Itoa(index) }

func (p *planner) alias(path string) string {
	p.Layered.Aliases = append(p.Layered.Aliases, path)
	return aliasPath(len(p.Layered.Aliases) - 1)
}

// addOverlay gives the folder of a new overlay. upper, if set, names its writes in the scratch folder.
func (p *planner) addOverlay(o overlay, upper string) (string, error) {
	if o.Kind = isolation.System; upper != "" {
		upper = filepath.Join(p.scratch, upper)
		if err := cmp.Or(p.guest.Mkdir(upper, 0o755), p.guest.Mkdir(upper+"work", 0o700)); err != nil {
			return "", err
		}
		o.Upper, o.Work = p.privateSource(upper), p.privateSource(upper+"work")
	}
	p.Overlays = append(p.Overlays, o)
	return overlayPath(len(p.Overlays) - 1), nil
}

// imageLayers gives lower layers for some folders in the image's trees.
func (p *planner) imageLayers(folders []string) (lowers []string) {
	store, self := p.filesystem.Image.LayerFolder(), files.Self()
	from := p.source(store, &self, overlayError(isolation.System))
	for _, folder := range folders {
		rest, _ := files.Below(store, folder)
		lowers = append(lowers, p.alias(filepath.Join(from, rest)))
	}
	return lowers
}

// seededHome gives a home folder that starts with what the image has in its own, or "" if that is nothing.
func (p *planner) seededHome() (string, error) {
	system := p.filesystem.Image
	if system == nil {
		return "", nil
	}
	account, _ := system.Account(system.User)
	for _, path := range []string{p.filesystem.GuestHome, account.Home} {
		// A service's home may be any folder of the system.
		if home, found := system.Find(path); found && home.IsDir() && (home.Path == "/root" || filepath.Dir(home.Path) == "/home") {
			if !slices.ContainsFunc(home.Sources(), func(folder string) bool { return len(files.List(folder)) > 0 }) {
				continue
			}
			p.Home.Folder = homeLayer
			return p.addOverlay(overlay{Name: "the image's home folder", Lowers: append([]string{homeLayer}, p.imageLayers(home.Sources())...)}, "home")
		}
	}
	return "", nil
}

// addWritable lets root write to a file or a folder of the host's system, and reports whether it can.
func (p *planner) addWritable(m isolation.Mount, info os.FileInfo) (bool, error) {
	switch point := p.mountBelow(m.Source); {
	case p.Layered == nil || !p.Layered.Writable || files.Within(runtimeRoot, m.Target) || filepath.Base(m.Target) == "store":
		// The stores of Nix and Guix are huge, and read-only to root too.
		return false, nil
	case !info.IsDir():
		p.Layered.Copies = append(p.Layered.Copies, mount{From: m.Source, Target: m.Target})
		return true, nil
	case point != "":
		p.say(fmt.Sprintf("%s stays read-only, since an overlay cannot show the mount at %s; an --image has no such limit", m.Target, text.Path(point)))
		return false, nil
	case info.Mode()&0o005 != 0o005:
		return false, nil
	}
	o := overlay{Name: m.Source, Masked: true, Lowers: []string{p.alias(glue + m.Target), p.alias(m.Source)}}
	o.Skeleton = &skeleton{From: m.Source, To: glue + m.Target, Settings: !hostview.IsSystem(m.Target)}
	for _, hidden := range p.strictlyBelow(m.Source, p.filesystem.Hidden) {
		rest, _ := files.Below(m.Source, hidden)
		o.Whiteouts = append(o.Whiteouts, rest)
	}
	from, err := p.addOverlay(o, systemUpper+strconv.Itoa(len(p.Overlays)))
	p.Mounts = append(p.Mounts, mount{From: from, Target: m.Target, isSystem: true})
	return true, err
}

// around gives the innermost mount that a path lies in, other than one at that path.
func (p *planner) around(path string) (outer mount, found bool) {
	for _, m := range p.Mounts {
		if m.Target != path && files.Within(m.Target, path) {
			outer, found = m, true
		}
	}
	return outer, found
}

// addRoot completes a layered root. The mounts must be sorted.
func (p *planner) addRoot() (err error) {
	l, system := p.Layered, p.filesystem.Image
	own := []string{"/proc", "/sys", "/dev", isolation.OwnFolder, runtimeRoot}
	for _, path := range own[:3] {
		l.Places = append(l.Places, place{glue + path, true})
	}
	l.Places = append(l.Places, place{glue + isolation.OwnFolder + "/paddock", false})
	for _, m := range p.System {
		if files.Within(runtimeRoot, m.Target) {
			l.Places = append(l.Places, place{glue + runtimeRoot, true})
		} else {
			l.Places = append(l.Places, place{glue + m.Target, m.Folder})
		}
	}
	p.Links, l.RuntimeLinks = map[string]string{}, map[string]string{}
	for path, target := range p.filesystem.Links {
		if files.Within(runtimeRoot, path) {
			l.RuntimeLinks[path] = target
		} else {
			p.Links[path] = target
		}
	}
	var mounts []mount
	for _, m := range p.Mounts {
		outer, covered := p.around(m.Target)
		inSystem := !covered || outer.isSystem
		switch rest, inHome := files.Below(p.filesystem.GuestHome, m.Target); {
		case m.Replaces && system != nil && (covered || files.WithinAny(own, m.Target)):
			// The image's links have chosen that place.
			continue
		case m.isGenerated && l.Writable && inSystem && (!m.Replaces || system != nil || covered || p.copies(m.Target)):
			// A mount could not be replaced, as a package's scripts do.
			l.Copies = append(l.Copies, m)
			continue
		case m.Replaces || files.Within(runtimeRoot, m.Target):
		case !covered:
			l.Places = append(l.Places, place{glue + m.Target, !m.isFile})
		case inHome && p.Home.Folder == homeLayer && outer.Target == p.filesystem.GuestHome:
			l.Places = append(l.Places, place{filepath.Join(homeLayer, rest), !m.isFile})
		}
		mounts = append(mounts, m)
	}
	p.Mounts = mounts
	root, upper := overlay{Name: "the system", Lowers: []string{glue}}, ""
	if system != nil {
		root.Lowers = append(root.Lowers, p.imageLayers(system.Trees())...)
	}
	// An overlay needs two layers.
	if l.Writable || len(root.Lowers) == 1 {
		upper = systemUpper
	}
	if l.Root, err = p.addOverlay(root, upper); err != nil || !l.Writable {
		return err
	}
	hasApt := files.IsFolder(filepath.Dir(hostview.AptSettingsFile))
	if system != nil {
		_, hasApt = system.Find(filepath.Dir(hostview.AptSettingsFile))
	}
	if hasApt && !p.manyIDs {
		p.Files = maps.Clone(p.Files)
		p.Files[hostview.AptSettingsFile] = hostview.AptSettings
	}
	if system != nil && p.manyIDs {
		l.Owners, err = p.ownersToSet()
	}
	return err
}

func (p *planner) copies(target string) bool {
	return slices.ContainsFunc(p.Layered.Copies, func(m mount) bool { return m.Target == target })
}

// ownersToSet gives the paths of an image that are not root's, as far as a start can afford: each is copied up.
// Folders come first, since a service needs its own to run.
func (p *planner) ownersToSet() (map[string]image.Attributes, error) {
	// The layout is one message, and an entry takes some bytes beside its path.
	const entrySize = 64
	mostEntries, mostBytes, message := 1000, int64(8<<20), channel.MaxMessage*3/4
	if p.filesystem.Step {
		// There a wrong owner would last.
		mostEntries, mostBytes = math.MaxInt, 2<<30
	}
	all, err := p.filesystem.Image.Attributes()
	maps.DeleteFunc(all, func(_ string, a image.Attributes) bool {
		return a.Owner == files.Owner{} || uint(a.UID) >= blockSize || uint(a.GID) >= blockSize
	})
	weight := func(path string) int64 {
		if all[path].Folder {
			return int64(len(path)) - mostBytes
		}
		return all[path].Size
	}
	chosen, room := map[string]image.Attributes{}, mostBytes
	for _, path := range slices.SortedFunc(maps.Keys(all), func(a, b string) int { return cmp.Or(cmp.Compare(weight(a), weight(b)), cmp.Compare(a, b)) }) {
		if room, message = room-all[path].Size, message-len(path)-entrySize; room < 0 || message < 0 || len(chosen) == mostEntries {
			if p.filesystem.Step {
				p.say(fmt.Sprintf("this step sees %s of other users as root's, and cannot give them to root", text.Count(len(all)-len(chosen), "file")))
			}
			break
		}
		chosen[path] = all[path]
	}
	return chosen, err
}

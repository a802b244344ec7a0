package microvm

import (
	"cmp"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
)

// planView gives what the jail is to show a machine, and the places in it, outer ones first.
//
// A guest's kernel cannot tell two paths of one folder apart, and an overlay on them fails. So the jail
// shows each folder once, and the guest makes the other mounts of it.
func planView(filesystem isolation.Filesystem, scratch string, owner files.Owner) (isolation.Filesystem, []place, error) {
	temp := filepath.Join(scratch, "vartmp")
	all := append([]isolation.Mount{{Kind: isolation.Private, Source: temp, Target: "/var/tmp"}}, filesystem.Mounts...)
	places := []place{{Target: "/tmp", Writable: true}, {Target: filesystem.GuestHome, Writable: true}}
	filesystem.Mounts = nil
	for i, mount := range all {
		p := place{Target: mount.Target, From: shownElsewhere(all, i, filesystem.Hidden)}
		p.Writable = slices.Contains([]isolation.MountKind{isolation.Overlay, isolation.Private, isolation.Cache}, mount.Kind)
		if p.From == "" {
			filesystem.Mounts = append(filesystem.Mounts, mount)
		}
		if p.From != "" || mount.Kind != isolation.System && !mount.Replaces {
			places = append(places, p)
		}
	}
	slices.SortStableFunc(places, func(a, b place) int { return cmp.Compare(len(a.Target), len(b.Target)) })
	return filesystem, places, owner.Mkdir(temp, 0o777|fs.ModeSticky)
}

// shownElsewhere gives another path at which the folder of one mount can be seen, if there is one.
func shownElsewhere(mounts []isolation.Mount, index int, hidden []string) string {
	isOfHost := func(m isolation.Mount) bool {
		return m.Kind == isolation.System || m.Kind == isolation.Shared || m.Kind == isolation.Cache
	}
	mount, best, path := mounts[index], index, ""
	if !isOfHost(mount) || files.WithinAny(hidden, mount.Source) || !files.IsFolder(mount.Source) {
		return ""
	}
	// The outermost, and of those the first, is the one that the jail shows.
	for i, other := range mounts {
		rest, within := files.Below(other.Source, mount.Source)
		if within && isOfHost(other) && cmp.Or(cmp.Compare(len(other.Source), len(mounts[best].Source)), cmp.Compare(i, best)) < 0 {
			best, path = i, filepath.Join(other.Target, rest)
		}
	}
	if path == mount.Target {
		return ""
	}
	return path
}

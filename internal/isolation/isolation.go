// Package isolation is the seam between a sandbox and the means that confine it. An
// isolation starts a guest from a Spec, hands back the channel to it, and destroys it. It
// holds no policy logic.
package isolation

import (
	"io"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/limits"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// Hostname is the name of every guest.
const Hostname = "paddock"

// Isolation is one kind of boundary.
type Isolation interface {
	Identity() Identity
	// Start returns when the guest is ready for commands. After an error nothing is left running.
	Start(Spec) (Guest, error)
	// Sweep ends and removes what a guest whose supervisor died left behind, given its Trail.
	Sweep(trail io.Reader) error
}

// Identity is who commands run as.
type Identity struct {
	// Inside is what commands see; Outside owns what they write on the host.
	Inside, Outside files.Owner
}

// Guest is a running sandbox.
type Guest interface {
	Channel() channel.Channel
	// Grades grades the controls that are not limits.
	Grades() control.Grades
	Meter() limits.Meter
	// Lacking says why the kernel does not enforce some limit, with the fix, or is nil.
	Lacking() error
	// Undiverted says why the commands' connections cannot reach the gateway, with the fix, or is nil.
	Undiverted() error
	// Kill ends every process, without waiting.
	Kill()
	// Wait returns when every process has ended.
	Wait()
	// Destroy kills, waits, and frees what the guest held.
	Destroy() error
}

// Spec describes a guest.
type Spec struct {
	ID     string
	Limits policy.Limits
	// LargestFile bounds each single file, if it is not zero.
	LargestFile int64
	// Disks are paths on the disks that the guest will use.
	Disks            []string
	NestedNamespaces bool
	// Scratch is a host folder whose owner is Identity.Outside. All that the guest writes to
	// disk, and does not write through, is below it.
	Scratch string
	// Trail takes notes for Sweep.
	Trail io.Writer
	// Filesystem is called once the guest is booting, so that preparing it overlaps with that.
	Filesystem func() (Filesystem, error)
	// Fill writes the contents of the Generated mounts' sources, which are empty until then. It is
	// called after Filesystem, so that it can overlap with mounting.
	Fill func() error
}

// Filesystem is all that a guest sees, besides /proc, /sys, /dev and a private /tmp.
type Filesystem struct {
	// Home is the host's home folder with its links resolved. Many mounts come from below it.
	Home   string
	Mounts []Mount
	// GuestHome is the path of a private, writable folder. HomeFiles maps paths in it to their contents.
	GuestHome string
	HomeFiles map[string]string
	// Files maps paths to their generated, read-only contents, and Links to their targets.
	Files map[string]string
	Links map[string]string
	// Hidden are host paths that no mount may show, except a Mount whose Source is at or below one.
	Hidden []string
	// Plain asks for no overlay below Shared and Cache mounts.
	Plain bool
}

// Mount shows a host path, whose links are resolved, at Target.
type Mount struct {
	Kind   MountKind
	Source string
	Target string
	// Replaces has the mount left out if the guest would see nothing at Target without it.
	Replaces bool
	// Layer lies over Source, Upper takes the writes, and Work is the kernel's. They are for an
	// Overlay only, and are folders with one parent.
	Layer, Upper, Work string
}

// MountKind says how a Source is shown.
type MountKind int

// The kinds of mount. All but System, Private and Generated show the source as its owner would see it.
const (
	// System is read-only, as any user of the host sees it.
	System MountKind = iota
	// Shared is read-only.
	Shared
	// Cache can be written, and the writes are thrown away.
	Cache
	// Private is a folder that belongs to Identity.Outside; writes go through.
	Private
	// Direct is a folder of the user's; writes go through.
	Direct
	// Overlay is a folder of the user's; writes go to Upper.
	Overlay
	// Generated is a read-only file in the scratch folder.
	Generated
)

// OverlayError says that an overlay cannot be had here. Another Filesystem may still work.
type OverlayError struct {
	// Kind is Overlay for a workspace, and Shared for toolchains and caches.
	Kind MountKind
	Err  error
}

func (e *OverlayError) Error() string { return e.Err.Error() }
func (e *OverlayError) Unwrap() error { return e.Err }

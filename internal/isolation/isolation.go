// Package isolation is the seam between a sandbox and the means that confine it. An
// isolation starts a guest from a Spec, hands back the channel to it, and destroys it. It
// holds no policy logic.
package isolation

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/limits"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// Hostname is the name of every guest.
const Hostname = "paddock"

// OwnFolder is where every guest has Paddock's own program, read-only.
const OwnFolder = "/run/paddock"

// TempFolder is the folder in a Spec's Scratch that the guest sees as /tmp.
const TempFolder = "tmp"

// SystemFolder is the folder in a Spec's Scratch that takes the writes to the system, as an overlay's layer.
const SystemFolder = "system"

// Isolation is one kind of boundary.
type Isolation interface {
	Traits() Traits
	// Check says what this machine lacks for it, with the fix, or else in a few words what it would use.
	Check() (string, error)
	Identity() Identity
	// Start returns when the guest is ready for commands. After an error nothing is left running.
	Start(Spec) (Guest, error)
	// Sweep ends and removes what a guest whose supervisor died left behind, given its Trail.
	Sweep(Trail) error
}

// Furnished is an Isolation whose guest has a system of its own, into which the host cannot look.
type Furnished interface {
	System() OwnSystem
}

// OwnSystem is what is known of such a one. Image is its digest, or else its name.
type OwnSystem struct {
	Image, Shell string
	Env          []string
}

// Trail reads the notes of a guest from the first, and takes further ones.
type Trail struct {
	io.Reader
	io.Writer
}

// Options are what an isolation is made with.
type Options struct {
	// Root has commands run as root inside.
	Root bool
	// Cache is a folder of its own, which need not exist yet and may be emptied between runs.
	Cache string
	// Projects are folders that guests have written to. No program is taken from them.
	Projects []string
	// Say tells the user of something that is not an error.
	Say func(message string)
}

// RootCapabilities are those of root inside: enough to own files and to be other users. None lets it
// mount, trace, change the network, or make a device or a file with capabilities.
func RootCapabilities() []int {
	return []int{unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_FSETID, unix.CAP_KILL, unix.CAP_SETGID, unix.CAP_SETUID}
}

// Traits are the ways in which isolations differ in what they can be asked for.
type Traits struct {
	// Workspaces are those that it has. The first serves in the place of a default that it has not.
	Workspaces []policy.Workspace
	// Lacks has the settings that it cannot hold, each with the reason.
	Lacks map[policy.Key]string
	// NeedsImage, if set, is why it cannot show the host's system.
	NeedsImage string
	// Nests says that its guests can be a Spec's Parent.
	Nests bool
	// Relocates says that it mounts nothing: its guests use each Source where it lies, and cannot write to a Cache.
	Relocates bool
	// Builds says that its guests are Rooted, and can have a Writable image.
	Builds bool
}

// ErrStranded from Destroy says that what the guest wrote has not come back yet. Sweep tries again,
// and until it has succeeded the scratch folder must stay.
var ErrStranded = errors.New("what it wrote has not come back")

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
	// Destroy kills, waits, and frees what the guest held. All that it wrote to keep is then on the host.
	Destroy() error
}

// Rooted is a Guest whose root writes to the host's disk, as any of its users.
type Rooted interface {
	// DiskUsage is files.Usage with the rights to all of that.
	DiskUsage(folders ...string) (int64, error)
	// PackSystem ends every process, and writes what they changed in an image as a further layer of it.
	PackSystem(to io.Writer) error
}

// Spec describes a guest.
type Spec struct {
	ID     string
	Limits policy.Limits
	// Parent, if set, is a guest of the same isolation whose limits this one counts against. It must outlive this one.
	Parent Guest
	// SparesOthers asks that only one process be killed at the memory limit.
	SparesOthers bool
	// LargestFile bounds each single file, if it is not zero.
	LargestFile int64
	// Disks are paths on the disks that the guest will use.
	Disks            []string
	NestedNamespaces bool
	Gate             channel.Gate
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
	// Image, if set, is the system, in the place of System mounts. All else lies over it.
	Image *image.Image
	// Home is the host's home folder with its links resolved. Many mounts come from below it.
	Home   string
	Mounts []Mount
	// GuestHome is the path of a private, writable folder. HomeFiles maps paths in it to their contents.
	// Without it there is no private /tmp either, as in a step of a build.
	GuestHome string
	HomeFiles map[string]string
	// Files maps paths to their generated, read-only contents, and Links to their targets.
	Files map[string]string
	Links map[string]string
	// Folders are empty ones that root expects.
	Folders []string
	// Hidden are host paths that no mount may show, except a Mount whose Source is at or below one.
	Hidden []string
	// Writable lets commands that are not root write to Image. That goes to SystemFolder.
	Writable bool
	// Step says that what the guest changes in Image is to become a layer.
	Step bool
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
	// Kind is Overlay for a workspace, Shared for toolchains and caches, and System for an image or for root.
	Kind MountKind
	Err  error
}

func (e *OverlayError) Error() string { return e.Err.Error() }
func (e *OverlayError) Unwrap() error { return e.Err }

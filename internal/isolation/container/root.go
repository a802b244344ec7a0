package container

import (
	"cmp"
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/guest"
	"github.com/paddock-sandbox/paddock/internal/isolation"
)

const (
	mountProcStep = "mount /proc"
	// newRoot is where the guest's root is built, in the staging folder.
	newRoot = "root"

	harmless = unix.MOUNT_ATTR_NODEV | unix.MOUNT_ATTR_NOEXEC
)

// root is the guest's file system while process 1 builds it.
type root struct {
	// umask is the user's own, for the commands.
	umask int
	// pending are detached mounts that wait for their places in the new root.
	pending []pendingMount
}

type pendingMount struct {
	tree int
	mount
}

// startRoot makes the staging folder, enters it, and builds what every guest has.
func startRoot() (*root, error) {
	r := &root{umask: unix.Umask(0)}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, during("make the mounts private", err)
	}
	// The kernel gives out a new proc or sysfs only while the host's is in full view.
	proc, err := newFilesystem("proc", harmless)
	if err != nil {
		return nil, during(mountProcStep, err)
	}
	r.pending = append(r.pending, pendingMount{proc, mount{Target: "/proc"}})
	if sys, err := newFilesystem("sysfs", harmless|unix.MOUNT_ATTR_RDONLY); err == nil {
		r.pending = append(r.pending, pendingMount{sys, mount{Target: "/sys"}})
	}
	r.pending = append(r.pending, pendingMount{programMountFD, mount{Target: isolation.OwnFolder + "/paddock"}})
	// Staging lies over /sys, because no source can be below that.
	if err := mountMemory("/sys"); err != nil {
		return nil, err
	}
	if err := unix.Chdir("/sys"); err != nil {
		return nil, during("enter the staging folder", err)
	}
	if err := makePlace(newRoot, true); err != nil {
		return nil, err
	}
	if err := mountMemory(newRoot); err != nil {
		return nil, err
	}
	return r, r.addDevices()
}

func mountMemory(path string) error {
	return during("mount a tmpfs", unix.Mount("tmpfs", path, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755"))
}

func (r *root) addDevices() error {
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		if err := bindSystem(systemMount{Source: "/dev/" + name, Target: "/dev/" + name}); err != nil {
			return err
		}
	}
	terminals, err := newFilesystem("devpts", unix.MOUNT_ATTR_NOEXEC, "ptmxmode=666", "mode=620", "max=256")
	if err != nil {
		return during("mount /dev/pts", err)
	}
	r.pending = append(r.pending, pendingMount{terminals, mount{Target: "/dev/pts"}})
	return addLinks(newRoot, guest.DeviceLinks())
}

func bindSystem(m systemMount) error {
	if err := makePlace(newRoot+m.Target, m.Folder); err != nil {
		return err
	}
	err := unix.Mount(m.Source, newRoot+m.Target, "", unix.MS_BIND|unix.MS_REC, "")
	if errors.Is(err, unix.EACCES) {
		// It is not for every user of the host, so it is not for the guest.
		return nil
	}
	return during("mount "+m.Source, err)
}

func addLinks(root string, links map[string]string) error {
	for path, target := range links {
		if err := withParents(root+path, func() error { return unix.Symlink(target, root+path) }); err != nil {
			return during("link "+path, err)
		}
	}
	return nil
}

// finish completes the root and makes it the only one. trees are the sources, if the
// supervisor has opened them.
func (r *root) finish(request setup, trees []*os.File) error {
	if err := stage(request.Layout, trees); err != nil {
		return err
	}
	runtime, layered := request.Layout.Runtime, request.Layout.Layered
	if layered != nil {
		if err := layered.enter(); err != nil {
			return err
		}
	}
	if runtime != nil {
		if err := runtime.prepare(trees[min(len(trees), len(request.Layout.Sources)):]); err != nil {
			return err
		}
	}
	if err := addSystem(request.Layout); err != nil {
		return err
	}
	if err := r.detachMounts(request); err != nil {
		return err
	}
	// The host's root goes before the other mounts come. Their places may lie in folders that an
	// earlier guest wrote, and a link there must have nowhere to lead.
	if err := pivot(); err != nil {
		return err
	}
	for _, m := range r.pending {
		if m.Replaces && !files.Exists(m.Target) {
			unix.Close(m.tree)
		} else if err := attach(m.tree, m.Target); err != nil {
			return err
		}
	}
	covers := request.Layout.Covers
	if !request.Confinement.Filter.NestedNamespaces {
		// These show the user's key names and the boot options. Covering them would keep an
		// inner sandbox from mounting its own /proc.
		covers = append(covers, "/proc/keys", "/proc/cmdline")
	}
	for _, path := range covers {
		if err := cover(string(path)); err != nil {
			return err
		}
	}
	// Root inside could raise the limits of its own namespaces.
	if len(request.Confinement.Capabilities) > 0 && !request.Confinement.Filter.NestedNamespaces {
		if err := cmp.Or(during("mount /proc/sys", unix.Mount("/proc/sys", "/proc/sys", "", unix.MS_BIND, "")), makeReadOnly("/proc/sys")); err != nil {
			return err
		}
	}
	if layered != nil {
		if err := makeReadOnly("/dev"); err != nil {
			return err
		}
	}
	writable := layered != nil && layered.Writable
	if runtime != nil {
		return cmp.Or(runtime.turnInsideOut(writable), makeReadOnly("/"))
	} else if writable {
		return nil
	}
	return makeReadOnly("/")
}

// makeReadOnly changes one mount, and none below it.
func makeReadOnly(path string) error {
	return during("make the root read-only", unix.MountSetattr(unix.AT_FDCWD, path, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
}

func stage(l layout, trees []*os.File) error {
	for i, s := range l.Sources {
		var tree int
		var err error
		if len(trees) > 0 {
			tree, err = unix.FcntlInt(trees[i].Fd(), unix.F_DUPFD_CLOEXEC, 0)
			_ = trees[i].Close()
		} else {
			tree, err = cloneTree(unix.AT_FDCWD, s.Path)
		}
		if err == nil {
			err = attach(tree, sourcePath(i))
		}
		if err != nil {
			return err
		}
	}
	if err := l.Home.make(); err != nil {
		return during("make the home folder", err)
	}
	if l.Layered != nil {
		if err := l.Layered.makeGlue(l); err != nil {
			return err
		}
	}
	for i, o := range l.Overlays {
		if err := o.mount(overlayPath(i)); err != nil {
			return err
		}
	}
	return nil
}

func (h home) make() error {
	if h.Folder == "" {
		return nil
	}
	err := withParents(h.Folder, func() error { return unix.Mkdir(h.Folder, 0o700) })
	for _, folder := range h.Folders {
		err = cmp.Or(err, makePlace(h.Folder+"/"+folder, true))
	}
	return cmp.Or(err, writeFiles(h.Folder+"/", h.Files))
}

func writeFiles(prefix string, contents map[string]string) error {
	for path, text := range contents {
		if err := withParents(prefix+path, func() error { return files.Write(prefix+path, text, 0o644) }); err != nil {
			return during("write "+path, err)
		}
	}
	return nil
}

func addFiles(root string, l layout) error {
	for _, folder := range l.Folders {
		if err := makePlace(root+folder, true); err != nil {
			return err
		}
	}
	return writeFiles(root, l.Files)
}

func addSystem(l layout) error {
	open := []string{newRoot}
	if l.Layered != nil {
		// The glue has them.
		l.Files, l.Links, l.Folders = nil, l.Layered.RuntimeLinks, nil
		open = append(open, newRoot+"/dev")
	}
	if l.Runtime != nil {
		open = append(open, newRoot+runtimeRoot)
	}
	if err := addFiles(newRoot, l); err != nil {
		return err
	}
	for _, m := range l.System {
		if err := bindSystem(m); err != nil {
			return err
		}
	}
	// Last, so that no step above follows one of them into the host's root.
	if err := addLinks(newRoot, l.Links); err != nil {
		return err
	}
	// All at once, and then only what is our own stays writable until the end.
	if err := setAttributes(unix.AT_FDCWD, newRoot, unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID}); err != nil {
		return err
	}
	for _, path := range open {
		if err := unix.MountSetattr(unix.AT_FDCWD, path, 0, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return during("reopen the root", err)
		}
	}
	return nil
}

func (r *root) detachMounts(request setup) error {
	options := []string{"mode=1777"}
	if request.SharedMemory != 0 {
		options = append(options, "size="+strconv.FormatInt(request.SharedMemory, 10))
	}
	shared, err := newFilesystem("tmpfs", unix.MOUNT_ATTR_NODEV, options...)
	if err != nil {
		return during("mount /dev/shm", err)
	}
	r.pending = append(r.pending, pendingMount{shared, mount{Target: "/dev/shm"}})
	for _, m := range request.Layout.Mounts {
		tree, err := cloneTree(unix.AT_FDCWD, m.From)
		if err != nil {
			return during("mount "+m.Target, err)
		}
		attributes := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV}
		if m.ReadOnly {
			attributes.Attr_set |= unix.MOUNT_ATTR_RDONLY
		}
		if err := setAttributes(tree, "", attributes); err != nil {
			return err
		}
		r.pending = append(r.pending, pendingMount{tree, m})
	}
	return nil
}

func pivot() error {
	err := unix.Chdir(newRoot)
	if err == nil {
		// This leaves the old root on top of the new one, from where it is then unmounted.
		err = unix.PivotRoot(".", ".")
	}
	if err == nil {
		err = unix.Unmount(".", unix.MNT_DETACH)
	}
	if err == nil {
		err = unix.Chdir("/")
	}
	return during("change the root", err)
}

// cover mounts an empty, read-only file or folder on a path, if anything is there.
func cover(path string) error {
	info, err := os.Stat(path)
	if files.Missing(err) {
		return nil
	}
	if err != nil {
		return during("hide "+path, err)
	}
	empty := "/dev/.empty"
	if info.IsDir() {
		empty += "-folder"
	}
	if err := makePlace(empty, info.IsDir()); err != nil {
		return err
	}
	if err := unix.Mount(empty, path, "", unix.MS_BIND, ""); err != nil {
		return during("hide "+path, err)
	}
	return setAttributes(unix.AT_FDCWD, path, unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}

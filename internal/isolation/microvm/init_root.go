package microvm

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/guest"
)

// writes is the machine's disk. No command can reach more of it than the overlay shows.
//
//	upper/, work/   the overlay's
//	places          the real path of each place, with a NUL after each; the kept ones come first
type writes struct {
	// folder leads there from any root.
	folder   string
	baseline int64
}

const diskFolder = "/disk"

func mountDisk() (*writes, error) {
	w := &writes{}
	if err := loadModules(diskModules); err != nil {
		return w, err
	}
	if err := awaitDevice(func() error { return unix.Access("/dev/vda", unix.F_OK) }); err != nil {
		return w, guest.During("find the disk", err)
	}
	if err := mountFrom("/dev/vda", "ext4", diskFolder, unix.MS_NOATIME, "noinit_itable,discard"); err != nil {
		return w, err
	}
	fd, err := unix.Open(diskFolder, unix.O_PATH|unix.O_CLOEXEC, 0)
	w.folder = files.ByDescriptor(fd)
	w.baseline = w.used()
	return w, err
}

func (w *writes) used() int64 {
	var system unix.Statfs_t
	_ = unix.Statfs(w.folder, &system)
	return int64(system.Blocks-system.Bfree)*system.Bsize - w.baseline
}

// export packs what the overlay took for one place, without the places inside it.
func (w *writes) export(index int, to *archive.Packer) error {
	list, err := os.ReadFile(w.folder + "/places")
	places := strings.Split(string(list), "\x00")
	if err != nil || index >= len(places)-1 {
		return cmp.Or(err, errors.New("the disk has no place "+strconv.Itoa(index)))
	}
	to.Choose = func(path string, _ fs.FileInfo) archive.Choice {
		if slices.Contains(places, filepath.Join(places[index], path)) {
			return archive.Leave
		}
		return archive.Take
	}
	if upper := w.folder + "/upper" + places[index]; files.Exists(upper) {
		return to.AddTree(upper)
	}
	return nil
}

// enterRoot lays one overlay on the host's view, and then leaves only its writable places open.
func (s setup) enterRoot(wires wiring, w *writes) error {
	const view, root = "/view", "/new"
	// The host's files do not change under us in any way that an overlay could follow, so all is cached.
	err := cmp.Or(wires.mountView(view, "version=9p2000.L,msize=512000,cache=loose,access=client,noxattr"),
		os.Mkdir(diskFolder+"/upper", 0o755), os.Mkdir(diskFolder+"/work", 0o700))
	if err == nil {
		err = mountNew("overlay", root, unix.MS_NOSUID|unix.MS_NODEV,
			"userxattr,index=off,metacopy=off,xino=off,lowerdir="+view+",upperdir="+diskFolder+"/upper,workdir="+diskFolder+"/work")
	}
	if err == nil {
		err = cmp.Or(s.addDevices(root+"/dev"), bind("/sys", root+"/sys", false), bind("/proc", root+"/proc", true))
	}
	// Root inside could otherwise have the kernel start a program for it.
	for _, path := range []string{"/proc/sys", "/proc/sysrq-trigger"} {
		if err == nil && files.Exists(path) && !s.Confinement.Filter.NestedNamespaces {
			err = bind(root+path, root+path, false)
		}
	}
	if err != nil {
		return err
	}
	// An initramfs cannot be swapped with pivot_root.
	if err := cmp.Or(unix.Chdir(root), unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot("."), unix.Chdir("/")); err != nil {
		return guest.During("change the root", err)
	}
	if err := s.addPlaces(w); err != nil {
		return err
	}
	return setWritable("/", s.WritableRoot, 0)
}

func (s setup) addPlaces(w *writes) error {
	var list string
	for _, target := range s.Kept {
		list += files.Resolve(target) + "\x00"
	}
	var writable []string
	for _, p := range s.Places {
		if p.From != "" {
			if err := cmp.Or(os.MkdirAll(p.Target, 0o755), bind(p.From, p.Target, false)); err != nil {
				return err
			}
		}
		path := files.Resolve(p.Target)
		if list += path + "\x00"; p.Writable {
			writable = append(writable, path)
		} else if !files.WithinAny(writable, path) && !s.WritableRoot {
			continue
		}
		if err := bind(path, path, p.Writable); err != nil {
			return err
		}
	}
	// Without it, nothing could be brought back from the disk of a machine that has died.
	return files.Replace(w.folder+"/places", []byte(list), files.Synced)
}

func bind(from, to string, writable bool) error {
	if err := unix.Mount(from, to, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return guest.During("mount "+to, err)
	}
	return setWritable(to, writable, unix.AT_RECURSIVE)
}

func setWritable(path string, writable bool, flags uint) error {
	attributes := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
	if writable {
		attributes = unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY}
	}
	return guest.During("set the flags of "+path, unix.MountSetattr(unix.AT_FDCWD, path, flags, &attributes))
}

// addDevices gives commands the harmless devices only.
func (s setup) addDevices(folder string) error {
	err := mountNew("tmpfs", folder, unix.MS_NOSUID, "mode=755")
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		var status unix.Stat_t
		err = cmp.Or(err, unix.Stat("/dev/"+name, &status))
		err = cmp.Or(err, unix.Mknod(folder+"/"+name, unix.S_IFCHR, int(status.Rdev)), unix.Chmod(folder+"/"+name, 0o666))
	}
	for path, target := range guest.DeviceLinks() {
		err = cmp.Or(err, unix.Symlink(target, folder+strings.TrimPrefix(path, "/dev")))
	}
	return cmp.Or(guest.During("make the devices", err),
		mountNew("devpts", folder+"/pts", unix.MS_NOSUID|unix.MS_NOEXEC, "ptmxmode=666,mode=620,max=256"),
		mountNew("tmpfs", folder+"/shm", unix.MS_NOSUID|unix.MS_NODEV, fmt.Sprintf("mode=1777,size=%d", s.Limits.Memory)),
		setWritable(folder, false, 0))
}

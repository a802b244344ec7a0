package process

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/guest"
)

// standIns are what the keeper has for paths that Landlock must keep closed, and programs need. Any other
// call proceeds, and is judged by Landlock; so a caller gains nothing by changing a path after we have read it.
type standIns struct {
	// Files maps paths to their contents.
	Files map[string]string
	// Folder is the keeper's own. It holds the files of /dev/shm.
	Folder string
}

// errNone says that there is no stand-in.
var errNone = errors.New("no stand-in")

// blanks are the ends of paths of settings that read as empty. Their programs see that the host
// has such a file, and give up if they cannot read it.
var blanks = []string{"/etc/profile", "/etc/bash.bashrc", "/etc/npmrc", "/etc/pip.conf", "/etc/mavenrc", "/.cargo/config.toml", "/.cargo/config"}

func (k *keeper) standIn(call *guest.Call) bool {
	// The calls that end in "at" have a folder before each path.
	first, stride := 0, 1
	if strings.HasSuffix(call.Name, "at") {
		first, stride = 1, 2
	}
	path, err := call.Path(first)
	if err != nil {
		return false
	}
	if strings.HasPrefix(call.Name, "open") {
		return k.open(call, path, first)
	}
	shared, ok := k.sharedMemory(path)
	if !ok {
		return false
	}
	if strings.HasPrefix(call.Name, "unlink") {
		call.Return(0, unix.Unlink(shared))
		return true
	}
	path, _ = call.Path(first + stride)
	second, ok := k.sharedMemory(path)
	if ok {
		call.Return(0, unix.Link(shared, second))
	}
	return ok
}

// sharedMemory gives the place of a file of /dev/shm, as shm_open and sem_open use it.
func (k *keeper) sharedMemory(path string) (string, bool) {
	name, ok := strings.CutPrefix(path, "/dev/shm/")
	return k.StandIns.Folder + "/shm." + name, ok && name != "" && !strings.Contains(name, "/")
}

func (k *keeper) open(call *guest.Call, path string, index int) bool {
	flags := call.Int(index + 1)
	if flags&unix.O_PATH != 0 || flags&unix.O_TMPFILE == unix.O_DIRECTORY {
		return false
	}
	if !filepath.IsAbs(path) {
		if index == 0 || call.Int(0) == unix.AT_FDCWD {
			return false
		}
		folder, _ := os.Readlink(folderPath(call.Thread, call.Int(0)))
		path = folder + "/" + path
	}
	fd, err := k.openStandIn(call, filepath.Clean(path), flags, uint32(call.Args[index+2]))
	switch {
	case errors.Is(err, errNone):
		return false
	case err != nil:
		call.Return(0, err)
	default:
		call.Give(fd, flags&unix.O_CLOEXEC != 0)
	}
	return true
}

func (k *keeper) openStandIn(call *guest.Call, path string, flags int, mode uint32) (int, error) {
	const passed = unix.O_ACCMODE | unix.O_NONBLOCK | unix.O_APPEND
	own := flags&passed | unix.O_CLOEXEC | unix.O_NOCTTY
	reads := flags&(unix.O_ACCMODE|unix.O_TRUNC|unix.O_CREAT) == unix.O_RDONLY
	if flags&unix.O_TMPFILE == unix.O_TMPFILE {
		if path != "/tmp" && path != "/var/tmp" {
			return -1, errNone
		}
		// The C library's tmpfile does not look at TMPDIR.
		return unix.Open(k.StandIns.Folder, own|unix.O_TMPFILE|unix.O_EXCL, 0o600)
	}
	if fd, ok := guest.DescriptorNamed(path); ok {
		// Only a terminal needs us to be opened again.
		target, _ := os.Readlink(folderPath(call.Thread, fd))
		return k.terminals.open(target, own)
	}
	if shared, ok := k.sharedMemory(path); ok {
		return unix.Open(shared, own|flags&(unix.O_CREAT|unix.O_EXCL|unix.O_TRUNC)|unix.O_NOFOLLOW, mode&0o777&^umaskOf(call.Thread))
	}
	contents, generated := k.StandIns.Files[path]
	switch {
	case path == "/dev/ptmx":
		return k.terminals.make(own)
	case strings.HasPrefix(path, "/dev/pts/"):
		return k.terminals.open(path, own)
	case !reads:
	case path == "/etc/mtab" || path == "/proc/mounts":
		return k.openProc(call, "self/mounts")
	case strings.HasPrefix(path, "/proc/"):
		return k.openProc(call, strings.TrimPrefix(path, "/proc/"))
	case generated:
		return inMemory(contents)
	case slices.ContainsFunc(blanks, func(end string) bool { return strings.HasSuffix(path, end) }):
		fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
		if errors.Is(err, unix.EACCES) {
			return inMemory("")
		} else if err == nil {
			unix.Close(fd)
		}
	}
	return -1, errNone
}

func umaskOf(thread int) uint32 {
	mask, _ := strconv.ParseUint(readStatus(thread)["Umask"], 8, 9)
	return uint32(mask)
}

func inMemory(contents string) (int, error) {
	fd, err := unix.MemfdCreate("stand-in", unix.MFD_CLOEXEC)
	if err != nil {
		return -1, err
	}
	if _, err := unix.Pwrite(fd, []byte(contents), 0); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// The parts of /proc that describe the machine, and nobody's processes or connections.
var (
	machineFiles    = []string{"cpuinfo", "meminfo", "stat", "loadavg", "uptime", "version", "filesystems", "cgroups", "vmstat", "swaps", "tty/drivers"}
	machineSettings = []string{"sys/kernel", "sys/vm", "sys/fs", "sys/crypto"}
)

// openProc opens a file of /proc, for reading, if that tells of the machine or of one of the sandbox's processes.
func (k *keeper) openProc(call *guest.Call, path string) (int, error) {
	name, rest, _ := strings.Cut(path, "/")
	pid, err := strconv.Atoi(name)
	switch {
	case name == "self":
		pid = call.Process()
	case name == "thread-self":
		pid, rest = call.Process(), "task/"+strconv.Itoa(call.Thread)+"/"+rest
	case err == nil:
	case slices.Contains(machineFiles, path), slices.ContainsFunc(machineSettings, func(folder string) bool { return strings.HasPrefix(path, folder+"/") }):
		// Root's sandbox gets no more than anybody's.
		if info, err := os.Stat("/proc/" + path); err == nil && info.Mode()&0o004 == 0 {
			return -1, errNone
		}
		return unix.Open("/proc/"+path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	default:
		return -1, errNone
	}
	// Opened before the check, so that it cannot be a stranger who has got the number since.
	folder, err := unix.Open(procPath(pid, ""), pathOnly, 0)
	if err != nil {
		return -1, errNone
	}
	defer unix.Close(folder)
	if !k.Mark.has(pid) {
		return -1, unix.ENOENT
	}
	// Each process's net is the host's. Its memory is for itself, which also keeps out of ours a child that still shares it.
	base := filepath.Base(rest)
	if strings.Contains("/"+rest+"/", "/net/") || base == "mem" && pid != call.Process() {
		return -1, errNone
	}
	// A link, such as exe or one in fd, is left to Landlock.
	fd, err := unix.Openat2(folder, rest, &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return -1, errNone
	}
	return fd, nil
}

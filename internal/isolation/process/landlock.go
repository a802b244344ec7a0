package process

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/companion"
	"github.com/paddock-sandbox/paddock/internal/files"
)

const (
	// movesABI, of Linux 5.19, is the first under which a file can move to another folder.
	movesABI = 2
	// leastABI, of Linux 6.2, is the first that guards truncation.
	leastABI = 3
	// scopesABI, of Linux 6.12, keeps signals inside a domain.
	scopesABI = 6
	// abiVariable has Paddock use no more of Landlock than an older kernel has.
	abiVariable = "PADDOCK_LANDLOCK_ABI"
)

// Sets of Landlock's rights.
const (
	list   = unix.LANDLOCK_ACCESS_FS_READ_DIR
	read   = list | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_EXECUTE
	device = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE
	ofFile = device | unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	// handled is all that leastABI has.
	handled = unix.LANDLOCK_ACCESS_FS_TRUNCATE<<1 - 1
	write   = handled &^ (unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK)
)

// kernelABI gives 0 and the reason for a kernel without Landlock.
func kernelABI() (abi int, lacking, err error) {
	most := math.MaxInt
	if value := os.Getenv(abiVariable); value != "" {
		if most, err = strconv.Atoi(value); err != nil || most < 0 {
			return 0, nil, fmt.Errorf("%s is %q; set it to a version such as 4, or unset it", abiVariable, value)
		}
	}
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0, errno, nil
	}
	return min(int(version), most), nil, nil
}

// landlock gives the kernel's ABI, or says why that is not enough.
func landlock() (int, error) {
	switch abi, lacking, err := kernelABI(); {
	case err != nil:
		return 0, err
	case errors.Is(lacking, unix.EOPNOTSUPP):
		return 0, errors.New("the process isolation needs Landlock, which is switched off\nAdd landlock to lsm= on the kernel's command line")
	case lacking != nil:
		return 0, fmt.Errorf("the process isolation needs Landlock: %w\nUse Linux 6.2 or later, and in a container a seccomp profile that allows the landlock calls", lacking)
	case abi < leastABI:
		return 0, fmt.Errorf("the process isolation needs Landlock ABI %d and has %d, which lets a command empty any of your files\nUse Linux 6.2 or later", leastABI, abi)
	default:
		return abi, nil
	}
}

// RuntimeABI gives the ABI of Landlock that StartRuntime uses, or 0 for none.
func RuntimeABI() (int, error) {
	abi, _, err := kernelABI()
	if abi < movesABI {
		return 0, err
	}
	return abi, nil
}

// rulesets are Landlock's descriptors for the first process, and for the commands, who may do less.
type rulesets struct {
	exist           bool
	first, commands int
	// handled are the rights that the kernel knows.
	handled uint64
	// err is the first failure.
	err error
}

func (r rulesets) close() {
	if r.exist {
		unix.Close(r.first)
		unix.Close(r.commands)
	}
}

func (v view) rulesets(abi int) (rulesets, error) {
	if abi == 0 {
		return rulesets{}, nil
	}
	r := rulesets{exist: true, handled: handled}
	if abi < leastABI {
		r.handled &^= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	attributes := unix.LandlockRulesetAttr{Handled_access_fs: r.handled}
	if abi >= scopesABI {
		attributes.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	for _, fd := range []*int{&r.first, &r.commands} {
		made, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attributes)), unsafe.Sizeof(attributes), 0)
		if *fd = int(made); errno != 0 {
			r.err = os.NewSyscallError("make a Landlock ruleset", errno)
		}
	}
	for _, path := range v.shown {
		r.show(path, v.hidden, v.listsHidden)
	}
	for _, path := range v.writable {
		r.allow(path, 0, write, write)
	}
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		r.allow("/dev/"+name, 0, device, device)
	}
	for _, path := range []string{companion.RunningProgram(), "/sys/devices/system/cpu", "/sys/devices/system/node", "/sys/kernel/mm", "/sys/fs/cgroup"} {
		r.allow(path, 0, read, read)
	}
	// In these, what is the sandbox's lies beside what is the host's, so commands go through the keeper.
	r.allow("/proc", 0, read, list)
	r.allow("/dev/ptmx", 0, device, 0)
	r.allow("/dev/pts", 0, device, 0)
	if v.standIns != nil {
		r.allow(v.standIns.Folder, 0, write, 0)
	}
	return r, r.err
}

// show lets a path be read, apart from what is hidden below it. Landlock has no exceptions, so
// around those each entry gets a rule of its own.
func (r *rulesets) show(path string, hidden []string, listsHidden bool) {
	var below []string
	for _, other := range hidden {
		if other != path && files.Within(path, other) && files.Exists(other) {
			below = append(below, other)
		}
	}
	if len(below) == 0 {
		r.allow(path, unix.O_NOFOLLOW, read, read)
		return
	}
	// The right to list is inherited too.
	if listsHidden || !slices.ContainsFunc(below, files.IsFolder) {
		r.allow(path, unix.O_NOFOLLOW, list, list)
	}
	for _, name := range files.List(path) {
		if entry := filepath.Join(path, name); !slices.Contains(below, entry) {
			r.show(entry, below, listsHidden)
		}
	}
}

// allow leaves out what cannot be opened, which then stays closed.
func (r *rulesets) allow(path string, flags int, first, commands uint64) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC|flags, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	var status unix.Stat_t
	if unix.Fstat(fd, &status) != nil {
		return
	}
	switch kind := status.Mode & unix.S_IFMT; {
	case kind == unix.S_IFDIR:
	case kind == unix.S_IFREG, kind == unix.S_IFCHR && first == device:
		first, commands = first&ofFile, commands&ofFile
	default:
		return
	}
	r.add(r.first, path, fd, first)
	r.add(r.commands, path, fd, commands)
}

func (r *rulesets) add(ruleset int, path string, fd int, rights uint64) {
	if rights == 0 || r.err != nil {
		return
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: rights & r.handled, Parent_fd: int32(fd)}
	if _, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(ruleset), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0); errno != 0 {
		r.err = &os.PathError{Op: "add a Landlock rule for", Path: path, Err: errno}
	}
}

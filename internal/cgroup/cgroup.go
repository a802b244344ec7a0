// Package cgroup puts a sandbox's commands under the kernel's resource limits, with
// whatever this machine offers: cgroup v2, directly or through systemd, or v1.
//
// Process 1 of the sandbox stays outside the limits, so that it still answers when the
// commands have used up all memory or all processes.
package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

const (
	mountPoint = "/sys/fs/cgroup"
	// leaf holds commands that can mount cgroups themselves, one level below the limits.
	leaf = "commands"
	// cpuPeriod is in microseconds.
	cpuPeriod = 100_000
)

// Request describes the group to make.
type Request struct {
	Name   string
	Limits policy.Limits
	// Init is the host's id of the sandbox's process 1.
	Init int
	// Disks are paths on the disks whose I/O is limited.
	Disks []string
	// Nested says that commands may make namespaces.
	Nested bool
	// SparesOthers has the kernel kill one process at the memory limit, and not all.
	SparesOthers bool
	// Announce hears of each folder before it is made, so that it can be found after a crash.
	Announce func(folder string)
}

// Group is a sandbox's cgroups. It holds those limits that the machine lets it hold.
type Group struct {
	// Doors are files that move whoever writes "0" to them into the group.
	Doors []*os.File
	// Lacking says why some limit is not held, with the fix.
	Lacking error

	unified     bool
	memoryLimit int64
	// folders maps each control that the group holds or counts to its cgroup.
	folders map[control.Name]string
	made    []string
	// doors are the paths of Doors, and scope is the folder of systemd's unit, if there is one.
	doors []string
	scope string
	// joined says that the cgroups are another group's, which tells of what happens in them.
	joined bool
}

// Create makes the group. It never fails: what it could not set up, Holds denies.
func Create(request Request) *Group {
	g := &Group{folders: map[control.Name]string{}, memoryLimit: request.Limits.Memory}
	own, err := memberships("self")
	var system unix.Statfs_t
	switch {
	case err != nil || unix.Statfs(mountPoint, &system) != nil:
		g.Lacking = errors.New("no cgroup file system is mounted at " + mountPoint)
	case system.Type == unix.CGROUP2_SUPER_MAGIC:
		g.unified = true
		g.Lacking = g.createUnified(request, own[""])
	default:
		g.Lacking = g.createLegacy(request, own)
	}
	return g
}

// memberships maps each list of v1 controllers, and "" for v2, to a process's cgroup there.
func memberships(pid string) (map[string]string, error) {
	data, err := files.ReadKernel("/proc/" + pid + "/cgroup")
	found := map[string]string{}
	for line := range strings.Lines(string(data)) {
		if fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); len(fields) == 3 {
			found[fields[1]] = fields[2]
		}
	}
	return found, err
}

// make creates a cgroup and opens the door to it.
func (g *Group) make(request Request, folder, doorName string) error {
	if slices.Contains(g.made, folder) {
		return nil
	}
	request.Announce(folder)
	inner := folder
	if request.Nested {
		inner = filepath.Join(folder, leaf)
	}
	err := os.Mkdir(folder, 0o755)
	if err == nil && inner != folder {
		err = os.Mkdir(inner, 0o755)
		if err == nil && g.unified {
			// An ordinary user's guest owns the leaf. Cgroups of its own would have no controllers,
			// and it could lock them so that neither we nor systemd can remove them.
			err = write(folder, "cgroup.max.descendants", 1)
		}
	}
	var door *os.File
	if err == nil {
		door, err = openDoor(filepath.Join(inner, doorName))
	}
	if err != nil {
		_ = Remove(folder)
		// Without the sandbox's own name, so that each sandbox gives the same reason.
		return fmt.Errorf("%s: %w", filepath.Dir(folder), cmp.Or(errors.Unwrap(err), err))
	}
	g.made, g.Doors, g.doors = append(g.made, folder), append(g.Doors, door), append(g.doors, door.Name())
	return nil
}

func openDoor(path string) (*os.File, error) {
	door, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(door), path), nil
}

func write(folder, name string, value any) error {
	return files.Set(filepath.Join(folder, name), fmt.Sprint(value))
}

// limitSwap keeps swap from stretching the memory limit. Without swap accounting that is
// impossible, and matters only if the machine has swap.
func limitSwap(folder, name string, value int64) error {
	err := write(folder, name, value)
	var machine unix.Sysinfo_t
	if files.Missing(err) && unix.Sysinfo(&machine) == nil && machine.Totalswap == 0 {
		return nil
	}
	return err
}

// Holds reports whether the kernel enforces a limit or, for CPU time, counts it.
func (g *Group) Holds(name control.Name) bool { return g.folders[name] != "" }

// OutOfMemory reports whether the kernel has killed a command for lack of memory.
func (g *Group) OutOfMemory() bool {
	if g.unified {
		return g.counter(control.Memory, "memory.events", "oom_kill") > 0
	}
	return g.counter(control.Memory, "memory.oom_control", "oom_kill") > 0 ||
		g.counter(control.Memory, leaf+"/memory.oom_control", "oom_kill") > 0
}

// StalledAtLimit gives how long commands have waited for memory in all, or 0 while the limit leaves room for the pages of files. Only v2 counts that.
func (g *Group) StalledAtLimit() time.Duration {
	if !g.unified {
		return 0
	}
	brim := g.memoryLimit - min(g.memoryLimit/16, 8<<20)
	used := g.counter(control.Memory, "memory.current", "")
	if used <= brim || used-g.counter(control.Memory, "memory.stat", "active_file ", "inactive_file ", "slab_reclaimable ") <= brim {
		return 0
	}
	pressure, _ := files.ReadKernel(filepath.Join(g.folders[control.Memory], "memory.pressure"))
	_, some, _ := strings.Cut(string(pressure), "total=")
	var microseconds time.Duration
	_, _ = fmt.Sscan(some, &microseconds)
	return microseconds * time.Microsecond
}

// RefusedFork reports whether the kernel has refused a command a new process or thread.
func (g *Group) RefusedFork() bool {
	return g.counter(control.Pids, "pids.events", "max") > 0 || g.counter(control.Pids, leaf+"/pids.events", "max") > 0
}

// CPUTime gives the processor time that all commands have used.
func (g *Group) CPUTime() time.Duration {
	if g.unified {
		return time.Duration(g.counter(control.CPUTime, "cpu.stat", "usage_usec")) * time.Microsecond
	}
	return time.Duration(g.counter(control.CPUTime, "cpuacct.usage", ""))
}

// Memory gives what the commands hold that the kernel could not simply drop, or 0 if the group does not know.
func (g *Group) Memory() int64 {
	return g.counter(control.Memory, "memory.stat", g.either("anon ", "total_rss "), g.either("shmem ", "total_shmem "))
}

// counter adds up the lines of a file that start with some keys.
func (g *Group) counter(name control.Name, file string, keys ...string) int64 {
	if !g.Holds(name) || g.joined {
		return 0
	}
	data, _ := files.ReadKernel(filepath.Join(g.folders[name], file))
	return files.Sum(data, keys...)
}

// Destroy removes the group, whose processes must have ended.
func (g *Group) Destroy() error {
	var errs []error
	for _, folder := range g.made {
		errs = append(errs, Remove(folder))
	}
	return errors.Join(errs...)
}

// Remove removes a cgroup and any below it. It waits a little for dying processes to leave.
func Remove(folder string) error {
	for pause := time.Millisecond; ; pause *= 2 {
		err := removeTree(folder)
		if err == nil || !files.Exists(folder) {
			return nil
		}
		if !errors.Is(err, unix.EBUSY) || pause > time.Second {
			return &os.PathError{Op: "remove the cgroup", Path: folder, Err: err}
		}
		time.Sleep(pause)
	}
}

func removeTree(folder string) error {
	if err := unix.Rmdir(folder); !errors.Is(err, unix.EBUSY) {
		return err
	}
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if entry.IsDir() {
			_ = removeTree(filepath.Join(folder, entry.Name()))
		}
	}
	return unix.Rmdir(folder)
}

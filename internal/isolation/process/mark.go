package process

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/seccomp"
)

// mark tells a sandbox's commands from all other processes, whoever their parent is by now. It is a
// random number in a resource limit, which children inherit and the filter lets nobody change.
type mark uint64

func newMark() (mark, error) {
	var most unix.Rlimit
	if err := unix.Getrlimit(seccomp.MarkLimit, &most); err != nil || most.Max != unix.RLIM_INFINITY {
		return 0, errors.New("this isolation marks its processes in their limit of file locks, so that must be unlimited; see `ulimit -Hx`")
	}
	return mark(1<<62 | rand.Uint64()>>2), nil
}

// has takes a thread too.
func (m mark) has(pid int) bool {
	var limit unix.Rlimit
	return pid > 0 && unix.Prlimit(pid, seccomp.MarkLimit, nil, &limit) == nil && limit.Max == uint64(m)
}

func (m mark) among(names []string) (members []int) {
	for _, name := range names {
		if name[0] > '9' {
			continue
		}
		if pid, _ := strconv.Atoi(name); m.has(pid) {
			members = append(members, pid)
		}
	}
	return members
}

// Members implements limits.Roster.
func (m mark) Members() []int { return m.among(files.List("/proc")) }

// Signal implements limits.Roster.
func (m mark) Signal(pid int, signal unix.Signal) error {
	// Opened before the check, so that it cannot be a stranger who has got the number since.
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return unix.ESRCH
	}
	defer unix.Close(process)
	if !m.has(pid) {
		return unix.ESRCH
	}
	return unix.PidfdSendSignal(process, signal, nil, 0)
}

// kill gives those that it found. Members may fork meanwhile, so it goes on until a round finds nobody new.
func (m mark) kill(chosen func(pid int) bool) map[int]bool {
	killed := map[int]bool{}
	for found := true; found; {
		found = false
		for _, pid := range append(m.Members(), m.among(ownChildren())...) {
			if !killed[pid] && chosen(pid) && m.Signal(pid, unix.SIGKILL) == nil {
				killed[pid], found = true, true
			}
		}
	}
	return killed
}

// ownChildren finds those too that a /proc with hidepid leaves out.
func ownChildren() (names []string) {
	for _, thread := range files.List("/proc/self/task") {
		list, _ := files.ReadKernel(filepath.Join("/proc/self/task", thread, "children"))
		names = append(names, strings.Fields(string(list))...)
	}
	return names
}

// end is for a sandbox whose first process has died. It returns when no member can write any more.
func (m mark) end() error {
	const patience = 30 * time.Second
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		living := 0
		for pid := range m.kill(func(int) bool { return true }) {
			if status := readStatus(pid); len(status) > 0 && (!strings.HasPrefix(status["State"], "Z") || status["Threads"] != "1") {
				living = pid
			}
		}
		if living == 0 {
			return nil
		}
		if time.Since(start) > patience {
			return fmt.Errorf("process %d of the sandbox does not end; it may be waiting for a disk", living)
		}
	}
}

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

func readProc(pid int, name string) string {
	data, _ := files.ReadKernel(procPath(pid, name))
	return string(data)
}

// A trail has one line for each thing that could outlive a supervisor:
//
//	mark NUMBER
//	cgroup FOLDER

func noteMark(trail io.Writer, m mark) error {
	_, err := fmt.Fprintf(trail, "mark %d\n", m)
	return err
}

func noteCgroup(trail io.Writer, folder string) { fmt.Fprintf(trail, "cgroup %s\n", folder) }

// Sweep implements isolation.Isolation.
func (*Process) Sweep(trail isolation.Trail) error {
	var errs []error
	for lines := bufio.NewScanner(trail); lines.Scan(); {
		switch kind, rest, _ := strings.Cut(lines.Text(), " "); kind {
		case "mark":
			// A line that was cut short has a number that other processes may have too.
			if number, err := strconv.ParseUint(rest, 10, 64); err == nil && number>>62 == 1 {
				errs = append(errs, mark(number).end())
			}
		case "cgroup":
			errs = append(errs, cgroup.Remove(rest))
		}
	}
	return errors.Join(errs...)
}

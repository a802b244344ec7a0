package container

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/files"
)

// confinePatience is how long the first process gets to confine itself on a busy machine.
const confinePatience = time.Minute

// errGone says that the first process could not confine itself. The first command then fails, with the reason.
var errGone = errors.New("the first process ended before it was confined")

// Grades claims only the gate, which holds no adversary. Every other grade comes from ReadBack.
func (r *running) Grades() control.Grades {
	gate := control.Advisory
	// At this setting nobody may trace or read another process.
	if scope, _ := files.ReadKernel("/proc/sys/kernel/yama/ptrace_scope"); strings.TrimSpace(string(scope)) == "3" {
		gate = control.Absent
	}
	return control.Grades{
		control.Files: control.Absent, control.Network: control.Absent,
		control.Syscalls: control.Absent, control.Privileges: control.Absent, control.Commands: gate,
	}
}

// ReadBack implements control.Witness. It looks, from outside, at the process that waits below
// process 1 to become the first command. Every later command is confined by the same steps.
func (r *running) ReadBack() ([]control.Finding, error) {
	findings, err := r.readBack()
	switch {
	case errors.Is(err, errGone):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("the kernel does not confirm the sandbox's confinement, so nothing was run: %w", err)
	}
	return findings, nil
}

func (r *running) readBack() ([]control.Finding, error) {
	p, err := r.waitingProcess()
	if err != nil {
		return nil, err
	}
	defer unix.Close(p.fd)
	// These two first, while the kernel may still be compiling the filter, which is the process's last step.
	root, rootErr := p.root(r.layered, r.isJail)
	network, networkErr := p.network()
	status, err := p.awaitFilter()
	if err != nil {
		return nil, err
	}
	privileges, privilegesErr := p.privileges(status, r.capabilities)
	if r.superuser != nil {
		privileges.Evidence += "; " + r.ids.describe()
	}
	findings := []control.Finding{root, network, enforced(control.Syscalls, status.quote("Seccomp", "Seccomp_filters")), privileges}
	errs := []error{rootErr, networkErr, privilegesErr}
	memberships := ""
	for _, name := range control.Limits() {
		if !r.meter.Enforces(name) {
			continue
		}
		if memberships == "" {
			memberships = p.read("cgroup")
		}
		evidence, err := r.meter.Group.ReadBack(name, r.meter.Limits, memberships)
		findings, errs = append(findings, enforced(name, evidence)), append(errs, err)
	}
	return findings, errors.Join(errs...)
}

func enforced(name control.Name, evidence ...string) control.Finding {
	return control.Finding{Name: name, Grade: control.Enforced, Evidence: strings.Join(evidence, "; ")}
}

// process is an open folder of /proc.
type process struct{ fd int }

func (r *running) waitingProcess() (process, error) {
	proc := r.meter.Root + "/proc/"
	// Process 1's threads take ids too, and are not listed.
	names := files.List(proc)
	if len(names) == 0 {
		return process{}, fmt.Errorf("cannot read %s", proc)
	}
	first := 0
	for _, name := range names {
		if name[0] <= '9' && name != "1" {
			if pid, err := strconv.Atoi(name); err == nil && (first == 0 || pid < first) {
				first = pid
			}
		}
	}
	fd, err := unix.Open(proc+strconv.Itoa(first), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if files.Missing(err) {
		return process{}, errGone
	}
	return process{fd}, os.NewSyscallError("open the first process's folder", err)
}

// read gives "" for a file that cannot be read, which then confirms nothing.
func (p process) read(name string) string {
	fd, err := unix.Openat(p.fd, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	// The kernel gives each of these files in one piece, if there is room.
	for size := 2 << 10; ; size *= 4 {
		data := make([]byte, size)
		if n, _ := unix.Pread(fd, data, 0); n < size {
			return string(data[:max(n, 0)])
		}
	}
}

// ownNamespaces names the process's namespaces of some kinds, and fails if one is also ours.
func (p process) ownNamespaces(kinds ...string) (string, error) {
	var names []string
	for _, kind := range kinds {
		var theirs, ours [64]byte
		n, err := unix.Readlinkat(p.fd, "ns/"+kind, theirs[:])
		m, ourErr := unix.Readlink("/proc/self/ns/"+kind, ours[:])
		if err := errors.Join(err, ourErr); err != nil {
			return "", fmt.Errorf("cannot read the %s namespace: %w", kind, err)
		}
		if theirs == ours {
			return "", fmt.Errorf("the %s namespace is the host's", kind)
		}
		names = append(names, string(theirs[:n])+", not the host's "+string(ours[len(kind)+1:m]))
	}
	return strings.Join(names, "; "), nil
}

func (p process) root(l *layered, isJail bool) (control.Finding, error) {
	namespace, err := p.ownNamespaces("mnt")
	var root unix.Statfs_t
	if err == nil {
		err = os.NewSyscallError("statfs", unix.Statfs(files.ByDescriptor(p.fd)+"/root", &root))
	}
	kind, flags, wanted := int64(unix.TMPFS_MAGIC), int64(unix.ST_RDONLY|unix.ST_NOSUID|unix.ST_NODEV), "a tmpfs, ro,nosuid,nodev"
	switch {
	case l == nil || isJail:
	case l.Writable:
		kind, flags, wanted = unix.OVERLAYFS_SUPER_MAGIC, flags&^unix.ST_RDONLY, "an overlay, rw,nosuid,nodev"
	default:
		kind, wanted = unix.OVERLAYFS_SUPER_MAGIC, "an overlay, ro,nosuid,nodev"
	}
	if err == nil && (root.Type != kind || root.Flags&flags != flags) {
		err = fmt.Errorf("the root is not %s: it has type %#x and flags %#x", wanted, root.Type, root.Flags)
	}
	return enforced(control.Files, namespace, "the root is "+wanted), err
}

func (p process) network() (control.Finding, error) {
	namespace, err := p.ownNamespaces("net")
	var devices []string
	for line := range strings.Lines(p.read("net/dev")) {
		if name, _, found := strings.Cut(line, ":"); found {
			devices = append(devices, strings.TrimSpace(name))
		}
	}
	finding := enforced(control.Network, namespace, "devices: "+strings.Join(devices, " "))
	// A tunnel module that is loaded gives each namespace a device, which is down and leads nowhere.
	harmless := []string{"lo", "tunl0", "sit0", "gre0", "gretap0", "erspan0", "ip_vti0", "ip6_vti0", "ip6tnl0", "ip6gre0"}
	if len(devices) == 0 || slices.ContainsFunc(devices, func(name string) bool { return !slices.Contains(harmless, name) }) {
		finding.Grade = control.Advisory
	}
	return finding, err
}

// status is the text of /proc/PID/status.
type status string

func (s status) get(key string) string {
	_, rest, _ := strings.Cut(string(s), "\n"+key+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}

func (s status) quote(keys ...string) string {
	quoted := make([]string, len(keys))
	for i, key := range keys {
		quoted[i] = key + " " + s.get(key)
	}
	return strings.Join(quoted, ", ")
}

// awaitFilter gives the process's status once it has a seccomp filter that it did not inherit from us.
func (p process) awaitFilter() (status, error) {
	inherited := "0"
	if mode, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0); mode != 0 {
		own, _ := files.ReadKernel("/proc/self/status")
		inherited = status(own).get("Seccomp_filters")
	}
	for start, pause := time.Now(), 50*time.Microsecond; ; pause = min(2*pause, 10*time.Millisecond) {
		s := status(p.read("status"))
		switch {
		case s == "" || strings.HasPrefix(s.get("State"), "Z"):
			return "", errGone
		case s.get("Seccomp") == "2" && s.get("Seccomp_filters") != inherited:
			return s, nil
		case time.Since(start) > confinePatience:
			return "", errors.New("the first process has no seccomp filter: " + s.quote("Seccomp", "Seccomp_filters"))
		}
		// Go's own timers would oversleep by a millisecond.
		_ = unix.Nanosleep(&unix.Timespec{Nsec: int64(pause)}, nil)
	}
}

func (p process) privileges(s status, capabilities []int) (control.Finding, error) {
	namespaces, err := p.ownNamespaces("user", "pid", "ipc")
	sets := []string{"CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"}
	var allowed uint64
	for _, capability := range capabilities {
		allowed |= 1 << capability
	}
	if s.get("NoNewPrivs") != "1" || slices.ContainsFunc(sets, func(set string) bool {
		held, err := strconv.ParseUint(s.get(set), 16, 64)
		return err != nil || held&^allowed != 0
	}) {
		err = errors.New("the first process has kept privileges: " + s.quote(append(sets, "NoNewPrivs")...))
	}
	held := strings.Join(sets, ", ") + " all 0"
	if allowed != 0 {
		held = "root in its own user namespace, with only the capabilities to own files, change users and signal: " + s.quote(sets...)
	}
	return enforced(control.Privileges, "NoNewPrivs 1", held, namespaces), err
}

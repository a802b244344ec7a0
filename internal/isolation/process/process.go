// Package process is the isolation that uses no namespace at all, for hosts that forbid them.
//
//	supervisor --- first process ------------------------- commands
//	               in a Landlock domain: the view, /proc   in a narrower domain within that one
//	               a subreaper, and their keeper           marked, and under a further filter
//
// Landlock guards the contents of files, and other processes' memory. It does not guard files' modes and times,
// sockets, /proc, priorities or, before Linux 6.12, signals. The filter refuses those calls or stops them, and
// the keeper then makes each itself, on what it has opened and checked. It never lets a call proceed on the
// strength of memory that it has read, unless Landlock judges that call anyway.
package process

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/guest"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/limits"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// Process implements isolation.Isolation.
type Process struct{}

// New gives the isolation.
func New(isolation.Options) *Process { return &Process{} }

// Traits implements isolation.Isolation.
func (*Process) Traits() isolation.Traits {
	lacks := map[policy.Key]string{
		policy.KeyImage:  "it mounts nothing",
		policy.KeyRoot:   "it has no users of its own",
		policy.KeyNested: "it has no namespaces",
	}
	for _, key := range []policy.Key{policy.KeyMode, policy.KeyAllow, policy.KeyAsk, policy.KeyRule, policy.KeyPublish, policy.KeySecret} {
		lacks[key] = "it has no network"
	}
	return isolation.Traits{Workspaces: []policy.Workspace{policy.Copy}, Lacks: lacks, Relocates: true}
}

// Identity implements isolation.Isolation. Root stays root, without capabilities: no other user could reach the state.
func (*Process) Identity() isolation.Identity {
	return isolation.Identity{Inside: files.Self(), Outside: files.Self()}
}

// Check implements isolation.Isolation.
func (*Process) Check() (string, error) {
	abi, err := checkHost()
	if err != nil {
		return "", err
	}
	uses := fmt.Sprintf("Landlock ABI %d and seccomp", abi)
	if !guest.CanBorrow() {
		uses += "; no unix sockets with names and no inotify, since pidfd_getfd is refused here"
	}
	return uses, nil
}

func checkHost() (abi int, err error) {
	if abi, err = landlock(); err == nil && !mayTrace() {
		err = errors.New("the process isolation needs ptrace, which this machine forbids\nSet kernel.yama.ptrace_scope to 1 or less")
	}
	return abi, err
}

// mayTrace reports whether a process without capabilities may trace and read its descendants.
func mayTrace() bool {
	data, _ := files.ReadKernel("/proc/sys/kernel/yama/ptrace_scope")
	scope, _ := strconv.Atoi(strings.TrimSpace(string(data)))
	return scope < 2
}

// Start implements isolation.Isolation.
func (*Process) Start(spec isolation.Spec) (isolation.Guest, error) {
	abi, err := checkHost()
	if err != nil {
		return nil, err
	}
	filesystem, err := spec.Filesystem()
	if err != nil {
		return nil, err
	}
	v, err := furnish(filesystem, spec.Scratch)
	if err != nil {
		return nil, err
	}
	r, err := start(spec, v, abi)
	if err != nil {
		return nil, err
	}
	r.channel = translated{r.socket, Translation{Command: v.places.command, Task: v.places.task, Read: v.places.toHost}}
	return r, nil
}

// start goes without Landlock if abi is 0.
func start(spec isolation.Spec, v view, abi int) (*Guest, error) {
	m, err := newMark()
	if err != nil {
		return nil, err
	}
	rules, err := v.rulesets(abi)
	defer rules.close()
	if err != nil {
		return nil, err
	}
	if err := noteMark(spec.Trail, m); err != nil {
		return nil, err
	}
	first, err := launch(rules)
	if err != nil {
		return nil, err
	}
	group := cgroup.Create(cgroup.Request{
		Name: "paddock-" + spec.ID, Limits: spec.Limits, Init: first.pid, Disks: spec.Disks,
		Announce: func(folder string) { noteCgroup(spec.Trail, folder) },
	})
	g := &Guest{firstProcess: first, mark: m, abi: abi, limits: spec.Limits, group: group, meter: limits.NewListedMeter(spec.Limits, group, first.pid, m)}
	request := setup{Confinement: confinement(spec, group), Mark: m, ABI: abi, Writable: v.writable, StandIns: v.standIns}
	var answer setupAnswer
	if err = first.send(request, group.Doors); err == nil {
		err = spec.Fill()
	}
	if err == nil {
		if err = channel.Take(first.socket, &answer); err != nil {
			err = fmt.Errorf("the sandbox's first process ended during set-up: %w", err)
		}
	}
	if err := cmp.Or(err, answer.err()); err != nil {
		return nil, errors.Join(err, g.Destroy())
	}
	g.spare = answer.Spare
	return g, nil
}

func confinement(spec isolation.Spec, group *cgroup.Group) guest.Confinement {
	c := guest.NewConfinement(spec, group.Holds(control.Pids))
	c.Umask = guest.Umask()
	if most, set := c.ResourceLimits[unix.RLIMIT_NPROC]; set {
		// That limit counts all of the user's threads, which are no more than the machine's.
		var running, all uint64
		load, _ := files.ReadKernel("/proc/loadavg")
		_, _ = fmt.Sscanf(string(load), "%f %f %f %d/%d", new(float64), new(float64), new(float64), &running, &all)
		c.ResourceLimits[unix.RLIMIT_NPROC] = most + all
	}
	return c
}

// Guest implements isolation.Guest.
type Guest struct {
	*firstProcess
	channel channel.Channel
	mark    mark
	abi     int
	// spare is the process that waits to become the first command.
	spare  int
	limits policy.Limits
	group  *cgroup.Group
	meter  *limits.ListedMeter
}

// Channel implements isolation.Guest.
func (g *Guest) Channel() channel.Channel { return g.channel }

// Meter implements isolation.Guest.
func (g *Guest) Meter() limits.Meter { return g.meter }

// Lacking implements isolation.Guest.
func (g *Guest) Lacking() error { return g.group.Lacking }

// Undiverted implements isolation.Guest.
func (g *Guest) Undiverted() error {
	return errors.New("this isolation has no network; close it in the policy, or choose another --isolation")
}

// Destroy implements isolation.Guest.
func (g *Guest) Destroy() error {
	var err error
	if endedAll := g.stop(); !endedAll {
		err = g.mark.end()
	}
	return errors.Join(err, g.group.Destroy())
}

func isRoot() bool { return os.Geteuid() == 0 }

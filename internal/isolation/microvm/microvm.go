// Package microvm is the isolation that gives a sandbox a kernel of its own.
//
//	supervisor --- jail ------------------------------- machine
//	               a container with the monitor in it   Paddock as process 1
//	               shows the guest's files, read-only   lays an overlay on them, with its own disk on top
//
// The machine has no network device. Its connections, and in the end its changes, come over the channel;
// the host never reads the disk. After a crash, a machine is started on that disk only to export them.
package microvm

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/guest"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/isolation/container"
	"github.com/paddock-sandbox/paddock/internal/isolation/remote"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/text"
)

const mebibyte = 1 << 20

// guestLimits are held by a cgroup in the guest, and bounded by the size of the machine.
var guestLimits = []control.Name{control.Memory, control.Pids, control.CPUs}

// MicroVM implements isolation.Isolation.
type MicroVM struct {
	options isolation.Options
	jails   *container.Container
	chosen  choices
	// monitor and boot are set by prepare.
	monitor monitor
	boot    bootFiles
}

// New gives the isolation for this process's user.
func New(options isolation.Options) *MicroVM {
	chosen := choices{Monitor: os.Getenv(monitorVariable)}
	if kernel := os.Getenv(kernelVariable); kernel != "" {
		chosen.Kernel, _ = filepath.Abs(kernel)
	}
	return &MicroVM{options: options, jails: container.New(options), chosen: chosen}
}

// choices are those of the user's variables.
type choices struct{ Kernel, Monitor string }

// Traits implements isolation.Isolation.
func (m *MicroVM) Traits() isolation.Traits {
	return isolation.Traits{Workspaces: []policy.Workspace{policy.Overlay, policy.Copy}, Lacks: m.jails.Traits().Lacks}
}

// Identity implements isolation.Isolation.
func (m *MicroVM) Identity() isolation.Identity { return m.jails.Identity() }

// Check implements isolation.Isolation. It tries KVM again, whatever an earlier probe found.
func (m *MicroVM) Check() (string, error) {
	if _, err := m.jails.Check(); err != nil {
		return "", err
	}
	m.forgetProbe()
	note, err := m.prepare()
	if err != nil {
		return "", err
	}
	return cmp.Or(note, m.monitor.String()) + "; Linux " + m.boot.version, nil
}

// prepare finds the parts and chooses the monitor. note says why that is slower than it could be.
func (m *MicroVM) prepare() (note string, err error) {
	if m.monitor != nil {
		return "", nil
	}
	if runtime.GOARCH != "amd64" {
		return "", errors.New("the microvm isolation is for amd64 only; choose gvisor")
	}
	if _, err := m.findFormatter(); err != nil {
		return "", err
	}
	monitors, err := findMonitors(m.chosen.Monitor, m.options.Projects...)
	if err == nil {
		m.boot, err = m.findBootFiles()
	}
	if err == nil {
		m.monitor, note, err = m.choose(monitors)
	}
	return note, err
}

// Start implements isolation.Isolation.
func (m *MicroVM) Start(spec isolation.Spec) (isolation.Guest, error) {
	note, err := m.prepare()
	if err != nil {
		return nil, err
	}
	if note != "" {
		m.options.Say(note)
	}
	filesystem, err := spec.Filesystem()
	if err != nil {
		return nil, err
	}
	owner := m.Identity().Outside
	disk, err := m.makeDisk(spec, owner)
	if err != nil {
		return nil, err
	}
	left := leftover{Scratch: spec.Scratch, Kept: remote.KeptOf(spec, filesystem, owner), Chosen: m.chosen}
	view, places, err := planView(filesystem, spec.Scratch, owner)
	if err != nil {
		return nil, err
	}
	spec.Filesystem = func() (isolation.Filesystem, error) { return view, nil }
	size := hardware{memory: machineMemory(spec.Limits.Memory), cpus: runtime.NumCPU(), disk: disk, view: true}
	if spec.Limits.MilliCPUs != 0 {
		size.cpus = min(size.cpus, int(spec.Limits.MilliCPUs+999)/1000)
	}
	if !m.monitor.usesKVM() {
		// One emulated processor can go on running code that another has rewritten, and a kernel that patches itself then hangs.
		size.cpus = 1
	}
	booted, err := m.bootIn(m.monitor, spec, size, func() setup { return m.setupFor(spec, places, left.Kept) }, 0)
	if err != nil {
		return nil, err
	}
	r := &running{machine: booted, limits: spec.Limits, say: m.options.Say}
	r.ending.Steps = func() error {
		r.resumeForGood()
		err := booted.collectWithin(endPatience, left)
		if err != nil {
			booted.jail.AwaitEnd(lingerTime)
		}
		if errors.Join(err, booted.jail.Destroy()) == nil {
			return nil
		}
		return m.salvage(left, spec.Trail)
	}
	if err := remote.Note(spec.Trail, leftoverNote, left); err != nil {
		return nil, errors.Join(err, r.Destroy())
	}
	return r, nil
}

// machineMemory leaves room for the guest's kernel and process 1, which are outside the limit.
func machineMemory(limit int64) int64 {
	const own = 192 * mebibyte
	if limit == 0 {
		limit = hostMemory()
	}
	return (limit + limit/32 + own) / mebibyte * mebibyte
}

func (m *MicroVM) setupFor(spec isolation.Spec, places []place, kept remote.Kept) setup {
	s := setup{Now: time.Now().UnixNano(), Seed: seed(), Confinement: guest.NewConfinement(spec, true), Places: places, Limits: spec.Limits}
	s.Limits.DiskIO = 0
	user := m.Identity().Inside
	s.Confinement.User, s.Confinement.Umask, s.Confinement.Filter.TrapRenames = &user, guest.Umask(), true
	if m.options.Root {
		s.Confinement.Capabilities, s.WritableRoot = isolation.RootCapabilities(), true
	}
	for _, folder := range kept.Folders {
		s.Kept = append(s.Kept, string(folder.Target))
	}
	return s
}

// findings tell of the machine, and of what the host's kernel says of its monitor.
func (r *running) findings() (findings []control.Finding) {
	machine := "a machine under " + r.monitor.String()
	own := map[control.Name]string{
		control.Files:      machine + ", which is shown the host's files read-only",
		control.Network:    machine + ", with no network device",
		control.Syscalls:   machine + ", with its own kernel",
		control.Privileges: machine,
	}
	for _, finding := range r.jail.Findings {
		if !slices.Contains(guestLimits, finding.Name) {
			finding.Evidence = cmp.Or(own[finding.Name], machine) + "; the monitor: " + finding.Evidence
			findings = append(findings, finding)
		}
	}
	for _, name := range append(guestLimits, control.Disk) {
		if r.limits.Of(name) == 0 || !r.Enforces(name) {
			continue
		}
		findings = append(findings, control.Finding{Name: name, Grade: control.Enforced, Evidence: map[control.Name]string{
			control.Memory: fmt.Sprintf("the machine has %d MiB; the guest tells of a cgroup within that", r.memory/mebibyte),
			control.CPUs:   fmt.Sprintf("the machine has %s; the guest tells of a cgroup within that", text.Count(r.cpus, "processor")),
			control.Pids:   "the guest tells of a cgroup; its processes are none of the host's",
			control.Disk:   fmt.Sprintf("the machine's only disk has %d MiB", r.disk.size/mebibyte),
		}[name]})
	}
	return findings
}

// Package policy turns layers of settings into what one sandbox may see, reach and use.
//
// Parse and Flag make layers; Resolve stacks them under a ceiling. Those are pure. Load
// finds and reads the files, and AddAlways writes to the user's.
package policy

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/control"
)

// Workspace is how the project appears in a sandbox.
type Workspace string

// The workspaces.
const (
	Overlay Workspace = "overlay"
	Copy    Workspace = "copy"
	Direct  Workspace = "direct"
)

// Policy is the result of all layers.
type Policy struct {
	Isolation string
	// Image names the system that the guest gets in the place of the host's, if it is set.
	Image string
	// Root makes commands root inside, with a system that they can write to.
	Root             bool
	Strict           bool
	Workspace        Workspace
	NestedNamespaces bool
	Limits           Limits
	Read             []Path
	Hide             []Path
	Persist          []Path
	Env              []Variable
	Network          Network
	Commands         Commands
	Approval         Approval
	Record           Record
	// ScanOutput withholds the downloads of `serve` and the replies of `mcp` that have a serious finding.
	ScanOutput bool

	// sources are the files that it was read from and that are obeyed as they are, which leaves out the project's.
	sources []string
	// origins holds, for each single value that is not a default, where it was set.
	origins map[Key]Origin
}

// NoteFiles adds files that the policy was read from, by their paths from the current folder.
func (p *Policy) NoteFiles(paths []string) {
	for _, path := range paths {
		if absolute, err := filepath.Abs(path); path != "" && err == nil {
			p.sources = appended(p.sources, absolute)
		}
	}
}

// Obeyed gives the files that decide what the next sandbox may do: the policy's own, and those that it names.
func (p Policy) Obeyed() []string { return slices.Concat(p.sources, Paths(p.Network.NamedFiles())) }

// Limits bound a sandbox's resources. Zero is no limit.
type Limits struct {
	Memory    int64
	MilliCPUs int64
	CPUTime   time.Duration
	Pids      int64
	Disk      int64
	// DiskIO is in bytes a second.
	DiskIO  int64
	Timeout time.Duration
}

// Path is an absolute, clean path on the host.
type Path struct {
	Path   string
	Origin Origin
}

// Variable is an environment variable for the sandbox.
type Variable struct {
	Name  string
	Value string
	// Passed means that the value is the host's.
	Passed bool
}

// Origin is where a setting was made: a line of a file, or a flag.
type Origin struct {
	Source string
	Line   int
}

// IsFlag reports whether the setting was typed for this run.
func (o Origin) IsFlag() bool { return o.Line == 0 }

func (o Origin) String() string {
	if o.IsFlag() {
		return o.Source
	}
	return fmt.Sprintf("%s:%d", o.Source, o.Line)
}

// Errorf makes an error that starts with the place of the setting.
func (o Origin) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", o, fmt.Errorf(format, args...))
}

// Defaults gives the lowest layer for a machine with this much memory and free disk.
func Defaults(memory, freeDisk int64) Policy {
	const mebibyte = 1 << 20
	return Policy{
		Isolation: Container,
		Workspace: Overlay,
		Network:   Network{Mode: ModeAllowlist},
		Limits: Limits{
			Memory:  memory / 2 / mebibyte * mebibyte,
			Pids:    4096,
			Disk:    max(min(20<<30, freeDisk/2/mebibyte*mebibyte), mebibyte),
			Timeout: 24 * time.Hour,
		},
	}
}

// Asked tells whether a layer set a single value, and where.
func (p Policy) Asked(key Key) (Origin, bool) {
	origin, ok := p.origins[key]
	return origin, ok
}

// Of gives a limit as a number: bytes, thousandths of a core, nanoseconds or a count.
func (l Limits) Of(name control.Name) int64 { return *l.field(name) }

func (l *Limits) field(name control.Name) *int64 {
	switch name {
	case control.Memory:
		return &l.Memory
	case control.CPUs:
		return &l.MilliCPUs
	case control.CPUTime:
		return (*int64)(&l.CPUTime)
	case control.Pids:
		return &l.Pids
	case control.Disk:
		return &l.Disk
	case control.DiskIO:
		return &l.DiskIO
	case control.Timeout:
		return (*int64)(&l.Timeout)
	default:
		panic("policy: bug: " + name + " is not a limit")
	}
}

// Paths gives the paths of a list without their origins.
func Paths(list []Path) []string {
	paths := make([]string, len(list))
	for i, entry := range list {
		paths[i] = entry.Path
	}
	return paths
}

func (p Policy) passes(name string) bool {
	return slices.Contains(p.Env, Variable{Name: name, Passed: true})
}

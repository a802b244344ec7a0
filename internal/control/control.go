// Package control names the boundaries of a sandbox and grades how well each one holds.
package control

// Name is a control. A limit's name is also its key in a policy.
type Name string

// The controls.
const (
	Files      Name = "files"
	Network    Name = "network"
	Syscalls   Name = "syscalls"
	Privileges Name = "privileges"
	Commands   Name = "commands"
	Memory     Name = "memory"
	CPUs       Name = "cpus"
	CPUTime    Name = "cpu_time"
	Pids       Name = "pids"
	Disk       Name = "disk"
	DiskIO     Name = "disk_io"
	Timeout    Name = "timeout"
)

// Limits lists the controls that bound a resource.
func Limits() []Name { return []Name{Memory, CPUs, CPUTime, Pids, Disk, DiskIO, Timeout} }

// Grade says how a control holds.
type Grade string

// The grades, strongest first.
const (
	// Enforced means that the guest cannot get past it.
	Enforced Grade = "enforced"
	// Watched means that the supervisor polls, and then pauses or kills.
	Watched Grade = "watched"
	// Advisory means that it stops mistakes, not an adversary.
	Advisory Grade = "advisory"
	// Absent means that nothing holds.
	Absent Grade = "absent"
)

// Grades is the grade of each control.
type Grades map[Name]Grade

// Finding is a control's grade, with what bears it out.
type Finding struct {
	Name     Name   `json:"name"`
	Grade    Grade  `json:"grade"`
	Evidence string `json:"evidence,omitempty"`
}

// Witness is a guest that can ask the kernel what confines it.
type Witness interface {
	// ReadBack gives a Finding for each control that the kernel holds. It must come before the first
	// command. An error means that the guest is not confined as it should be, and must not be used.
	ReadBack() ([]Finding, error)
}

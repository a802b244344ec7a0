package channel

import (
	"github.com/paddock-sandbox/paddock/internal/command"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// A guest tells of execs in conversations that it opens, one exec after another:
//
//	host                        guest
//	                    <----   Exec; unless that Waits, this is all
//	Ruling{Read}        ---->
//	                    <----   command.Contents, any number of times
//	Ruling{Held}        ---->
//	                    <----   Lineage, once at most
//	Ruling              ---->
//
// A conversation in which an exec was held serves no other. The guest hangs up if that process goes.

// Gate tells a guest which programs must wait for a ruling.
type Gate struct {
	// Watched are names, as command.Names gives them, or "*" for all. Any other program is only told of.
	Watched []string
	// Trace has file access and system calls told too.
	Trace bool
}

// MostRulings is how many execs a guest has under way at once. Further ones wait their turn.
const MostRulings = 128

// Task is a process in a guest.
type Task struct {
	PID, Parent int
	// Born tells it from another that had the same number.
	Born         uint64
	Program, Dir text.Raw
	Args         []text.Raw
}

// Lineage is a process and then its parents, nearest first.
type Lineage struct{ Tasks []Task }

// Exec is a process that has loaded a program, and has not run any of it.
type Exec struct {
	Task
	// Caller is the nearest ancestor that has loaded a program, if the parent is only a fork of it.
	Caller int
	Waits  bool
	// Unread says that the program or some of its arguments could not be read.
	Unread bool
	// Traced, if set, is told in the place of an exec, with only a PID.
	Traced *Traced
}

// Traced is a system call. Access and Path are set for one that names a file.
type Traced struct {
	Call, Access string
	Path         text.Raw
}

// Ruling is a question about an Exec, or if it has none the answer. The zero value denies.
type Ruling struct {
	// Read is a path for command.Exec's Read.
	Read string
	// Held says that a person may have to answer, and asks for the Lineage.
	Held  bool
	Allow bool
	// Message is for the standard error of a process that is denied.
	Message string
}

// Command gives the exec as rules see it.
func (t Task) Command(read func(string) command.Contents) command.Exec {
	return command.Exec{Program: string(t.Program), Args: text.Convert[string](t.Args), Dir: string(t.Dir), Read: read}
}

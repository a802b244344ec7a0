// Package errand does a client's file work in a sandbox. Each errand is an ordinary command there, `paddock errand
// VERB PATH`, so it has no more rights than any other, counts against the limits, and is in the record. The host
// never resolves a path of the guest's, and trusts nothing in a reply.
//
// A reply is one line of JSON. Bytes, or further replies, may follow it.
package errand

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

// Word is the first argument of every errand.
const Word = "errand"

// MostEntries bounds a listing.
const MostEntries = 100_000

// Options are an errand's third argument. Each verb uses a few.
type Options struct {
	To        string            `json:",omitempty"`
	Depth     int               `json:",omitempty"`
	Offset    int64             `json:",omitempty"`
	Metadata  map[string]string `json:",omitempty"`
	Recursive bool              `json:",omitempty"`
	Mode      uint32            `json:",omitempty"`
	// Folders are those to pack, restore or measure, and Leave are paths in them that are not the sandbox's own.
	Folders, Leave []string `json:",omitempty"`
}

// Kind is what is at a path.
type Kind string

// The kinds. A link has the kind of its target, if that exists.
const (
	File   Kind = "file"
	Folder Kind = "folder"
	Link   Kind = "link"
)

// Entry describes a path.
type Entry struct {
	Path         string
	Kind         Kind
	Size         int64
	Mode         os.FileMode
	Owner, Group string `json:",omitempty"`
	Modified     time.Time
	Target       string            `json:",omitempty"`
	Metadata     map[string]string `json:",omitempty"`
	// Names are those in a folder, for a search for changes.
	Names []string `json:",omitempty"`
}

// Event is a change in a watched folder.
type Event struct {
	// Name is the path from that folder. Type is create, write, remove, rename or chmod.
	Name, Type string
	Entry      *Entry `json:",omitempty"`
}

// Usage is what a sandbox's processes and files take.
type Usage struct {
	Memory, Cache, Disk int64
	// Cores is how many were busy during a short look.
	Cores float64
}

// Error is an errand's failure. It matches its Errno, if it has one.
type Error struct {
	Message string
	Errno   syscall.Errno `json:",omitempty"`
}

func (e *Error) Error() string { return e.Message }
func (e *Error) Unwrap() error { return e.Errno }

type reply struct {
	Error *Error `json:",omitempty"`
	Entry *Entry `json:",omitempty"`
	Event *Event `json:",omitempty"`
	Usage *Usage `json:",omitempty"`
}

func send(r reply) error { return json.NewEncoder(os.Stdout).Encode(r) }

// Main carries an errand out, in the guest, and gives the exit status.
func Main(args []string) int {
	err := carryOut(args)
	if err == nil {
		return 0
	}
	failure := &Error{Message: err.Error()}
	errors.As(err, &failure.Errno)
	// In the middle of a file's bytes, a reply would pass for some of them.
	if errors.As(err, new(*streamError)) {
		fmt.Fprintln(os.Stderr, err)
	} else {
		_ = send(reply{Error: failure})
	}
	return 1
}

type streamError struct{ error }

func carryOut(args []string) error {
	verbs := map[string]func(path string, o Options) error{
		"stat": stat, "list": list, "mkdir": makeFolder, "move": move, "remove": remove, "read": read, "write": write,
		"watch": watch, "pack": pack, "resume": resume, "restore": restore, "copy": copyIn, "changed": changed, "usage": usage,
	}
	var o Options
	if len(args) < 2 || verbs[args[0]] == nil || len(args) > 2 && json.Unmarshal([]byte(args[2]), &o) != nil {
		return errors.New("this command is for Paddock's own use")
	}
	return verbs[args[0]](args[1], o)
}

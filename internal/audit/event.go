// Package audit is the record of a sandbox, and the signed receipt that ends it. In a sandbox's folder:
//
//	record.jsonl   one Event a line, each with the hash of the line before
//	receipt.json   a DSSE envelope around a Statement, which holds the hash of the last line
//	extension      lines and a new receipt that are about to be added
//
// A Log writes the record and Seal signs it. Resume takes over after a crash, Verify checks a
// sealed record, and Extend adds to one that was checked.
package audit

import (
	"time"

	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// Kind is what an event tells of. Scripts depend on the names.
type Kind string

// The kinds.
const (
	Start Kind = "start"
	// Controls is what held, as read back before the first command.
	Controls Kind = "controls"
	Exec     Kind = "exec"
	// Lookup is a DNS query. Connect is a connection as it is judged, and Close its end, with its bytes.
	Lookup  Kind = "lookup"
	Connect Kind = "connect"
	Close   Kind = "close"
	Request Kind = "request"
	// Ask puts a step before a person, and Answer settles it.
	Ask    Kind = "ask"
	Answer Kind = "answer"
	Limit  Kind = "limit"
	Flag   Kind = "flag"
	// File and Syscall come only with tracing.
	File    Kind = "file"
	Syscall Kind = "syscall"
	// Nested is a sandbox that this one asked for.
	Nested Kind = "nested"
	// Withheld is a download or a reply that the scanner has kept from a client.
	Withheld Kind = "withheld"
	// Loss counts the events that a flood left out.
	Loss    Kind = "loss"
	Change  Kind = "change"
	End     Kind = "end"
	Apply   Kind = "apply"
	Undo    Kind = "undo"
	Discard Kind = "discard"
	// Recovery marks where the supervisor died. What follows was written by a later command.
	Recovery Kind = "recovery"
)

// Kinds lists the kinds.
func Kinds() []Kind {
	return []Kind{
		Start, Controls, Exec, Lookup, Connect, Close, Request, Ask, Answer, Limit, Flag, File, Syscall, Nested, Withheld, Loss,
		Recovery, Change, End, Apply, Undo, Discard,
	}
}

// Source says who saw an event.
type Source string

// The sources. What a guest tells is true only while its process 1 is honest.
const (
	Host  Source = "host"
	Guest Source = "guest"
)

// Verdict is what became of a step.
type Verdict string

// The verdicts. Failed is a step that was allowed, and did not succeed.
const (
	Allowed Verdict = "allow"
	Denied  Verdict = "deny"
	Failed  Verdict = "fail"
)

// Event is one line of the record. Scripts depend on the names.
type Event struct {
	// The log fills these in.
	Version int       `json:"version,omitempty"`
	Seq     int64     `json:"seq"`
	Time    time.Time `json:"time"`
	// Prev is the SHA-256 of the line before, with its newline.
	Prev string `json:"prev,omitempty"`

	Kind   Kind   `json:"kind"`
	Source Source `json:"source"`

	Verdict Verdict `json:"verdict,omitempty"`
	Rule    string  `json:"rule,omitempty"`
	Reason  string  `json:"reason,omitempty"`
	Fix     string  `json:"fix,omitempty"`
	// Scope names what a lasting yes to this step would cover, such as "command git push".
	Scope string `json:"scope,omitempty"`

	// PID and Parent are as the sandbox numbers them. If the parent is a fork that has loaded no program,
	// Caller is the nearest ancestor that has. Program is the file that the kernel loaded.
	PID     int        `json:"pid,omitempty"`
	Parent  int        `json:"parent,omitempty"`
	Caller  int        `json:"caller,omitempty"`
	Program text.Raw   `json:"program,omitempty"`
	Args    []text.Raw `json:"args,omitempty"`
	Dir     text.Raw   `json:"dir,omitempty"`
	// Call is a system call's name, or a DNS query's type.
	Call string `json:"call,omitempty"`

	Host string `json:"host,omitempty"`
	Port uint16 `json:"port,omitempty"`
	// Protocol is "tls", "http", "ssh" or "stratum", if the first bytes told.
	Protocol string `json:"protocol,omitempty"`
	Method   string `json:"method,omitempty"`
	// Path is a file's, or a request's without its query.
	Path     text.Raw `json:"path,omitempty"`
	Sent     int64    `json:"sent,omitempty"`
	Received int64    `json:"received,omitempty"`

	// Request is the id that ties a step to its Ask and its Answer.
	Request string `json:"request,omitempty"`
	// Answer is "once", "sandbox", "always" or "no". By is who gave it, and through what.
	Answer string `json:"answer,omitempty"`
	By     string `json:"by,omitempty"`
	Note   string `json:"note,omitempty"`

	// Name is a limit's, a flag's or a sandbox's, the kind that was lost, what a change did, or the cause of the end.
	Name  string `json:"name,omitempty"`
	Count int64  `json:"count,omitempty"`

	// Sandbox is the id. Image is HostRoot or an image's digest. Policy is the text whose SHA-256 is Digest.
	Sandbox   string            `json:"sandbox,omitempty"`
	Isolation string            `json:"isolation,omitempty"`
	Workspace string            `json:"workspace,omitempty"`
	Image     string            `json:"image,omitempty"`
	Policy    string            `json:"policy,omitempty"`
	Controls  []control.Finding `json:"controls,omitempty"`
	// Commit is what was checked out at the start, or where a changed ref points.
	Commit string `json:"commit,omitempty"`
	// Mode is a changed path's type and permissions in octal, as stat gives them.
	Mode string `json:"mode,omitempty"`
	// Digest and Before are the SHA-256 of new and old contents. At the end, Digest is that of the list of changes.
	Digest string `json:"digest,omitempty"`
	Before string `json:"before,omitempty"`
	Status int    `json:"status,omitempty"`
	// Paths are those that an apply, undo or discard took.
	Paths []text.Raw `json:"paths,omitempty"`

	// Clipped counts the bytes that were cut from over-long fields.
	Clipped int64 `json:"clipped,omitempty"`
}

// HostRoot is the Image of a sandbox that sees the host's own programs, which no digest covers.
const HostRoot = "host-root"

// field is a string of an event. It lets the code that writes, reads and cleans events do without reflection.
type field struct {
	key   string
	value *string
	form  form
}

type form int

const (
	// fixed is a word or a digest of our own making.
	fixed form = iota
	free
	// raw is a text.Raw.
	raw
)

func (e *Event) fields() [29]field {
	return [...]field{
		{"prev", &e.Prev, fixed}, {"kind", (*string)(&e.Kind), fixed}, {"source", (*string)(&e.Source), fixed},
		{"verdict", (*string)(&e.Verdict), fixed}, {"program", (*string)(&e.Program), raw}, {"dir", (*string)(&e.Dir), raw},
		{"rule", &e.Rule, free}, {"reason", &e.Reason, free}, {"fix", &e.Fix, free}, {"scope", &e.Scope, free},
		{"call", &e.Call, free}, {"host", &e.Host, free}, {"protocol", &e.Protocol, free}, {"method", &e.Method, free},
		{"name", &e.Name, free}, {"path", (*string)(&e.Path), raw},
		{"request", &e.Request, fixed}, {"answer", &e.Answer, fixed}, {"by", &e.By, free}, {"note", &e.Note, free},
		{"sandbox", &e.Sandbox, fixed}, {"isolation", &e.Isolation, fixed}, {"workspace", &e.Workspace, fixed}, {"image", &e.Image, fixed},
		{"commit", &e.Commit, fixed}, {"mode", &e.Mode, fixed}, {"digest", &e.Digest, fixed}, {"before", &e.Before, fixed},
		{"policy", &e.Policy, free},
	}
}

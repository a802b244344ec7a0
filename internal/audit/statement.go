package audit

import (
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/text"
)

const (
	statementType = "https://in-toto.io/Statement/v1"
	predicateType = "https://github.com/paddock-sandbox/paddock/receipt/v1"
	// changesName is the subject whose digest covers the changes.
	changesName = "changes"
	// mostListed bounds the approvals that a receipt repeats from the record.
	mostListed = 200
)

// Statement is what a receipt says, as an in-toto statement.
type Statement struct {
	Type          string    `json:"_type"`
	Subject       []Subject `json:"subject"`
	PredicateType string    `json:"predicateType"`
	Predicate     Account   `json:"predicate"`
}

// Subject is a thing that a statement is about.
type Subject struct {
	Name   string  `json:"name"`
	Digest Digests `json:"digest"`
}

// Digests is an in-toto digest set.
type Digests struct {
	SHA256 string `json:"sha256"`
}

// Account is a record in short. Scripts depend on the names.
type Account struct {
	Version   int        `json:"version"`
	Sandbox   string     `json:"sandbox"`
	Name      string     `json:"name"`
	Project   text.Raw   `json:"project"`
	Command   []text.Raw `json:"command"`
	User      string     `json:"user"`
	Started   time.Time  `json:"started"`
	Isolation string     `json:"isolation"`
	Workspace string     `json:"workspace"`
	// Image is HostRoot, or an image's digest.
	Image        string            `json:"image"`
	BaseCommit   string            `json:"base_commit"`
	Policy       string            `json:"policy"`
	PolicyDigest string            `json:"policy_sha256"`
	Controls     []control.Finding `json:"controls"`

	Ended  time.Time `json:"ended"`
	Cause  string    `json:"ended_by"`
	Status int       `json:"status"`
	// Recovery is there if the supervisor died, and a later command signed what it found.
	Recovery *Event `json:"recovery"`
	Record   Tip    `json:"record"`
	// Lost counts the events that are not in the record. Losses has their sums by class.
	Lost   int64   `json:"lost"`
	Losses []Event `json:"losses"`

	Refusals int64   `json:"refusals"`
	Limits   []Event `json:"limits"`
	Flags    []Event `json:"flags"`
	// Approved and Declined count the answers. Approvals has the first mostListed of each.
	Approved  int64   `json:"approved"`
	Declined  int64   `json:"declined"`
	Approvals []Event `json:"approvals"`

	Changes       int64  `json:"changes"`
	ChangesDigest string `json:"changes_sha256"`
	// Reviews are the applies, undos and discards, without their paths.
	Reviews []Event `json:"reviews"`
}

// note takes an event into account.
func (a *Account) note(e *Event) {
	switch e.Kind {
	case Start:
		a.Version, a.Sandbox, a.Name, a.Project, a.Command, a.User, a.Started = version, e.Sandbox, e.Name, e.Dir, e.Args, e.By, e.Time
		a.Isolation, a.Workspace, a.Image, a.BaseCommit, a.Policy, a.PolicyDigest = e.Isolation, e.Workspace, e.Image, e.Commit, e.Policy, e.Digest
	case Controls:
		a.Controls = e.Controls
	case Limit:
		a.Limits = listed(a.Limits, e, int64(len(a.Limits)))
	case Flag:
		a.Flags = listed(a.Flags, e, int64(len(a.Flags)))
	case Answer:
		count := &a.Approved
		if classOf(e).denied {
			count = &a.Declined
		}
		a.Approvals, *count = listed(a.Approvals, e, *count), *count+1
	case Loss:
		if i := slices.IndexFunc(a.Losses, func(l Event) bool { return l.Name == e.Name && l.Verdict == e.Verdict && l.Reason == e.Reason }); i >= 0 {
			a.Losses[i].Count += e.Count
		} else {
			a.Losses = listed(a.Losses, e, 0)
		}
	case Recovery:
		a.Recovery = &listed(nil, e, 0)[0]
	case End:
		a.Ended, a.Cause, a.Status = e.Time, e.Name, e.Status
	case Apply, Undo, Discard:
		a.Reviews = listed(a.Reviews, e, 0)
	case Exec, Lookup, Connect, Request, Nested:
		if e.Verdict == Denied {
			a.Refusals++
		}
	default:
	}
}

// listed adds an event, less its bulk, to a list that has some of its sort already.
func listed(list []Event, e *Event, already int64) []Event {
	if already >= mostListed {
		return list
	}
	short := *e
	short.Prev, short.Args, short.Paths = "", nil, nil
	return append(list, short)
}

// statement gives the JSON of a Statement. recordDigest is that of the whole file.
func (a *Account) statement(recordDigest string) []byte {
	w := &encoder{make([]byte, 0, 4<<10)}
	w.object("", func() {
		w.text("_type", statementType)
		appendList(w, "subject", []Subject{{RecordFile, Digests{recordDigest}}, {changesName, Digests{a.ChangesDigest}}}, func(s Subject) {
			w.object("", func() {
				w.text("name", s.Name)
				w.object("digest", func() { w.text("sha256", s.Digest.SHA256) })
			})
		})
		w.text("predicateType", predicateType)
		w.object("predicate", func() { a.encode(w) })
	})
	return w.out
}

func (a *Account) encode(w *encoder) {
	// A zero is worth stating in these.
	count := func(key string, value int64) {
		if w.number(key, value); value == 0 {
			w.next(key)
			w.out = append(w.out, '0')
		}
	}
	count("version", int64(a.Version))
	w.text("sandbox", a.Sandbox)
	w.text("name", a.Name)
	w.field("project", string(a.Project), raw)
	w.raws("command", a.Command)
	w.text("user", a.User)
	w.time("started", a.Started)
	w.text("isolation", a.Isolation)
	w.text("workspace", a.Workspace)
	w.text("image", a.Image)
	w.text("base_commit", a.BaseCommit)
	w.text("policy", a.Policy)
	w.text("policy_sha256", a.PolicyDigest)
	w.findings("controls", a.Controls)
	w.time("ended", a.Ended)
	w.text("ended_by", a.Cause)
	count("status", int64(a.Status))
	if a.Recovery != nil {
		w.event("recovery", a.Recovery)
	}
	w.object("record", func() {
		count("lines", a.Record.Lines)
		count("bytes", a.Record.Bytes)
		w.text("last_line_sha256", a.Record.Hash)
	})
	count("lost", a.Lost)
	w.events("losses", a.Losses)
	count("refusals", a.Refusals)
	w.events("limits", a.Limits)
	w.events("flags", a.Flags)
	count("approved", a.Approved)
	count("declined", a.Declined)
	w.events("approvals", a.Approvals)
	count("changes", a.Changes)
	w.text("changes_sha256", a.ChangesDigest)
	w.events("reviews", a.Reviews)
}

// Package approval is the one queue in which commands, connections and HTTP requests wait for a
// person. It lives in the supervisor, where nothing in the sandbox can reach it.
package approval

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/policy"
)

// Kind is what waits.
type Kind string

// The kinds.
const (
	Command    Kind = "command"
	Connection Kind = "connection"
	HTTP       Kind = "request"
)

// Choice is an answer. The zero value is a no.
type Choice string

// The choices. Sandbox and Always cover every later step of the same scope.
const (
	Once    Choice = "once"
	Sandbox Choice = "sandbox"
	Always  Choice = "always"
	No      Choice = "no"
)

// Request is a step that waits, as `requests --json` and an approval command get it. Scripts depend on the names.
type Request struct {
	ID      string `json:"id"`
	Sandbox string `json:"sandbox"`
	Project string `json:"project"`
	Kind    Kind   `json:"kind"`
	// Subject is the step in one line. From here to Folder, all is the guest's own text.
	Subject string `json:"subject"`
	// Command is empty for a connection whose process has gone. Parents has the nearest first.
	Command []string   `json:"command"`
	Program string     `json:"program"`
	Parents [][]string `json:"parents"`
	Folder  string     `json:"folder"`

	Rule   string `json:"rule"`
	Reason string `json:"reason"`
	Scope  string `json:"scope"`
	// Choices lacks Always where the administrator's rule asks, and in a sandbox without a project.
	Choices  []Choice  `json:"choices"`
	Asked    time.Time `json:"asked"`
	Deadline time.Time `json:"deadline"`
}

// MostNote is the length of the longest note.
const MostNote = 2000

// Answer settles a request.
type Answer struct {
	Choice Choice `json:"answer"`
	// Note is for the agent.
	Note string `json:"note,omitempty"`
	// By is who answered, and through what. Without a person's answer it is empty, and Note says why.
	By string `json:"by,omitempty"`
	// Request is the id of the request that was answered, perhaps an earlier one.
	Request string `json:"-"`
}

// Allows reports whether the answer is any kind of yes.
func (a Answer) Allows() bool { return a.Choice == Once || a.Choice == Sandbox || a.Choice == Always }

// Settle gives the verdict that takes the place of one that asked. The agent reads its reason, and is not told who answered.
func (a Answer) Settle(asked policy.Verdict) policy.Verdict {
	asked.Action = policy.Deny
	switch {
	case a.Allows():
		asked.Action = policy.Allow
	case a.By == "":
		asked.Reason = "it needs a person's approval, and " + a.Note
	case a.Note == "":
		asked.Reason, asked.Fix = "a person said no", ""
	default:
		asked.Reason, asked.Fix = "a person said no: "+a.Note, ""
	}
	return asked
}

func (r Request) check(a Answer) error {
	switch {
	case a.Choice == Always && !slices.Contains(r.Choices, Always):
		return fmt.Errorf("the rule %s cannot be answered for always, since it is the administrator's or a server's; answer once, or for this sandbox", r.Rule)
	case !slices.Contains(r.Choices, a.Choice):
		return fmt.Errorf("%.40q is no answer; use once, sandbox, always or no", a.Choice)
	case len(a.Note) > MostNote || len(a.By) > MostNote:
		return fmt.Errorf("a note or a name can have at most %d bytes", MostNote)
	}
	return nil
}

// SandboxOf gives the id of the sandbox that a request's id belongs to.
func SandboxOf(id string) string {
	sandbox, _, _ := strings.Cut(id, "-")
	return sandbox
}

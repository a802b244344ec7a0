package console

import (
	"time"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/scan"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// Viewer is all that one person may see and do.
type Viewer interface {
	Person() Person
	// Sandboxes gives them in no order.
	Sandboxes() []Sandbox
	Sandbox(id string) (Sandbox, error)
	Stop(Sandbox) error
	// Requests also names the sandboxes that could not be asked.
	Requests() (waiting []Request, silent []string)
	Answer(id string, answer approval.Answer) error
	Changes(Sandbox) (Changes, error)
	// Versions gives both sides of a change. Without a letter it is for a preview, which needs only the new one.
	Versions(box Sandbox, path, letter string) (Versions, error)
}

// Person is who looks.
type Person struct {
	Name string `json:"name"`
	// Tenant means that its sandboxes are a server's, and have no project.
	Tenant   bool `json:"tenant"`
	Approves bool `json:"approves"`
}

// The states of a sandbox.
const (
	Running = "running"
	Paused  = "paused"
	Ended   = "ended"
)

// Sandbox is a row of the list.
type Sandbox struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	State     string    `json:"state"`
	Project   string    `json:"project"`
	Command   string    `json:"command"`
	Isolation string    `json:"isolation"`
	Started   time.Time `json:"started"`
	Ended     time.Time `json:"ended,omitzero"`
	Cause     string    `json:"cause,omitempty"`
	Status    int       `json:"status"`
	// Pending describes the changes that wait, and Applied says that an apply can be undone.
	Pending string `json:"pending,omitempty"`
	Applied bool   `json:"applied,omitempty"`
	// Revision is that of its Changes.
	Revision string `json:"revision,omitempty"`
	// Metadata is a client's own, and Expires is when a server will end or pause it.
	Metadata map[string]string `json:"metadata,omitempty"`
	Expires  time.Time         `json:"expires,omitzero"`
	// Served marks one that a server runs, in the user's own console.
	Served bool `json:"-"`
	// Flags is for the console to fill in.
	Flags []string `json:"flags,omitempty"`
	// Earlier are the ids of a served sandbox's other boots.
	Earlier  []string         `json:"earlier,omitempty"`
	Evidence sandbox.Evidence `json:"-"`
}

// Request is one that waits, with the id of its Sandbox.
type Request struct {
	approval.Request
	Box string `json:"box"`
}

// Changes is what a sandbox has changed.
type Changes struct {
	// Unknown, if set, says why there is no list.
	Unknown string `json:"unknown,omitempty"`
	// Reviewable is false where nothing can be applied.
	Reviewable bool `json:"reviewable"`
	// Revision changes whenever the list does.
	Revision string `json:"revision,omitempty"`
	Files    []File `json:"files"`
	// More counts the files that are left out.
	More     int            `json:"more"`
	Findings []scan.Finding `json:"findings"`
	// Work describes commits, and WorkHeld says that some need a second yes.
	Work     []string  `json:"work"`
	WorkHeld bool      `json:"work_held"`
	Notes    []string  `json:"notes"`
	Applied  time.Time `json:"applied,omitzero"`
}

// File is one change. Its Letter is A, M or D, and a folder's Path ends in a slash.
type File struct {
	Path    text.Raw `json:"path"`
	Letter  string   `json:"letter"`
	Size    int64    `json:"size"`
	Held    string   `json:"held,omitempty"`
	Ignored bool     `json:"ignored,omitempty"`
	Link    bool     `json:"link,omitempty"`
	Remark  string   `json:"remark,omitempty"`
}

// LargestFile is the most that is read of a version.
const LargestFile = 8 << 20

// Versions are a file's contents before and after.
type Versions struct {
	Old, New []byte
	// Missing says that one is too large, or was not kept. OnlyNew says that there is nothing to compare with.
	Missing, OnlyNew bool
}

package image

import "github.com/paddock-sandbox/paddock/internal/text"

// Command is the companion's subcommand for all that adds images. Its one argument is a Request, in JSON.
const Command = "image"

// Request has one of Pull, Import and Build.
type Request struct {
	Store   Store
	Options Options
	// Name is what a pulled or imported image is to be called. Platform is as typed, and may be empty.
	Name, Platform string
	// PlainHTTP lets a registry that is not on loopback be reached without TLS.
	PlainHTTP bool

	Pull bool
	// Import is a path, or "-" for standard input.
	Import string
	Build  *Build
}

// Build is a request to build an image.
type Build struct {
	// Context is a folder, and File the Dockerfile or "-".
	Context, File string
	// Hidden are paths that no step may see.
	Hidden []text.Raw
	// Surroundings stands for all beside the Dockerfile and the image that a step's layer depends on.
	Surroundings string
	// Tags are the image's names.
	Tags []string
	// Args are NAME=VALUE, or the NAME of a variable.
	Args    []string
	NoCache bool
	// Step is the command that runs one step.
	Step []string
}

// Step is a command to run in an image, as root.
type Step struct {
	Image     string
	Args, Env []string
	Dir       string
}

// StepVariable holds a Step in JSON, where other users cannot read its arguments. StepOutput is the descriptor that takes its layer.
const (
	StepVariable = "PADDOCK_BUILD_STEP"
	StepOutput   = 3
)

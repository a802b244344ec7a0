package tenant

import "time"

// The subcommands of paddock-server. The one argument of each is a request, in JSON.
const (
	ServeCommand   = "serve"
	MCPCommand     = "mcp"
	ConsoleCommand = "console"
)

// KeyVariable sets the first key's secret.
const KeyVariable = "PADDOCK_API_KEY"

// FlagsVariable carries Flags in JSON, since other users can read a program's arguments, and a variable's value may be among them.
const FlagsVariable = "PADDOCK_HANDED_FLAGS"

// Listening says where a server listens.
type Listening struct {
	Address, Certificate, CertificateKey string
	// BehindProxy says that TLS is the business of another.
	BehindProxy bool
}

// ServeRequest is what was typed for `paddock serve`.
type ServeRequest struct {
	// Program is the paddock that hands over.
	Program string
	Listening
	Domain string
	// First is the first key's grant.
	First Grant
	// Capacity is how many sandboxes all keys can have.
	Capacity           int
	Drain, KeepRecords time.Duration
}

// MCPRequest is what was typed for `paddock mcp`.
type MCPRequest struct {
	Program, Version string
	Listening
	Folder, Project string
	Policies        []string
}

// ConsoleRequest is what was typed for `paddock console`.
type ConsoleRequest struct {
	Program string
	Listening
	Domain string
	// Open has a browser started.
	Open bool
}

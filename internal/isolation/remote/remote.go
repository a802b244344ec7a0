// Package remote joins a supervisor to a guest with which it shares only a byte stream.
//
// The host opens the first conversation, and gives its orders there one at a time:
//
//	host                          guest
//	the isolation's setup  ---->
//	                       <----  Ready
//	order                  ---->  for a fill, followed by its pieces
//	                       <----  reply; for an export, one for each piece of its archive
//
// The guest outlives its commands, since it must hand back what they wrote.
package remote

import (
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/limits"
)

// Ready is a guest's answer to its setup. It has only the guest's word for it.
type Ready struct {
	// Failure, if set, is why it cannot run commands.
	Failure string
	// Undiverted, if set, is why connections cannot reach the gateway.
	Undiverted string
	// Enforced are the limits that the guest's kernel holds.
	Enforced []control.Name
	// Status quotes what that kernel says of the first command's process.
	Status string
}

type order struct {
	Verb verb
	// Folder is the index of the folder to export.
	Folder int
}

type verb int

const (
	measure verb = iota + 1
	pause
	resume
	// end kills every command, and finishes the channel.
	end
	export
	// fill brings the files of a guest that cannot be shown the host's.
	fill
	gauge
)

type reply struct {
	Usage limits.Usage
	// Piece is a part of an archive. The reply without one is the last. A fill's pieces travel in the same way.
	Piece string
	Error string
}

const pieceSize = 128 << 10

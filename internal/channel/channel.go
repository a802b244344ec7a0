// Package channel is the one link between a supervisor and its guest.
//
// A Channel carries any number of conversations. In each, the two sides exchange
// messages, and a message may bring byte streams with it. Everything that the guest sends
// is untrusted, so messages and their attachments have limits.
package channel

import (
	"errors"
	"io"
)

// The limits of one message.
const (
	MaxMessage     = 4 << 20
	MaxAttachments = 200
)

// Channel starts and accepts conversations.
type Channel interface {
	Open() (Conversation, error)
	Accept() (Conversation, error)
	io.Closer
}

// Conversation is a two-way exchange of messages. One goroutine may receive while others send.
type Conversation interface {
	// Send hands the streams over with the message: the sender must not use them again.
	Send(message any, streams ...io.ReadWriteCloser) error
	Receive(message any) ([]io.ReadWriteCloser, error)
	io.Closer
}

// Purpose is the first message of a conversation that a guest opens.
type Purpose int

// The purposes.
const (
	ForOutbound Purpose = iota + 1
	ForExecs
	ForInside
)

// OpenFor opens a conversation with the host.
func OpenFor(link Channel, purpose Purpose) (Conversation, error) {
	conversation, err := link.Open()
	if err != nil {
		return nil, err
	}
	if err := conversation.Send(purpose); err != nil {
		return nil, errors.Join(err, conversation.Close())
	}
	return conversation, nil
}

// Take receives a message that has no use for streams.
func Take(conversation Conversation, message any) error {
	streams, err := conversation.Receive(message)
	CloseAll(streams)
	return err
}

// CloseAll closes streams that will not be used.
func CloseAll[Stream io.Closer](streams []Stream) {
	for _, stream := range streams {
		_ = stream.Close()
	}
}

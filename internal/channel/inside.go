package channel

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"
)

// InsideSocket is where a guest takes the requests of the paddock that its commands run. That may be of
// another release, so it speaks JSON, which the guest passes on unread in a conversation ForInside.
const InsideSocket = "@paddock"

// MostInside is how many of those a guest serves at once.
const MostInside = 32

// Relay passes messages and their streams between a client that speaks JSON and the host, until either hangs up.
func Relay(client, host Conversation) {
	pass := func(to, from Conversation, passes func([]io.ReadWriteCloser) bool) {
		defer to.Close()
		for {
			var message json.RawMessage
			streams, err := from.Receive(&message)
			if !passes(streams) {
				// Closing may wait too.
				go CloseAll(streams)
				return
			}
			if err != nil || to.Send(message, streams...) != nil {
				return
			}
		}
	}
	go pass(client, InJSON(host), func([]io.ReadWriteCloser) bool { return true })
	pass(InJSON(host), client, isAtMostAFile)
}

// isAtMostAFile admits a nested run's claim. The last close of a socket can be made to wait for ever, which the host must not.
func isAtMostAFile(streams []io.ReadWriteCloser) bool {
	if len(streams) != 1 {
		return len(streams) == 0
	}
	file, isFile := streams[0].(*os.File)
	if !isFile {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}

// InJSON gives a conversation whose messages travel as JSON inside those of another.
func InJSON(outer Conversation) Conversation { return inJSON{outer} }

type inJSON struct{ Conversation }

func (c inJSON) Send(message any, streams ...io.ReadWriteCloser) error {
	body, err := json.Marshal(message)
	if err != nil {
		CloseAll(streams)
		return err
	}
	return c.Conversation.Send(string(body), streams...)
}

func (c inJSON) Receive(message any) ([]io.ReadWriteCloser, error) {
	var body string
	streams, err := c.Conversation.Receive(&body)
	// An element of three bytes may take fifty when it is decoded.
	const mostElements = 1 << 17
	if strings.Count(body, ",") > mostElements {
		err = errors.New("a message has too many parts")
	}
	if err == nil {
		err = json.Unmarshal([]byte(body), message)
	}
	if err != nil {
		CloseAll(streams)
		return nil, err
	}
	return streams, nil
}

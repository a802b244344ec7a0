package sandbox

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/note"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// NoteFile tells an agent what its sandbox allows.
const NoteFile = isolation.OwnFolder + "/NOTE.md"

// IsInside reports whether this process runs in a sandbox.
func IsInside() bool {
	// An isolation that mounts nothing has the note elsewhere.
	return files.Exists(NoteFile) || os.Getenv("PADDOCK_SANDBOX") != "" && files.Exists(os.Getenv("PADDOCK_NOTE"))
}

// addHelp puts the note into a sandbox, and Paddock on its PATH.
func (s *Sandbox) addHelp(view *hostview.View) {
	p := s.options.Policy
	project := s.Project
	if s.options.Bare != nil {
		project = ""
	}
	view.Files[NoteFile] = note.Write(p, project)
	added := []string{"PADDOCK_NOTE=" + NoteFile}
	if !slices.ContainsFunc(p.Env, func(v policy.Variable) bool { return v.Name == "PATH" }) {
		for _, entry := range view.Env {
			if strings.HasPrefix(entry, "PATH=") {
				added = append(added, entry+":"+isolation.OwnFolder)
			}
		}
	}
	view.Env = hostview.SetEnv(view.Env, added...)
}

// insideRequest is all that a command can ask of its supervisor. None of it can be trusted.
type insideRequest struct {
	Why bool `json:",omitempty"`
	// MayNest gets a nestAnswer, with an Error if no request for Nest can succeed.
	MayNest bool         `json:",omitempty"`
	Nest    *nestRequest `json:",omitempty"`
}

func (s *Sandbox) serveInside(client channel.Conversation) {
	var request insideRequest
	switch err := channel.Take(client, &request); {
	case err != nil:
	case request.Nest != nil:
		s.serveNested(client, *request.Nest)
	case request.MayNest && !s.nests():
		_ = client.Send(nestAnswer{Error: s.errCannotNest().Error()})
	case request.MayNest:
		_ = client.Send(nestAnswer{})
	case request.Why:
		_ = client.Send(s.whyForAgent())
	}
}

// DialInside reaches the supervisor of the sandbox that this process runs in.
func DialInside() (channel.Conversation, error) {
	const patience = 10 * time.Second
	address, began := &net.UnixAddr{Net: "unix", Name: channel.InsideSocket}, time.Now()
	conn, err := net.DialUnix("unix", nil, address)
	// Go's connect does not wait for room among the clients that are not served yet.
	for errors.Is(err, syscall.EAGAIN) && time.Since(began) < patience {
		time.Sleep(5 * time.Millisecond)
		conn, err = net.DialUnix("unix", nil, address)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot reach the sandbox's supervisor, as from a network namespace of a program's own: %w", errors.Unwrap(err))
	}
	return channel.FromConn(conn), nil
}

// WhyInside asks the supervisor of the sandbox that this process runs in.
func WhyInside() (Why, error) { return askSupervisor[Why](insideRequest{Why: true}) }

func askSupervisor[T any](request insideRequest) (answer T, err error) {
	supervisor, err := DialInside()
	if err != nil {
		return answer, err
	}
	defer supervisor.Close()
	if err = supervisor.Send(request); err == nil {
		err = channel.Take(supervisor, &answer)
	}
	return answer, err
}

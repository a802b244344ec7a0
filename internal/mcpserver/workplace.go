package mcpserver

import (
	"errors"
	"fmt"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/changes"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/frontend"
	"github.com/paddock-sandbox/paddock/internal/interpreter"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// workplace starts a sandbox at the first call, and another if that one has ended.
type workplace struct {
	manager *sandbox.Manager
	options sandbox.Options

	// mutex guards the fields below.
	mutex   sync.Mutex
	current *session
	closed  bool
}

type session struct {
	*sandbox.Sandbox
	interpreter *interpreter.Interpreter
	// kept is closed when its changes are, and cause is set.
	kept  chan struct{}
	cause state.Cause
}

func (w *workplace) session() (*session, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.closed {
		return nil, errors.New("paddock mcp is ending")
	}
	if s := w.current; s != nil && s.IsGone() {
		w.current = nil
		return nil, s.obituary()
	} else if s != nil {
		return s, nil
	}
	box, err := w.manager.Create(w.options)
	if err != nil {
		return nil, err
	}
	for _, warning := range box.Warnings {
		frontend.Say("%s", warning)
	}
	box.OnRequest(func(r approval.Request) {
		frontend.Say("%s waits for your answer: `paddock approve %s` or `paddock deny %[2]s`", text.Line(r.Subject), r.ID)
	})
	w.current = &session{Sandbox: box, interpreter: interpreter.New(box, box.Project, nil), kept: make(chan struct{})}
	go w.keep(w.current)
	return w.current, nil
}

func (w *workplace) keep(s *session) {
	defer close(s.kept)
	<-s.Gone()
	outcome, err := s.Close(channel.Exited{}, errors.New("its first process died"))
	for _, strike := range outcome.Strikes {
		frontend.Say("%s", strike)
	}
	if s.cause = outcome.Cause; err != nil {
		frontend.Say("%v", err)
	} else if changes.IsKept(w.manager.Store.Sandbox(s.ID)) {
		frontend.Say("the changes wait for your review: `paddock diff %s`, then `paddock apply %[1]s` or `paddock discard %[1]s`", s.Name)
	}
}

func (s *session) obituary() error {
	<-s.kept
	return fmt.Errorf("the sandbox %s has ended (%s). Its changes are kept for a person's review; the next call starts a new one, from the project as it is", s.Name, s.cause)
}

// buried gives why a session has ended, and sees that the next call is not told again.
func (w *workplace) buried(s *session) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.current == s && !w.closed {
		w.current = nil
	}
	return s.obituary()
}

func (w *workplace) close() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.closed = true; w.current != nil {
		w.current.Abort(state.Stopped)
		<-w.current.kept
	}
}

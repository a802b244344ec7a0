package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/gateway"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/text"
)

func (s *Sandbox) openQueue() {
	settings := s.options.Policy.Approval
	s.queue = approval.New(approval.Config{
		ID: s.ID, Name: s.Name, Project: s.Project, Policy: settings,
		Remember: func(scope string) error {
			return policy.AddAlways(s.manager.PolicySources(s.Project).UserFile, s.Project, scope)
		},
		Asked: func(r approval.Request) {
			s.log.Add(audit.Event{
				Kind: audit.Ask, Request: r.ID, Name: r.Subject, Rule: r.Rule, Reason: r.Reason, Scope: r.Scope,
				Program: text.Raw(r.Program), Args: text.Convert[text.Raw](r.Command), Dir: text.Raw(r.Folder),
			})
		},
		Answered: func(r approval.Request, a approval.Answer) {
			s.log.Add(audit.Event{Kind: audit.Answer, Request: r.ID, Scope: r.Scope, Answer: string(a.Choice), By: a.By, Note: a.Note})
		},
	})
	if s.options.Bare != nil {
		s.queue.Remember = nil
	}
	if settings.Command != "" {
		s.queue.AskAlso(approval.Hook(settings.Command, policy.Places{Home: s.manager.Host.Home, Base: s.Project}))
	}
}

// AskAlso adds a way to reach a person, such as the terminal.
func (s *Sandbox) AskAlso(asker approval.Asker) { s.queue.AskAlso(asker) }

// Answer settles one of this sandbox's requests. After an error it still waits.
func (s *Sandbox) Answer(id string, answer approval.Answer) error { return s.queue.Answer(id, answer) }

// Waiting lists this sandbox's requests.
func (s *Sandbox) Waiting() []approval.Request { return s.queue.Waiting() }

// OnRequest has tell called for each request that waits. That is no way to reach a person.
func (s *Sandbox) OnRequest(tell func(approval.Request)) { s.queue.Watch(tell) }

func (s *Sandbox) redactArgs(args []text.Raw) []string {
	return text.Convert[string](s.redactor.Args(args))
}

// describe gives a request's part from the guest. A command is its own subject.
func (s *Sandbox) describe(kind approval.Kind, subject string, lineage channel.Lineage) approval.Request {
	const mostParents, longestSubject = 64, 300
	r := approval.Request{Kind: kind, Command: []string{}, Parents: [][]string{}}
	for i, task := range lineage.Tasks[:min(len(lineage.Tasks), mostParents)] {
		if i == 0 {
			r.Command, r.Program, r.Folder = s.redactArgs(task.Args), string(task.Program), string(task.Dir)
		} else {
			r.Parents = append(r.Parents, s.redactArgs(task.Args))
		}
	}
	r.Subject = text.Clip(cmp.Or(s.redactor.Text(subject), text.Words(r.Command)), longestSubject)
	return r
}

// askForNetwork is the gateway's way to a person.
func (s *Sandbox) askForNetwork(ctx context.Context, q gateway.Question) approval.Answer {
	if answer, known := s.queue.Known(q.Verdict); known {
		return answer
	}
	kind, subject := approval.Connection, q.Target.String()
	if q.Request != "" {
		kind, subject = approval.HTTP, q.Request+" on "+subject
	}
	client := func() channel.Lineage { return channel.Client(s.guest.Channel(), q.Client) }
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// A client that has closed only its sending half still wants the answer.
	go func() {
		defer cancel()
		for !q.HungUp() || len(client().Tasks) > 0 {
			select {
			case <-ctx.Done():
				return
			case <-time.After(500 * time.Millisecond):
			}
		}
	}()
	return s.queue.Ask(ctx, q.Verdict, s.describe(kind, subject, client()))
}

// queueRequest is what `requests`, `approve` and `deny` add to the messages of the control socket.
type queueRequest struct {
	List   bool             `json:",omitempty"`
	ID     string           `json:",omitempty"`
	Answer *approval.Answer `json:",omitempty"`
}

// queueReply comes once for each request that is listed, and then once without one.
type queueReply struct {
	Request *approval.Request `json:",omitempty"`
	Error   string            `json:",omitempty"`
}

func (s *Sandbox) serveQueue(client channel.Conversation, request queueRequest) {
	var last queueReply
	if request.Answer != nil {
		if err := s.queue.Answer(request.ID, *request.Answer); err != nil {
			last.Error = err.Error()
		}
	} else {
		for _, waiting := range s.queue.Waiting() {
			if client.Send(queueReply{Request: &waiting}) != nil {
				// Its arguments do not fit into a message.
				waiting.Command, waiting.Parents = []string{waiting.Subject}, [][]string{}
				_ = client.Send(queueReply{Request: &waiting})
			}
		}
	}
	_ = client.Send(last)
}

func (m *Manager) callQueue(record state.Record, request queueRequest) (requests []approval.Request, err error) {
	const patience = 5 * time.Second
	conn, err := m.dial(record)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience))
	supervisor := channel.FromConn(conn)
	for err = supervisor.Send(controlRequest{Queue: &request}); err == nil; {
		var reply queueReply
		switch err = channel.Take(supervisor, &reply); {
		case err != nil:
		case reply.Error != "":
			return nil, errors.New(reply.Error)
		case reply.Request == nil:
			return requests, nil
		default:
			requests = append(requests, *reply.Request)
		}
	}
	return nil, fmt.Errorf("the sandbox %s does not answer; it may be suspended: %w", record.Name, err)
}

// Requests lists what waits in a sandbox that another process supervises.
func (m *Manager) Requests(record state.Record) ([]approval.Request, error) {
	requests, err := m.callQueue(record, queueRequest{List: true})
	// It has just ended, or is of a release that asks nobody.
	if errors.Is(err, errNotRunning) || errors.Is(err, io.EOF) || errors.Is(err, unix.ECONNRESET) {
		return nil, nil
	}
	return requests, err
}

// Answer settles a request in a sandbox that another process supervises.
func (m *Manager) Answer(id string, answer approval.Answer) error {
	record, err := m.Store.Find(approval.SandboxOf(id))
	if errors.Is(err, state.ErrNotFound) {
		return fmt.Errorf("there is no request %.80q; `paddock requests` lists those that wait", id)
	}
	if err == nil {
		_, err = m.callQueue(record, queueRequest{ID: id, Answer: &answer})
	}
	return err
}

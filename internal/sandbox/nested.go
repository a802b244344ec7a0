package sandbox

import (
	"cmp"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/limits"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// A nested sandbox is a sibling on the host, with its parent's supervisor. One conversation runs it:
//
//	`paddock run`, inside                 supervisor
//	copies the project into /tmp
//	nestRequest, then its claim   ---->   takes the copy, and creates the sandbox
//	                              <----   nestAnswer
//	one command, as in package channel    before Exited, closes the sandbox and gives the copy back
//	                              <----   NestedOutcome
//	keeps what changed in the copy

// nestRequest is untrusted.
type nestRequest struct {
	Wish policy.Wish
	Args []text.Raw
	// Trees are the copies of the project and, if it lies outside, of its git folder.
	Trees []lentTree
}

// nestAnswer has either an Error or a Name.
type nestAnswer struct {
	Name, Error string
	Cuts        []string
}

// NestedOutcome is how a nested sandbox ended, as its parent is told.
type NestedOutcome struct {
	End     state.End
	Strikes []limits.Strike
	Flags   []audit.Event
}

func (s *Sandbox) serveNested(client channel.Conversation, request nestRequest) {
	// While we hold the claim, nothing inside takes the run for crashed and misses the copy.
	claim, err := client.Receive(new(struct{}))
	if err != nil {
		return
	}
	channel.CloseAll(claim[min(len(claim), 1):])
	tellEnd, err := s.runNested(client, request)
	channel.CloseAll(claim)
	if err != nil {
		const longest = 2000
		reason := text.Clip(err.Error(), longest)
		s.log.Add(audit.Event{Kind: audit.Nested, Verdict: audit.Denied, Name: "a nested sandbox", Reason: reason})
		_ = client.Send(nestAnswer{Error: reason})
		return
	}
	tellEnd()
}

// runNested gives an error if nothing ran, and else the function that tells the client of the end.
func (s *Sandbox) runNested(client channel.Conversation, request nestRequest) (func(), error) {
	name, leave, err := s.admitNested()
	if err != nil {
		return nil, err
	}
	defer leave()
	options, cuts, err := s.nestedOptions(name, request)
	if err != nil {
		return nil, err
	}
	giveBack, err := s.borrow(options.nest, request.Trees)
	defer giveBack()
	if err != nil {
		return nil, err
	}
	defer files.RemoveAll(options.nest.scratch) //nolint:errcheck // What is left goes with the parent's scratch folder.
	child, err := s.manager.Create(options)
	if err != nil {
		return nil, err
	}
	s.adopt(child)
	event := audit.Event{Kind: audit.Nested, Verdict: audit.Allowed, Name: child.Name, Sandbox: child.ID, Args: child.Command, Dir: text.Raw(child.Project)}
	s.log.Add(event)
	_ = client.Send(nestAnswer{Name: child.Name, Cuts: cuts})
	exited, started, failure := child.runFor(client)
	outcome := s.closeNested(child, exited, failure)
	return func() {
		if failure != nil {
			exited.Signal = unix.SIGKILL
		}
		if exited.Status = outcome.Status; started {
			_ = client.Send(exited)
		} else {
			refused := &channel.Failure{Status: outcome.Status, Reason: text.Raw(failure.Error())}
			_ = client.Send(channel.Started{Failure: refused})
		}
		_ = client.Send(NestedOutcome{outcome.End, outcome.Strikes, outcome.Flags})
	}, nil
}

// runFor runs a nested sandbox's one command, which ends with the client.
func (s *Sandbox) runFor(client channel.Conversation) (exited channel.Exited, started bool, failure error) {
	var request channel.Request
	if err := channel.Take(client, &request); err != nil || request.Command == nil {
		return exited, false, cmp.Or(err, errors.New("no command came"))
	}
	// What runs must be what is recorded.
	request.Command.Args = s.Command
	process, err := s.Start(*request.Command)
	if err != nil {
		return exited, false, err
	}
	_ = client.Send(channel.Started{}, process.Streams...)
	go channel.Steer(client, func(control channel.Control) {
		switch {
		case control.Kill:
			s.endNow()
		case control.Signal == unix.SIGTERM || control.Signal == unix.SIGHUP:
			s.Stop(state.Signalled, control.Signal)
		default:
			process.Control(control)
		}
	})
	exited, failure = s.Wait(process)
	return exited, true, failure
}

func (s *Sandbox) endNow() {
	s.Stop(state.Stopped, unix.SIGKILL)
	s.guest.Kill()
}

func (s *Sandbox) closeNested(child *Sandbox, exited channel.Exited, failure error) Outcome {
	// A last look, so that a short run's processor time counts too.
	for outer := s; outer != nil; outer = outer.parent() {
		outer.guest.Meter().Read()
	}
	outcome, err := child.Close(exited, failure)
	if err != nil {
		s.manager.say(fmt.Sprintf("the nested sandbox %s: %v", child.Name, err))
	}
	s.disown(child)
	kept, _ := files.Usage(s.manager.Store.Sandbox(child.ID))
	for outer := s; outer != nil; outer = outer.parent() {
		outer.disk.Charge(kept)
		for _, flag := range outcome.Flags {
			outer.stopOnFlag(flag)
		}
	}
	return outcome
}

package sandbox

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/command"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// gate is what the supervisor remembers of its rulings on execs.
type gate struct {
	// explained is guarded by the sandbox's explaining.
	explained explanation
	// large is held while an exec with very many arguments is judged, which takes memory outside the limits.
	large sync.Mutex

	// mutex guards the fields below.
	mutex sync.Mutex
	// grants are the latest answers of "once". Each covers the same step in the processes below, since `npx prisma` runs prisma.
	grants []grant
	denied Denied
}

type grant struct {
	pid    int
	born   uint64
	step   stepKey
	answer approval.Answer
}

// stepKey tells steps apart. The scope would not: a hook of `git push` may push somewhere else.
type stepKey [sha256.Size]byte

func keyOf(exec channel.Exec, verdict policy.Verdict) stepKey {
	gist := command.Understand(exec.Command(nil)).Gist()
	return sha256.Sum256([]byte(verdict.Scope + "\x00" + strings.Join(gist, "\x00")))
}

// Denied counts the commands that the gate did not let run, and has the first of them.
type Denied struct {
	Count int
	First string
}

// Denied tells what the gate has denied so far.
func (s *Sandbox) Denied() Denied {
	s.gate.mutex.Lock()
	defer s.gate.mutex.Unlock()
	return s.gate.denied
}

func (s *Sandbox) gateSettings() channel.Gate {
	return channel.Gate{Watched: s.options.Policy.Watched(), Trace: s.options.Policy.Record.Trace}
}

// noGate is why the gate can be absent, with the fix.
const noGate = "the gate needs ptrace, which this machine forbids; set kernel.yama.ptrace_scope to 2 or less, and reboot"

// checkGate refuses rules that the user asked for and that cannot hold.
func (s *Sandbox) checkGate() error {
	p := s.options.Policy
	switch asked := slices.Concat(p.Commands.Ask, p.Commands.Deny); {
	case s.Grades[control.Commands] != control.Absent:
	case len(asked) > 0:
		return asked[0].Origin.Errorf("%s", noGate)
	case p.Network.HasWayOut() || p.Record.Trace:
		s.Warnings = append(s.Warnings, "commands are neither judged nor recorded: "+noGate)
	}
	return nil
}

// serveExecs records each exec of a conversation, and rules on those that wait.
func (s *Sandbox) serveExecs(conversation channel.Conversation) {
	for held := false; !held; {
		var exec channel.Exec
		if channel.Take(conversation, &exec) != nil {
			return
		}
		if exec.Traced != nil {
			s.log.Add(tracedEvent(exec.PID, *exec.Traced))
			continue
		}
		event := audit.Event{
			Kind: audit.Exec, Source: audit.Guest, Verdict: audit.Allowed,
			PID: exec.PID, Parent: exec.Parent, Caller: exec.Caller, Program: exec.Program, Args: exec.Args, Dir: exec.Dir,
		}
		if !exec.Waits {
			s.log.Add(event)
			continue
		}
		verdict := s.judge(conversation, exec)
		if verdict.Action == policy.Ask {
			answer, known := s.queue.Known(verdict)
			if held = !known; held {
				answer = s.hold(conversation, exec, verdict)
			}
			event.Request, event.Answer, event.By = answer.Request, string(answer.Choice), answer.By
			verdict = answer.Settle(verdict)
		}
		ruling := channel.Ruling{Allow: verdict.Allowed()}
		if event.Rule, event.Scope = verdict.Rule, verdict.Scope; !ruling.Allow {
			event.Verdict, event.Reason, event.Fix = audit.Denied, verdict.Reason, verdict.Fix
			ruling.Message = s.deny(exec, verdict)
		}
		// First, so that nothing runs that is not in the record.
		s.log.Add(event)
		_ = conversation.Send(ruling)
	}
}

func tracedEvent(pid int, traced channel.Traced) audit.Event {
	event := audit.Event{Kind: audit.File, Source: audit.Guest, PID: pid, Call: traced.Call, Name: traced.Access, Path: traced.Path}
	if traced.Access == "" {
		event.Kind = audit.Syscall
	}
	return event
}

func (s *Sandbox) judge(conversation channel.Conversation, exec channel.Exec) policy.Verdict {
	const manyArguments = 10_000
	if len(exec.Args) > manyArguments {
		s.gate.large.Lock()
		defer s.gate.large.Unlock()
	}
	verdict := s.options.Policy.Command(exec.Command(func(path string) (contents command.Contents) {
		if path != "" && (conversation.Send(channel.Ruling{Read: path}) != nil || channel.Take(conversation, &contents) != nil) {
			return command.Contents{Cut: true}
		}
		return contents
	}))
	if exec.Unread && verdict.Action != policy.Deny && s.options.Policy.HasCommandRules() && s.Grades[control.Commands] != control.Absent {
		return policy.Verdict{
			Rule: "commands", Reason: "the gate cannot read all of its arguments, and so cannot apply the rules",
			Fix: "pass less than 3 MiB of arguments, from a program that can be read; `paddock doctor` checks the gate",
		}
	}
	return verdict
}

// hold gets a person's answer. The conversation serves nothing else afterwards.
func (s *Sandbox) hold(conversation channel.Conversation, exec channel.Exec, verdict policy.Verdict) approval.Answer {
	var lineage channel.Lineage
	if conversation.Send(channel.Ruling{Held: true}) != nil || channel.Take(conversation, &lineage) != nil || len(lineage.Tasks) == 0 {
		return approval.Answer{Choice: approval.No, Note: "it ended before anybody was asked"}
	}
	// What is shown must be what was judged.
	lineage.Tasks[0] = exec.Task
	step := keyOf(exec, verdict)
	if answer, ok := s.gate.covers(lineage, step); ok {
		return answer
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		defer cancel()
		_ = channel.Take(conversation, new(struct{}))
	}()
	answer := s.queue.Ask(ctx, verdict, s.describe(approval.Command, "", lineage))
	if answer.Choice == approval.Once {
		s.gate.remember(grant{exec.PID, exec.Born, step, answer})
	}
	return answer
}

func (g *gate) remember(latest grant) {
	const most = 256
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.grants = append(g.grants[max(0, len(g.grants)-most):], latest)
}

func (g *gate) covers(lineage channel.Lineage, step stepKey) (approval.Answer, bool) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	for _, granted := range g.grants {
		if granted.step == step && slices.ContainsFunc(lineage.Tasks, func(t channel.Task) bool { return t.PID == granted.pid && t.Born == granted.born }) {
			return granted.answer, true
		}
	}
	return approval.Answer{}, false
}

// deny counts a denial, and gives the words for the process's standard error.
func (s *Sandbox) deny(exec channel.Exec, verdict policy.Verdict) string {
	const longest = 200
	line := text.Clip(text.Words(s.redactArgs(exec.Args)), longest)
	s.gate.mutex.Lock()
	if s.gate.denied.Count++; s.gate.denied.Count == 1 {
		s.gate.denied.First = line
	}
	s.gate.mutex.Unlock()
	message := fmt.Sprintf("paddock: denied `%s`: %s\nRule: %s\n", line, verdict.Reason, verdict.Rule)
	if verdict.Fix != "" {
		message += "The person who runs the sandbox can allow it: " + verdict.Fix + "\n"
	}
	return text.Block(message)
}

package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/stdio"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// offerTerminal has a sandbox's requests put to the terminal, or without one, announced.
func (s invocation) offerTerminal(box *sandbox.Sandbox, relay *stdio.Relay) {
	if !relay.CanAsk() {
		box.OnRequest(func(r approval.Request) {
			say("waiting for an answer: %s; `paddock approve %s` or `paddock deny %[2]s`", text.Line(r.Subject), r.ID)
		})
		return
	}
	box.AskAlso(func(ctx context.Context, r approval.Request) (approval.Answer, error) {
		mark, err := approval.Mark(s.Store.Folder)
		if err != nil {
			return approval.Answer{}, err
		}
		question := stdio.Question{
			Title: titleOf(r) + " (" + r.ID + ")", Fields: fieldsOf(r), Choices: choicesOf(r), Deadline: r.Deadline, Mark: mark,
		}
		for {
			reply, err := relay.Ask(ctx, question)
			answer := answerOf(r, reply)
			if err != nil || answer.Choice != approval.Always {
				return answer, err
			}
			// Only this answer can fail. The person is still there, and can give another.
			if err = box.Answer(r.ID, answer); err == nil {
				return approval.Answer{}, nil
			}
			question.Fields = append([]stdio.Field{{Label: "Failed", Value: err.Error()}}, fieldsOf(r)...)
		}
	})
}

func answerOf(r approval.Request, reply stdio.Reply) approval.Answer {
	answer := approval.Answer{Note: text.Clip(reply.Note, approval.MostNote-len("...")), By: sandbox.WhoAmI() + ", at the terminal"}
	if i := slices.IndexFunc(r.Choices, func(c approval.Choice) bool { return c[0] == reply.Key }); i >= 0 {
		answer.Choice = r.Choices[i]
	}
	return answer
}

func titleOf(r approval.Request) string {
	verbs := map[approval.Kind]string{approval.Command: "run a command", approval.Connection: "connect", approval.HTTP: "send a request"}
	return "The sandbox " + r.Sandbox + " wants to " + verbs[r.Kind]
}

func fieldsOf(r approval.Request) (fields []stdio.Field) {
	add := func(label, value string) {
		if value != "" {
			fields = append(fields, stdio.Field{Label: label, Value: value})
		}
	}
	switch r.Kind {
	case approval.Connection:
		add("To", r.Subject)
	case approval.HTTP:
		add("Request", r.Subject)
	default:
	}
	add("Command", text.Words(r.Command))
	add("Program", r.Program)
	add("Folder", r.Folder)
	const mostParents, longest = 6, 160
	for i, parent := range r.Parents {
		// The topmost is the agent, and so is always shown.
		if i < mostParents-1 || i == len(r.Parents)-1 {
			add("Run by", text.Clip(text.Words(parent), longest))
		} else if i == mostParents-1 {
			add("Run by", "("+text.Count(len(r.Parents)-mostParents, "further parent")+")")
		}
	}
	add("Why ask", r.Reason)
	add("Rule", r.Rule)
	return fields
}

func choicesOf(r approval.Request) (choices []stdio.Choice) {
	_, scope, _ := strings.Cut(r.Scope, " ")
	labels := map[approval.Choice]string{
		approval.Once: "yes, once", approval.Sandbox: "yes to " + scope + ", in this sandbox",
		approval.Always: "yes to that always, in this project", approval.No: "no, with a note for the agent",
	}
	for _, choice := range r.Choices {
		choices = append(choices, stdio.Choice{Key: choice[0], Label: labels[choice], TakesNote: choice == approval.No})
	}
	return choices
}

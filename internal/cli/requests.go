package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/text"
)

func newRequests() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:               "requests [SANDBOX]",
		Short:             "List what waits for your answer, in all your sandboxes",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeSandbox(true),
		RunE: invoked(func(s invocation, _ *cobra.Command, args []string) error {
			requests, err := s.waiting(first(args))
			if !asJSON && (err == nil || len(requests) > 0) {
				return errors.Join(err, s.listRequests(requests))
			}
			for _, request := range requests {
				err = errors.Join(err, writeJSON(os.Stdout, request))
			}
			return err
		}),
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a line")
	return command
}

// waiting gives the requests of one sandbox or of all, oldest first.
func (s invocation) waiting(name string) (requests []approval.Request, err error) {
	// A sandbox that runs has a claim, and there are few of those.
	names := s.Store.Claimed()
	if name != "" {
		names = []string{name}
	}
	for _, each := range names {
		record, findErr := s.Store.Find(each)
		if name == "" && errors.Is(findErr, state.ErrNotFound) {
			continue
		} else if findErr != nil {
			return requests, findErr
		}
		more, listErr := s.Requests(record)
		if listErr != nil {
			say("%v", listErr)
		}
		requests = append(requests, more...)
	}
	slices.SortFunc(requests, func(a, b approval.Request) int { return a.Asked.Compare(b.Asked) })
	return requests, nil
}

func (s invocation) listRequests(requests []approval.Request) error {
	for _, r := range requests {
		fmt.Printf("%s  %s, for another %v\n", r.ID, text.Line(titleOf(r)), time.Until(r.Deadline).Round(time.Second))
		for _, field := range fieldsOf(r) {
			fmt.Printf("  %-9s %s\n", field.Label, text.Line(field.Value))
		}
		fmt.Printf("  %-9s %s\n\n", "Scope", text.Line(r.Scope))
	}
	if len(requests) == 0 {
		say("nothing waits")
	} else {
		say("answer with `paddock approve %s`, or `paddock deny %[1]s --note TEXT`", requests[0].ID)
	}
	mark, err := approval.Mark(s.Store.Folder)
	if err == nil {
		say("a true prompt shows your mark, %s, which no sandbox knows and so none can fake", mark)
	}
	return err
}

func newApprove() *cobra.Command {
	var forSandbox, always bool
	command := newAnswer("approve", "Let a request that waits go ahead, once", func(answer *approval.Answer) {
		switch answer.Choice = approval.Once; {
		case always:
			answer.Choice = approval.Always
		case forSandbox:
			answer.Choice = approval.Sandbox
		}
	})
	// A further word may be meant as the answer, or as a second request.
	command.Use, command.Args = "approve REQUEST", func(_ *cobra.Command, args []string) error {
		if len(args) > 1 {
			return fmt.Errorf("approve takes one request, and not also %.40q; use --sandbox, --always or --note TEXT, or `paddock deny`", args[1])
		}
		return nil
	}
	command.Flags().BoolVar(&forSandbox, "sandbox", false, "allow all of its scope, until its sandbox ends")
	command.Flags().BoolVar(&always, "always", false, "allow all of its scope in its project from now on; that goes into your policy file")
	command.MarkFlagsMutuallyExclusive("sandbox", "always")
	return command
}

func newDeny() *cobra.Command {
	return newAnswer("deny", "Say no to a request that waits, with a note for the agent", func(answer *approval.Answer) { answer.Choice = approval.No })
}

func newAnswer(name, short string, choose func(*approval.Answer)) *cobra.Command {
	var answer approval.Answer
	command := &cobra.Command{
		Use:               name + " REQUEST [NOTE...]",
		Short:             short,
		ValidArgsFunction: completeRequest,
		RunE: invoked(func(s invocation, _ *cobra.Command, args []string) error {
			// Never the only one that waits: that may have changed since the person looked.
			if len(args) == 0 {
				return errors.New("name the request; `paddock requests` lists them")
			}
			choose(&answer)
			answer.Note = strings.TrimSpace(answer.Note + " " + strings.Join(args[1:], " "))
			if answer.By == "" {
				answer.By = sandbox.WhoAmI() + ", with paddock " + name
			} else {
				answer.By += ", as told by " + sandbox.WhoAmI() + " with paddock " + name
			}
			if err := s.Answer(strings.ToLower(strings.TrimSpace(args[0])), answer); err != nil {
				return err
			}
			say("answered %s: %s", args[0], answer.Choice)
			return nil
		}),
	}
	command.Flags().StringVar(&answer.Note, "note", "", "`TEXT` for the record; after a no, the agent reads it")
	command.Flags().StringVar(&answer.By, "by", "", "the `NAME` of the person for whom you answer, as a chat bot would")
	return command
}

func completeRequest(_ *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var ids []cobra.Completion
	if s, err := invoke(); err == nil && len(args) == 0 {
		requests, _ := s.waiting("")
		for _, r := range requests {
			ids = append(ids, cobra.CompletionWithDesc(r.ID, text.Line(r.Subject)))
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}

package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/text"
)

func newSuggest() *cobra.Command {
	return &cobra.Command{
		Use:   "suggest [SANDBOX]",
		Short: "Print the least policy that would allow what a sandbox was refused",
		Long: `Print the least policy that would allow what a sandbox was refused; by default the project's latest.

The sandbox chose these hosts and commands, so read them. Then name the file with
--policy, or merge it into ` + policy.ProjectFile + `.`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeSandbox(false),
		RunE:              invoked(func(s invocation, _ *cobra.Command, args []string) error { return s.suggest(first(args)) }),
	}
}

func (s invocation) suggest(name string) error {
	const mostShown = 20
	record, err := s.latest(name)
	if err != nil {
		return err
	}
	refusals, err := s.refusalsOf(record)
	if err != nil {
		return fmt.Errorf("cannot read the record of %s: %w", record.Name, err)
	}
	suggestion, err := s.PolicySources(record.Project).Suggest(refusals)
	if err != nil {
		return err
	}
	if _, err := os.Stdout.WriteString(suggestion.TOML); err != nil {
		return err
	}
	for _, line := range suggestion.LeftOut[:min(len(suggestion.LeftOut), mostShown)] {
		say("left out %s", line)
	}
	if more := max(0, len(suggestion.LeftOut)-mostShown) + refusals.Unread; more > 0 {
		say("and %s; `paddock log %s` shows the record", text.Count(more, "other refusal"), record.Name)
	}
	switch {
	case suggestion.TOML != "":
		say("the sandbox chose these: read them, then name the file with --policy or merge it into %s", policy.ProjectFile)
	case len(suggestion.LeftOut) > 0:
		say("there is nothing to suggest for %s", record.Name)
	default:
		say("%s was refused nothing", record.Name)
	}
	return nil
}

func (s invocation) refusalsOf(record state.Record) (*policy.Refusals, error) {
	var all policy.Refusals
	for e, err := range audit.Read(s.Store.Sandbox(record.ID)) {
		switch {
		case errors.Is(err, os.ErrNotExist):
			return refusalsAtEnd(record), nil
		case err != nil:
			return nil, err
		case e.Kind == audit.Flag:
			all.Flag(e.Name, e.Host)
		case e.Verdict == audit.Denied && (e.Kind == audit.Exec || e.Host != ""):
			all.Add(policy.Refusal{
				Host: e.Host, Port: e.Port, Method: e.Method, Path: string(e.Path), Command: fmt.Sprintf("%.200s", text.Words(text.Convert[string](e.Args))),
				Rule: e.Rule, Reason: e.Reason, Scope: e.Scope, Declined: e.Answer == string(approval.No) && e.By != "",
			})
		}
	}
	return &all, nil
}

// refusalsAtEnd is for a sandbox of a release that kept no record.
func refusalsAtEnd(record state.Record) *policy.Refusals {
	var all policy.Refusals
	if record.End == nil {
		return &all
	}
	all.Unread = record.End.Network.More
	for _, r := range record.End.Network.List {
		if method, path, _ := strings.Cut(r.Request, " "); r.Rule != "" {
			all.Add(policy.Refusal{Host: r.Host, Port: r.Port, Method: method, Path: path, Rule: r.Rule, Reason: r.Reason})
		}
	}
	return &all
}

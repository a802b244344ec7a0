package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/changes"
	"github.com/paddock-sandbox/paddock/internal/commits"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/text"
)

func newApply() *cobra.Command {
	var options changes.Options
	command := &cobra.Command{
		Use:   "apply [SANDBOX] [PATH...]",
		Short: "Bring a sandbox's changes into the project",
		Long: `Bring a sandbox's changes, or those at some paths, into the project.

The exit status is 3 if you changed the same files meanwhile, and nothing was applied; it is
4 if the rest was applied and some files are held for your review.`,
		ValidArgsFunction: completeChanged(),
		RunE: invoked(func(s invocation, command *cobra.Command, args []string) error {
			name, paths, err := s.splitTarget(command, args)
			if err != nil {
				return err
			}
			options.Paths = paths
			// What earlier applies left behind counts only when nothing else could be meant.
			record, err := s.only(name, "has changes to apply", func(_ state.Record, k *changes.Kept) bool { return k.HasAny(options) }, hasPending)
			if err != nil {
				return err
			}
			kept, err := s.changesAt(record, paths)
			if err != nil {
				return err
			}
			sayNotes(kept)
			return s.apply(record, options, true)
		}),
	}
	set := command.Flags()
	set.BoolVar(&options.Ignored, "ignored", false, "also apply the files that git ignores")
	set.BoolVar(&options.Held, "held", false, "also apply the files that the host would run or trust, and what the scan held")
	set.BoolVar(&options.Force, "force", false, "in a conflict, take the sandbox's version; undo brings yours back")
	set.BoolVar(&options.CommitsOnly, "commits", false, "only write refs/paddock/NAME/BRANCH, for git merge; touch no file")
	return command
}

func (s invocation) apply(record state.Record, options changes.Options, withFindings bool) error {
	result, err := s.Apply(record, options)
	var conflict *changes.ConflictError
	if errors.As(err, &conflict) {
		ways := "Apply other paths by name, or take the sandbox's side with --force (undo brings yours back)."
		if kept, err := s.Peek(record); err == nil && kept.Summary().Commits > 0 {
			ways += "\nOr merge its commits with git: paddock apply --commits " + record.Name
		}
		say("nothing was applied, because of %s:%s\n%s", text.Count(len(conflict.Conflicts), "conflict"), listConflicts(conflict.Conflicts), ways)
		return exitStatus(statusConflict)
	}
	if err != nil {
		return err
	}
	if withFindings {
		sayFindings(record.Name, result.Findings)
	}
	switch {
	case result.Files > 0:
		say("applied %s from %s; `paddock undo %[2]s` takes that back", text.Count(result.Files, "changed file"), record.Name)
	case len(result.Plans) == 0 && len(result.Held) == 0 && !options.CommitsOnly:
		say("%s has no changed files to apply", record.Name)
	case len(result.Plans) == 0 && len(result.Held) == 0 && options.CommitsOnly:
		say("%s has no commits to bring in", record.Name)
	}
	for _, plan := range result.Plans {
		sayPlan(record, plan, options)
	}
	if result.Ignored > 0 {
		say("left %s; --ignored applies them", text.Count(result.Ignored, "ignored file"))
	}
	if len(result.Held) > 0 {
		var lines []string
		for _, line := range result.Held {
			lines = append(lines, text.Path(line.Name)+": "+line.Held)
		}
		takes := record.Name + " [PATH...]"
		if options.CommitsOnly {
			takes = "--commits " + record.Name
		}
		say("held %s:%s\nReview with `paddock diff %s`; `paddock apply --held %s` takes them.", text.Count(len(lines), "file"), listSome(lines), record.Name, takes)
	}
	if err := skipped(result); err != nil || len(result.Held) == 0 {
		return err
	}
	return exitStatus(statusHeld)
}

func sayPlan(record state.Record, plan commits.Plan, options changes.Options) {
	where, advice := changes.InRepository(record.Project, plan.Repo.WorkTree), ""
	for _, outcome := range plan.Outcomes {
		what, ref := changes.DescribeRef(outcome.Ref)+where, text.Line(strings.TrimPrefix(outcome.Kept, "refs/"))
		switch {
		case outcome.Moved:
			say("brought in: %s", what)
		case outcome.Ref.Added > 0 && options.CommitsOnly:
			say("%s: `git merge %s` brings that in, and then you can discard %s", what, text.ShellWord(ref), record.Name)
		default:
			say("%s: now at %s", what, ref)
		}
		if outcome.CheckedOut && outcome.Ref.Added > 0 && where == "" {
			advice = fmt.Sprintf("\nTo merge instead: paddock undo %s && paddock apply --commits %[1]s && git merge %s", record.Name, text.ShellWord(ref))
		}
	}
	switch {
	case plan.Stays != "":
		say("your branch stays as it is%s, because %s; the applied files are uncommitted%s", where, plan.Stays, advice)
	case len(plan.Outcomes) == 0 && !plan.Empty():
		say("brought in what was staged or checked out%s", where)
	}
}

func listConflicts(conflicts []changes.Conflict) string {
	var lines []string
	for _, conflict := range conflicts {
		lines = append(lines, text.Path(conflict.Name)+": "+conflict.Reason)
	}
	return listSome(lines)
}

func skipped(result changes.Result) error {
	if len(result.Skipped) == 0 {
		return nil
	}
	return fmt.Errorf("could not change %s:%s", text.Count(len(result.Skipped), "path"), listConflicts(result.Skipped))
}

func newUndo() *cobra.Command {
	return &cobra.Command{
		Use:               "undo [SANDBOX]",
		Short:             "Take a sandbox's last apply back; its changes are pending again",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeSandbox(false),
		RunE: invoked(func(s invocation, _ *cobra.Command, args []string) error {
			record, err := s.only(first(args), "has been applied", func(_ state.Record, k *changes.Kept) bool { return !k.LastApply().IsZero() })
			if err != nil {
				return err
			}
			result, err := s.Undo(record)
			var conflict *changes.ConflictError
			if errors.As(err, &conflict) {
				say("nothing was undone, because that would lose your work:%s", listConflicts(conflict.Conflicts))
				return exitStatus(statusConflict)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", record.Name, err)
			}
			say("took back the last apply of %s (%s); its changes are pending again", record.Name, text.Count(result.Files, "file"))
			return skipped(result)
		}),
	}
}

func newDiscard() *cobra.Command {
	var all bool
	command := &cobra.Command{
		Use:               "discard [SANDBOX]",
		SuggestFor:        []string{"rm"},
		Short:             "Drop a sandbox's pending changes",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeSandbox(false),
		RunE: invoked(func(s invocation, _ *cobra.Command, args []string) error {
			if all && len(args) > 0 {
				return errors.New("name a sandbox or give --all, not both")
			}
			if all {
				var errs []error
				for _, record := range s.candidates(hasPending) {
					errs = append(errs, s.discard(record))
				}
				return errors.Join(errs...)
			}
			if stuck, err := s.GiveUp(first(args)); stuck || err != nil {
				return err
			}
			record, err := s.only(first(args), "has pending changes", hasPending)
			if err != nil {
				return err
			}
			return s.discard(record)
		}),
	}
	command.Flags().BoolVar(&all, "all", false, "drop the pending changes of all this project's sandboxes")
	return command
}

func (s invocation) discard(record state.Record) error {
	if err := s.Discard(record); err != nil {
		return err
	}
	say("discarded the changes of %s", record.Name)
	return nil
}

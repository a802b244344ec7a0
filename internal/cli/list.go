package cli

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/changes"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/text"
)

func newList() *cobra.Command {
	var asJSON, all bool
	command := &cobra.Command{
		Use:        "ls",
		SuggestFor: []string{"ps", "list"},
		Short:      "List sandboxes, newest first",
		Args:       cobra.NoArgs,
		RunE: invoked(func(s invocation, _ *cobra.Command, _ []string) error {
			records, err := s.Store.List()
			if err != nil {
				say("%v", err)
			}
			if asJSON {
				return s.listJSON(records)
			}
			return s.listTable(records, all)
		}),
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a line, for every sandbox")
	command.Flags().BoolVarP(&all, "all", "a", false, "also list older sandboxes in which nothing waits")
	return command
}

func (s invocation) peek(record state.Record) *changes.Kept {
	kept, err := s.Peek(record)
	if err != nil {
		say("%v", err)
		return &changes.Kept{}
	}
	return kept
}

func (s invocation) listJSON(records []state.Record) error {
	for _, record := range records {
		if err := writeJSON(os.Stdout, newDescription(record, s.peek(record).Summary())); err != nil {
			return err
		}
	}
	return nil
}

func (s invocation) listTable(records []state.Record, all bool) error {
	const recent = 10
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tNAME\tSTATE\tSTARTED\tPENDING\tPROJECT\tCOMMAND")
	omitted := 0
	for i, record := range records {
		kept := s.peek(record)
		pending := kept.Summary().Describe()
		if !all && i >= recent && record.End != nil && pending == "" {
			omitted++
			continue
		}
		if !kept.LastApply().IsZero() {
			pending = cmp.Or(pending, "(applied)")
		}
		name, project := record.Name, record.Project
		if name == record.ID {
			name = "-"
		}
		if rest, ok := files.Below(s.Host.RealHome, project); ok {
			project = "~/" + rest
		} else if project == sandbox.NoProject {
			project = "-"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", record.ID, name, stateOf(record), ago(record.Workspace.Started),
			cmp.Or(pending, "-"), text.Line(project), commandLine(record))
	}
	err := table.Flush()
	if omitted > 0 {
		say("and %d older, in which nothing waits; --all lists them, and `paddock gc` removes them", omitted)
	}
	return err
}

func stateOf(record state.Record) string {
	switch {
	case record.End == nil:
		return "running"
	case record.End.Cause == state.Exited:
		return fmt.Sprintf("exited %d", record.End.Status)
	}
	return fmt.Sprintf("ended (%s)", record.End.Cause)
}

func ago(moment time.Time) string {
	return strings.ToLower(units.HumanDuration(max(time.Since(moment), time.Second))) + " ago"
}

func commandLine(record state.Record) string {
	const longest = 40
	line := []rune(text.Line(strings.Join(text.Convert[string](record.Command), " ")))
	if len(line) > longest {
		return string(line[:longest-1]) + "…"
	}
	return string(line)
}

func newCollect() *cobra.Command {
	var all, records bool
	command := &cobra.Command{
		Use:   "gc",
		Short: "Free disk space; pending changes are never removed",
		Long:  "Remove stopped sandboxes in which nothing waits. An apply can still be undone for seven days.\nTheir records and receipts stay, for log, receipt and verify.",
		Args:  cobra.NoArgs,
		RunE: invoked(func(s invocation, _ *cobra.Command, _ []string) error {
			result, err := s.Collect(all, records)
			say("freed %s; sandboxes removed: %d", text.Size(result.Freed), result.Removed)
			if result.Pending > 0 {
				say("left %s of pending changes in %d; `paddock discard` drops them", text.Size(result.Waiting), result.Pending)
			}
			if result.Records > 0 {
				say("kept %s of removed sandboxes (%s); `paddock gc --records` deletes them", text.Count(result.Records, "record"), text.Size(result.Archived))
			}
			return err
		}),
	}
	command.Flags().BoolVar(&all, "all", false, "also give up undo, and empty the persistent folders")
	command.Flags().BoolVar(&records, "records", false, "also delete the records and receipts of removed sandboxes")
	return command
}

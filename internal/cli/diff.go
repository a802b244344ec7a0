package cli

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/changes"
	"github.com/paddock-sandbox/paddock/internal/stdio"
	"github.com/paddock-sandbox/paddock/internal/text"
)

type diffFlags struct {
	changes.Filter
	nameStatus, binary, findings, asJSON bool
}

func newDiff() *cobra.Command {
	var flags diffFlags
	command := &cobra.Command{
		Use:               "diff [SANDBOX] [PATH...]",
		Short:             "Show what a sandbox changed; by default the project's latest",
		ValidArgsFunction: completeChanged(),
		RunE: invoked(func(s invocation, command *cobra.Command, args []string) error {
			name, paths, err := s.splitTarget(command, args)
			if err != nil {
				return err
			}
			record, err := s.latest(name)
			if err != nil {
				return err
			}
			kept, err := s.changesAt(record, paths)
			if err != nil {
				return err
			}
			if flags.Paths = paths; kept.Summary().Empty() && !flags.nameStatus {
				say("%s has no pending changes", record.Name)
			}
			if flags.nameStatus {
				return showDiff(os.Stdout, kept, flags)
			}
			kept.Scan(flags.Filter, changes.ScanTime)
			if flags.findings || flags.asJSON {
				return listFindings(os.Stdout, kept.Findings(flags.Filter), flags.asJSON)
			}
			// Last, so that a long patch does not push them off the screen.
			defer sayFindings(record.Name, kept.Findings(flags.Filter))
			return showDiff(os.Stdout, kept, flags)
		}),
	}
	command.Flags().BoolVar(&flags.nameStatus, "name-status", false, "print only A, M or D, a tab and the path")
	command.Flags().BoolVar(&flags.Ignored, "ignored", false, "include the files that git ignores")
	command.Flags().BoolVar(&flags.binary, "binary", false, "include binary files' contents, for git apply")
	command.Flags().BoolVar(&flags.findings, "findings", false, "print only what the scan found")
	command.Flags().BoolVar(&flags.asJSON, "json", false, "print only what the scan found, one JSON object a line")
	command.MarkFlagsMutuallyExclusive("name-status", "findings")
	command.MarkFlagsMutuallyExclusive("name-status", "json")
	return command
}

func showDiff(to *os.File, kept *changes.Kept, flags diffFlags) error {
	buffered := bufio.NewWriter(to)
	lines := kept.Status(flags.Filter)
	if flags.nameStatus {
		for _, line := range lines {
			fmt.Fprintf(buffered, "%c\t%s\n", line.Letter, text.Path(line.Name))
		}
		return buffered.Flush()
	}
	var out io.Writer = buffered
	if stdio.IsTerminal(to) {
		out = patchScreen{buffered, os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
	}
	// git apply passes over these lines.
	var remarks []string
	if len(flags.Paths) == 0 {
		remarks = kept.DescribeWork(true)
	}
	for _, line := range lines {
		if remark := line.Remark(); remark != "" {
			remarks = append(remarks, text.Path(line.Name)+": "+remark)
		}
	}
	for _, remark := range remarks {
		fmt.Fprintf(out, "# %s\n", remark)
	}
	if err := kept.Patch(out, flags.Filter, flags.binary); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	sayNotes(kept)
	if ignored := kept.Summary().Ignored; ignored > 0 && !flags.Ignored {
		say("%s not shown; --ignored shows them", text.Count(ignored, "ignored file"))
	}
	return nil
}

// patchScreen shows whole lines of a patch on a terminal, which their contents must not steer.
type patchScreen struct {
	out    io.Writer
	colour bool
}

func (p patchScreen) Write(patch []byte) (int, error) {
	colours := map[byte]string{'+': "32", '-': "31", '@': "36", 'd': "1", '#': "33"}
	for line := range strings.Lines(string(patch)) {
		shown := text.Block(strings.TrimSuffix(line, "\n"))
		if code, ok := colours[line[0]]; ok && p.colour {
			shown = "\x1b[" + code + "m" + shown + "\x1b[0m"
		}
		if _, err := fmt.Fprintln(p.out, shown); err != nil {
			return 0, err
		}
	}
	return len(patch), nil
}

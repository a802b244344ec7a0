package cli

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/text"
)

func newWhy() *cobra.Command {
	command := whyCommand(func(name string) (sandbox.Why, error) {
		s, err := invoke()
		if err != nil {
			return sandbox.Why{}, err
		}
		record, err := s.latest(name)
		if err != nil {
			return sandbox.Why{}, err
		}
		return s.Why(record)
	}, "nothing was refused; localhost inside is the sandbox's own, and --allow localhost:PORT brings in a port of the host")
	command.ValidArgsFunction = completeSandbox(false)
	return command
}

func whyCommand(find func(sandbox string) (sandbox.Why, error), ifNone string) *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "why [SANDBOX]",
		Short: "Explain the latest refusals, and what would allow each",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			why, err := find(first(args))
			if err == nil && len(why.Refusals) == 0 && !asJSON {
				say("%s", ifNone)
			}
			if why.Earlier > 0 {
				say("leaving out %s", text.Count(why.Earlier, "earlier refusal"))
			}
			if why.Nested != "" && !asJSON {
				say("leaving out nested sandboxes; on the host, `paddock why %s` explains the latest", why.Nested)
			}
			for _, refusal := range why.Refusals {
				if !asJSON {
					printRefusal(refusal)
				} else if err := writeJSON(os.Stdout, refusal); err != nil {
					return err
				}
			}
			return err
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a line")
	return command
}

func printRefusal(r sandbox.Refusal) {
	what, times := "refused", ""
	switch {
	case r.Kind == audit.Ask:
		what = "waits for a person:"
	case r.Kind == audit.Limit:
		what = "reached the limit on"
	case r.Rule == "":
		what = "could not reach"
	}
	if r.Count > 1 {
		times = fmt.Sprintf(" (%d times)", r.Count)
	}
	fmt.Printf("%s %s %s%s\n", r.Last.Local().Format(time.TimeOnly), what, text.Line(r.Subject), times)
	for _, line := range [][2]string{{"Why:", r.Reason}, {"Rule:", r.Rule}, {"To allow it:", r.Fix}} {
		if line[1] != "" {
			fmt.Printf("  %-12s %s\n", line[0], text.Line(line[1]))
		}
	}
}

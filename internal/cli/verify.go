package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/text"
)

var verifyStatuses = map[sandbox.Verdict]exitStatus{sandbox.Tampered: 3, sandbox.Incomplete: 4, sandbox.Unproven: 5}

func newVerify() *cobra.Command {
	var keyFile string
	command := &cobra.Command{
		Use:               "verify [SANDBOX | DIR]",
		ValidArgsFunction: completeRecorded(),
		Short:             "Check that a record, its receipt and the kept changes are as they were signed",
		Long: `Check that a record, its receipt and the kept changes are as they were signed.

The exit status is 0 if they are intact and complete; 3 if anything was tampered with; 4 if they
are intact, but the run crashed or lost events; 5 if no key that you trust vouches for them.`,
		Args: cobra.MaximumNArgs(1),
		RunE: invoked(func(s invocation, command *cobra.Command, args []string) error {
			if command.Flags().Changed("key") && keyFile == "" {
				return errors.New("--key is empty; name the file of the public key")
			}
			evidence, err := s.evidence(first(args))
			if err != nil {
				return err
			}
			return s.Holding(evidence, func() error { return s.verify(evidence, keyFile) })
		}),
	}
	command.Flags().StringVar(&keyFile, "key", "", "trust the public key in this `file`, in place of your own")
	return command
}

func (s invocation) verify(evidence sandbox.Evidence, keyFile string) error {
	conclusion, err := s.Conclude(evidence, keyFile)
	if err != nil {
		return err
	}
	fmt.Println(text.Line(evidence.Name) + ": " + string(conclusion.Verdict))
	for _, fact := range conclusion.Facts {
		fmt.Println("  " + text.Line(fact))
	}
	return verifyStatuses[conclusion.Verdict]
}

package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// addInsideCommands gives the program as it is in a sandbox.
func addInsideCommands(root *cobra.Command) {
	note := cmp.Or(os.Getenv("PADDOCK_NOTE"), sandbox.NoteFile)
	root.Short = "This is a Paddock sandbox. " + note + " says what it allows"
	root.Example = ""
	why := whyCommand(func(name string) (sandbox.Why, error) {
		if name != "" && name != os.Getenv("PADDOCK_SANDBOX") {
			return sandbox.Why{}, errors.New("inside a sandbox, `paddock why` explains only that one; leave the name out")
		}
		return sandbox.WhyInside()
	}, "nothing was refused; "+note+" says what is allowed")
	why.Use = "why"
	root.AddCommand(why, newNestedRun(), newList(), newDiff(), newApply(), newDiscard(), newUndo(), newPolicyInside(), newInit(), newProbe())
	for _, name := range []string{"requests", "approve", "deny", "log", "verify", "receipt", "exec", "stop", "gc", "doctor", "serve", "key", "mcp"} {
		root.AddCommand(onlyOutside(name))
	}
}

// newPolicyInside lacks `suggest`, since the records are outside.
func newPolicyInside() *cobra.Command {
	command := newPolicy()
	suggest, _, _ := command.Find([]string{"suggest"})
	command.RemoveCommand(suggest)
	command.AddCommand(onlyOutside("suggest"))
	return command
}

func onlyOutside(name string) *cobra.Command {
	return &cobra.Command{Use: name, Hidden: true, DisableFlagParsing: true, RunE: func(command *cobra.Command, _ []string) error {
		return fmt.Errorf("`%s` is for the person outside the sandbox", command.CommandPath())
	}}
}

// Package cli is the command line: it parses, calls package sandbox, and prints.
package cli

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/errand"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/spawn"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// The exit statuses of commands other than run and exec.
const (
	statusFailed   = 1
	statusConflict = 3
	statusHeld     = 4
)

// exitStatus is an error that has been reported, and only sets the status.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// Main runs the program and gives its exit status.
func Main(args []string) int {
	if isGuest, err := sandbox.RunIfGuest(); isGuest {
		if err != nil {
			return channel.StatusSetupFailed
		}
		return 0
	}
	if filepath.Base(os.Args[0]) == "sudo" && sandbox.IsInside() {
		return errand.Sudo(args)
	}
	if first(args) == errand.Word {
		return errand.Main(args[1:])
	}
	spawn.RelaxMonitor()
	// Package http logs there what a server sent out of turn, which may be a secret or steer the terminal.
	log.SetOutput(io.Discard)
	root := newRoot(first(args))
	root.SetArgs(args)
	command, err := root.ExecuteC()
	var status exitStatus
	if err == nil || errors.As(err, &status) {
		return int(status)
	}
	say("%v", err)
	// The statuses below 125 belong to the command.
	if command.Name() == "run" || command.Name() == "exec" {
		return channel.StatusSetupFailed
	}
	return statusFailed
}

// Commands gives them all, for the manual pages.
func Commands() *cobra.Command { return newRoot("") }

func newRoot(subcommand string) *cobra.Command {
	root := &cobra.Command{
		Use:   "paddock",
		Short: "Run an agent or a build in a sandbox, and review its changes before they reach your project",
		Example: `  paddock run -- make test    run a command; the project stays as it is
  paddock diff                see what it changed
  paddock apply               take the changes; undo takes them back`,
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(explainFlagError)
	root.Args, root.RunE = explainStrayWords, func(command *cobra.Command, _ []string) error { return command.Help() }
	root.Flags().SetInterspersed(false)
	if sandbox.IsInside() {
		addInsideCommands(root)
		return root
	}
	// Building the other commands would cost a run some hundredths of its start-up.
	if subcommand == "run" {
		root.AddCommand(newRun())
		return root
	}
	root.AddGroup(&cobra.Group{ID: "run", Title: "Run:"}, &cobra.Group{ID: "answer", Title: "Answer:"},
		&cobra.Group{ID: "review", Title: "Review:"}, &cobra.Group{ID: "audit", Title: "Audit:"}, &cobra.Group{ID: "serve", Title: "Serve programs:"})
	for group, commands := range map[string][]*cobra.Command{
		"answer": {newRequests(), newApprove(), newDeny(), newWhy(), newConsole()},
		"run":    {newRun(), newExec(), newList(), newStop()},
		"serve":  {newServe(), newKey(), newMCP()},
		"review": {newDiff(), newApply(), newDiscard(), newUndo()},
		"audit":  {newLog(), newReceipt(), newVerify()},
		"":       {newInit(), newPolicy(), newImage(), newDoctor(), newCollect(), newProbe()},
	} {
		for _, command := range commands {
			command.GroupID = group
			root.AddCommand(command)
		}
	}
	return root
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(unknown)"
}

// explainStrayWords is for a misspelt command, and for a program that lacks the `run` before it.
func explainStrayWords(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var advice string
	_, notFound := exec.LookPath(args[0])
	// A program's name is no misspelling, but it may be another tool's word for one of ours.
	root.SuggestionsMinimumDistance = 2
	if notFound == nil {
		root.SuggestionsMinimumDistance, advice = 0, "\nTo run it in a sandbox: paddock run -- "+text.Words(args)
	}
	if near := root.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("unknown command %q; did you mean %s?%s", args[0], strings.Join(near, " or "), advice)
	}
	return fmt.Errorf("unknown command %q; see `paddock --help`%s", args[0], advice)
}

func explainFlagError(command *cobra.Command, err error) error {
	var unknown *pflag.NotExistError
	if errors.As(err, &unknown) {
		var names []string
		command.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		if name := unknown.GetSpecifiedName(); text.Closest(name, names) != "" && len(name) > 2 {
			return fmt.Errorf("%w; did you mean --%s?", err, text.Closest(name, names))
		}
	}
	return fmt.Errorf("%w; see `%s --help`", err, command.CommandPath())
}

// say prints Paddock's own words. They go to stderr, and nothing in them can steer the terminal.
func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "paddock: "+text.Block(fmt.Sprintf(format, args...)))
}

// invocation is what every command starts from.
type invocation struct {
	*sandbox.Manager
	sandbox.Place
}

func invoke() (invocation, error) {
	host, err := hostview.Find()
	if err != nil {
		return invocation{}, err
	}
	manager, err := sandbox.Open(host, func(message string) { say("%s", message) })
	if err != nil {
		return invocation{}, err
	}
	place, err := manager.Here()
	return invocation{manager, place}, err
}

// invoked makes the body of a command.
func invoked(run func(s invocation, command *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		s, err := invoke()
		if err != nil {
			return err
		}
		return run(s, command, args)
	}
}

// listSome indents the first few lines of a list, and counts the rest.
func listSome(lines []string) string {
	const most = 12
	if len(lines) > most+1 {
		lines = append(lines[:most:most], fmt.Sprintf("and %d more", len(lines)-most))
	}
	return "\n  " + strings.Join(lines, "\n  ")
}

package cli

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/changes"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// completion offers what a function finds. Unlike a command it recovers no crashed sandbox, so it changes nothing on disk.
func completion(find func(s invocation, args []string) []cobra.Completion) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		host, err := hostview.Find()
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		s := invocation{Manager: &sandbox.Manager{Host: host, Store: state.Store{Folder: host.State}}}
		s.Place, _ = s.Here()
		offers := slices.DeleteFunc(find(s, args), func(offer string) bool { return !strings.HasPrefix(offer, typed) })
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
}

// completeSandbox offers the sandboxes' names for the first argument.
func completeSandbox(running bool) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveDefault
		}
		return completion(func(s invocation, _ []string) []cobra.Completion { return s.sandboxNames(running) })(command, args, typed)
	}
}

func (s invocation) sandboxNames(running bool) (names []cobra.Completion) {
	records, _ := s.Store.List()
	for _, r := range records {
		if (r.End == nil) == running && (running || changes.IsKept(s.Store.Sandbox(r.ID))) {
			names = append(names, cobra.CompletionWithDesc(r.Name, commandLine(r)))
		}
	}
	return names
}

// changedPaths is for "[SANDBOX] [PATH...]". The host's own files would lack what the sandbox added.
func (s invocation) changedPaths(args []string) (offers []cobra.Completion) {
	if len(args) == 0 {
		offers = s.sandboxNames(false)
	}
	record, err := s.Store.Find(first(args))
	if len(args) == 0 || err != nil {
		record, err = s.latest("")
	}
	if err != nil {
		return offers
	}
	kept, err := s.Peek(record)
	if err != nil {
		return offers
	}
	for _, line := range kept.Status(changes.Filter{}) {
		if path, err := filepath.Rel(s.Folder, kept.HostPath(line.Change)); err == nil && isInert(path) {
			offers = append(offers, path)
		}
	}
	return slices.Compact(offers)
}

// isInert keeps back a name of the sandbox's choosing that a shell's completion might expand, or a command take for a flag.
func isInert(word string) bool {
	return text.Words([]string{word}) == word && strings.TrimLeft(word, "-:") == word
}

func (s invocation) imageNames([]string) (offers []cobra.Completion) {
	names, _ := image.In(s.Store.Folder).Names()
	for _, name := range names {
		if isInert(name.Name) {
			offers = append(offers, name.Name)
		}
	}
	return offers
}

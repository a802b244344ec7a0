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

// completion offers what a function finds, or else the shell's files. Unlike a command it recovers no crashed sandbox, so it changes nothing on disk.
func completion(orFiles bool, find func(s invocation, args []string) []cobra.Completion) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		host, err := hostview.Find()
		if err != nil {
			return nil, cobra.ShellCompDirectiveDefault
		}
		s := invocation{Manager: &sandbox.Manager{Host: host, Store: state.Store{Folder: host.State}}}
		s.Place, _ = s.Here()
		offers := slices.DeleteFunc(find(s, args), func(offer string) bool { return !strings.HasPrefix(offer, typed) })
		if len(offers) == 0 && (orFiles || len(args) > 0) {
			return nil, cobra.ShellCompDirectiveDefault
		}
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
}

// completeSandbox offers the sandboxes' names for the first argument.
func completeSandbox(running bool) cobra.CompletionFunc {
	return completion(false, func(s invocation, args []string) []cobra.Completion {
		return s.sandboxNames(args, func(r state.Record) bool { return running && r.End == nil || !running && s.isKept(r) })
	})
}

// completeRecorded is for "[SANDBOX | DIR]".
func completeRecorded() cobra.CompletionFunc {
	return completion(true, func(s invocation, args []string) []cobra.Completion {
		return s.sandboxNames(args, func(r state.Record) bool { return r.Project == s.Project })
	})
}

func (s invocation) isKept(r state.Record) bool {
	return r.End != nil && changes.IsKept(s.Store.Sandbox(r.ID))
}

func (s invocation) sandboxNames(args []string, fits func(state.Record) bool) (names []cobra.Completion) {
	if len(args) > 0 {
		return nil
	}
	records, _ := s.Store.List()
	for _, r := range records {
		if fits(r) {
			names = append(names, cobra.CompletionWithDesc(r.Name, commandLine(r)))
		}
	}
	return names
}

// completeChanged is for "[SANDBOX] [PATH...]". The host's own files would lack what the sandbox added.
func completeChanged() cobra.CompletionFunc {
	return completion(true, func(s invocation, args []string) []cobra.Completion {
		offers := s.sandboxNames(args, s.isKept)
		meant, err := s.Store.Find(first(args))
		if len(args) == 0 || err != nil {
			pending := s.candidates(hasPending)
			if len(pending) == 0 {
				return offers
			}
			meant = pending[0]
		}
		kept := s.peek(meant)
		for _, line := range kept.Status(changes.Filter{}) {
			if path, err := filepath.Rel(s.Folder, kept.HostPath(line.Change)); err == nil && isInert(path) {
				offers = append(offers, path)
			}
		}
		return slices.Compact(offers)
	})
}

// isInert keeps back a name of the sandbox's choosing that a shell's completion might expand, or a command take for a flag.
func isInert(word string) bool {
	return text.Words([]string{word}) == word && strings.TrimLeft(word, "-:") == word
}

func completeImage() cobra.CompletionFunc {
	return completion(false, func(s invocation, _ []string) (offers []cobra.Completion) {
		names, _ := image.In(s.Store.Folder).Names()
		for _, name := range names {
			if isInert(name.Name) {
				offers = append(offers, name.Name)
			}
		}
		return offers
	})
}

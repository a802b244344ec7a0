package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/changes"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// ofProject gives the project's sandboxes, newest first.
func (s invocation) ofProject() []state.Record {
	records, err := s.Store.List()
	if err != nil {
		say("%v", err)
	}
	return slices.DeleteFunc(records, func(r state.Record) bool { return r.Project != s.Project })
}

// latest gives the named sandbox, or the project's latest. It is for commands that only read.
func (s invocation) latest(name string) (state.Record, error) {
	if name != "" {
		return s.Store.Find(name)
	}
	if records := s.ofProject(); len(records) > 0 {
		return records[0], nil
	}
	return state.Record{}, fmt.Errorf("no sandbox has run in %s; start one with `paddock run`", s.Project)
}

// candidate tells whether a command could mean a sandbox.
type candidate func(state.Record, *changes.Kept) bool

func (s invocation) candidates(fits candidate) []state.Record {
	return slices.DeleteFunc(s.ofProject(), func(r state.Record) bool {
		kept, err := s.Peek(r)
		return err != nil || !fits(r, kept)
	})
}

// only gives the named sandbox, or the one that fits. It never guesses between two. If none
// fits the first test, it tries the next. such completes "no sandbox of this project".
func (s invocation) only(name, such string, tests ...candidate) (state.Record, error) {
	if name != "" {
		return s.Store.Find(name)
	}
	for _, fits := range tests {
		records := s.candidates(fits)
		if len(records) == 1 {
			return records[0], nil
		}
		var lines []string
		for _, r := range records {
			lines = append(lines, fmt.Sprintf("%s  %s  %s", r.Name, ago(r.Workspace.Started), commandLine(r)))
		}
		if len(lines) > 0 {
			return state.Record{}, fmt.Errorf("more than one sandbox of this project %s; name one:%s", such, listSome(lines))
		}
	}
	return state.Record{}, fmt.Errorf("no sandbox of this project %s", such)
}

func isRunning(r state.Record, _ *changes.Kept) bool  { return r.End == nil }
func hasPending(_ state.Record, k *changes.Kept) bool { return !k.Summary().Empty() }

// splitTarget splits "[SANDBOX] [--] [PATH...]". The paths come back absolute.
func (s invocation) splitTarget(command *cobra.Command, args []string) (name string, paths []string, err error) {
	if len(args) > 0 && command.ArgsLenAtDash() != 0 {
		_, err := s.Store.Find(args[0])
		if !errors.Is(err, state.ErrNotFound) || command.ArgsLenAtDash() > 0 {
			name, args = args[0], args[1:]
		}
	}
	for _, arg := range args {
		if arg == "" {
			return "", nil, errors.New("a path is empty")
		}
		if !filepath.IsAbs(arg) {
			arg = filepath.Join(s.Folder, arg)
		}
		paths = append(paths, filepath.Clean(arg))
	}
	return name, paths, nil
}

// changesAt gives a sandbox's changes. It refuses a path that matches none, which may be a mistyped sandbox.
func (s invocation) changesAt(record state.Record, paths []string) (*changes.Kept, error) {
	kept, err := s.Changes(record)
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		if len(kept.Status(changes.Filter{Paths: []string{path}, Ignored: true})) == 0 {
			typed, _ := filepath.Rel(s.Folder, path)
			return nil, fmt.Errorf("%s names no sandbox, and no pending change of %s; see `paddock ls` and `paddock diff --name-status`", text.Path(typed), record.Name)
		}
	}
	return kept, nil
}

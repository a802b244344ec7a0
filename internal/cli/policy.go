package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/text"
)

func newPolicy() *cobra.Command {
	command := &cobra.Command{
		Use:   "policy",
		Short: "Check, trust and suggest policy files",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(&cobra.Command{
		Use:   "check [FILE]",
		Short: "Find the mistakes in a policy; by default the project's " + policy.ProjectFile,
		Args:  cobra.MaximumNArgs(1),
		RunE:  invoked(func(s invocation, _ *cobra.Command, args []string) error { return s.checkPolicy(first(args)) }),
	}, &cobra.Command{
		Use:   "trust",
		Short: "Let the project's " + policy.ProjectFile + ", exactly as it is now, widen the sandbox",
		Args:  cobra.MaximumNArgs(1),
		RunE:  invoked(func(s invocation, _ *cobra.Command, args []string) error { return s.trustPolicy(first(args)) }),
	}, newSuggest())
	return command
}

func (s invocation) projectFile() string { return filepath.Join(s.Project, policy.ProjectFile) }

// checkPolicy prints the file's settings as they were understood.
func (s invocation) checkPolicy(path string) error {
	if path == "" {
		path = s.projectFile()
	}
	sources := s.PolicySources(s.Project)
	file, err := policy.ReadFile(path, sources.Places)
	if err != nil {
		return err
	}
	sources.Named, sources.Trusted = []string{path}, func(string) bool { return true }
	resolved, err := sources.Load()
	if err != nil {
		return err
	}
	warnings, err := s.CheckPolicy(s.Project, resolved)
	if err != nil {
		return err
	}
	for _, setting := range file.Layer.Settings {
		fmt.Println(text.Line(setting.String()))
	}
	for _, warning := range warnings {
		say("warning: %s", warning)
	}
	say("%s is valid", path)
	var untrusted *policy.UntrustedError
	if _, err := s.PolicySources(s.Project).Load(); errors.As(err, &untrusted) && untrusted.File.Digest == file.Digest {
		say("it widens the sandbox, so a run needs `paddock policy trust` first")
	}
	return nil
}

func (s invocation) trustPolicy(path string) error {
	if path != "" {
		named, err := os.Stat(path)
		if own, _ := os.Stat(s.projectFile()); err != nil || own == nil || !os.SameFile(named, own) {
			return fmt.Errorf("only %s needs trust; any other file is trusted by naming it with --policy", s.projectFile())
		}
	}
	sources := s.PolicySources(s.Project)
	file, err := policy.ReadFile(s.projectFile(), sources.Places)
	if err != nil {
		return err
	}
	sources.Trusted = func(string) bool { return false }
	granted := []string{"nothing beyond your own settings"}
	var untrusted *policy.UntrustedError
	if _, err := sources.Load(); errors.As(err, &untrusted) {
		file, granted = untrusted.File, nil
		for _, setting := range untrusted.Widenings {
			granted = append(granted, setting.String())
		}
	} else if err != nil {
		return err
	}
	if err := s.Store.Project(s.Project).Trust(file.Digest); err != nil {
		return err
	}
	say("trusted %s as it is now; it allows:\n  %s", file.Path, strings.Join(granted, "\n  "))
	return nil
}

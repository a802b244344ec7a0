package cli

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/agent"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func profilesOf(host hostview.Host, project string) agent.Profiles {
	return agent.Profiles{Folder: filepath.Join(host.ConfigHome, "paddock", "agents"), Project: project}
}

func addAgentFlag(command *cobra.Command, name *string) {
	command.Flags().StringVar(name, "agent", "", "use the profile `NAME`: claude, codex, gemini, one of yours, or none (default: the command's name)")
	_ = command.RegisterFlagCompletionFunc("agent", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		host, _ := hostview.Find()
		return append(profilesOf(host, "").Names(), agent.None), cobra.ShellCompDirectiveNoFileComp
	})
}

// withPolicy completes a run's options with its policy, of which its agent's profile is a layer.
func (s invocation) withPolicy(options sandbox.Options, sources policy.Sources, agentName string) (sandbox.Options, error) {
	profile, err := profilesOf(s.Host, s.Project).Choose(agentName, options.Command[0])
	if err != nil {
		return options, err
	}
	options.Policy, options.Agent, err = sources.LoadWith(policy.AgentSource{Profile: profile, GuestHome: s.Host.GuestHome(), Getenv: os.Getenv})
	if err == nil && options.Agent != nil {
		for _, note := range options.Agent.Notes {
			say("%s", note)
		}
	}
	return options, err
}

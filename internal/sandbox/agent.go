package sandbox

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/agent"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/note"
)

func (s *Sandbox) agentProgram() hostview.Program {
	profile, command := s.options.Agent, s.options.Command
	switch {
	case profile == nil:
		return hostview.Program{}
	case len(command) > 0 && filepath.Base(command[0]) == profile.Name:
		return hostview.Program{Command: command[0], Folders: profile.Install}
	}
	return hostview.Program{Command: profile.Name, Folders: profile.Install}
}

// addAgentFolder adds the agent's own folder to the private mounts. It needs the sandbox's variables.
func (s *Sandbox) addAgentFolder(private []isolation.Mount) (_ []isolation.Mount, err error) {
	profile, store := s.options.Agent, s.manager.Store
	if profile == nil || profile.Path == "" {
		return private, nil
	}
	// A guest that is started again has run no command yet.
	if s.agent == nil {
		s.agent, err = agent.OpenFolder(agent.Request{
			Agent: profile, Sandbox: s.ID, Project: s.Project, Env: s.env, Owner: s.boundary.Identity().Outside,
			Note:      note.Write(s.options.Policy, s.Project),
			Store:     filepath.Join(store.Folder, "agents", profile.Name),
			History:   filepath.Join(store.Project(s.Project).PersistentFolders(), "agent-"+profile.Name),
			Unsettled: func(id string) bool { return slices.Contains(store.Claimed(), id) },
		})
		if err != nil {
			return nil, fmt.Errorf("cannot prepare the folder of %s: %w; --agent none runs without it", profile.Name, err)
		}
	}
	return append(private, isolation.Mount{Kind: isolation.Private, Source: s.agent.Path(), Target: profile.Path}), nil
}

// closeAgentFolder keeps the login and the history of a guest that has ended.
func (s *Sandbox) closeAgentFolder() {
	if s.agent == nil {
		return
	}
	for _, message := range s.agent.Close() {
		s.manager.say(s.options.Agent.Name + ": " + message)
	}
	s.agent = nil
}

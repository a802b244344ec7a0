package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/agent"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/stdio"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// newNestedRun is `run` inside a sandbox.
func newNestedRun() *cobra.Command {
	// For every command inside: the host takes a project's copy only from there.
	// An isolation that mounts nothing has no /tmp, and nests no sandbox.
	if _, err := os.Lstat(sandbox.NoteFile); err == nil {
		_ = os.Setenv("PADDOCK_HOME", sandbox.InsideState)
	}
	command := runCommand(invocation.runNested)
	command.Short = "Run a command, or a shell, in a further sandbox"
	command.Long = command.Short + `.

It sees a copy of the project as it is now, but none of this sandbox's secrets, variables or
home folder. It gets what you allow it and this sandbox has too, and counts against this
sandbox's limits. What it changes waits for paddock diff, apply or discard, in here.`
	command.Example = `  paddock run -- ./untrusted-script
  paddock run --allow mirror.example.com --timeout 5m --changes apply -- make deps`
	for _, name := range []string{"agent", "secret", "publish", "workspace", "isolation", "image", "root"} {
		_ = command.Flags().MarkHidden(name)
	}
	return command
}

// wish gives what a nested run asks for, as text and resolved.
func (s invocation) wish(flags *runFlags) (policy.Wish, policy.Policy, error) {
	wish := policy.Wish{Home: s.Host.Home, Project: s.Project, Folder: s.Folder}
	if flags.agent != "" && flags.agent != agent.None {
		return wish, policy.Policy{}, errors.New("--agent: a nested sandbox gets no agent's key or login; drop the flag")
	}
	for _, path := range flags.policies {
		contents, err := files.Read(path, policy.MaxFileSize)
		if err != nil {
			return wish, policy.Policy{}, fmt.Errorf("cannot read the policy: %w", err)
		}
		wish.Files = append(wish.Files, policy.WishedFile{Name: path, Contents: contents})
	}
	for _, typed := range flags.settings {
		wish.Flags = append(wish.Flags, policy.WishedFlag{Key: typed.key, Name: text.Raw(typed.flag), Value: text.Raw(typed.value)})
	}
	p, err := wish.Resolve()
	p.NoteFiles(flags.policies)
	for i, variable := range p.Env {
		replaced := slices.ContainsFunc(p.Env[i+1:], func(later policy.Variable) bool { return later.Name == variable.Name })
		if value, set := os.LookupEnv(variable.Name); set && variable.Passed && !replaced {
			wish.Flags = append(wish.Flags, policy.WishedFlag{Key: policy.KeyEnvSet, Name: "--env", Value: text.Raw(variable.Name + "=" + value)})
		}
	}
	return wish, p, err
}

func (s invocation) runNested(flags *runFlags, args []string) error {
	if len(args) == 0 {
		args = []string{hostview.Shell()}
	}
	options, err := s.plainOptions(flags, args)
	if err != nil {
		return err
	}
	var wish policy.Wish
	if wish, options.Policy, err = s.wish(flags); err != nil {
		return err
	}
	return s.reviewed(flags, policy.Copy, func(signals *signalRouter) (*runResult, error) {
		box, err := s.CreateNested(options, wish)
		if err != nil {
			return nil, err
		}
		for _, note := range box.Notes {
			say("%s", note)
		}
		lost := s.relayNested(box, args, signals)
		outcome, err := box.Close()
		if lost != nil {
			say("%v", lost)
			outcome.End.Status = cmp.Or(outcome.End.Status, channel.StatusSetupFailed)
		}
		sayRefused(outcome.End.Network)
		return ended(box.Record, outcome.End, outcome.Flags, outcome.Strikes), err
	})
}

// relayNested runs the command to its end. The error says that output was lost.
func (s invocation) relayNested(box *sandbox.Nested, args []string, signals *signalRouter) error {
	relay, command := stdio.New(), channel.Command{Args: text.Convert[text.Raw](args)}
	relay.Describe(&command)
	if command.Terminal != nil {
		command.Env = []text.Raw{text.Raw("TERM=" + cmp.Or(os.Getenv("TERM"), "dumb"))}
	}
	signals.hold()
	process, err := box.Start(command)
	if err != nil {
		signals.release(usualEffect)
		say("%v", err)
		return nil
	}
	relay.Attach(process)
	signals.release(func(signal unix.Signal) {
		if signal == unix.SIGTSTP {
			relay.WhileSuspended(suspend)
		} else {
			process.Control(channel.Control{Signal: signal})
		}
	})
	exited, err := process.Wait()
	return signals.finishRelay(relay, exited, err)
}

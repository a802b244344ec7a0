package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/mirrors"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// toolPatience leaves room for Maven on a busy machine.
const toolPatience = 30 * time.Second

func newInit() *cobra.Command {
	var force, printOnly bool
	command := &cobra.Command{
		Use:   "init",
		Short: "Write a " + policy.ProjectFile + " that allows the package hosts which your tools use",
		Args:  cobra.NoArgs,
		RunE:  invoked(func(s invocation, _ *cobra.Command, _ []string) error { return s.initPolicy(force, printOnly) }),
	}
	command.Flags().BoolVar(&force, "force", false, "replace the project's "+policy.ProjectFile)
	command.Flags().BoolVar(&printOnly, "print", false, "print the policy; write and trust nothing")
	return command
}

func (s invocation) initPolicy(force, printOnly bool) error {
	if err := s.Host.CheckProject(s.Project); err != nil {
		return err
	}
	path := s.projectFile()
	if !force && !printOnly && files.Exists(path) {
		return fmt.Errorf("%s exists; --force replaces it, and --print shows what would be written", path)
	}
	reports, err := s.askTools()
	if err != nil {
		return err
	}
	contents, allowed := draftPolicy(reports)
	if printOnly {
		_, err := fmt.Print(contents)
		return err
	}
	if err := writePolicy(path, contents, force); err != nil {
		return err
	}
	// The digest is of what was meant: the file could have been changed already.
	if err := s.Store.Project(s.Project).Trust(policy.Digest([]byte(contents))); err != nil {
		return fmt.Errorf("wrote %s, but cannot record your trust in it: %w", path, err)
	}
	allows := " no host yet"
	if len(allowed) > 0 {
		allows = ":\n  " + strings.Join(allowed, "\n  ")
	}
	say("wrote %s, and trusted it as it is now; it allows%s", path, allows)
	say("after any edit, run `paddock policy trust`")
	resolved, err := s.PolicySources(s.Project).Load()
	if err != nil {
		say("warning: a run would be refused: %v", err)
	}
	for _, warning := range resolved.Network.Advice() {
		say("warning: %s", warning)
	}
	return nil
}

func (s invocation) askTools() ([]mirrors.Report, error) {
	// The tools are out of the terminal's reach, so a signal has to be passed on.
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	ctx, cancel := context.WithTimeout(interrupted, toolPatience)
	defer cancel()
	reports := mirrors.Ask(ctx, mirrors.Request{Project: s.Project, Home: s.Host.Home, Scratch: s.Store.Folder})
	if interrupted.Err() != nil {
		return nil, errors.New("interrupted; nothing was written")
	}
	for _, report := range reports {
		if report.Err != nil {
			say("no hosts for %s: %v", report.Ecosystem, report.Err)
		}
	}
	return reports, nil
}

// writePolicy replaces a link, and never what it leads to.
func writePolicy(path, contents string, replace bool) error {
	if !replace {
		return files.Write(path, contents, 0o666)
	}
	temp := path + ".new-" + rand.Text()
	err := files.Write(temp, contents, 0o666)
	if err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		_ = os.Remove(temp)
	}
	return err
}

// In these, an example has no space after its "#", and prose has one.
const (
	draftStart = `# What a Paddock sandbox may do in this project. To use an example, remove its "#".
# After an edit, run "paddock policy check" and then "paddock policy trust".
version = 1

[network]
mode = "allowlist"    # or "public": HTTPS to any public address; or "ask"
# No port means 80 and 443. If a host is missing, a run's exit summary names it.
allow = [
`
	draftMiddle = `  # Your agent's model API, and a service on this machine:
  #"api.example.com",
  #"localhost:5432",
]
#deny = ["tracker.example.com"]
#publish = [5173]    # reach the sandbox's port from this machine

# Let a host be fetched from, but not pushed to. It has to be allowed above.
#[[network.rule]]
#host = "api.example.com"
#methods = ["POST"]
#path = "/**/git-receive-pack"
#action = "deny"

# The sandbox gets a placeholder. Your variable's value is added outside, for these hosts only.
#[[secret]]
#env = "API_TOKEN"
#hosts = ["api.example.com"]
`
	draftSecret = `
# %s has credentials for this host, which stay outside. Put its token in this variable.
#[[secret]]
#env = %q
#hosts = [%q]
`
	draftEnd = `
#[limits]
#memory = "4G"
#timeout = "2h"
`
)

// draftPolicy gives the text of a policy, and the hosts that it allows.
func draftPolicy(reports []mirrors.Report) (contents string, allowed []string) {
	var list, secrets strings.Builder
	var variables []string
	for _, report := range reports {
		notes := report.Notes
		if report.Err != nil {
			notes = []string{"It could not be asked, so add its hosts yourself."}
		}
		fmt.Fprintf(&list, "  # %s\n", strings.Join(append([]string{report.Ecosystem + "."}, notes...), " "))
		for _, host := range report.Hosts {
			if slices.Contains(allowed, host.Entry) {
				fmt.Fprintf(&list, "  # %s is listed above.\n", host.Entry)
			} else {
				allowed = append(allowed, host.Entry)
				fmt.Fprintf(&list, "  %q,\n", host.Entry)
			}
			if variable := tokenVariable(host.Entry); host.Login && !slices.Contains(variables, variable) {
				variables = append(variables, variable)
				target := host.Entry
				if host.Plain {
					target = "http://" + target
				}
				fmt.Fprintf(&secrets, draftSecret, report.Ecosystem, variable, target)
			}
		}
	}
	return draftStart + list.String() + draftMiddle + secrets.String() + draftEnd, allowed
}

func tokenVariable(host string) string {
	words := strings.FieldsFunc(strings.ToUpper(host), func(c rune) bool { return strings.ContainsRune(".-:[]", c) })
	return "TOKEN_" + strings.Join(words, "_")
}

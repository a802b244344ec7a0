package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock-sandbox/paddock/internal/agent"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/tenant"
	"github.com/paddock-sandbox/paddock/internal/text"
)

func newServe() *cobra.Command {
	request := tenant.ServeRequest{First: tenant.Grant{Host: true, Images: []string{"*"}, Approves: true, Storage: 100 << 30, Rate: 10_000, Pool: 4}}
	var keepDays int
	command := withoutFlags(runCommand(func(s invocation, run *runFlags, _ []string) (err error) {
		// As for a run; a flag comes later, and wins.
		for key, name := range map[policy.Key]string{policy.KeyIsolation: "PADDOCK_ISOLATION", policy.KeyImage: "PADDOCK_IMAGE"} {
			if value := os.Getenv(name); value != "" {
				run.settings = append([]typedSetting{{key, name, value}}, run.settings...)
			}
		}
		if len(run.policies) > 1 {
			return errors.New("a key has one --policy")
		} else if len(run.policies) == 1 {
			request.First.Policy = s.absolute(run.policies[0])
		}
		if request.Capacity < 0 || request.Drain < 0 || keepDays < 0 || keepDays > 36_500 {
			return errors.New("--max-sandboxes, --drain and --keep-records cannot be negative, nor the last more than 36500")
		}
		if err := checkDomain(request.Domain); err != nil {
			return err
		}
		request.KeepRecords = time.Duration(keepDays) * 24 * time.Hour
		if err := s.checkGrant(request.First, s.typedFlags(run)); err != nil {
			return err
		}
		if request.Program, err = os.Executable(); err != nil {
			return err
		}
		return s.becomeServer(tenant.ServeCommand, request, run)
	}), "changes", "workspace", "name", "agent", "publish", "root", "report")
	command.Use, command.Short, command.Args = "serve [flags]", "Serve sandboxes to programs, through E2B's API", cobra.NoArgs
	command.Long = `Serve sandboxes to programs, through E2B's API.

At its first start it makes the first API key, and prints the variables for the SDKs;
` + tenant.KeyVariable + ` sets one of your own. The flags from --pool on are for that key, and say the
most that its sandboxes get: without --allow or --network they reach nothing.
` + "`paddock key add`" + ` makes further keys.`
	command.Example = `  paddock serve --network public
  paddock serve --listen :443 --tls-cert chain.pem --tls-key key.pem --domain sandbox.example.com`
	putFirst(command, func(set *pflag.FlagSet) {
		set.StringVar(&request.Address, "listen", "127.0.0.1:3900", "the `ADDRESS` to listen at; port 0 takes a free one")
		addTLSFlags(set, &request.Listening)
		set.StringVar(&request.Domain, "domain", "", "the `NAME[:PORT]` below which sandboxes' ports are reached (default: localhost, at the server's port)")
		set.IntVar(&request.Capacity, "max-sandboxes", 0, "how many can be alive at once, of all keys (default: 1000, or what the limit of open files allows)")
		set.DurationVar(&request.Drain, "drain", 30*time.Second, "how long requests under way get at a shutdown")
		set.IntVar(&keepDays, "keep-records", 30, "how many `DAYS` the record of an ended sandbox is kept; 0 is for ever")
		addQuotaFlags(set, &request.First)
	})
	for name, usage := range map[string]string{
		"memory": "memory (default 2G)", "cpus": "share of the processors (default 2)", "pids": "processes and threads (default 1024)",
		"disk": "disk (default: 10G, or half of what is free)", "timeout": "the longest that one runs without a pause (default 24h)",
		"image": "the image of the default template (default: the one named base, or else the host's toolchains)", "policy": "the policy in `FILE`",
	} {
		command.Flags().Lookup(name).Usage = usage
	}
	return command
}

func checkDomain(domain string) error {
	if _, err := policy.ParseHost(domain); domain != "" && (err != nil || strings.ContainsAny(domain, "*/")) {
		return fmt.Errorf("--domain %s: write a name, and the port unless it is the usual one, as in sandbox.example.com:8443", text.Line(domain))
	}
	return nil
}

// putFirst adds flags that the help lists before the others.
func putFirst(command *cobra.Command, add func(*pflag.FlagSet)) {
	others := command.Flags()
	command.ResetFlags()
	command.Flags().SortFlags = false
	add(command.Flags())
	command.Flags().AddFlagSet(others)
}

func newMCP() *cobra.Command {
	request := tenant.MCPRequest{Version: version()}
	command := withoutFlags(runCommand(func(s invocation, run *runFlags, _ []string) (err error) {
		// A mistake in the policy shows now, and not at the first call.
		run.agent = agent.None
		if _, err := s.options(run, []string{"mcp"}); err != nil {
			return err
		}
		if request.Address == "" && request.Certificate != "" {
			return errors.New("--tls-cert is for --listen")
		}
		request.Folder, request.Project, request.Policies = s.Folder, s.Project, run.policies
		if request.Program, err = os.Executable(); err != nil {
			return fmt.Errorf("cannot find this program: %w", err)
		}
		return s.becomeServer(tenant.MCPCommand, request, run)
	}), "changes", "name", "agent", "report")
	command.Use, command.Short, command.Args = "mcp [flags]", "Give an agent a sandbox of this project, through the Model Context Protocol", cobra.NoArgs
	command.Long = `Give an agent a sandbox of this project, through the Model Context Protocol.

Its tools run commands and code, read and write files, and show the changes. None approves or
applies: what it changed waits for your review when this command ends. It speaks on standard
input and output, or with --listen over HTTP, where it asks for the token that it prints, or
for the one in ` + tenant.KeyVariable + "."
	command.Example = `  claude mcp add paddock -- paddock mcp
  paddock mcp --listen 127.0.0.1:3901 --allow mirror.example.com`
	putFirst(command, func(set *pflag.FlagSet) {
		set.StringVar(&request.Address, "listen", "", "speak HTTP at `ADDRESS`; port 0 takes a free one")
		addTLSFlags(set, &request.Listening)
	})
	return command
}

package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/limits"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/stdio"
	"github.com/paddock-sandbox/paddock/internal/tenant"
	"github.com/paddock-sandbox/paddock/internal/text"
)

type runFlags struct {
	changes, name, report string
	agent                 string
	policies              []string
	// settings are the flags that make the top layer of policy, in the order typed.
	settings []typedSetting
}

type typedSetting struct {
	key         policy.Key
	flag, value string
}

// settingFlag is a pflag.Value. It only collects: paths cannot be read before the project is known.
type settingFlag struct {
	flags      *runFlags
	key        policy.Key
	name, kind string
}

func (f settingFlag) String() string { return "" }
func (f settingFlag) Type() string   { return f.kind }

func (f settingFlag) Set(value string) error {
	key := f.key
	if key == policy.KeyEnvPass && strings.Contains(value, "=") {
		key = policy.KeyEnvSet
	}
	f.flags.settings = append(f.flags.settings, typedSetting{key, "--" + f.name, value})
	return nil
}

func newRun() *cobra.Command { return runCommand(invocation.run) }

func runCommand(run func(invocation, *runFlags, []string) error) *cobra.Command {
	flags := &runFlags{}
	command := &cobra.Command{
		Use:   "run [flags] [--] [COMMAND...]",
		Short: "Run a command, or a shell, in a new sandbox",
		Long: `Run a command, or a shell, in a new sandbox.

It sees the project and your toolchains, but not your keys, and reaches only the hosts that
you allow. What it changes waits for your review. Paddock's flags end at the first word of
the command.

The exit status is the command's own, or: 124 a time limit, 125 Paddock failed, 126 the
command is denied or cannot run, 127 not found, 137 another limit.`,
		Example: `  paddock run -- go test ./...
  paddock run --allow mirror.example.com --secret API_TOKEN=api.example.com -- ./agent
  paddock run --memory 2G --timeout 10m --changes apply -- make format`,
		DisableFlagsInUseLine: true,
		RunE:                  invoked(func(s invocation, _ *cobra.Command, args []string) error { return run(s, flags, args) }),
	}
	set := command.Flags()
	set.SetInterspersed(false)
	set.SortFlags = false
	setting := func(key policy.Key, name, kind, usage string, choices ...string) {
		set.Var(settingFlag{flags, key, name, kind}, name, usage)
		if key == policy.KeyImage {
			_ = command.RegisterFlagCompletionFunc(name, completeImage())
		} else if kind != "PATH" {
			_ = command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
		}
	}
	limit := func(name control.Name, kind, usage string) {
		setting(policy.LimitKey(name), strings.ReplaceAll(string(name), "_", "-"), kind, usage)
	}
	set.StringVar(&flags.changes, "changes", "", "the `ACTION` at exit: ask, keep, apply or discard (default: ask on a terminal, else keep)")
	_ = command.RegisterFlagCompletionFunc("changes", cobra.FixedCompletions(exitActions, cobra.ShellCompDirectiveNoFileComp))
	setting(policy.KeyWorkspace, "workspace", "MODE", "overlay (default), copy, or direct to write straight to the project", "overlay", "copy", "direct")
	set.StringVar(&flags.name, "name", "", "a `NAME` for the sandbox")
	addAgentFlag(command, &flags.agent)
	setting(policy.KeyAllow, "allow", "HOST[:PORT]", "let it reach a host, *.domain, address range or localhost:PORT (default ports: 80 and 443)")
	setting(policy.KeyDeny, "deny", "HOST[:PORT]", "keep a host closed, whatever allows it")
	setting(policy.KeyMode, "network", "MODE", "allowlist (default), public for HTTPS to any public address, or ask", "allowlist", "public", "ask")
	setting(policy.KeySecret, "secret", "VAR[:HEADER]=HOST", "send your variable's value to a host; the sandbox holds only a placeholder")
	setting(policy.KeyPublish, "publish", "[HOST_PORT:]PORT", "answer for a port of the sandbox on the host's loopback")
	setting(policy.KeyCommandAllow, "allow-command", "WORDS", `let a command such as "git push" run without the built-in question`)
	setting(policy.KeyCommandAsk, "ask-command", "WORDS", "hold a command until a person has answered")
	setting(policy.KeyCommandDeny, "deny-command", "WORDS", "never let a command run")
	setting(policy.KeyApprovalTimeout, "approval-timeout", "TIME", "how long to wait for an answer, also with no terminal (default: 10m, or no wait if there is nobody to ask)")
	setting(policy.KeyEnvPass, "env", "VAR[=VALUE]", "pass or set an environment variable")
	setting(policy.KeyRead, "read", "PATH", "show a file or folder, read-only")
	setting(policy.KeyHide, "hide", "PATH", "hide a file or folder")
	limit(control.Memory, "SIZE", "memory, such as 2G (default: half of the machine's)")
	limit(control.CPUs, "CORES", "share of the processors, such as 1.5")
	limit(control.CPUTime, "TIME", "processor time in all, such as 30m")
	limit(control.Pids, "COUNT", "processes and threads (default 4096)")
	limit(control.Disk, "SIZE", "disk for changes and temporary files (default: 20G, or half of what is free)")
	limit(control.DiskIO, "SIZE", "disk traffic a second, such as 50M")
	limit(control.Timeout, "TIME", "wall-clock time, such as 10m (default 24h)")
	setting(policy.KeyStrict, "strict", "bool", "refuse to run if a limit that you set would only be watched")
	set.Lookup("strict").NoOptDefVal = "true"
	setting(policy.KeyTrace, "trace", "bool", "also record file access and system calls; this slows the command")
	set.Lookup("trace").NoOptDefVal = "true"
	set.StringArrayVar(&flags.policies, "policy", nil, "add the policy in `FILE`")
	setting(policy.KeyIsolation, "isolation", "KIND", "the kind of boundary: "+strings.Join(policy.Isolations(), ", ")+" (default: container)", policy.Isolations()...)
	setting(policy.KeyImage, "image", "REF", "run in an image, and not on the host's system and toolchains")
	setting(policy.KeyRoot, "root", "bool", "be root inside, with a system that can be written to and is thrown away")
	set.Lookup("root").NoOptDefVal = "true"
	set.StringVar(&flags.report, "report", "", "write the outcome to `FILE` as JSON")
	return command
}

// plainOptions gives the options but for the policy.
func (s invocation) plainOptions(flags *runFlags, args []string) (sandbox.Options, error) {
	options := sandbox.Options{Place: s.Place, Name: flags.name, Command: args}
	if flags.name != "" {
		if err := state.CheckName(flags.name); err != nil {
			return options, fmt.Errorf("--name: %w", err)
		}
	}
	// Before any policy is read from it.
	return options, s.Host.CheckProject(s.Project)
}

func (s invocation) options(flags *runFlags, args []string) (sandbox.Options, error) {
	options, err := s.plainOptions(flags, args)
	if err != nil {
		return options, err
	}
	sources := s.PolicySources(s.Project)
	sources.Named = flags.policies
	if err := tenant.AddFlags(&sources, s.typedFlags(flags)); err != nil {
		return options, err
	}
	return s.withPolicy(options, sources, flags.agent)
}

func (s invocation) run(flags *runFlags, args []string) error {
	usualShell := len(args) == 0
	if usualShell {
		args = []string{hostview.Shell()}
	}
	options, err := s.options(flags, args)
	if err != nil {
		return err
	}
	if options.UsualShell = usualShell; usualShell && options.Policy.Isolation == policy.Wasm {
		return errors.New("the wasm isolation has no shell; name a module, as in `paddock run --isolation wasm tool.wasm`")
	}
	return s.reviewed(flags, options.Policy.Workspace, func(signals *signalRouter) (*runResult, error) {
		box, err := s.Create(options)
		if err != nil {
			return nil, err
		}
		s.greet(box)
		outcome, err := s.supervise(box, signals)
		sayRefused(outcome.Network)
		sayDenied(box.Denied(), box.Name)
		return ended(box.Record, outcome.End, outcome.Flags, outcome.Strikes), err
	})
}

// ended tells what a run met with, and gives its result.
func ended(record state.Record, end state.End, flags []audit.Event, strikes []limits.Strike) *runResult {
	for _, flag := range flags {
		say("flagged as %s: %s", flag.Name, text.Line(flag.Reason))
	}
	for _, strike := range strikes {
		say("%s", strike)
	}
	record.End = &end
	return &runResult{record: record, strikes: strikes}
}

// reviewed calls run, which gives no result if nothing ran, and then sees to the changes and the report.
func (s invocation) reviewed(flags *runFlags, workspace policy.Workspace, run func(*signalRouter) (*runResult, error)) error {
	action, err := chooseExitAction(flags.changes, workspace)
	if err != nil {
		return err
	}
	report, err := openReport(flags.report, s.Folder)
	if err != nil {
		return err
	}
	defer report.close()

	result, err := run(catchSignals())
	if result == nil {
		return errors.Join(err, report.writeRefusal(err))
	}
	if err == nil {
		// Ctrl-C at the prompt must not cost the report.
		err = s.handleChanges(result, action, func() { report.writeDraft(*result) })
	}
	if err != nil {
		say("%v", err)
		// A failure of the command or a limit is the more useful thing to know.
		result.record.End.Status = cmp.Or(result.record.End.Status, channel.StatusSetupFailed)
	}
	if err := report.write(*result); err != nil {
		return err
	}
	return exitStatus(result.record.End.Status)
}

// greet says what a person should know before the command starts.
func (s invocation) greet(box *sandbox.Sandbox) {
	for _, warning := range box.Warnings {
		say("%s", warning)
	}
	for _, port := range box.Published() {
		say("port %d is published at 127.0.0.1:%d", port.Inner, port.Outer)
	}
	if box.Workspace.Mode == policy.Direct {
		say("direct workspace: changes reach the project at once and cannot be undone; existing hooks, git config and paddock.toml are read-only, but new ones cannot be held")
	}
	if len(box.Secrets) > 0 && stdio.IsTerminal(os.Stderr) {
		first, _ := filepath.Rel(s.Folder, box.Secrets[0])
		others := ""
		if len(box.Secrets) > 1 {
			others = " and " + text.Count(len(box.Secrets)-1, "other file")
		}
		say("hiding %s%s; --read %[1]s shows it", text.Path(first), others)
	}
}

// supervise runs the command to its end, and closes the sandbox.
func (s invocation) supervise(box *sandbox.Sandbox, signals *signalRouter) (sandbox.Outcome, error) {
	relay, command := stdio.New(), channel.Command{Args: box.Command}
	relay.Describe(&command)
	s.offerTerminal(box, relay)
	signals.hold()
	process, failure := box.Start(command)
	if failure != nil {
		signals.release(usualEffect)
		say("%v%s", failure, hintIn(box, failure))
		return box.Close(channel.Exited{}, failure)
	}
	relay.Attach(process)
	signals.release(toSandbox(process, relay, box))
	stopTrimming := trimMemory()
	exited, failure := box.Wait(process)
	stopTrimming()
	unkept := box.KeepLayer(exited, failure)

	// A slow reader must not keep what the command left behind alive.
	var outcome sandbox.Outcome
	closed := make(chan error)
	go func() {
		var err error
		outcome, err = box.Close(exited, failure)
		closed <- err
	}()
	lost := signals.finishRelay(relay, exited, failure)
	err := errors.Join(<-closed, unkept)
	if lost != nil {
		say("%v", lost)
		outcome.Status = cmp.Or(outcome.Status, channel.StatusSetupFailed)
	}
	if outcome.Cause == state.Failed {
		say("the sandbox ended before the command did: %v", failure)
	}
	return outcome, err
}

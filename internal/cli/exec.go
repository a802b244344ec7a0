package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/limits"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/stdio"
	"github.com/paddock-sandbox/paddock/internal/text"
)

func newExec() *cobra.Command {
	var timeout string
	command := &cobra.Command{
		Use:                   "exec [flags] SANDBOX [--] [COMMAND...]",
		Short:                 "Run a command, or a shell, in a running sandbox",
		DisableFlagsInUseLine: true,
		ValidArgsFunction:     completeSandbox(true),
		RunE: invoked(func(s invocation, command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name the sandbox, as in `paddock exec NAME git status`; `paddock ls` lists them")
			}
			// Flags may stand on either side of the sandbox's name.
			if err := command.Flags().Parse(args[1:]); err != nil {
				return explainFlagError(command, err)
			}
			limit, err := policy.ParseLimit(control.Timeout, timeout)
			if err != nil {
				return fmt.Errorf("--timeout: %w", err)
			}
			record, err := s.Store.Find(args[0])
			if err != nil {
				return err
			}
			return s.exec(record, command.Flags().Args(), time.Duration(limit))
		}),
	}
	command.Flags().SetInterspersed(false)
	command.Flags().StringVar(&timeout, "timeout", "none", "end this command, and all that it started, after `TIME`; the sandbox goes on")
	return command
}

func (s invocation) exec(record state.Record, args []string, timeout time.Duration) error {
	relay, signals := stdio.New(), catchSignals()
	command := channel.Command{Args: text.Convert[text.Raw](args), Dir: text.Raw(s.Folder)}
	relay.Describe(&command)
	if command.Terminal != nil {
		command.Env = []text.Raw{text.Raw("TERM=" + cmp.Or(os.Getenv("TERM"), "dumb"))}
	}
	process, err := s.Exec(record, command)
	var refused *channel.Failure
	if errors.As(err, &refused) {
		say("%v%s", refused, hintFor(refused, first(args)))
		return exitStatus(refused.Status)
	}
	if err != nil {
		return err
	}
	signals.hold()
	relay.Attach(process)
	strike := limits.Strike{Limit: control.Timeout, Value: int64(timeout)}
	// cutShort is the status that replaces the command's own.
	var cutShort atomic.Int32
	kill := func() { process.Control(channel.Control{Kill: true}) }
	if timeout != 0 {
		defer time.AfterFunc(timeout, func() {
			cutShort.CompareAndSwap(0, int32(strike.Status()))
			kill()
		}).Stop()
	}
	signals.release(func(signal unix.Signal) {
		if signal == unix.SIGTSTP {
			relay.WhileSuspended(suspend)
			return
		}
		if ends(signal) {
			cutShort.CompareAndSwap(0, 128+int32(signal))
			time.AfterFunc(sandbox.Grace, kill)
		}
		process.Control(channel.Control{Signal: signal})
	})
	exited, err := process.Wait()
	status := int(cutShort.Load())
	lost := signals.finishRelay(relay, exited, err)
	switch {
	case status == strike.Status():
		say("the time limit of %s ended the command; --timeout raises it", policy.FormatLimit(control.Timeout, strike.Value))
	case err != nil:
		say("the sandbox %s ended before the command did", record.Name)
		status = 128 + int(unix.SIGKILL)
	case lost != nil:
		say("%v", lost)
		status = cmp.Or(status, exited.Status, channel.StatusSetupFailed)
	}
	return exitStatus(cmp.Or(status, exited.Status))
}

func newStop() *cobra.Command {
	return &cobra.Command{
		Use:               "stop [SANDBOX]",
		Short:             "Stop a running sandbox, and keep its changes",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeSandbox(true),
		RunE: invoked(func(s invocation, _ *cobra.Command, args []string) error {
			record, err := s.only(first(args), "is running", isRunning)
			if err != nil {
				return err
			}
			if err := s.Stop(record); err != nil {
				return err
			}
			say("stopped %s", record.Name)
			return nil
		}),
	}
}

func first(args []string) string { return append(args, "")[0] }

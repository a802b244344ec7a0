package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/changes"
	"github.com/paddock-sandbox/paddock/internal/limits"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/scan"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/stdio"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// What `run` can do with the changes at exit.
const (
	actionAsk     = "ask"
	actionKeep    = "keep"
	actionApply   = "apply"
	actionDiscard = "discard"
)

// exitScanTime is how long the end of a run waits for the scan, unless it applies.
const exitScanTime = 10 * time.Second

var exitActions = []string{actionAsk, actionKeep, actionApply, actionDiscard}

func canAsk() bool { return stdio.InForeground(os.Stdin) && stdio.IsTerminal(os.Stderr) }

func chooseExitAction(typed string, workspace policy.Workspace) (string, error) {
	if typed == "" {
		// With output going to a pager, the keyboard is the pager's.
		if canAsk() && !isPipe(os.Stdout) {
			return actionAsk, nil
		}
		return actionKeep, nil
	}
	action, err := policy.Choose(typed, exitActions...)
	switch {
	case err != nil:
		return "", fmt.Errorf("--changes: %w", err)
	case workspace == policy.Direct && action != actionApply:
		return "", fmt.Errorf("--changes %s: a direct workspace writes to the project at once; drop one of the two", action)
	}
	return action, nil
}

func isPipe(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeNamedPipe != 0
}

// runResult is what became of a run.
type runResult struct {
	record   state.Record
	strikes  []limits.Strike
	summary  changes.Summary
	lines    []changes.Line
	findings []scan.Finding
	// fate is what was done with the changes: kept, applied or discarded.
	fate string
}

func (s invocation) handleChanges(result *runResult, action string, beforeAsking func()) error {
	record := result.record
	if !changes.IsKept(s.Store.Sandbox(record.ID)) {
		return nil
	}
	kept, err := s.Changes(record)
	if err != nil {
		return err
	}
	if action == actionApply {
		kept.Scan(changes.Filter{}, changes.ScanTime)
	} else {
		kept.Scan(changes.Filter{}, exitScanTime)
	}
	result.summary, result.lines, result.findings = kept.Summary(), kept.Status(changes.Filter{}), kept.Findings(changes.Filter{})
	sayNotes(kept)
	if result.summary.Empty() {
		return nil
	}
	result.fate = "kept"
	reviewable := len(result.lines) > 0 || result.summary.Git
	asks := action == actionAsk && reviewable && canAsk()
	if !asks && action != actionDiscard {
		sayFindings(record.Name, result.findings)
	}
	switch {
	case action == actionApply && record.End.Cause != state.Exited:
		say("not applying work that was cut short")
		action = actionKeep
	case asks:
		beforeAsking()
		action = s.ask(record, kept)
	}
	switch {
	case action == actionDiscard:
		result.fate = "discarded"
		return s.discard(record)
	case action == actionApply && reviewable:
		err := s.apply(record, changes.Options{}, false)
		if errors.Is(err, exitStatus(statusConflict)) {
			return fmt.Errorf("the changes of %s are kept", record.Name)
		}
		if err == nil || errors.Is(err, exitStatus(statusHeld)) {
			result.fate, err = "applied", nil
		}
		return err
	case reviewable:
		say("kept %s as %s; next: paddock diff, apply or discard %[2]s", result.summary.Describe(), record.Name)
	default:
		say("kept %s as %s; next: paddock apply --ignored, or discard %[2]s", result.summary.Describe(), record.Name)
	}
	return nil
}

func sayNotes(kept *changes.Kept) {
	for _, note := range kept.Notes {
		say("%s", text.Line(string(note)))
	}
}

// ask shows the summary and asks until it has an answer. No answer keeps the changes.
func (s invocation) ask(record state.Record, kept *changes.Kept) string {
	var lines []string
	for _, line := range kept.Status(changes.Filter{}) {
		entry := fmt.Sprintf("%c %s", line.Letter, text.Path(line.Name))
		if line.Held != "" {
			entry += "  (held: " + line.Held + ")"
		}
		lines = append(lines, entry)
	}
	say("%s left %s:%s", record.Name, kept.Summary().Describe(), listSome(append(kept.DescribeWork(false), lines...)))
	sayFindings(record.Name, kept.Findings(changes.Filter{}))
	for {
		answer, err := stdio.Ask("[a]pply, [v]iew, [k]eep or [d]iscard? [k] ")
		if err != nil {
			fmt.Fprintln(os.Stderr)
			return actionKeep
		}
		word := strings.ToLower(strings.TrimSpace(answer))
		for _, action := range []string{actionKeep, actionApply, actionDiscard} {
			if strings.HasPrefix(action, word) {
				return action
			}
		}
		if !strings.HasPrefix("view", word) {
			say("answer a, v, k or d")
		} else if err := showDiff(os.Stderr, kept, diffFlags{}); err != nil {
			say("%v", err)
		}
	}
}

package cli

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/text"
)

const followInterval = 100 * time.Millisecond

type logFlags struct {
	kinds                  []string
	since, match           string
	denied, follow, asJSON bool
}

func newLog() *cobra.Command {
	var flags logFlags
	command := &cobra.Command{
		Use:               "log [SANDBOX | DIR]",
		ValidArgsFunction: completeRecorded(),
		Short:             "Show the record of what a sandbox did",
		Example: `  paddock log --denied              what was refused
  paddock log --kind exec --follow  each command as it starts`,
		Args: cobra.MaximumNArgs(1),
		RunE: invoked(func(s invocation, _ *cobra.Command, args []string) error {
			filter, err := flags.filter()
			if err != nil {
				return err
			}
			evidence, err := s.evidence(first(args))
			if err != nil {
				return err
			}
			return s.printLog(evidence, filter, flags)
		}),
	}
	set := command.Flags()
	set.StringSliceVar(&flags.kinds, "kind", nil, "only events of these `kinds`, such as exec,connect")
	set.BoolVar(&flags.denied, "denied", false, "only what was refused")
	set.StringVar(&flags.since, "since", "", "only from a `time` on: 10m ago, 14:05 today, 2026-01-31, or RFC 3339")
	set.StringVar(&flags.match, "match", "", "only events whose line holds this `text`, in any letter case")
	set.BoolVarP(&flags.follow, "follow", "f", false, "go on until the sandbox ends")
	set.BoolVar(&flags.asJSON, "json", false, "print the record's own lines, one JSON object each")
	return command
}

// evidence gives that of the named sandbox, of a folder, or of the project's latest sandbox.
func (s invocation) evidence(word string) (sandbox.Evidence, error) {
	if word == "" {
		record, err := s.latest("")
		if err != nil {
			return sandbox.Evidence{}, err
		}
		return s.EvidenceOf(record)
	}
	evidence, err := s.FindEvidence(word)
	switch {
	case !errors.Is(err, state.ErrNotFound) || !files.Exists(word):
		return evidence, err
	case !audit.HasReceipt(word) && !files.Exists(word+"/"+audit.RecordFile):
		return evidence, fmt.Errorf("%s is no sandbox, and no folder with a %s; `paddock receipt --export DIR` makes one", text.Path(word), audit.ReceiptFile)
	}
	return sandbox.Evidence{Name: word, Folder: word}, nil
}

type logFilter struct {
	// kinds are as they stand in a line.
	kinds  [][]byte
	denied bool
	since  time.Time
	match  []byte
}

func (f logFlags) filter() (logFilter, error) {
	filter := logFilter{denied: f.denied, match: bytes.ToLower([]byte(f.match))}
	for _, typed := range f.kinds {
		kind, err := policy.Choose(strings.TrimSpace(typed), text.Convert[string](audit.Kinds())...)
		if err != nil {
			return filter, fmt.Errorf("--kind: %w", err)
		}
		filter.kinds = append(filter.kinds, []byte(`kind":"`+kind+`"`))
	}
	var err error
	if f.since != "" {
		filter.since, err = parseSince(f.since, time.Now())
	}
	return filter, err
}

func parseSince(typed string, now time.Time) (time.Time, error) {
	if ago, err := time.ParseDuration(strings.TrimSuffix(typed, " ago")); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	for _, value := range []string{typed, now.Format(time.DateOnly) + " " + typed} {
		for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04", time.DateOnly} {
			if moment, err := time.ParseInLocation(layout, value, time.Local); err == nil {
				return moment, nil
			}
		}
	}
	return time.Time{}, fmt.Errorf("--since: %q is no time; give one such as 10m, 14:05, 2026-01-31 or 2026-01-31T14:05:00Z", typed)
}

// admits judges a line without decoding it. Inside a JSON string, these quotes would be escaped.
// A search is quickest when it starts with a rare byte.
func (f logFilter) admits(line []byte) bool {
	has := func(part []byte) bool { return bytes.Contains(line, part) }
	return (len(f.kinds) == 0 || slices.ContainsFunc(f.kinds, has)) && (!f.denied || has([]byte(`verdict":"deny"`)) || has([]byte(`wer":"no"`)))
}

func (s invocation) printLog(evidence sandbox.Evidence, filter logFilter, flags logFlags) error {
	record, err := audit.OpenReader(evidence.Folder)
	if err != nil {
		return fmt.Errorf("cannot read the record of %s: %w", evidence.Name, err)
	}
	defer record.Close()
	out := bufio.NewWriterSize(os.Stdout, 64<<10)
	defer out.Flush()
	// Little is kept, so the collector would otherwise run after every few thousand lines.
	debug.SetGCPercent(1000)
	var readable []byte
	var failure error
	for last := !flags.follow; ; {
		line, err := record.Line()
		if errors.Is(err, io.EOF) {
			if err := out.Flush(); err != nil || last {
				return errors.Join(err, failure)
			}
			if last = s.Ended(evidence); !last {
				time.Sleep(followInterval)
			}
			continue
		}
		if err != nil {
			return err
		}
		if !filter.admits(line) {
			continue
		}
		e, err := record.Decode(line)
		if err != nil && failure == nil {
			// The other lines are still worth reading.
			failure = fmt.Errorf("%w; see `paddock verify %s`", err, evidence.Name)
		}
		if err != nil || e.Time.Before(filter.since) {
			continue
		}
		if !flags.asJSON || len(filter.match) > 0 {
			readable = audit.AppendReadable(readable[:0], &e)
		}
		switch {
		case len(filter.match) > 0 && !bytes.Contains(bytes.ToLower(readable), filter.match):
		case !flags.asJSON:
			_, _ = out.Write(readable)
		case text.IsPlain(line[:len(line)-1]):
			_, _ = out.Write(line)
		default:
			// Our own lines come through unchanged, but a record may be from anywhere.
			_, _ = out.WriteString(text.Line(string(line[:len(line)-1])) + "\n")
		}
	}
}

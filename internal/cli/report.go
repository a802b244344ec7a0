package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/changes"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/gateway"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// description is a sandbox as `ls --json` and `--report` give it. Scripts depend on the names.
type description struct {
	Version   int              `json:"version"`
	ID        string           `json:"id"`
	Name      string           `json:"name"`
	State     string           `json:"state"`
	Project   string           `json:"project"`
	Command   []string         `json:"command"`
	Isolation string           `json:"isolation"`
	Workspace policy.Workspace `json:"workspace"`
	Started   time.Time        `json:"started,omitzero"`
	Ended     time.Time        `json:"ended,omitzero"`
	Status    *int             `json:"status,omitempty"`
	EndedBy   state.Cause      `json:"ended_by,omitempty"`
	Grades    control.Grades   `json:"grades,omitempty"`
	Changes   changeReport     `json:"changes"`
	Network   gateway.Refused  `json:"network,omitzero"`
	Struck    []control.Name   `json:"limits_reached,omitempty"`
	Error     string           `json:"error,omitempty"`
}

type changeReport struct {
	changes.Summary
	Fate     string          `json:"fate,omitempty"`
	Files    []fileReport    `json:"files,omitempty"`
	Findings []findingReport `json:"findings,omitempty"`
}

type fileReport struct {
	Status string `json:"status"`
	Path   string `json:"path"`
	Held   string `json:"held,omitempty"`
}

func newDescription(r state.Record, summary changes.Summary) description {
	d := description{
		Version: 1, ID: r.ID, Name: r.Name, State: "running", Project: r.Project, Command: text.Convert[string](r.Command),
		Isolation: r.Isolation, Workspace: r.Workspace.Mode, Started: r.Workspace.Started, Changes: changeReport{Summary: summary},
	}
	if end := r.End; end != nil {
		d.State, d.Ended, d.Status, d.EndedBy, d.Grades = "stopped", end.Time, &end.Status, end.Cause, end.Grades
		d.Network = end.Network
	}
	return d
}

// report is the file of --report. Its folder is opened before the run, so that a bad path
// stops the run, and so that no link which the guest makes can lead the report elsewhere.
type report struct {
	folder *os.Root
	name   string
	// stream is set instead for a pipe or a device, such as /dev/stdout.
	stream *os.File
}

func openReport(path, base string) (*report, error) {
	if path == "" {
		return &report{}, nil
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(base, path)
	}
	r := &report{name: filepath.Base(path)}
	info, err := os.Stat(path)
	if err == nil && (!info.Mode().IsRegular() || filepath.Dir(path) == "/dev" || filepath.Dir(path) == "/dev/fd") {
		r.stream, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	} else if r.folder, err = os.OpenRoot(filepath.Dir(path)); err == nil {
		err = writable(r.folder.Name())
	}
	if err != nil {
		return nil, fmt.Errorf("--report: %w", err)
	}
	return r, nil
}

func (r *report) close() {
	_ = r.stream.Close()
	if r.folder != nil {
		_ = r.folder.Close()
	}
}

func (r *report) write(result runResult) error {
	d := newDescription(result.record, result.summary)
	d.Changes.Fate = result.fate
	for _, line := range result.lines {
		d.Changes.Files = append(d.Changes.Files, fileReport{string(line.Letter), line.Name, line.Held})
	}
	for _, finding := range result.findings {
		d.Changes.Findings = append(d.Changes.Findings, reportFinding(finding))
	}
	for _, strike := range result.strikes {
		d.Struck = append(d.Struck, strike.Limit)
	}
	return r.save(d)
}

// writeDraft writes a report that a later one may replace, which a stream does not allow.
func (r *report) writeDraft(result runResult) {
	if r.stream == nil {
		_ = r.write(result)
	}
}

func (r *report) writeRefusal(reason error) error {
	d := newDescription(state.Record{End: &state.End{Cause: state.Failed, Status: channel.StatusSetupFailed}}, changes.Summary{})
	d.Error = reason.Error()
	return r.save(d)
}

func (r *report) save(d description) error {
	file := r.stream
	if file == nil && r.folder == nil {
		return nil
	}
	if file == nil {
		_ = r.folder.Remove(r.name)
		var err error
		if file, err = r.folder.OpenFile(r.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err != nil {
			return fmt.Errorf("--report: %w", err)
		}
	}
	return errors.Join(writeJSON(file, d), file.Close())
}

// writeJSON writes one line. It also escapes the controls that JSON allows raw, on which a terminal would act.
func writeJSON(to io.Writer, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	var line []byte
	for _, r := range string(data) {
		if unicode.IsGraphic(r) {
			line = utf8.AppendRune(line, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			line = fmt.Appendf(line, `\u%04x`, unit)
		}
	}
	_, err = to.Write(append(line, '\n'))
	return err
}

func writable(folder string) error {
	if err := unix.Access(folder, unix.W_OK); err != nil {
		return &os.PathError{Op: "write in", Path: folder, Err: err}
	}
	return nil
}

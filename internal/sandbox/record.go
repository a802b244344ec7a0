package sandbox

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/limits"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// recording is what a live sandbox keeps for its record.
type recording struct {
	// log and redactor are set from the time that the guest has started.
	log      *audit.Log
	redactor *audit.Redactor
	key      *audit.Key
	// base is read before any command runs, since in a direct workspace those can write to git's files.
	base string
	// findings are what was read back from the kernel.
	findings []control.Finding
	// stoppedByFlag is set once a flag has ended the guest.
	stoppedByFlag atomic.Bool
}

// Recorded is what the record has to tell at the end of a run.
type Recorded struct {
	// Flags have a Name, and a Reason for people.
	Flags []audit.Event
}

// openRecord runs while the guest boots, and again after a fallback has cleared the folder.
func (s *Sandbox) openRecord() (err error) {
	s.dropRecord()
	if s.key, err = audit.LoadOrMakeKey(s.manager.Store.SigningKey()); err != nil {
		return err
	}
	s.redactor = audit.NewRedactor(s.secretValues()...)
	folders := s.manager.folders(s.ID)
	s.base = s.Workspace.BaseCommit(folders)
	s.log, err = audit.Create(folders.Sandbox, audit.Event{
		Kind: audit.Start, Sandbox: s.ID, Name: s.Name, Dir: text.Raw(s.Project), Args: s.Command, By: s.startedBy(),
		Isolation: s.Isolation, Workspace: string(s.Workspace.Mode), Image: s.imageDigest(),
		Commit: s.base, Policy: string(s.options.Policy.Canonical()),
	}, audit.Options{Redactor: s.redactor, IsModel: s.isModel, Flagged: s.stopOnFlag})
	return err
}

func (s *Sandbox) dropRecord() { _ = s.log.Close() }

func (s *Sandbox) startedBy() string {
	if s.options.Bare != nil {
		return s.options.Bare.Client + ", served by " + WhoAmI()
	}
	return WhoAmI()
}

// WhoAmI names the user. Anybody can set the name, but not the number.
func WhoAmI() string {
	id := "uid " + strconv.Itoa(os.Getuid())
	if name := cmp.Or(os.Getenv("SUDO_USER"), os.Getenv("USER"), os.Getenv("LOGNAME")); name != "" {
		return name + " (" + id + ")"
	}
	return id
}

func (s *Sandbox) secretValues() []string {
	var values []string
	for _, secret := range s.gateway.Secrets {
		values = append(values, secret.Value)
	}
	for _, variable := range s.options.Policy.Env {
		if variable.Passed {
			variable.Value = os.Getenv(variable.Name)
		}
		if audit.SecretName(variable.Name) {
			values = append(values, variable.Value)
		}
	}
	return values
}

func (s *Sandbox) isModel(host string) bool {
	return slices.ContainsFunc(s.options.Policy.Network.Model, func(model policy.Host) bool {
		// An upload is counted by host, on whichever port.
		if name, _, err := net.SplitHostPort(model.String()); err == nil {
			model, _ = policy.ParseHost(name)
		}
		target, ok := policy.ParseTarget(host, 443)
		return ok && model.Binds(target)
	})
}

func (s *Sandbox) stopOnFlag(flag audit.Event) {
	if slices.Contains(s.options.Policy.Record.StopOn, flag.Name) {
		s.stoppedByFlag.Store(true)
		s.guest.Kill()
	}
}

// readBack sets Grades. What the kernel is meant to hold counts as enforced only if the kernel says so.
func (s *Sandbox) readBack() (err error) {
	s.Grades = limits.Grades(s.options.Policy.Limits, s.guest.Meter())
	maps.Copy(s.Grades, s.guest.Grades())
	witness, ok := s.guest.(control.Witness)
	if !ok {
		return nil
	}
	if s.findings, err = witness.ReadBack(); err != nil {
		return err
	}
	for _, name := range control.Limits() {
		if s.guest.Meter().Enforces(name) {
			s.Grades[name] = control.Absent
		}
	}
	for _, finding := range s.findings {
		s.Grades[finding.Name] = finding.Grade
	}
	return nil
}

// recordControls records every grade, also those that others have added since readBack.
func (s *Sandbox) recordControls() error {
	findings := s.findings
	for _, name := range slices.Sorted(maps.Keys(s.Grades)) {
		if slices.ContainsFunc(findings, func(f control.Finding) bool { return f.Name == name }) {
			continue
		}
		finding := control.Finding{Name: name, Grade: s.Grades[name]}
		switch {
		case finding.Grade == control.Absent:
		case slices.Contains(control.Limits(), name):
			finding.Evidence = "held by the supervisor, not by the kernel"
		default:
			finding.Evidence = "not read back"
		}
		findings = append(findings, finding)
	}
	s.log.Add(audit.Event{Kind: audit.Controls, Controls: findings})
	if _, err := s.log.Account(); err != nil {
		return fmt.Errorf("cannot start the record: %w", err)
	}
	return nil
}

// RecordWithheld tells of something that a client did not get. The path may be empty.
func (s *Sandbox) RecordWithheld(path, reason string) {
	s.log.Add(audit.Event{Kind: audit.Withheld, Path: text.Raw(path), Rule: string(policy.KeyScanOutput), Reason: reason})
}

// BaseCommit gives the commit that the project was at, if it has one.
func (s *Sandbox) BaseCommit() string { return s.base }

func (s *Sandbox) recordStrike(strike limits.Strike) {
	s.log.Add(audit.Event{Kind: audit.Limit, Name: string(strike.Limit), Reason: strike.String()})
}

// finish keeps the changes of a guest that is dead, and ends the record.
func (s *Sandbox) finish(outcome *Outcome) error {
	defer s.dropRecord()
	s.options.image.Close()
	if s.stoppedByFlag.Load() {
		outcome.Cause, outcome.Status = state.Flagged, 128+int(unix.SIGKILL)
	}
	m := s.manager
	err := m.finish(s.Record, outcome.End, func() { m.sayUnsigned(s.Record, m.seal(s.Record, outcome.End, s.log, 0, s.key)) })
	account, failure := s.log.Account()
	outcome.Flags = account.Flags
	switch {
	case account.Lost > 0 && failure != nil:
		m.say(fmt.Sprintf("the record lacks %s: %v", text.Count(int(account.Lost), "event"), failure))
	case account.Lost > 0:
		m.say(fmt.Sprintf("the record lacks %s of a flood; `paddock log %s --kind loss` says which", text.Count(int(account.Lost), "event"), s.Name))
	}
	return err
}

func (m *Manager) seal(record state.Record, end state.End, log *audit.Log, written int, key *audit.Key) error {
	changed, list, err := describeChanges(m.Store.Sandbox(record.ID))
	if err != nil {
		return err
	}
	return log.Seal(changed, written, audit.Event{Kind: audit.End, Name: string(end.Cause), Status: end.Status, Digest: list}, key)
}

// sealCrashed signs the record that a dead supervisor left, as such.
func (m *Manager) sealCrashed(record state.Record, end state.End) {
	folder := m.Store.Sandbox(record.ID)
	if !record.Recorded || audit.HasReceipt(folder) {
		return
	}
	key, err := audit.LoadOrMakeKey(m.Store.SigningKey())
	var log *audit.Log
	var written int
	if err == nil {
		log, written, err = audit.Resume(folder)
	}
	if err == nil {
		defer log.Close()
		err = m.seal(record, end, log, written, key)
	}
	m.sayUnsigned(record, err)
}

// sayUnsigned tells of a failure that must not keep anybody from their changes.
func (m *Manager) sayUnsigned(record state.Record, err error) {
	if err != nil {
		m.say(fmt.Sprintf("the sandbox %s gets no receipt: %v", record.Name, err))
	}
}

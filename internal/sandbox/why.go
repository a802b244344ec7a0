package sandbox

import (
	"errors"
	"io"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// Why is a sandbox's latest refusals, oldest first, and then what waits for a person.
type Why struct {
	Refusals []Refusal
	// Earlier counts the refusals that found no room.
	Earlier int
	// Nested names the latest nested sandbox. Refusals there are in its own record.
	Nested string
}

// Refusal is a step that did not happen, or not yet. Scripts depend on the names.
type Refusal struct {
	// Kind is that of the record's event, and "ask" for a step that waits.
	Kind    audit.Kind `json:"kind"`
	Subject string     `json:"subject"`
	Reason  string     `json:"reason"`
	Rule    string     `json:"rule,omitempty"`
	Fix     string     `json:"fix,omitempty"`
	Count   int        `json:"count"`
	Last    time.Time  `json:"last"`
}

func (w *Why) add(latest Refusal) {
	const most = 20
	w.Refusals = slices.DeleteFunc(w.Refusals, func(r Refusal) bool {
		same := r.Subject == latest.Subject && r.Reason == latest.Reason
		if same {
			latest.Count += r.Count
		}
		return same
	})
	if w.Refusals = append(w.Refusals, latest); len(w.Refusals) > most {
		w.Earlier, w.Refusals = w.Earlier+w.Refusals[0].Count, w.Refusals[1:]
	}
}

func (w *Why) addWaiting(requests []approval.Request) {
	for _, r := range requests {
		w.Refusals = append(w.Refusals, Refusal{Kind: audit.Ask, Subject: r.Subject, Reason: r.Reason, Rule: r.Rule, Fix: "paddock approve " + r.ID, Count: 1, Last: r.Asked})
	}
}

func subjectOf(e audit.Event) string {
	const longest = 300
	place := policy.Target{Name: e.Host, Port: e.Port}.String()
	switch e.Kind {
	case audit.Exec:
		return text.Clip(text.Words(e.Args), longest)
	case audit.Request:
		return text.Clip(e.Method+" "+string(e.Path), longest) + " on " + place
	case audit.Limit, audit.Nested:
		return e.Name
	default:
		return place
	}
}

func readWhy(folder string) (why Why, err error) {
	reader, err := audit.OpenReader(folder)
	if err != nil {
		return why, err
	}
	defer reader.Close()
	err = why.readOn(reader)
	return why, err
}

// readOn takes in the rest of a record, as far as it is written.
func (w *Why) readOn(reader *audit.Reader) error {
	for {
		var e audit.Event
		line, err := reader.Line()
		if err == nil {
			e, err = reader.Decode(line)
		}
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case e.Kind == audit.Nested && e.Verdict == audit.Allowed:
			w.Nested = e.Name
		case e.Verdict == audit.Denied || e.Verdict == audit.Failed || e.Kind == audit.Limit:
			w.add(Refusal{Kind: e.Kind, Subject: subjectOf(e), Reason: e.Reason, Rule: e.Rule, Fix: e.Fix, Count: 1, Last: e.Time})
		}
	}
}

// Why explains a sandbox's latest refusals.
func (m *Manager) Why(record state.Record) (Why, error) {
	why, err := readWhy(m.Store.Sandbox(record.ID))
	if record.End == nil && err == nil {
		requests, err := m.Requests(record)
		why.addWaiting(requests)
		return why, err
	}
	if !files.Missing(err) {
		return why, err
	}
	// A release that kept no record still kept these.
	if record.End != nil {
		for _, r := range record.End.Network.List {
			why.add(Refusal{Kind: audit.Connect, Subject: r.Subject(), Reason: r.Reason, Rule: r.Rule, Fix: r.Fix, Count: r.Count, Last: record.End.Time})
		}
	}
	return why, nil
}

// explanation is what has been read of the record for the commands inside.
type explanation struct {
	reader *audit.Reader
	why    Why
}

// whyForAgent reads each line of the record only once, since that is work outside the limits.
func (s *Sandbox) whyForAgent() Why {
	s.explaining.Lock()
	defer s.explaining.Unlock()
	e := &s.gate.explained
	if e.reader == nil {
		// The garbage collector closes it with the sandbox.
		e.reader, _ = audit.OpenReader(s.manager.Store.Sandbox(s.ID))
	}
	if e.reader != nil {
		_ = e.why.readOn(e.reader)
	}
	why := e.why
	why.Refusals = slices.Clone(why.Refusals)
	why.addWaiting(s.queue.Waiting())
	return why
}

package console

import (
	"cmp"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// local is the Viewer of the user's own sandboxes, which other processes supervise.
type local struct {
	manager *sandbox.Manager

	// listing guards known, which has the rows by folder.
	listing sync.Mutex
	known   map[string]known
	// asking guards queues, by id, and all in them.
	asking sync.Mutex
	queues map[string]*queue
}

// known is a row, for as long as its folder has not changed.
type known struct {
	Sandbox
	changed time.Time
}

// queue is what a supervisor said last.
type queue struct {
	name    string
	waiting []approval.Request
	asked   time.Time
	// busy says that it is being asked, and silent that it did not answer.
	busy, silent bool
}

func (l *local) Person() Person { return Person{Name: sandbox.WhoAmI(), Approves: true} }

func (l *local) Sandboxes() (all []Sandbox) {
	l.listing.Lock()
	defer l.listing.Unlock()
	store, now, seen := l.manager.Store, map[string]known{}, map[string]bool{}
	add := func(id, folder string) {
		info, err := os.Stat(folder)
		if err != nil || seen[id] {
			return
		}
		row, cached := l.known[folder]
		if !cached || !row.changed.Equal(info.ModTime()) {
			if row.Sandbox, err = l.Sandbox(id); err != nil {
				return
			}
		}
		// A folder that has just changed may do so again within the same tick of the clock.
		if row.State == Ended && time.Since(info.ModTime()) > time.Second {
			now[folder] = known{row.Sandbox, info.ModTime()}
		}
		all, seen[id] = append(all, row.Sandbox), true
	}
	for _, id := range store.IDs() {
		add(id, store.Sandbox(id))
	}
	for _, id := range files.List(store.Archives()) {
		add(id, filepath.Join(store.Archives(), id))
	}
	l.known = now
	return all
}

// find settles a sandbox whose supervisor has died, as each command does at its start.
func (l *local) find(id string) (state.Record, error) {
	record, err := l.manager.Store.Find(id)
	if err == nil && record.End == nil {
		if evidence, _ := l.manager.EvidenceOf(record); evidence.Running() && l.manager.Ended(evidence) {
			return l.manager.Store.Find(id)
		}
	}
	return record, err
}

func (l *local) Sandbox(id string) (Sandbox, error) {
	record, err := l.find(id)
	if errors.Is(err, state.ErrNotFound) {
		return l.archived(id)
	} else if err != nil {
		return Sandbox{}, err
	}
	box := Sandbox{
		ID: record.ID, Name: record.Name, State: Running, Project: l.shorten(record.Project), Command: text.Words(record.Command),
		Isolation: record.Isolation, Started: record.Workspace.Started, Served: record.Project == sandbox.NoProject,
	}
	if box.Evidence, err = l.manager.EvidenceOf(record); err != nil {
		box.Evidence.Folder = l.manager.Store.Sandbox(record.ID)
	}
	if end := record.End; end != nil {
		box.State, box.Ended, box.Cause, box.Status = Ended, end.Time, string(end.Cause), end.Status
		if kept, err := l.manager.Peek(record); err == nil {
			box.Pending, box.Applied, box.Revision = kept.Summary().Describe(), !kept.LastApply().IsZero(), kept.Revision()
		}
	}
	return box, nil
}

// archived describes a sandbox of which gc has left only the evidence.
func (l *local) archived(id string) (Sandbox, error) {
	evidence, err := l.manager.FindEvidence(id)
	if err != nil {
		return Sandbox{}, fleet.NotFound("sandbox", id)
	}
	box := Sandbox{ID: evidence.ID, Name: evidence.ID, State: Ended, Cause: string(state.Crashed), Evidence: evidence}
	if start, ok := FirstEvent(evidence.Folder); ok {
		box.Name, box.Project, box.Command = cmp.Or(start.Name, box.ID), l.shorten(string(start.Dir)), text.Words(start.Args)
		box.Isolation, box.Started, box.Ended, box.Served = start.Isolation, start.Time, start.Time, start.Dir == sandbox.NoProject
	}
	if receipt, err := audit.ReadReceipt(evidence.Folder); err == nil {
		box.Ended, box.Cause, box.Status = receipt.Predicate.Ended, receipt.Predicate.Cause, receipt.Predicate.Status
	}
	return box, nil
}

// FirstEvent gives the start of the record in a folder.
func FirstEvent(folder string) (audit.Event, bool) {
	for start, err := range audit.Read(folder) {
		return start, err == nil
	}
	return audit.Event{}, false
}

func (l *local) shorten(project string) string {
	if rest, ok := files.Below(l.manager.Host.RealHome, project); ok {
		return "~/" + rest
	} else if project == sandbox.NoProject {
		return ""
	}
	return project
}

func (l *local) Stop(box Sandbox) error {
	record, err := l.find(box.ID)
	if err == nil {
		err = l.manager.Stop(record)
	}
	return refused(err)
}

func refused(err error) error {
	if err != nil {
		return fleet.Refuse(http.StatusConflict, "%v", err)
	}
	return nil
}

// Requests asks all supervisors at once, and does not wait for one that is suspended.
func (l *local) Requests() (waiting []Request, silent []string) {
	const patience, quietTime = 300 * time.Millisecond, 30 * time.Second
	var asked sync.WaitGroup
	l.asking.Lock()
	now := map[string]*queue{}
	for _, id := range l.manager.Store.Claimed() {
		q := cmp.Or(l.queues[id], &queue{})
		// A request and its answer each add to the record, unless the disk is full.
		record, err := os.Stat(filepath.Join(l.manager.Store.Sandbox(id), audit.RecordFile))
		isStale := err == nil && record.ModTime().After(q.asked.Add(-time.Second)) || len(q.waiting) > 0 || time.Since(q.asked) > quietTime
		if now[id] = q; isStale && !q.busy {
			q.busy, q.asked = true, time.Now()
			asked.Go(func() { l.ask(id, q) })
		}
	}
	l.queues = now
	l.asking.Unlock()
	done := make(chan struct{})
	go func() { asked.Wait(); close(done) }()
	select {
	case <-done:
	case <-time.After(patience):
	}
	l.asking.Lock()
	defer l.asking.Unlock()
	for id, q := range l.queues {
		for _, request := range q.waiting {
			request.Project = l.shorten(request.Project)
			waiting = append(waiting, Request{request, id})
		}
		if q.silent {
			silent = append(silent, q.name)
		}
	}
	return waiting, silent
}

func (l *local) ask(id string, q *queue) {
	var waiting []approval.Request
	var silence error
	record, err := l.find(id)
	if err == nil {
		waiting, silence = l.manager.Requests(record)
	}
	l.asking.Lock()
	defer l.asking.Unlock()
	q.name, q.waiting, q.busy, q.silent = record.Name, waiting, false, silence != nil
}

func (l *local) Answer(id string, answer approval.Answer) error {
	answer.By = sandbox.WhoAmI() + ", in the console"
	return refused(l.manager.Answer(id, answer))
}

package serve

import (
	"context"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/console"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/frontend"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// newConsole takes a tenant's key for its token.
func (s *server) newConsole(names []string) http.Handler {
	return console.New(console.Config{
		Manager: s.fleet.Manager, Names: names, Fail: s.fail, Realm: "key",
		Enter: func(w http.ResponseWriter, key string) (console.Viewer, func(), error) {
			t, leave, err := s.admit(w, key)
			return viewer{s.fleet, t}, leave, err
		},
	})
}

// viewer is a tenant in the console. A sandbox stands for its latest boot, and ID~RUN for an earlier one.
type viewer struct {
	fleet  *fleet.Fleet
	tenant *fleet.Tenant
}

func (v viewer) Person() console.Person {
	key := v.tenant.Key()
	return console.Person{Name: key.Name, Tenant: true, Approves: key.Approves}
}

func (v viewer) Sandboxes() (all []console.Sandbox) {
	for _, state := range v.tenant.Histories() {
		if len(state.Runs) > 0 {
			all = append(all, v.row(state))
		}
	}
	return all
}

// row reads no file, since there may be many thousands.
func (v viewer) row(state fleet.State) console.Sandbox {
	box := console.Sandbox{ID: state.ID, Name: state.ID, State: console.Running, Command: state.Template, Isolation: state.Isolation, Started: state.Started, Metadata: state.Metadata}
	if state.Alias != "" {
		box.Command = state.Alias
	}
	folders := v.fleet.RecordFolders(state.Runs[len(state.Runs)-1])
	if box.Evidence.Folder = folders[0]; state.Cause != "" {
		box.State, box.Cause, box.Ended, box.Evidence.Folder = console.Ended, string(state.Cause), state.End, folders[1]
	} else if state.Paused != nil {
		box.State, box.Expires = console.Paused, state.Expires()
	} else {
		box.Expires = state.End
	}
	return box
}

func (v viewer) Sandbox(id string) (console.Sandbox, error) {
	name, run, isEarlier := strings.Cut(id, "~")
	state, err := v.tenant.History(name)
	if err != nil || len(state.Runs) == 0 || isEarlier && !slices.Contains(state.Runs[:len(state.Runs)-1], run) {
		return console.Sandbox{}, fleet.NotFound("sandbox", id)
	}
	box := v.row(state)
	if isEarlier {
		box.ID, box.State, box.Cause = id, console.Ended, "pause"
	} else {
		run = state.Runs[len(state.Runs)-1]
		for _, earlier := range state.Runs[:len(state.Runs)-1] {
			box.Earlier = append(box.Earlier, name+"~"+earlier)
		}
	}
	box.Evidence = sandbox.Evidence{Name: name, ID: run}
	// In the order in which it moves.
	for _, folder := range v.fleet.RecordFolders(run) {
		if box.Evidence.Folder = folder; files.Exists(filepath.Join(folder, audit.RecordFile)) {
			break
		}
	}
	if receipt, err := audit.ReadReceipt(box.Evidence.Folder); err == nil && box.State != console.Running {
		box.Ended = receipt.Predicate.Ended
	}
	if start, ok := console.FirstEvent(box.Evidence.Folder); ok && len(state.Runs) > 1 {
		box.Started = start.Time
	}
	return box, nil
}

func (v viewer) Stop(shown console.Sandbox) error {
	box, err := v.tenant.Box(shown.ID)
	if err == nil {
		box.Kill()
	}
	return err
}

func (v viewer) Requests() (waiting []console.Request, _ []string) {
	for _, run := range v.tenant.Runs() {
		for _, request := range run.Waiting() {
			request.Project = ""
			waiting = append(waiting, console.Request{Request: request, Box: run.Name})
		}
	}
	return waiting, nil
}

func (v viewer) Answer(id string, answer approval.Answer) error {
	return answerAs(v.tenant, id, answer, ", in the console")
}

func (v viewer) inside(ctx context.Context, id string, work func(context.Context, *fleet.Run) error) error {
	box, err := v.tenant.Box(id)
	if err != nil {
		return err
	}
	run, ctx, cancel, err := whileRunning(ctx, box)
	if err != nil {
		return err
	}
	defer cancel()
	return work(ctx, run)
}

func (v viewer) Changes(ctx context.Context, box console.Sandbox) (found console.Changes, err error) {
	if box.State != console.Running {
		return console.Changes{Unknown: "A served sandbox's files can be seen only while it runs."}, nil
	}
	err = v.inside(ctx, box.ID, func(ctx context.Context, run *fleet.Run) error {
		changes, err := run.ChangesSoFar(ctx)
		for _, c := range changes {
			found.Files = append(found.Files, console.File{Path: text.Raw(c.Path), Letter: strings.ToUpper(c.Kind[:1]), Size: c.Size})
		}
		return err
	})
	return found, err
}

func (v viewer) Versions(ctx context.Context, box console.Sandbox, path, letter string) (console.Versions, error) {
	versions := console.Versions{OnlyNew: true}
	if letter == "D" {
		return versions, nil
	}
	err := v.inside(ctx, box.ID, func(ctx context.Context, run *fleet.Run) error {
		stream, _, err := run.Errands().Open(ctx, path, 0)
		if err != nil {
			return err
		}
		defer stream.Close()
		if versions.New, err = io.ReadAll(io.LimitReader(stream, console.LargestFile+1)); err != nil {
			return err
		}
		versions.Missing = len(versions.New) > console.LargestFile
		return frontend.Vet(run.Sandbox, path, versions.New)
	})
	return versions, err
}

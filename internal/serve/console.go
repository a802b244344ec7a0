package serve

import (
	"context"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/console"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// newConsole takes a tenant's key for its token.
func (s *front) newConsole(names []string) http.Handler {
	return console.New(console.Config{
		Manager: s.manager, Names: console.NamesOf(names...), Fail: s.fail, Realm: "key",
		Enter: func(w http.ResponseWriter, r *http.Request, key string) (console.Viewer, func(), error) {
			account, leave, err := s.admit(w, key)
			return viewer{r.Context(), account}, leave, err
		},
	})
}

// viewer is a tenant in the console, for one request. A sandbox stands for its latest boot, and ID~RUN for an earlier one.
type viewer struct {
	ctx     context.Context
	account Account
}

func (v viewer) Person() console.Person {
	key := v.account.Key()
	return console.Person{Name: key.Name, Tenant: true, Approves: key.Approves}
}

func (v viewer) Sandboxes() (all []console.Sandbox) {
	for _, state := range v.account.Histories() {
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
	folders := v.account.RecordFolders(state.Runs[len(state.Runs)-1])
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
	state, err := v.account.Recall(v.ctx, name)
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
	for _, folder := range v.account.RecordFolders(run) {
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

func (v viewer) Stop(box console.Sandbox) error { return v.account.Kill(v.ctx, box.ID) }

func (v viewer) Requests() (waiting []console.Request, _ []string) {
	for _, request := range v.account.Waiting(v.ctx, "") {
		request.Project = ""
		waiting = append(waiting, console.Request{Request: request, Box: request.Sandbox})
	}
	return waiting, nil
}

func (v viewer) Answer(id string, answer approval.Answer) error {
	return v.account.Answer(v.ctx, id, answer, true)
}

func (v viewer) Changes(box console.Sandbox) (found console.Changes, _ error) {
	if box.State != console.Running {
		return console.Changes{Unknown: "A served sandbox's files can be seen only while it runs."}, nil
	}
	changes, err := v.account.Changes(v.ctx, box.ID)
	for _, c := range changes {
		found.Files = append(found.Files, console.File{Path: text.Raw(c.Path), Letter: strings.ToUpper(c.Kind[:1]), Size: c.Size})
	}
	return found, err
}

func (v viewer) Versions(box console.Sandbox, path, letter string) (versions console.Versions, err error) {
	if versions.OnlyNew = true; letter != "D" {
		versions.New, versions.Missing, err = v.account.Look(v.ctx, box.ID, path)
	}
	return versions, err
}

package serve

import (
	"cmp"
	"context"
	_ "embed"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/web"
)

//go:embed openapi.json
var openAPI []byte

func describeAPI(w http.ResponseWriter, _ *http.Request) error {
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(openAPI)
	return nil
}

func (s *server) health(w http.ResponseWriter, _ *http.Request) error {
	if s.fleet.Draining() {
		return fleet.Refuse(http.StatusServiceUnavailable, "the server is shutting down")
	}
	return web.Send(w, http.StatusOK, object{"status": "ok"})
}

// whileRunning gives a context for work in a sandbox, which ends when that stops or takes too long.
func whileRunning(ctx context.Context, box *fleet.Box) (*fleet.Run, context.Context, context.CancelFunc, error) {
	run, awake, err := box.Running(ctx, false)
	if err != nil {
		return nil, nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	stop := context.AfterFunc(awake, cancel)
	return run, ctx, func() { stop(); cancel() }, nil
}

func listRequests(c call) error {
	waiting, only := []approval.Request{}, c.URL.Query().Get("sandbox")
	for _, run := range c.tenant.Runs() {
		if only == "" || only == run.Name {
			waiting = append(waiting, run.Waiting()...)
		}
	}
	slices.SortFunc(waiting, func(a, b approval.Request) int { return a.Asked.Compare(b.Asked) })
	return web.Send(c.w, http.StatusOK, waiting)
}

func answerRequest(c call) error {
	var answer approval.Answer
	if err := c.decode(&answer); err != nil {
		return err
	}
	return web.Done(c.w, answerAs(c.tenant, c.PathValue("request"), answer, ""))
}

// answerAs adds the key, and where it was used, to who answered.
func answerAs(t *fleet.Tenant, id string, answer approval.Answer, where string) error {
	key, runs := t.Key(), t.Runs()
	i := slices.IndexFunc(runs, func(run *fleet.Run) bool {
		return slices.ContainsFunc(run.Waiting(), func(r approval.Request) bool { return r.ID == id })
	})
	switch {
	case i < 0:
		return fleet.NotFound("request", id)
	case answer.Allows() && !key.Approves:
		return fleet.Refuse(http.StatusForbidden, "this key can only say no; the server's operator answers with `paddock approve`, or gives it --approves")
	case answer.By != "":
		answer.By += ", says "
	}
	answer.By += "key " + key.Name + where
	if err := runs[i].Answer(id, answer); err != nil {
		return fleet.Invalid("%v", err)
	}
	return nil
}

func history(c call) error {
	state, err := c.tenant.History(c.PathValue("id"))
	if err != nil {
		return err
	}
	described := object{"id": state.ID, "template": state.Template, "state": phaseOf(state), "started": state.Started.UTC(), "runs": state.Runs}
	if state.Cause != "" {
		described["state"], described["cause"], described["ended"] = "ended", state.Cause, state.End.UTC()
	}
	return web.Send(c.w, http.StatusOK, described)
}

func (s *server) record(c call) error {
	return s.sendEvidence(c, audit.RecordFile, "application/x-ndjson")
}

func (s *server) receipt(c call) error {
	return s.sendEvidence(c, audit.ReceiptFile, "application/json")
}

// sendEvidence sends a file of a sandbox's latest run, or of the one that is named, byte for byte.
func (s *server) sendEvidence(c call, name, kind string) error {
	state, err := c.tenant.History(c.PathValue("id"))
	if err != nil {
		return err
	}
	run := cmp.Or(c.URL.Query().Get("run"), state.Runs[len(state.Runs)-1])
	if !slices.Contains(state.Runs, run) {
		return fleet.NotFound("run", run)
	}
	// In the order in which it moves.
	for _, folder := range s.fleet.RecordFolders(run) {
		if file, err := os.Open(filepath.Join(folder, name)); err == nil {
			defer file.Close()
			c.w.Header().Set("Content-Type", kind)
			http.ServeContent(c.w, c.Request, "", time.Time{}, file)
			return nil
		}
	}
	if _, err := os.Stat(s.fleet.RecordFolders(run)[0]); err == nil {
		return fleet.Refuse(http.StatusConflict, "a run gets its receipt when it ends; kill the sandbox, or pause it without its memory")
	}
	return fleet.NotFound("record of the run", run)
}

func (s *server) publicKey(c call) error {
	key, err := audit.LoadOrMakeKey(s.fleet.Manager.Store.SigningKey())
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/x-pem-file")
	_, _ = c.w.Write(key.Public().PEM())
	return nil
}

func listChanges(c call, box *fleet.Box) error {
	run, ctx, cancel, err := whileRunning(c.Context(), box)
	if err != nil {
		return err
	}
	defer cancel()
	changes, err := run.ChangesSoFar(ctx)
	if err != nil {
		return err
	}
	return web.Send(c.w, http.StatusOK, changes)
}

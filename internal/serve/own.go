package serve

import (
	"cmp"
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

func listRequests(c call) error {
	waiting := append([]approval.Request{}, c.account.Waiting(c.Context(), c.URL.Query().Get("sandbox"))...)
	slices.SortFunc(waiting, func(a, b approval.Request) int { return a.Asked.Compare(b.Asked) })
	return web.Send(c.w, http.StatusOK, waiting)
}

func answerRequest(c call) error {
	var answer approval.Answer
	if err := c.decode(&answer); err != nil {
		return err
	}
	return web.Done(c.w, c.account.Answer(c.Context(), c.PathValue("request"), answer, false))
}

func history(c call) error {
	state, err := c.account.Recall(c.Context(), c.PathValue("id"))
	if err != nil {
		return err
	}
	described := object{"id": state.ID, "template": state.Template, "state": phaseOf(state), "started": state.Started.UTC(), "runs": state.Runs}
	if state.Cause != "" {
		described["state"], described["cause"], described["ended"] = "ended", state.Cause, state.End.UTC()
	}
	return web.Send(c.w, http.StatusOK, described)
}

func record(c call) error {
	return sendEvidence(c, audit.RecordFile, "application/x-ndjson")
}

func receipt(c call) error {
	return sendEvidence(c, audit.ReceiptFile, "application/json")
}

// sendEvidence sends a file of a sandbox's latest run, or of the one that is named, byte for byte.
func sendEvidence(c call, name, kind string) error {
	state, err := c.account.Recall(c.Context(), c.PathValue("id"))
	if err != nil {
		return err
	}
	run := cmp.Or(c.URL.Query().Get("run"), state.Runs[len(state.Runs)-1])
	if !slices.Contains(state.Runs, run) {
		return fleet.NotFound("run", run)
	}
	// In the order in which it moves.
	for _, folder := range c.account.RecordFolders(run) {
		if file, err := os.Open(filepath.Join(folder, name)); err == nil {
			defer file.Close()
			c.w.Header().Set("Content-Type", kind)
			http.ServeContent(c.w, c.Request, "", time.Time{}, file)
			return nil
		}
	}
	if _, err := os.Stat(c.account.RecordFolders(run)[0]); err == nil {
		return fleet.Refuse(http.StatusConflict, "a run gets its receipt when it ends; kill the sandbox, or pause it without its memory")
	}
	return fleet.NotFound("record of the run", run)
}

func (s *front) publicKey(c call) error {
	key, err := audit.LoadOrMakeKey(s.manager.Store.SigningKey())
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/x-pem-file")
	_, _ = c.w.Write(key.Public().PEM())
	return nil
}

func listChanges(c call) error {
	changes, err := c.account.Changes(c.Context(), c.PathValue("id"))
	if err != nil {
		return err
	}
	return web.Send(c.w, http.StatusOK, changes)
}

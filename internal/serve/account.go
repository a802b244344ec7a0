package serve

import (
	"context"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/console"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/frontend"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/tenant"
)

// Ledger is what is known of one key's sandboxes without asking any of them.
type Ledger interface {
	Key() tenant.Key
	// Enter counts a request against the key's rate. leave must be called at its end.
	Enter(toPort bool) (leave func(), err error)
	// Alive gives those that run or are paused, Recall any one, and Histories all.
	Alive(context.Context) ([]fleet.State, error)
	Recall(ctx context.Context, id string) (fleet.State, error)
	Histories() []fleet.State
	// RecordFolders gives where a run's record is while it lives, and where afterwards.
	RecordFolders(run string) []string
}

// Account is one key's sandboxes, wherever they run.
type Account interface {
	Ledger
	// Waiting gives the requests of one sandbox, or for "" of all.
	Waiting(ctx context.Context, only string) []approval.Request
	Answer(ctx context.Context, id string, answer approval.Answer, inConsole bool) error
	Kill(ctx context.Context, id string) error
	Changes(ctx context.Context, id string) ([]sandbox.Change, error)
	// Look gives a file for the console.
	Look(ctx context.Context, id, path string) (data []byte, isTooLarge bool, err error)
}

// held is the Account of a server that holds its sandboxes.
type held struct {
	*fleet.Tenant
	fleet *fleet.Fleet
}

func (h held) Alive(context.Context) ([]fleet.State, error)             { return h.Boxes(), nil }
func (h held) Recall(_ context.Context, id string) (fleet.State, error) { return h.History(id) }
func (h held) RecordFolders(run string) []string                        { return h.fleet.RecordFolders(run) }

func (h held) Waiting(_ context.Context, only string) (waiting []approval.Request) {
	for _, run := range h.Runs() {
		if only == "" || only == run.Name {
			waiting = append(waiting, run.Waiting()...)
		}
	}
	return waiting
}

// Answer adds the key, and where it was used, to who answered.
func (h held) Answer(_ context.Context, id string, answer approval.Answer, inConsole bool) error {
	key, runs := h.Key(), h.Runs()
	i := slices.IndexFunc(runs, func(run *fleet.Run) bool {
		return slices.ContainsFunc(run.Waiting(), func(r approval.Request) bool { return r.ID == id })
	})
	switch {
	case i < 0:
		return fleet.NotFound("request", id)
	case answer.Allows() && !key.Approves:
		return fleet.Refuse(http.StatusForbidden, "this key can only say no, unless the server's operator lets it approve, as with --approves")
	case answer.By != "":
		answer.By += ", says "
	}
	if answer.By += "key " + key.Name; inConsole {
		answer.By += ", in the console"
	}
	if err := runs[i].Answer(id, answer); err != nil {
		return fleet.Invalid("%v", err)
	}
	return nil
}

func (h held) Kill(_ context.Context, id string) error {
	box, err := h.Box(id)
	if err == nil {
		box.Kill()
	}
	return err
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

func (h held) inside(ctx context.Context, id string, work func(context.Context, *fleet.Run) error) error {
	box, err := h.Box(id)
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

func (h held) Changes(ctx context.Context, id string) (changes []sandbox.Change, err error) {
	err = h.inside(ctx, id, func(ctx context.Context, run *fleet.Run) (err error) {
		changes, err = run.ChangesSoFar(ctx)
		return err
	})
	return changes, err
}

func (h held) Look(ctx context.Context, id, path string) (data []byte, isTooLarge bool, err error) {
	err = h.inside(ctx, id, func(ctx context.Context, run *fleet.Run) error {
		stream, _, err := run.Errands().Open(ctx, path, 0)
		if err != nil {
			return err
		}
		defer stream.Close()
		if data, err = io.ReadAll(io.LimitReader(stream, console.LargestFile+1)); err != nil {
			return err
		}
		return frontend.Vet(run.Sandbox, path, data)
	})
	return data, len(data) > console.LargestFile, err
}

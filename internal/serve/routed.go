package serve

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/console"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// routed is the Account of a router, which asks each sandbox's supervisor by its own routes.
type routed struct{ Owner }

// ask gives a supervisor's refusal as its own.
func (r routed) ask(ctx context.Context, id, method, uri string, body []byte) ([]byte, error) {
	reply, err := r.Send(ctx, id, Message{Method: method, URI: uri, Body: body})
	if err != nil || reply.Status < http.StatusBadRequest {
		return reply.Body, err
	}
	refusal := &fleet.Error{Status: reply.Status}
	_ = json.Unmarshal(reply.Body, &struct{ Message *string }{&refusal.Message})
	return nil, refusal
}

// Waiting leaves out a sandbox that does not answer in time.
func (r routed) Waiting(ctx context.Context, only string) (waiting []approval.Request) {
	const atOnce, patience = 64, 2 * time.Second
	if r.Ceiling().Approval.Timeout == 0 {
		return nil
	}
	states := []fleet.State{{ID: only}}
	if only == "" {
		states = r.Known()
	}
	var all errgroup.Group
	var mutex sync.Mutex
	all.SetLimit(atOnce)
	for _, state := range states {
		all.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			var some []approval.Request
			data, _ := r.ask(ctx, state.ID, http.MethodGet, "/paddock/v1/requests", nil)
			_ = json.Unmarshal(data, &some)
			mutex.Lock()
			defer mutex.Unlock()
			waiting = append(waiting, some...)
			return nil
		})
	}
	_ = all.Wait()
	return waiting
}

func (r routed) Answer(ctx context.Context, id string, answer approval.Answer, inConsole bool) error {
	route := "/paddock/v1/requests/"
	if inConsole {
		route = console.Path + "api/requests/"
	}
	body, err := json.Marshal(answer)
	if err == nil {
		_, err = r.ask(ctx, approval.SandboxOf(id), http.MethodPost, route+url.PathEscape(id), body)
	}
	if statusOf(err) == http.StatusNotFound {
		return fleet.NotFound("request", id)
	}
	return err
}

func (r routed) Kill(ctx context.Context, id string) error {
	_, err := r.ask(ctx, id, http.MethodDelete, "/sandboxes/"+url.PathEscape(id), nil)
	return err
}

func (r routed) Changes(ctx context.Context, id string) (changes []sandbox.Change, _ error) {
	data, err := r.ask(ctx, id, http.MethodGet, "/paddock/v1/sandboxes/"+url.PathEscape(id)+"/changes", nil)
	if err == nil {
		err = json.Unmarshal(data, &changes)
	}
	return changes, err
}

func (r routed) Look(ctx context.Context, id, path string) (data []byte, isTooLarge bool, err error) {
	escaped, _ := text.Raw(path).MarshalText()
	data, err = r.ask(ctx, id, http.MethodGet, console.Path+"api/sandboxes/"+url.PathEscape(id)+"/file?path="+url.QueryEscape(string(escaped)), nil)
	if statusOf(err) == http.StatusRequestEntityTooLarge {
		return nil, true, nil
	}
	return data, false, err
}

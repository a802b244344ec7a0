// Package web reads the bodies of requests within limits, and writes replies as JSON.
package web

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fleet"
)

// A body may stall for bodyPatience.
const deepestJSON, bodyPatience = 32, 30 * time.Second

// Send replies with a value as JSON.
func Send(w http.ResponseWriter, status int, value any) error {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value)
	return nil
}

// Done replies with nothing, unless there is an error.
func Done(w http.ResponseWriter, err error) error {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// patient is a body that must keep coming.
type patient struct {
	io.ReadCloser
	ctx        context.Context
	controller *http.ResponseController
}

func (p patient) Read(buffer []byte) (int, error) {
	_ = p.controller.SetReadDeadline(time.Now().Add(bodyPatience))
	// After that, which would undo an interrupt.
	if err := p.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := p.ReadCloser.Read(buffer)
	if err == nil || errors.Is(err, io.EOF) {
		_ = p.controller.SetReadDeadline(time.Time{})
	} else if !errors.As(err, new(*http.MaxBytesError)) && p.ctx.Err() == nil {
		err = fleet.Invalid("the body broke off, or stalled for %v", bodyPatience)
	}
	return n, err
}

// BodyOf refuses at once a body that says that it is too large.
func BodyOf(w http.ResponseWriter, r *http.Request, largest int64) (io.ReadCloser, error) {
	if r.ContentLength > largest {
		return nil, &http.MaxBytesError{Limit: largest}
	}
	return patient{http.MaxBytesReader(w, r.Body, largest), r.Context(), http.NewResponseController(w)}, nil
}

// Decode takes an empty body for an empty object.
func Decode(w http.ResponseWriter, r *http.Request, largest int64, value any) error {
	body, err := BodyOf(w, r, largest)
	if err != nil {
		return err
	}
	data, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	return ParseJSON(data, value)
}

// ParseJSON is Decode for bytes.
func ParseJSON(data []byte, value any) error {
	trimmed := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	if trimmed == "" {
		return nil
	}
	if depthOf(trimmed) > deepestJSON {
		return fleet.Invalid("the body nests more than %d deep", deepestJSON)
	}
	var wrong *json.UnmarshalTypeError
	switch err := json.Unmarshal([]byte(trimmed), value); {
	case errors.As(err, &wrong) && wrong.Field != "":
		return fleet.Invalid("%.100s cannot be this %.40s", wrong.Field, wrong.Value)
	case wrong != nil:
		return fleet.Invalid("the body must be a JSON object")
	case err != nil:
		return fleet.Invalid("the body is not the JSON that this route takes: %.200v", err)
	}
	return nil
}

func depthOf(json string) (deepest int) {
	for i, depth, quoted := 0, 0, false; i < len(json); i++ {
		switch c := json[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == '{' || c == '['):
			depth++
			deepest = max(deepest, depth)
		case !quoted && (c == '}' || c == ']'):
			depth--
		}
	}
	return deepest
}

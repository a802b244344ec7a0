package serve

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/paddock-sandbox/paddock/internal/errand"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/interpreter"
	"github.com/paddock-sandbox/paddock/internal/web"
)

func (s *server) interpreterRoutes() *http.ServeMux {
	routes := http.NewServeMux()
	for pattern, handle := range map[string]func(http.ResponseWriter, *http.Request, visit) error{
		"POST /execute":  execute,
		"POST /contexts": createContext,
		"GET /contexts": func(w http.ResponseWriter, _ *http.Request, v visit) error {
			return web.Send(w, http.StatusOK, append([]*interpreter.Context{}, v.Interpreter.List()...))
		},
		"POST /contexts/{id}/restart": func(_ http.ResponseWriter, r *http.Request, v visit) error {
			found, err := v.Interpreter.Find(r.PathValue("id"))
			if err != nil {
				return err
			}
			return found.Restart(r.Context())
		},
		"DELETE /contexts/{id}": func(_ http.ResponseWriter, r *http.Request, v visit) error {
			return v.Interpreter.Remove(r.PathValue("id"))
		},
		"/": func(http.ResponseWriter, *http.Request, visit) error {
			return fleet.Unsupported("this route of E2B's interpreter", "docs/e2b.md lists what it has")
		},
	} {
		routes.Handle(pattern, s.open(func(w http.ResponseWriter, r *http.Request) error { return handle(w, r, visitOf(r.Context())) }))
	}
	return routes
}

func createContext(w http.ResponseWriter, r *http.Request, v visit) error {
	var asked struct {
		Language string `json:"language"`
		Dir      string `json:"cwd"`
	}
	if err := web.Decode(w, r, largestControl, &asked); err != nil {
		return err
	}
	dir := v.Resolve("", asked.Dir)
	if asked.Dir != "" {
		if entry, err := v.Errands().Stat(r.Context(), dir); isErrandsAnswer(err) || err == nil && entry.Kind != errand.Folder {
			return fleet.Invalid("%.200q is no folder in the sandbox", dir)
		}
	}
	created, err := v.Interpreter.Create(r.Context(), asked.Language, dir)
	if err != nil {
		return err
	}
	return web.Send(w, http.StatusOK, created)
}

func execute(w http.ResponseWriter, r *http.Request, v visit) error {
	var asked struct {
		Code     string            `json:"code"`
		Context  string            `json:"context_id"`
		Language string            `json:"language"`
		Env      map[string]string `json:"env_vars"`
	}
	err := web.Decode(w, r, largestMessage, &asked)
	if err := cmp.Or(err, fleet.CheckEnv(asked.Env)); err != nil {
		return err
	}
	var kernel *interpreter.Context
	switch {
	case asked.Context != "" && asked.Language != "":
		err = fleet.Invalid("name a context or a language, and not both")
	case asked.Context != "":
		kernel, err = v.Interpreter.Find(asked.Context)
	default:
		kernel, err = v.Interpreter.Default(asked.Language)
	}
	if err != nil {
		return err
	}
	out := &lines{w: w}
	ctx, stop := context.WithCancel(r.Context())
	var alive sync.WaitGroup
	alive.Go(func() { out.keepAlive(ctx) })
	err = kernel.Run(r.Context(), asked.Code, asked.Env, func(e interpreter.Event) { out.write(e) })
	stop()
	alive.Wait()
	if err != nil && out.begun {
		panic(http.ErrAbortHandler)
	} else if err == nil {
		out.write(object{"type": "end_of_execution"})
	}
	return err
}

// lines is the reply to a run.
type lines struct {
	mutex sync.Mutex
	w     http.ResponseWriter
	begun bool
}

func (l *lines) write(event any) {
	encoded, _ := json.Marshal(event)
	// The JavaScript client decodes each piece that arrives by itself, and would break a character in two.
	line := make([]byte, 0, len(encoded)+1)
	for _, c := range string(encoded) {
		if c <= unicode.MaxASCII {
			line = append(line, byte(c))
			continue
		}
		for _, unit := range utf16.AppendRune(nil, c) {
			line = fmt.Appendf(line, `\u%04x`, unit)
		}
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if !l.begun {
		l.begun = true
		l.w.Header().Set("Content-Type", "application/x-ndjson")
	}
	_, _ = l.w.Write(append(line, '\n'))
	l.w.(http.Flusher).Flush()
}

func (l *lines) keepAlive(ctx context.Context) {
	ticker := time.NewTicker(5 * time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			l.write(object{"type": "keepalive"})
		case <-ctx.Done():
			return
		}
	}
}

package serve

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/job"
	"github.com/paddock-sandbox/paddock/internal/text"
)

const (
	// mostCommands run at once in one sandbox, and so many more that have ended are remembered for a while.
	mostCommands = 256
	remembered   = 30 * time.Second
	// longestCommand is for the arguments and the variables together.
	longestCommand = 1 << 20
)

type commandConfig struct {
	Program string            `json:"cmd"`
	Args    []string          `json:"args"`
	Env     map[string]string `json:"envs,omitempty"`
	Dir     string            `json:"cwd,omitempty"`
}

type terminal struct {
	Size struct {
		Columns uint16 `json:"cols"`
		Rows    uint16 `json:"rows"`
	} `json:"size"`
}

func (t *terminal) size() *unix.Winsize {
	if t == nil {
		return nil
	}
	return &unix.Winsize{Col: t.Size.Columns, Row: t.Size.Rows}
}

type command struct {
	*job.Job
	config      commandConfig
	tag         string
	hasTerminal bool
	ended       time.Time
}

// commands are a run's, the oldest first.
type commands struct {
	mutex   sync.Mutex
	all     []*command
	running int
}

type selector struct {
	Process struct {
		PID int    `json:"pid"`
		Tag string `json:"tag"`
	} `json:"process"`
}

func (s selector) find(c rpc, mayHaveEnded bool) (*command, error) {
	table := attached[commands](c.Run)
	table.mutex.Lock()
	defer table.mutex.Unlock()
	for _, found := range slices.Backward(table.all) {
		isNamed := found.PID == s.Process.PID || found.tag != "" && found.tag == s.Process.Tag
		if isNamed && (!found.Ended() || mayHaveEnded && (found.ended.IsZero() || time.Since(found.ended) < remembered)) {
			return found, nil
		}
	}
	return nil, fleet.NotFound("process", cmp.Or(s.Process.Tag, fmt.Sprint(s.Process.PID)))
}

// start holds a place from before the command begins until it has ended.
func (table *commands) start(begin func() (*command, error)) (*command, error) {
	table.mutex.Lock()
	if table.running == mostCommands {
		table.mutex.Unlock()
		return nil, fleet.Refuse(http.StatusTooManyRequests, "a sandbox runs at most %d commands at once", mostCommands)
	}
	table.running++
	table.mutex.Unlock()
	started, err := begin()
	table.mutex.Lock()
	defer table.mutex.Unlock()
	if err != nil {
		table.running--
		return nil, err
	}
	surplus := len(table.all) - table.running - mostCommands
	table.all = append(slices.DeleteFunc(table.all, func(old *command) bool {
		goes := !old.ended.IsZero() && (surplus > 0 || time.Since(old.ended) > remembered)
		if goes {
			surplus--
		}
		return goes
	}), started)
	go func() {
		<-started.Done
		table.mutex.Lock()
		defer table.mutex.Unlock()
		table.running, started.ended, started.config = table.running-1, time.Now(), commandConfig{}
	}()
	return started, nil
}

type startRequest struct {
	Config   commandConfig `json:"process"`
	Terminal *terminal     `json:"pty"`
	Tag      string        `json:"tag"`
	Input    *bool         `json:"stdin"`
}

func (r startRequest) spec() (job.Spec, error) {
	spec := job.Spec{Args: append([]string{r.Config.Program}, r.Config.Args...), Dir: r.Config.Dir, Input: !isFalse(r.Input), Terminal: r.Terminal.size()}
	for name, value := range r.Config.Env {
		spec.Env = append(spec.Env, name+"="+value)
	}
	all := strings.Join(slices.Concat(spec.Args, spec.Env, []string{spec.Dir, r.Tag}), " ")
	if r.Config.Program == "" || len(all) > longestCommand || strings.Contains(all, "\x00") {
		return spec, fleet.Invalid("a command needs a program, no null byte, and at most %s with its variables", text.Size(longestCommand))
	}
	return spec, fleet.CheckEnv(r.Config.Env)
}

func startCommand(c rpc, r *startRequest, send func(object) error) error {
	spec, err := r.spec()
	if err != nil {
		return err
	}
	var feed *job.Feed
	started, err := attached[commands](c.Run).start(func() (_ *command, err error) {
		begun := &command{config: r.Config, tag: r.Tag, hasTerminal: r.Terminal != nil}
		begun.Job, feed, err = c.Exec(c, c.user, spec)
		return begun, err
	})
	if err != nil {
		return err
	}
	// The deadline is the command's, and holds also when its client has hung up.
	if deadline, has := c.Deadline(); has {
		go func() {
			timer := time.NewTimer(time.Until(deadline))
			defer timer.Stop()
			select {
			case <-timer.C:
				started.Control(channel.Control{Kill: true})
			case <-started.Done:
			}
		}()
	}
	return started.stream(c, feed, send)
}

func followCommand(c rpc, r *selector, send func(object) error) error {
	found, err := r.find(c, true)
	if err != nil {
		return err
	}
	return found.stream(c, found.Follow(), send)
}

func (p *command) stream(c rpc, feed *job.Feed, send func(object) error) error {
	defer feed.Close()
	silence, every := c.keepAlive()
	defer silence.Stop()
	for event := (object{"start": object{"pid": p.PID}}); ; silence.Reset(every) {
		if err := send(object{"event": event}); err != nil || event["end"] != nil {
			return err
		}
		select {
		case output := <-feed.Output:
			event = object{"data": object{[]string{"stdout", "stderr", "pty"}[output.Source]: output.Data}}
		case <-silence.C:
			event = object{"keepalive": object{}}
		case <-c.Done():
			return c.Context.Err()
		case <-p.Done:
			if deadline, has := c.Deadline(); has && !time.Now().Before(deadline) {
				return context.DeadlineExceeded
			} else if p.Err != nil {
				return p.Err
			}
			event = object{"end": describeEnd(p.Exited)}
		}
	}
}

func describeEnd(exited channel.Exited) object {
	end := object{"exitCode": exited.Status, "exited": true, "status": fmt.Sprint("exit status ", exited.Status)}
	if exited.Signal != 0 {
		end = object{"exitCode": -1, "exited": false, "status": "signal: " + exited.Signal.String()}
	}
	if exited.Status != 0 {
		end["error"] = end["status"]
	}
	return end
}

func listCommands(c rpc, _ *struct{}) (object, error) {
	table := attached[commands](c.Run)
	table.mutex.Lock()
	defer table.mutex.Unlock()
	described := []object{}
	for _, p := range table.all {
		if !p.Ended() {
			described = append(described, object{"config": p.config, "pid": p.PID, "tag": orNull(p.tag)})
		}
	}
	return object{"processes": described}, nil
}

func resizeCommand(c rpc, r *struct {
	selector
	Terminal *terminal `json:"pty"`
},
) (object, error) {
	found, err := r.find(c, false)
	if err == nil && !found.hasTerminal {
		err = fleet.Invalid("that process has no terminal")
	} else if err == nil && r.Terminal != nil {
		found.Control(channel.Control{Resize: r.Terminal.size()})
	}
	return object{}, err
}

type input struct {
	Input struct {
		Stdin    []byte `json:"stdin"`
		Terminal []byte `json:"pty"`
	} `json:"input"`
}

func (i input) sendTo(c rpc, p *command) error {
	if len(i.Input.Terminal) > 0 && !p.hasTerminal || len(i.Input.Stdin) > 0 && p.hasTerminal {
		return fleet.Invalid("a process has either a terminal or standard input, and this is for the other")
	}
	err := p.Send(c, slices.Concat(i.Input.Stdin, i.Input.Terminal))
	if errors.Is(err, job.ErrNoInput) {
		return fleet.Refuse(http.StatusConflict, "%v; start it with stdin set to true", err)
	}
	return err
}

func sendInput(c rpc, r *struct {
	selector
	input
},
) (object, error) {
	found, err := r.find(c, false)
	if err != nil {
		return nil, err
	}
	return object{}, r.sendTo(c, found)
}

type streamedInput struct {
	Start *selector `json:"start"`
	Data  *input    `json:"data"`
}

func (s *server) streamInput(ctx context.Context, stream *connect.ClientStream[streamedInput]) (*connect.Response[object], error) {
	c, err := beginRPC(ctx, stream.RequestHeader())
	var found *command
	for err == nil && stream.Receive() {
		switch message := stream.Msg(); {
		case message.Start != nil:
			found, err = message.Start.find(c, false)
		case message.Data != nil && found == nil:
			err = fleet.Invalid("the first message must name the process")
		case message.Data != nil:
			err = message.Data.sendTo(c, found)
		}
	}
	if err = cmp.Or(err, stream.Err()); err != nil {
		return nil, s.rpcError(c, err)
	}
	return connect.NewResponse(&object{}), nil
}

func sendSignal(c rpc, r *struct {
	selector
	Signal json.RawMessage `json:"signal"`
},
) (object, error) {
	found, err := r.find(c, false)
	if err != nil {
		return nil, err
	}
	switch string(r.Signal) {
	case `"SIGNAL_SIGKILL"`, "9":
		found.Control(channel.Control{Kill: true})
		// A list straight afterwards must not have it.
		select {
		case <-found.Done:
		case <-time.After(200 * time.Millisecond):
		}
	case `"SIGNAL_SIGTERM"`, "15":
		found.Control(channel.Control{Signal: unix.SIGTERM})
	default:
		return nil, fleet.Invalid("the signals are SIGNAL_SIGKILL and SIGNAL_SIGTERM")
	}
	return object{}, nil
}

func closeInput(c rpc, r *selector) (object, error) {
	found, err := r.find(c, false)
	if err == nil && found.hasTerminal {
		err = fleet.Invalid("a terminal's input cannot be closed; send it Ctrl-D")
	} else if err == nil {
		found.CloseInput()
	}
	return object{}, err
}

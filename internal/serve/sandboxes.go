package serve

import (
	"cmp"
	"math"
	"net/http"
	"runtime"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/web"
)

// daemonVersion is the lowest at which the SDKs use all that is served here.
const daemonVersion = "0.6.4"

// seconds is a timeout on the wire.
type seconds struct {
	Timeout *int64 `json:"timeout"`
}

func (s seconds) or(c call, usual time.Duration) time.Duration {
	return s.orElse(min(usual, c.tenant.LongestTimeout()))
}

func (s seconds) orElse(usual time.Duration) time.Duration {
	if s.Timeout == nil {
		return usual
	}
	const most = math.MaxInt64 / int64(time.Second)
	return time.Duration(max(-1, min(*s.Timeout, most))) * time.Second
}

type size struct {
	CPUs     int64 `json:"cpuCount"`
	MemoryMB int64 `json:"memoryMB"`
}

type creation struct {
	Template string `json:"templateID"`
	seconds
	size
	Metadata        map[string]string `json:"metadata"`
	Env             map[string]string `json:"envVars"`
	Internet        *bool             `json:"allow_internet_access"`
	Network         network           `json:"network"`
	AutoPause       bool              `json:"autoPause"`
	AutoPauseMemory *bool             `json:"autoPauseMemory"`
	AutoResume      struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`
	Retention int64  `json:"pausedRetentionSeconds"`
	Volumes   []any  `json:"volumeMounts"`
	MCP       object `json:"mcp"`
	IAM       struct {
		Tokens object `json:"tokens"`
	} `json:"iam"`
}

func isFalse(flag *bool) bool { return flag != nil && !*flag }

func (c creation) wish() (fleet.Wish, error) {
	rules, err := c.Network.rules(c.Internet)
	switch {
	case c.Template == "":
		err = fleet.Invalid("templateID is missing; the usual one is %q", fleet.BaseTemplate)
	case len(c.Volumes) > 0:
		err = fleet.Unsupported("volumes", "keep files in a snapshot or a template")
	case c.MCP != nil:
		err = fleet.Unsupported("E2B's MCP gateway", "start the MCP server as a command, and reach its port")
	case len(c.IAM.Tokens) > 0:
		err = fleet.Unsupported("workload identities", "a [[secret]] in the key's policy keeps a credential out of the sandbox")
	case c.AutoResume.Enabled && isFalse(c.AutoPauseMemory):
		err = fleet.Invalid("autoResume needs the memory, which autoPauseMemory drops")
	}
	return fleet.Wish{
		Metadata: c.Metadata, Env: c.Env, Network: rules, Retention: c.Retention,
		AutoPause: c.AutoPause, AutoPauseFiles: isFalse(c.AutoPauseMemory), AutoResume: c.AutoResume.Enabled,
	}, err
}

func (s *server) create(c call) error {
	var asked creation
	if err := c.decode(&asked); err != nil {
		return err
	}
	wish, err := asked.wish()
	if err != nil {
		return err
	}
	usual := fleet.UsualTimeout
	if !strings.HasPrefix(c.URL.Path, "/v2/") {
		usual = shortTimeout
	}
	box, err := s.creations.once(c, func() (*fleet.Box, error) {
		return c.tenant.Create(c.Context(), asked.Template, fleet.Size(asked.size), asked.or(c, usual), wish)
	})
	if err != nil {
		return err
	}
	return web.Send(c.w, http.StatusCreated, s.handle(box.State()))
}

// shortTimeout is the default of E2B's older routes.
const shortTimeout = 15 * time.Second

func identity(state fleet.State) object {
	described := object{"sandboxID": state.ID, "templateID": state.Template, "clientID": "paddock", "envdVersion": daemonVersion}
	if state.Alias != "" {
		described["alias"] = state.Alias
	}
	return described
}

func (s *server) handle(state fleet.State) object {
	described := identity(state)
	described["envdAccessToken"], described["trafficAccessToken"], described["domain"] = state.AccessToken, state.TrafficToken, s.domain
	return described
}

func cpusOf(state fleet.State) int64 { return cmp.Or(state.Limits.CPUs, int64(runtime.NumCPU())) }

func phaseOf(state fleet.State) string {
	if state.Paused != nil {
		return "paused"
	}
	return "running"
}

func listed(state fleet.State) object {
	described := identity(state)
	for key, value := range (object{
		"startedAt": state.Started.UTC(), "endAt": state.End.UTC(), "state": phaseOf(state), "metadata": orEmpty(state.Metadata),
		"cpuCount": cpusOf(state), "memoryMB": state.Limits.Memory >> 20, "diskSizeMB": state.Limits.Disk >> 20,
		"pausedRetentionSeconds": orNull(state.Retention), "expiresAt": orNull(state.Expires().UTC()),
	}) {
		described[key] = value
	}
	return described
}

func orEmpty(entries map[string]string) map[string]string {
	if entries == nil {
		return map[string]string{}
	}
	return entries
}

func orNull[T comparable](value T) any {
	if value == *new(T) {
		return nil
	}
	return value
}

func (s *server) describe(c call, box *fleet.Box) error {
	state := box.State()
	described, onTimeout := listed(state), "kill"
	if state.AutoPause {
		onTimeout = "pause"
	}
	described["domain"], described["envdAccessToken"], described["allowInternetAccess"] = s.domain, state.AccessToken, state.Network.Internet
	described["lifecycle"], described["network"] = object{"onTimeout": onTimeout, "autoResume": state.AutoResume}, describeNetwork(state.Network)
	if state.Paused != nil && state.Paused.HasMemory {
		described["pauseMode"] = "full"
	} else if state.Paused != nil {
		described["pauseMode"] = "filesystem"
	}
	return web.Send(c.w, http.StatusOK, described)
}

func kill(c call, box *fleet.Box) error {
	if !box.Kill() {
		return fleet.NotFound("sandbox", box.ID)
	}
	return web.Done(c.w, nil)
}

func (s *server) connect(c call, box *fleet.Box) error {
	var asked struct {
		seconds
		size
		Memory *bool `json:"memory"`
	}
	if err := c.decode(&asked); err != nil {
		return err
	}
	resumed, err := box.Connect(c.Context(), asked.or(c, fleet.UsualTimeout), !isFalse(asked.Memory), fleet.Size(asked.size))
	switch {
	case err != nil:
		return err
	case resumed:
		return web.Send(c.w, http.StatusCreated, s.handle(box.State()))
	}
	return web.Send(c.w, http.StatusOK, s.handle(box.State()))
}

func setTimeout(c call, box *fleet.Box) error {
	var asked seconds
	if err := c.decode(&asked); err != nil {
		return err
	}
	return web.Done(c.w, box.SetTimeout(asked.or(c, -1)))
}

func pause(c call, box *fleet.Box) error {
	var asked struct {
		Memory *bool `json:"memory"`
	}
	if err := c.decode(&asked); err != nil {
		return err
	}
	return web.Done(c.w, box.Pause(c.Context(), !isFalse(asked.Memory)))
}

func setRetention(c call, box *fleet.Box) error {
	var asked struct {
		Seconds int64 `json:"pausedRetentionSeconds"`
	}
	if err := c.decode(&asked); err != nil {
		return err
	}
	return web.Done(c.w, box.SetRetention(asked.Seconds))
}

// sayFilesOnly marks the replies whose E2B twins also have the memory.
func sayFilesOnly(c call) { c.w.Header().Set("Paddock-Keeps", "files; no process and no memory") }

func (s *server) fork(c call, box *fleet.Box) error {
	asked := struct {
		seconds
		Count int `json:"count"`
	}{Count: 1}
	if err := c.decode(&asked); err != nil {
		return err
	}
	forks, err := box.Fork(c.Context(), asked.Count, asked.or(c, shortTimeout))
	if err != nil {
		return err
	}
	described := make([]object, len(forks))
	for i, fork := range forks {
		if fork.Err == nil {
			described[i] = object{"sandbox": s.handle(fork.Box.State())}
			continue
		}
		status, message := s.explain(fork.Err)
		described[i] = object{"error": object{"code": status, "message": message}}
	}
	sayFilesOnly(c)
	return web.Send(c.w, http.StatusCreated, described)
}

package test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// client gives a folder that .ci/install-clients makes.
func (w *world) client(name string) string {
	w.Helper()
	folder := filepath.Join(hostsCache, "clients", name)
	if _, err := os.Stat(folder + ".done"); err != nil {
		lacking(w.T, "needs the clients that .ci/install-clients gets")
	}
	return folder
}

// inEachServingLab is inEachLab for the isolations that can serve.
func inEachServingLab(t *testing.T, test func(l *lab)) {
	t.Helper()
	runEachInLab(t, slices.DeleteFunc(variants(t, true), func(v variant) bool { return v.name == "process" }), test)
}

// served is a `paddock serve` that runs, as one key sees it.
type served struct {
	*world
	process  *process
	url, key string
	// exports are the variables that it printed.
	exports []string
	web     *http.Client
}

// listen starts a server, which the end of the test stops.
func (w *world) listen(subcommand string, flags []string) *served {
	w.Helper()
	// Not with the test's context, which would kill it before it can clear up.
	command := w.command("paddock", append([]string{subcommand, "--listen", "127.0.0.1:0"}, flags...)...)
	command.Cancel, command.WaitDelay = nil, 0
	s := &served{world: w, process: w.launch(command), web: &http.Client{Timeout: patience, Transport: &http.Transport{}}}
	w.Cleanup(func() {
		if s.process.ProcessState == nil {
			_ = s.process.Process.Signal(syscall.SIGTERM)
			if subcommand == "serve" {
				_ = s.process.Process.Signal(syscall.SIGINT)
			}
			defer time.AfterFunc(patience, func() { _ = s.process.Process.Kill() }).Stop()
			if err := s.process.Wait(); err != nil {
				w.Errorf("the server ended with %v", err)
			}
		}
		if w.Failed() {
			log := s.process.stderr.String()
			w.Logf("the end of the server's log:\n%s", log[max(0, len(log)-3000):])
		}
	})
	return s
}

func (w *world) serve(flags ...string) *served {
	w.Helper()
	if w.isolation != "" {
		flags = append(flags, "--pool", "0")
	}
	s := w.listen("serve", flags)
	// Not awaitOutput: for a moment in its exec, a program seems to have died.
	w.eventually(func() bool { return strings.Contains(s.process.stdout.String(), "export E2B_SANDBOX_URL=") }, "the server's address")
	for line := range strings.Lines(s.process.stdout.String()) {
		if assignment, ok := strings.CutPrefix(strings.TrimSpace(line), "export "); ok {
			s.exports = append(s.exports, assignment)
		}
	}
	s.url, s.key = lastOf(s.exports, "E2B_API_URL"), cmp.Or(lastOf(s.exports, "E2B_API_KEY"), lastOf(w.env, "PADDOCK_API_KEY"))
	return s
}

func lastOf(env []string, name string) (value string) {
	for _, entry := range env {
		if rest, ok := strings.CutPrefix(entry, name+"="); ok {
			value = rest
		}
	}
	return value
}

// withKernels gives the flags with which the host's Python has IPython, pandas and matplotlib.
func (w *world) withKernels() []string {
	return []string{"--read", w.client("kernel"), "--env", "PYTHONPATH=" + w.client("kernel")}
}

// as gives the server as another key sees it.
func (s *served) as(key string) *served {
	other := *s
	other.key = key
	return &other
}

// addKey makes a further key.
func (s *served) addKey(name string, flags ...string) *served {
	s.Helper()
	return s.as(s.paddock(append([]string{"key", "add", name}, flags...)...).exits(0).output())
}

// drive runs a client's program with the variables that the server printed, and no other of ours.
func (s *served) drive(env []string, program string, args ...string) result {
	s.Helper()
	command := s.command(program, args...)
	command.Env = slices.Concat([]string{"HOME=" + s.home, "PATH=" + lastOf(s.env, "PATH"), "LANG=C.UTF-8"}, s.exports, []string{"E2B_API_KEY=" + s.key}, env)
	return s.launch(command).wait()
}

// reply is what the server answered. Its checks end the test when they fail.
type reply struct {
	s *served
	*http.Response
	body string
}

// request takes headers as names and values in turn.
func (s *served) request(method, path string, body io.Reader, headers ...string) *http.Response {
	s.Helper()
	request, err := http.NewRequest(method, s.url+path, body)
	s.must(err)
	for i := 0; i < len(headers); i += 2 {
		if request.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			request.Host = headers[i+1]
		}
	}
	response, err := s.web.Do(request)
	s.must(err)
	return response
}

func (s *served) send(method, path, body string, headers ...string) reply {
	s.Helper()
	response := s.request(method, path, strings.NewReader(body), headers...)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	s.must(err)
	return reply{s, response, string(data)}
}

// call is send with the key. The route is a method and a path.
func (s *served) call(route string, body ...string) reply {
	s.Helper()
	method, path, _ := strings.Cut(route, " ")
	return s.send(method, path, strings.Join(body, ""), "X-API-Key", s.key)
}

func (r reply) is(status int, texts ...string) reply {
	r.s.Helper()
	if r.StatusCode != status || slices.ContainsFunc(texts, func(want string) bool { return !strings.Contains(r.body, want) }) {
		r.s.Fatalf("%s %.200s: %d %.2000s\nwant %d and %q", r.Request.Method, r.Request.URL, r.StatusCode, r.body, status, texts)
	}
	return r
}

func (r reply) lacks(texts ...string) reply {
	r.s.Helper()
	for _, unwanted := range texts {
		r.s.equal(fmt.Sprintf("whether %.2000s has %q", r.body, unwanted), strings.Contains(r.body, unwanted), false)
	}
	return r
}

// field gives one of an object's, as text.
func (r reply) field(name string) string {
	r.s.Helper()
	var fields map[string]any
	r.s.must(json.Unmarshal([]byte(r.body), &fields))
	return fmt.Sprint(fields[name])
}

// box is a sandbox of a server.
type box struct {
	*served
	id, token, trafficToken string
}

// create takes the members of the request beside the template, as JSON.
func (s *served) create(template string, members ...string) box {
	s.Helper()
	created := s.call("POST /v2/sandboxes", "{"+strings.Join(append(members, `"templateID":"`+template+`"`), ",")+"}").is(201)
	return box{s, created.field("sandboxID"), created.field("envdAccessToken"), created.field("trafficAccessToken")}
}

func (b box) headers(more ...string) []string {
	return append([]string{"E2b-Sandbox-Id", b.id, "E2b-Sandbox-Port", "49983", "X-Access-Token", b.token}, more...)
}

func (b box) daemon(method, path, body string, headers ...string) reply {
	b.Helper()
	return b.send(method, path, body, b.headers(headers...)...)
}

// begin starts a script, and gives the stream of its events.
func (b box) begin(script string) *http.Response {
	b.Helper()
	message := jsonOf(map[string]any{"process": map[string]any{"cmd": "/bin/sh", "args": []string{"-ec", script}}, "stdin": false})
	frame := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	response := b.request("POST", "/process.Process/Start", bytes.NewReader(frame), b.headers("Content-Type", "application/connect+json")...)
	b.Cleanup(func() { _ = response.Body.Close() })
	return response
}

// exec runs a script. The status is -2 if no end came.
func (b box) exec(script string) result {
	b.Helper()
	return b.finish(b.begin(script))
}

func (b box) finish(response *http.Response) result {
	r := result{w: b.world, args: []string{"a command in", b.id, "with", response.Status}, status: -2}
	for head := make([]byte, 5); response.StatusCode == http.StatusOK; {
		var frame struct {
			Event struct {
				Data struct{ Stdout, Stderr []byte }
				End  *struct{ ExitCode int }
			}
			Error struct{ Message string }
		}
		if _, err := io.ReadFull(response.Body, head); err != nil {
			break
		}
		message, _ := io.ReadAll(io.LimitReader(response.Body, int64(binary.BigEndian.Uint32(head[1:]))))
		_ = json.Unmarshal(message, &frame)
		r.stdout, r.stderr = r.stdout+string(frame.Event.Data.Stdout), r.stderr+string(frame.Event.Data.Stderr)+frame.Error.Message
		if frame.Event.End != nil {
			r.status = frame.Event.End.ExitCode
		}
	}
	return r
}

// metric gives the value of one series, by its name and labels, or "".
func (s *served) metric(series string) string {
	s.Helper()
	for line := range strings.Lines(s.call("GET /metrics").is(200).body) {
		if value, ok := strings.CutPrefix(line, series+" "); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

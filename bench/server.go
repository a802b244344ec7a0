package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/internal/tenant"
)

// server is a `paddock serve`, as one key's client sees it.
type server struct {
	*exec.Cmd
	url, key, firstKey string
	web                *http.Client
	// pooled is how many sandboxes wait when all pools are full.
	pooled float64
}

func (b *bench) startServer(flags ...string) (*server, error) {
	s := &server{key: tenant.RandomHex(20), web: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 100}, Timeout: time.Minute}}
	s.Cmd, s.firstKey = exec.Command(b.paddock, append([]string{"serve", "--listen=127.0.0.1:0"}, flags...)...), s.key
	s.Env = append(s.Environ(), tenant.KeyVariable+"="+s.key)
	out, err := s.StdoutPipe()
	if err := errors.Join(err, s.Start()); err != nil {
		return nil, err
	}
	for lines := bufio.NewScanner(out); s.url == "" && lines.Scan(); {
		_, s.url, _ = strings.Cut(lines.Text(), "E2B_SANDBOX_URL=")
	}
	if s.url == "" {
		return nil, fmt.Errorf("%q: %w", s.Args, s.Wait())
	}
	// A kernel takes about a second.
	time.Sleep(5 * time.Second)
	s.pooled = s.metric(warmSeries)
	return s, nil
}

const warmSeries = `paddock_sandboxes{key="first",state="warm"}`

func (s *server) stop() {
	_ = s.Process.Signal(syscall.SIGTERM)
	_ = s.Wait()
}

func (s server) withKey(flags ...string) (*server, error) {
	key, err := exec.Command(s.Path, append([]string{"key", "add", "other"}, flags...)...).Output()
	s.key = strings.TrimSpace(string(key))
	return &s, err
}

func (s *server) send(route string, body []byte, headers ...string) ([]byte, error) {
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequest(method, s.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := s.web.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s: %s", route, reply)
	}
	return reply, err
}

func (s *server) metric(series string) float64 {
	all, _ := s.send("GET /metrics", nil, "X-API-Key", s.firstKey)
	return valueOf(all, series)
}

func valueOf(metrics []byte, series string) float64 {
	_, rest, _ := strings.Cut(string(metrics), "\n"+series+" ")
	typed, _, _ := strings.Cut(rest, "\n")
	value, _ := strconv.ParseFloat(typed, 64)
	return value
}

func (s *server) awaitPools() {
	for range 600 {
		if time.Sleep(100 * time.Millisecond); s.metric(warmSeries) >= s.pooled {
			return
		}
	}
}

// contender leaves the kill and the refill out of its time, and out of the next one's.
func (s *server) contender(template string, use func(sandbox) error) contender {
	var box sandbox
	return contender{
		do: func() (err error) {
			if box, err = s.create(template); err != nil {
				return err
			}
			return use(box)
		},
		after: func() error {
			defer s.awaitPools()
			return box.kill()
		},
	}
}

type sandbox struct {
	server *server
	ID     string `json:"sandboxID"`
	Token  string `json:"envdAccessToken"`
}

func (s *server) create(template string) (sandbox, error) {
	box := sandbox{server: s}
	reply, err := s.send("POST /v2/sandboxes", []byte(`{"templateID":"`+template+`"}`), "X-API-Key", s.key)
	if err != nil {
		return box, err
	}
	return box, json.Unmarshal(reply, &box)
}

func (b sandbox) kill() error {
	_, err := b.server.send("DELETE /sandboxes/"+b.ID, nil, "X-API-Key", b.server.key)
	return err
}

func (b sandbox) expect(want, port, route string, body []byte) error {
	reply, err := b.server.send(route, body, "E2b-Sandbox-Id", b.ID, "E2b-Sandbox-Port", port, "X-Access-Token", b.Token, "Content-Type", "application/connect+json")
	if err == nil && !bytes.Contains(reply, []byte(want)) {
		err = fmt.Errorf("%s: %q", route, reply)
	}
	return err
}

func (b sandbox) runTrue() error {
	const message = `{"process":{"cmd":"/bin/bash","args":["-l","-c","true"]},"stdin":false}`
	return b.expect(`"exitCode":0,`, "49983", "POST /process.Process/Start", append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...))
}

func (b sandbox) runCell() error {
	return b.expect(`"text":"42"`, "49999", "POST /execute", []byte(`{"code":"6 * 7"}`))
}

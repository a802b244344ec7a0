package test

import (
	"encoding/binary"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
)

// These are parts of E2B's protocol that today's SDKs do not use, or only at the end of a long wait.

func frame(message string) string {
	return string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message)))) + message
}

func TestOlderRoutesTagsAndAStreamOfInputAreServed(t *testing.T) {
	eachUser(t, func(w *world) {
		s := w.serve()
		created := s.call("POST /sandboxes", `{"templateID":"base","secure":true,"timeout":100}`).is(201)
		b := box{served: s, id: created.field("sandboxID"), token: created.field("envdAccessToken")}
		s.call("POST /sandboxes/"+b.id+"/connect", `{"timeout":100}`).is(200, b.token)
		s.call("GET /sandboxes").is(200, b.id)

		streaming := []string{"Content-Type", "application/connect+json"}
		start := b.request("POST", "/process.Process/Start", strings.NewReader(frame(`{"process":{"cmd":"head","args":["-n","2"]},"tag":"reader"}`)), b.headers(streaming...)...)
		defer start.Body.Close()
		b.daemon("POST", "/process.Process/StreamInput", frame(`{"start":{"process":{"tag":"reader"}}}`)+
			frame(`{"data":{"input":{"stdin":"b25lCg=="}}}`)+frame(`{"keepalive":{}}`)+frame(`{"data":{"input":{"stdin":"dHdvCg=="}}}`), streaming...).is(200).lacks("error")
		b.finish(start).prints("one", "two")
		// For a while, its end can still be had.
		b.daemon("POST", "/process.Process/Connect", frame(`{"process":{"tag":"reader"}}`), streaming...).is(200, `"exited":true`)

		silent := b.request("POST", "/process.Process/Start", strings.NewReader(frame(`{"process":{"cmd":"sleep","args":["3"]}}`)), b.headers(append(streaming, "Keepalive-Ping-Interval", "1")...)...)
		defer silent.Body.Close()
		events, err := io.ReadAll(silent.Body)
		w.must(err)
		w.equal("whether a keep-alive came between the start and the end", regexp.MustCompile(`(?s)"start".*"keepalive".*"end"`).Match(events), true)
	})
}

func TestAPortCanSpeakTLS(t *testing.T) {
	eachUser(t, func(w *world) {
		need(w.T, "openssl")
		b := w.serve().create("base", `"network":{"httpsPorts":[8443]}`)
		b.begin(`openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=x -keyout key -out cert; echo secure > page
			openssl s_server -WWW -accept 8444 -key key -cert cert & openssl s_server -WWW -accept 8443 -key key -cert cert`)
		page := func(port string) reply { return b.send("GET", "/page", "", "Host", port+"-"+b.id+".localhost") }
		w.eventually(func() bool { return page("8443").body == "secure\n" }, "the page")
		page("8444").is(502)
	})
}

func TestPausedSandboxesAndRecordsGoWhenTheirTimeIsOver(t *testing.T) {
	eachUser(t, func(w *world) {
		w.env = append(w.env, "PADDOCK_API_KEY=e2b_0123")
		s := w.serve()
		expiring, lasting, old, recent := s.create("base", `"pausedRetentionSeconds":3600`), s.create("base", `"pausedRetentionSeconds":3600`), s.create("base"), s.create("base")
		s.call("PUT /sandboxes/"+lasting.id+"/paused-retention", `{"pausedRetentionSeconds":1}`).is(400, "an hour")
		for _, b := range []box{expiring, lasting} {
			s.call("POST /sandboxes/" + b.id + "/pause").is(204)
			s.call("GET /sandboxes/"+b.id).is(200, `"expiresAt":"`)
		}
		s.call("PUT /sandboxes/"+lasting.id+"/paused-retention", `{"pausedRetentionSeconds":null}`).is(204)
		s.stop()
		w.sh(`cd ` + stateFolder + `/serve/tenants/*; sed -i 's/"paused":{"time":"..../"paused":{"time":"2001/' sandboxes/*; touch -d '31 days ago' ended/` + old.id + `.json`)

		s = w.serve()
		w.eventually(func() bool {
			return s.call("GET /sandboxes/"+expiring.id).StatusCode == http.StatusNotFound && s.call("GET /paddock/v1/sandboxes/"+old.id).StatusCode == http.StatusNotFound
		}, "both to go")
		w.paddock("log", old.id).fails()
		s.call("GET /paddock/v1/sandboxes/" + recent.id + "/receipt").is(200)
		s.call("POST /v2/sandboxes/" + lasting.id + "/connect").is(201)
		w.equal("what is still stored", s.metric(`paddock_stored_bytes{key="first"}`), "0")
	})
}

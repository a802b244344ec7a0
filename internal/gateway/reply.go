package gateway

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"
)

// hangUpTime is how long a server may be silent after the client has stopped sending. That may be
// a client that has gone, or one that has closed its half and waits for the answer.
const hangUpTime = 30 * time.Second

// replyWriter cleans each header that goes to the guest, informational ones too.
type replyWriter struct {
	http.ResponseWriter
	credentials credentials
	writes      atomic.Int64
}

// awaitSilence returns when a request is over, or its reply has been silent for too long.
func (s *session) awaitSilence(request context.Context, reply *replyWriter) {
	patience := hangUpTime
	if s.account.boundsConnections() {
		// A client that has timed out needs its place back to try again.
		patience = placeTime / 2
	}
	for before := int64(-1); before != reply.writes.Load(); {
		before = reply.writes.Load()
		select {
		case <-time.After(patience):
		case <-request.Done():
			return
		case <-s.asking.Done():
			// Nobody waits for the reply, but the request's last bytes may still be on their way.
			time.Sleep(finishTime)
			return
		}
	}
}

func (w *replyWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
func (w *replyWriter) cleanHeader()                { w.credentials.cleanHeader(w.Header()) }

// Write passes each piece on at once. ReverseProxy would do that with a goroutine for each request.
func (w *replyWriter) Write(data []byte) (int, error) {
	w.writes.Add(1)
	n, err := w.ResponseWriter.Write(data)
	if err == nil {
		err = http.NewResponseController(w.ResponseWriter).Flush()
	}
	return n, err
}

func (w *replyWriter) WriteHeader(status int) {
	w.cleanHeader()
	// Package http would make these up.
	for _, name := range []string{"Content-Type", "Date"} {
		if _, ok := w.Header()[name]; !ok {
			w.Header()[name] = nil
		}
	}
	w.ResponseWriter.WriteHeader(status)
}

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

// awaitSilence returns when the request is over, or nothing has been written for hangUpTime.
func (w *replyWriter) awaitSilence(request context.Context) {
	for before := int64(-1); before != w.writes.Load(); {
		before = w.writes.Load()
		select {
		case <-time.After(hangUpTime):
		case <-request.Done():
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

package serve

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/errand"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/frontend"
	"github.com/paddock-sandbox/paddock/internal/interpreter"
	"github.com/paddock-sandbox/paddock/internal/text"
	"github.com/paddock-sandbox/paddock/internal/web"
)

// The limits of a request.
const (
	largestControl = 1 << 20
	largestMessage = 16 << 20
)

// recorder is a reply, with what the metrics want to know of it.
type recorder struct {
	http.ResponseWriter
	route, key string
	status     atomic.Int32
	// hasStopped, if set, tells of the request's sandbox. From then on all is swallowed.
	hasStopped func() bool
	swallowed  atomic.Bool
}

func (r *recorder) swallows() bool {
	if r.hasStopped != nil && r.hasStopped() {
		r.swallowed.Store(true)
		return true
	}
	return false
}

func (r *recorder) WriteHeader(status int) {
	if !r.swallows() && (status < http.StatusOK || r.status.CompareAndSwap(0, int32(status))) {
		r.ResponseWriter.WriteHeader(status)
	}
}

func (r *recorder) Write(data []byte) (int, error) {
	if r.WriteHeader(http.StatusOK); r.swallows() {
		return 0, errGone
	}
	return r.ResponseWriter.Write(data)
}

func (r *recorder) Flush() {
	if r.WriteHeader(http.StatusOK); !r.swallows() {
		_ = http.NewResponseController(r.ResponseWriter).Flush()
	}
}

func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// interrupt wakes a handler that waits for its client.
func (r *recorder) interrupt() {
	r.swallowed.Store(true)
	controller := http.NewResponseController(r.ResponseWriter)
	if _ = controller.SetReadDeadline(time.Now()); r.status.Load() != 0 {
		_ = controller.SetWriteDeadline(time.Now())
	}
}

// object is a reply that no Go code reads.
type object = map[string]any

// statusOf gives 500 for an error that is not for the client to read.
func statusOf(err error) int {
	var refusal *fleet.Error
	var failed *errand.Error
	switch {
	case errors.As(err, &refusal):
		return refusal.Status
	case errors.As(err, &failed):
		return statusOfErrno(failed.Errno)
	case errors.As(err, new(*http.MaxBytesError)):
		return http.StatusRequestEntityTooLarge
	case errors.As(err, new(frontend.Withheld)):
		return http.StatusForbidden
	case errors.Is(err, interpreter.ErrNoContext):
		return http.StatusNotFound
	case errors.Is(err, interpreter.ErrLanguage), errors.Is(err, interpreter.ErrTooMany):
		return http.StatusBadRequest
	case errors.As(err, new(*interpreter.StartError)), errors.Is(err, errand.ErrUnfinished):
		return http.StatusConflict
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return http.StatusRequestTimeout
	}
	return http.StatusInternalServerError
}

func statusOfErrno(errno unix.Errno) int {
	statuses := map[unix.Errno]int{
		unix.ENOENT: http.StatusNotFound, unix.EEXIST: http.StatusConflict,
		unix.EACCES: http.StatusForbidden, unix.EPERM: http.StatusForbidden, unix.EROFS: http.StatusForbidden,
		unix.ENOSPC: http.StatusInsufficientStorage, unix.EDQUOT: http.StatusInsufficientStorage, unix.EFBIG: http.StatusInsufficientStorage,
	}
	if status, known := statuses[errno]; known {
		return status
	}
	return http.StatusBadRequest
}

// explain gives what a client may know of an error. The operator's own paths and settings go to the log, under a number.
func (s *front) explain(err error) (status int, message string) {
	var tooLarge *http.MaxBytesError
	switch status = statusOf(err); {
	case errors.As(err, &tooLarge):
		return status, "the body can have at most " + text.Size(tooLarge.Limit)
	case status != http.StatusInternalServerError:
		return status, err.Error()
	}
	incident := strconv.FormatInt(time.Now().UnixMicro(), 36)
	s.log.Error("a request failed", "incident", incident, "error", err)
	return status, "the server failed; its log has the cause, as incident " + incident
}

func (s *front) fail(w http.ResponseWriter, err error) {
	status, message := s.explain(err)
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	_ = web.Send(w, status, object{"code": status, "message": message})
}

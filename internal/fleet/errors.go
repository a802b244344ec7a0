package fleet

import (
	"fmt"
	"net/http"
)

// Error is a refusal that the client may read. Any other error is for the operator's log.
type Error struct {
	// Status is that of HTTP, whose kinds of refusal serve as well as any.
	Status  int
	Message string
}

func (e *Error) Error() string { return e.Message }

// Refuse makes an Error.
func Refuse(status int, format string, args ...any) error {
	return &Error{status, fmt.Sprintf(format, args...)}
}

// Invalid refuses what the client sent.
func Invalid(format string, args ...any) error { return Refuse(http.StatusBadRequest, format, args...) }

// Unsupported refuses a part of E2B's API that Paddock does not have.
func Unsupported(what, instead string) error {
	return Refuse(http.StatusNotImplemented, "Paddock does not support %s; %s", what, instead)
}

// NotFound is the same for what never was and for what is another tenant's. The SDKs look for its words.
func NotFound(kind, name string) error {
	return Refuse(http.StatusNotFound, "the %s %.100q was not found", kind, name)
}

func conflict(format string, args ...any) error { return Refuse(http.StatusConflict, format, args...) }
func forbidden(format string, args ...any) error {
	return Refuse(http.StatusForbidden, format, args...)
}
func busy(format string, args ...any) error {
	return Refuse(http.StatusServiceUnavailable, format, args...)
}
func overQuota(format string, args ...any) error {
	return Refuse(http.StatusTooManyRequests, format, args...)
}

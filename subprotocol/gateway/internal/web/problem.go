package web

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/gateway/internal/exposure"
)

// A problem is an error as RFC 9457 has it.
type problem struct {
	Title  string      `json:"title"`
	Status int         `json:"status"`
	Detail string      `json:"detail"`
	Code   object.Code `json:"code"`
	Field  string      `json:"field,omitempty"`
}

// statuses has Bond's own codes. Any other is the object's refusal.
var statuses = map[object.Code]int{
	object.ErrBadArgument: http.StatusBadRequest,
	object.ErrMalformed:   http.StatusBadRequest,
	object.ErrLimit:       http.StatusBadRequest,
	object.ErrReadOnly:    http.StatusBadRequest,
	object.ErrDenied:      http.StatusForbidden,

	object.ErrUnknownReceiver:  http.StatusNotFound,
	object.ErrUnknownOperation: http.StatusNotFound,
	object.ErrUnknownProperty:  http.StatusNotFound,

	object.ErrOutOfTurn: http.StatusConflict,
	object.ErrNameTaken: http.StatusConflict,
	object.ErrUndecided: http.StatusConflict,

	object.ErrFailed:  http.StatusInternalServerError,
	object.ErrPanic:   http.StatusInternalServerError,
	object.ErrCycle:   http.StatusInternalServerError,
	store.ErrDisk:     http.StatusInternalServerError,
	store.ErrDamaged:  http.StatusInternalServerError,
	store.ErrNewer:    http.StatusInternalServerError,
	store.ErrDataLost: http.StatusInternalServerError,
	store.ErrFull:     http.StatusInsufficientStorage,

	object.ErrBusy:        http.StatusServiceUnavailable,
	object.ErrUnreachable: http.StatusServiceUnavailable,
	object.ErrClosed:      http.StatusServiceUnavailable,
	object.ErrGap:         http.StatusServiceUnavailable,
	object.ErrTimeout:     http.StatusGatewayTimeout,
}

// unauthorized marks the error of a token.
type unauthorized struct{ error }

func (e unauthorized) Unwrap() error { return e.error }

func problemOf(err error) problem {
	f := exposure.FailureOf(err)
	status, isOwn := statuses[f.Code]
	switch {
	case errors.Is(err, errTooLarge):
		status = http.StatusRequestEntityTooLarge
	case errors.Is(err, context.DeadlineExceeded):
		status = http.StatusGatewayTimeout
	case !isOwn:
		status = http.StatusUnprocessableEntity
	}
	return problem{Title: http.StatusText(status), Status: status, Detail: f.Detail, Code: f.Code, Field: f.Field}
}

// Fail answers with an error, and asks for a token where one might help.
func Fail(w http.ResponseWriter, r *Request, err error) {
	status := problemOf(err).Status
	_, hasBadToken := errors.AsType[unauthorized](err)
	if status == http.StatusForbidden && (hasBadToken || r.Caller.IsLimited() && !r.Caller.HasToken()) {
		status = http.StatusUnauthorized
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	if status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	WriteProblem(w, status, err)
}

// WriteProblem is Fail for a caller that chooses the status.
func WriteProblem(w http.ResponseWriter, status int, err error) {
	p := problemOf(err)
	p.Status = status
	p.Title = http.StatusText(status)
	text, _ := json.Marshal(p) // It has only text and a number.
	write(w, status, "application/problem+json", text)
}

func write(w http.ResponseWriter, status int, contentType string, body []byte) {
	const buffered = 2 << 10 // A server takes this much without waiting.
	if len(body) > buffered {
		w = WithWriteDeadlines(w)
	}
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n')) // The client may have gone.
}

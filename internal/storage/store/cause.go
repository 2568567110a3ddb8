package store

import (
	"errors"
	"io"
	"log"
	"sync/atomic"
	"syscall"

	"go.etcd.io/bbolt"
)

// A causeRecorder is the logger that bbolt is given. When bbolt fails to extend its file, it returns
// only the text of the system's error, but it logs the error itself. That is needed to tell a full
// disk from a broken one.
type causeRecorder struct {
	bbolt.Logger
	last atomic.Pointer[syscall.Errno]
}

func newCauseRecorder() *causeRecorder {
	return &causeRecorder{Logger: &bbolt.DefaultLogger{Logger: log.New(io.Discard, "", 0)}}
}

// Errorf keeps any error of the system that is among args.
func (r *causeRecorder) Errorf(_ string, args ...any) {
	for _, arg := range args {
		err, _ := arg.(error)
		if errno, ok := errors.AsType[syscall.Errno](err); ok {
			r.last.Store(&errno)
		}
	}
}

// restore gives err the cause that has been logged since the last call, if there is one.
func (r *causeRecorder) restore(err error) error {
	errno := r.last.Swap(nil)
	if err == nil || errno == nil {
		return err
	}
	return causedError{err, *errno}
}

// A causedError has the text of its error, and matches its cause as well.
type causedError struct {
	error
	cause error
}

func (e causedError) Unwrap() []error { return []error{e.error, e.cause} }

// update runs a transaction that writes, on a database that was opened with a causeRecorder.
func update(db *bbolt.DB, write func(*bbolt.Tx) error) error {
	return db.Logger().(*causeRecorder).restore(db.Update(write))
}

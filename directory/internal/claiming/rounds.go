package claiming

import (
	"context"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// Config describes how one kind of directory is kept informed.
type Config struct {
	// Executable is the name of the executable whose names are claimed.
	Executable string

	// Closed is closed once no more rounds will be run.
	Closed <-chan struct{}

	// TimeoutText begins the error for a caller whose context ends before its round does.
	TimeoutText string

	// Period is the longest time between two rounds. With zero, they are run only on request.
	Period time.Duration

	// CatchUp passes on what has changed. It is the work of one round.
	CatchUp func(context.Context) error

	// RetryAfter returns the pause after a round that has failed. With zero, the next round
	// comes no sooner than it would have anyway.
	RetryAfter func(error) time.Duration
}

// Rounds runs the rounds of one executable, one at a time, so that two writes about one name
// never cross. Its methods are safe for concurrent use.
type Rounds struct {
	config Config
	wake   chan struct{}

	mu sync.Mutex
	// next is the round that has yet to begin. It is nil unless somebody waits for it.
	next *round
}

// A round holds its outcome for those who wait. They may read err once done is closed.
type round struct {
	done chan struct{}
	err  error
}

// NewRounds returns rounds that begin once [Rounds.Run] is called.
func NewRounds(config Config) *Rounds {
	return &Rounds{config: config, wake: make(chan struct{}, 1)}
}

// Request asks for a round, and does not wait for it.
func (r *Rounds) Request() { blocking.Nudge(r.wake) }

// Await asks for a round that begins after the call, and returns its outcome.
func (r *Rounds) Await(ctx context.Context) error {
	r.mu.Lock()
	if r.next == nil {
		r.next = &round{done: make(chan struct{})}
	}
	awaited := r.next
	r.mu.Unlock()
	r.Request()

	select {
	case <-awaited.done:
		return awaited.err
	case <-r.config.Closed:
		return fault.Errorf(object.ErrClosed, "%s is closed", r.config.Executable)
	case <-ctx.Done():
		return fault.Errorf(object.ErrTimeout, "%s: %v", r.config.TimeoutText, context.Cause(ctx))
	}
}

// Run runs the rounds until ctx ends.
func (r *Rounds) Run(ctx context.Context) {
	var periodic, retry <-chan time.Time
	if r.config.Period > 0 {
		ticker := time.NewTicker(r.config.Period)
		defer ticker.Stop()
		periodic = ticker.C
	}
	for {
		select {
		case <-r.wake:
		case <-periodic:
		case <-retry:
		case <-ctx.Done():
			return
		}
		retry = nil
		if err := r.runOne(ctx); err != nil {
			if pause := r.config.RetryAfter(err); pause > 0 {
				retry = time.After(pause)
			}
		}
	}
}

func (r *Rounds) runOne(ctx context.Context) error {
	r.mu.Lock()
	awaited := r.next
	r.next = nil
	r.mu.Unlock()

	err := r.config.CatchUp(ctx)
	if awaited != nil {
		awaited.err = err
		close(awaited.done)
	}
	return err
}

// A FailureLog keeps a failure that recurs in round after round from filling the log. The zero
// value is ready for use. It is not safe for concurrent use.
type FailureLog struct{ last string }

// IsNew reports whether err would add a line that differs from the last one. A nil error stands
// for a success, after which any failure is new again.
func (f *FailureLog) IsNew(err error) bool {
	if err == nil {
		f.last = ""
		return false
	}
	isNew := err.Error() != f.last
	f.last = err.Error()
	return isNew
}

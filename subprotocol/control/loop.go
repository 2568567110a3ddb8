package control

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/base/retry"
	"github.com/bondkqml/bond/object"
)

// A Loop is an agent's run loop's way to its own object.
type Loop struct {
	agent  *Agent
	object *object.Object
	own    *object.Executable
	pinned context.Context // pinned ends when the object goes.
	ctx    context.Context // ctx ends then too, and also when the agent is told to stop.
	stop   context.CancelFunc

	resumed chan struct{} // resumed is nil unless the agent is suspended. Only the object's turns touch it.
}

// Own returns an executable whose links have the agent's own identity, or nil
// unless the agent was started with [StartTrusted].
func (l *Loop) Own() *object.Executable { return l.own }

// Do runs f as a handler of the agent, so that f may use the state. It first
// waits while the agent is suspended. Once the agent is told to stop, it
// returns an error instead.
func (l *Loop) Do(f func(ctx context.Context) error) error {
	for {
		var resumed chan struct{}
		err := l.turn(l.ctx, func(ctx context.Context) error {
			resumed = l.resumed
			if resumed != nil || l.ctx.Err() != nil {
				return l.ctx.Err()
			}
			return catchPanic(ctx, f)
		})
		if cause, ok := errors.AsType[*panicked](err); ok {
			panic(cause)
		} else if err != nil || resumed == nil {
			return err
		}
		select {
		case <-resumed:
		case <-l.ctx.Done():
			return l.ctx.Err()
		}
	}
}

// Sleep pauses for d. It returns an error if the agent is told to stop.
func (l *Loop) Sleep(d time.Duration) error { return blocking.Sleep(l.ctx, d) }

// busyPause spaces out the tries of a turn, as while a move is undecided.
const busyPause = 100 * time.Millisecond

// turn is Object.Do, but tries again for as long as the object is too busy.
func (l *Loop) turn(ctx context.Context, f func(context.Context) error) error {
	for {
		ran := false
		err := l.object.Do(ctx, func(ctx context.Context) error {
			ran = true
			return f(ctx)
		})
		wasTurnedAway := !ran && (errors.Is(err, object.ErrBusy) || errors.Is(err, object.ErrTimeout))
		if !wasTurnedAway {
			return err
		}
		if blocking.Sleep(ctx, busyPause) != nil {
			return err
		}
	}
}

type panicked struct {
	cause any
	stack []byte
}

func (p *panicked) Error() string { return fmt.Sprint("panic: ", p.cause) }

// catchPanic calls f, and returns its panic as an error that keeps the first stack.
func catchPanic(ctx context.Context, f func(context.Context) error) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case *panicked:
			err = cause
		default:
			err = &panicked{cause, debug.Stack()}
		}
	}()
	return f(ctx)
}

// supervise runs the loop until it returns, or has panicked too often.
func (l *Loop) supervise(run func(context.Context, *Loop) error, restart Restart) error {
	log := l.object.Executable().Logger().With("object", l.object.Name())
	pauses := retry.Backoff{First: restart.Pause, Longest: restart.MaxPause}
	for inRow := 0; ; inRow++ {
		began := time.Now()
		err := catchPanic(l.ctx, func(ctx context.Context) error { return run(ctx, l) })
		crash, crashed := errors.AsType[*panicked](err)
		if crashed {
			log.Error("an agent panicked", "cause", crash.cause, "stack", string(crash.stack))
		}
		if time.Since(began) >= restart.MaxPause {
			inRow = 0
			pauses.Reset()
		}
		if l.ctx.Err() != nil {
			return nil
		}
		if !crashed || inRow >= restart.Limit {
			if err != nil {
				log.Error("an agent has failed", "cause", err)
			}
			return err
		}
		l.note(func(s *Status) { s.State, s.Cause = Restarting, err.Error() })
		if l.Sleep(pauses.Next()) != nil {
			return nil //nolint:nilerr // it was told to stop
		}
		l.note(func(s *Status) { s.State, s.Restarts = Running, s.Restarts+1 })
	}
}

// note changes the status, unless the agent has been told to stop.
func (l *Loop) note(change func(*Status)) {
	// If this turn fails, the loop learns why.
	_ = l.turn(l.ctx, func(context.Context) error {
		if l.ctx.Err() == nil {
			change(&l.agent.status)
		}
		return nil
	})
}

func (l *Loop) end(err error) {
	// This turn fails only if the object has gone.
	_ = l.turn(l.pinned, func(context.Context) error {
		if l.agent.loop == l {
			l.agent.ended(err)
		}
		return nil
	})
}

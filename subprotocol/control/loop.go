package control

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/object"
)

// A Loop is an agent's run loop's way to its own object.
type Loop struct {
	agent  *Agent
	object *object.Object
	own    *object.Executable
	pinned context.Context // ends when the object goes
	ctx    context.Context // and also when it is told to stop
	stop   context.CancelFunc

	resumed chan struct{} // not nil while suspended; only the object's turns touch it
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
			if resumed = l.resumed; resumed != nil || l.ctx.Err() != nil {
				return l.ctx.Err()
			}
			return rethrown(ctx, f)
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
		if ran || !errors.Is(err, object.ErrBusy) && !errors.Is(err, object.ErrTimeout) || blocking.Sleep(ctx, busyPause) != nil {
			return err
		}
	}
}

type panicked struct {
	cause any
	stack []byte
}

func (p *panicked) Error() string { return fmt.Sprint("panic: ", p.cause) }

// rethrown calls f, and returns its panic as an error that keeps the first stack.
func rethrown(ctx context.Context, f func(context.Context) error) (err error) {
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
	for inRow, pause := 0, restart.Pause; ; inRow, pause = inRow+1, min(2*pause, restart.MaxPause) {
		began := time.Now()
		err := rethrown(l.ctx, func(ctx context.Context) error { return run(ctx, l) })
		crash, crashed := errors.AsType[*panicked](err)
		if crashed {
			log.Error("an agent panicked", "cause", crash.cause, "stack", string(crash.stack))
		}
		if time.Since(began) >= restart.MaxPause {
			inRow, pause = 0, restart.Pause
		}
		if l.ctx.Err() != nil {
			return nil
		} else if !crashed || inRow >= restart.Limit {
			if err != nil {
				log.Error("an agent has failed", "cause", err)
			}
			return err
		}
		l.note(func(s *Status) { s.State, s.Cause = Restarting, err.Error() })
		if l.Sleep(pause) != nil {
			return nil //nolint:nilerr // it was told to stop
		}
		l.note(func(s *Status) { s.State, s.Restarts = Running, s.Restarts+1 })
	}
}

// note changes the status, unless the agent has been told to stop.
func (l *Loop) note(change func(*Status)) {
	_ = l.turn(l.ctx, func(context.Context) error { // if it fails, the loop learns why
		if l.ctx.Err() == nil {
			change(&l.agent.status)
		}
		return nil
	})
}

func (l *Loop) end(err error) {
	_ = l.turn(l.pinned, func(context.Context) error { // fails only if the object has gone
		if l.agent.loop == l {
			l.agent.ended(err)
		}
		return nil
	})
}

package scheduling

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file carries out one contract.

const (
	defaultDeadline = time.Hour
	defaultAttempts = 3

	// A task that finds no provider looks again at growing intervals.
	firstPause   = 10 * time.Millisecond
	longestPause = 500 * time.Millisecond
)

var errCanceled = errors.New("the contract was cancelled")

type contract struct {
	graph
	scheduler *scheduler
	market    *market
	submitter *submitter
	trace     *tracing.Context // trace is that of the submission, or nil.
	stop      context.CancelCauseFunc
	ended     chan struct{} // ended is closed when status is final.
	unsaved   error         // unsaved says why the final status is not on disk.

	// The scheduler's handlers own these, apart from the status's Ref and times.
	status Status // status leaves out the tasks.
	size   int
}

func (s *scheduler) newContract(id kqml.Symbol, a agreement) (*contract, error) {
	g, err := newGraph(a.Contract)
	return &contract{
		graph:     g,
		submitter: newSubmitter(s.exe, a),
		trace:     a.Trace,
		scheduler: s,
		market:    newMarket(s.exe),
		stop:      func(error) {},
		ended:     make(chan struct{}),
		status: Status{
			Ref:      Ref{id},
			State:    Running,
			Accepted: a.Accepted,
			Deadline: a.Accepted.Add(cmp.Or(a.Contract.Deadline, defaultDeadline)),
			Total:    len(g.tasks),
		},
	}, err
}

// inTrace makes what is done with ctx part of the request that submitted the contract.
func (c *contract) inTrace(ctx context.Context) context.Context {
	if c.trace == nil {
		return ctx
	}
	return inside.Executable(c.scheduler.exe).Resume(ctx, *c.trace)
}

func (c *contract) fullStatus() Status {
	status := c.status
	for _, t := range c.tasks {
		status.Tasks = append(status.Tasks, t.status)
	}
	return status
}

// start must be called with the scheduler to itself.
func (c *contract) start() {
	s := c.scheduler
	ctx, stop := context.WithCancelCause(c.inTrace(s.life))
	c.stop = stop
	s.exe.Go(func(context.Context) {
		defer stop(nil)
		ctx, cancel := context.WithDeadlineCause(ctx, c.status.Deadline, errors.New("the deadline has passed"))
		defer cancel()
		err := c.execute(ctx)
		if s.life.Err() == nil { // Otherwise it is left for the next start.
			c.end(err)
		}
		for _, t := range c.tasks {
			t.allowClose()
		}
	})
}

// execute returns when no task is being worked on any more.
func (c *contract) execute(ctx context.Context) error {
	type outcome struct {
		task *task
		err  error
	}
	outcomes := make(chan outcome)
	busy := 0
	left := c.status.Total - c.status.Done
	var working sync.WaitGroup
	defer working.Wait()
	for blockers, free := c.frontier(); left > 0; busy-- {
		for ; len(free) > 0 && busy < c.scheduler.config.Parallel && ctx.Err() == nil; free = free[1:] {
			t := free[0]
			busy++
			working.Go(func() { outcomes <- outcome{t, c.perform(ctx, t)} })
		}
		if busy == 0 {
			return context.Cause(ctx)
		}
		if o := <-outcomes; o.err == nil {
			left--
			free = o.task.release(blockers, free)
		}
	}
	return nil
}

func brief(err error) string { return fmt.Sprintf("%.1000s", kqml.String(err.Error()).Text()) }

// report is for a task that is not done. It does nothing once the scheduler has closed.
func (c *contract) report(t *task, status TaskStatus) {
	_ = c.scheduler.do(func(ctx context.Context) error { return c.change(ctx, t, status) })
}

func (c *contract) change(ctx context.Context, t *task, status TaskStatus) error {
	was := t.status.State
	status.Task = t.Name
	// This would otherwise be reported at every look for a provider.
	if status.State == Waiting && was == Waiting {
		t.status = status
		return nil
	}
	t.status = status
	return c.announce(ctx, status)
}

func (c *contract) announce(ctx context.Context, status TaskStatus) error {
	c.status.Serial++
	progress := Progress{
		Ref:        c.status.Ref,
		TaskStatus: status,
		Done:       c.status.Done,
		Total:      c.status.Total,
		Serial:     c.status.Serial,
	}
	return Progressed.EmitTo(c.inTrace(ctx), progress, func(p object.Principal) bool { return c.allows(p, "progress") })
}

// allows reports whether p may use an operation on this contract.
func (c *contract) allows(p object.Principal, operation string) bool {
	return c.submitter.owner.Allows(p, c.scheduler.config.Name, scheduling.Name(), operation)
}

// accept stores a task's answer before anyone learns that it is done.
func (c *contract) accept(t *task, done completion) error {
	s := c.scheduler
	reserve := func(context.Context) error { return s.reserve(c, len(done.Result.String())) }
	if err := s.do(reserve); err != nil {
		return err
	}
	if err := s.journal.complete(c.status.ID, t.index, done); err != nil {
		return fmt.Errorf("its result cannot be stored: %w", err)
	}
	return s.do(func(ctx context.Context) error {
		c.complete(t, done)
		return c.announce(ctx, t.status)
	})
}

func (c *contract) complete(t *task, done completion) {
	t.result = done.Result
	t.status = TaskStatus{Task: t.Name, State: Done, Provider: done.Provider}
	c.status.Done++
}

// end is called once no task is being worked on, so their statuses are only read.
func (c *contract) end(cause error) {
	s := c.scheduler
	final := ending{State: Done, At: time.Now()}
	if errors.Is(cause, errCanceled) {
		final.State = Canceled
	} else if cause != nil {
		final.State = Failed
		final.Reason = brief(cause)
	}
	for _, t := range c.tasks {
		if t.status.State == Failed {
			final.Failures = append(final.Failures, t.status)
		}
	}
	c.unsaved = s.journal.end(c.status.ID, final)
	if c.unsaved != nil && s.life.Err() == nil {
		s.exe.Logger().Error("cannot store the end of a contract, so a restart would take it up again", "contract", c.status.ID, "error", c.unsaved)
	}
	// This fails only once the scheduler has closed.
	_ = s.do(func(ctx context.Context) error {
		c.conclude(final)
		s.retire(c)
		return c.announce(ctx, TaskStatus{State: final.State, Reason: final.Reason})
	})
}

func (c *contract) conclude(final ending) {
	for _, t := range c.tasks {
		if t.status.State != Done {
			t.status = TaskStatus{Task: t.Name, State: Canceled}
		}
	}
	for _, failure := range final.Failures {
		if t := c.byName[fold.Case(failure.Task)]; t != nil {
			t.status = failure
		}
	}
	c.status.State = final.State
	c.status.Reason = final.Reason
	c.market = nil
	close(c.ended)
}

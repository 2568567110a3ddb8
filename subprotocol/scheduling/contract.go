package scheduling

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file carries out one contract.

const (
	defaultDeadline = time.Hour
	defaultAttempts = 3

	// A task that finds no provider looks again at growing intervals.
	firstPause, longestPause = 10 * time.Millisecond, 500 * time.Millisecond
)

var errCanceled = errors.New("the contract was cancelled")

type contract struct {
	graph
	scheduler *scheduler
	market    *market
	principal object.Principal // whose rights its tasks have; nil for the executable's own
	stop      context.CancelCauseFunc
	ended     chan struct{} // closed when status is final
	unsaved   error         // why that is not on disk

	// The scheduler's handlers own these, apart from the status's Ref and times.
	status Status // without its tasks
	size   int
}

func (s *scheduler) newContract(id kqml.Symbol, a agreement) (*contract, error) {
	g, err := newGraph(a.Contract)
	return &contract{
		graph: g, scheduler: s, market: newMarket(s.exe), stop: func(error) {}, ended: make(chan struct{}),
		status: Status{Ref: Ref{id}, State: Running, Accepted: a.Accepted, Deadline: a.Accepted.Add(cmp.Or(a.Contract.Deadline, defaultDeadline)), Total: len(g.tasks)},
	}, err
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
	ctx, stop := context.WithCancelCause(s.life)
	c.stop = stop
	s.exe.Go(func(context.Context) {
		defer stop(nil)
		ctx, cancel := context.WithDeadlineCause(ctx, c.status.Deadline, errors.New("the deadline has passed"))
		defer cancel()
		if err := c.execute(ctx); s.life.Err() == nil { // otherwise it is left for the next start
			c.end(err)
		}
	})
}

// execute returns when no task is being worked on any more.
func (c *contract) execute(ctx context.Context) error {
	type outcome struct {
		task *task
		err  error
	}
	outcomes, busy, left := make(chan outcome), 0, c.status.Total-c.status.Done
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
			left, free = left-1, o.task.release(blockers, free)
		}
	}
	return nil
}

// perform stops the contract if the task fails.
func (c *contract) perform(ctx context.Context, t *task) error {
	result, by, err := c.obtain(ctx, t)
	if err == nil {
		err = c.accept(t, completion{by, result})
	}
	switch {
	case err == nil:
	case ctx.Err() != nil:
		c.report(t, TaskStatus{State: Canceled, Provider: by})
	default:
		c.report(t, TaskStatus{State: Failed, Provider: by, Reason: brief(err)})
		c.stop(fmt.Errorf("the task %s failed: %w", t.Name, err))
	}
	return err
}

func brief(err error) string { return fmt.Sprintf("%.1000s", kqml.String(err.Error()).Text()) }

// obtain gives the task to one provider after another, until one has answered.
func (c *contract) obtain(ctx context.Context, t *task) (result kqml.Value, by kqml.Symbol, err error) {
	content, err := c.content(t, c.scheduler.exe.Limits().MessageSize)
	if err != nil {
		return result, by, err
	}
	var lost []*provider
	turnedAway := false
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		released := c.market.nextRelease()
		p, err := c.market.award(ctx, t, content, lost)
		if p != nil {
			by = kqml.Symbol(p.address)
			result, err = c.give(ctx, t, content, p, turnedAway)
			turnedAway = errors.Is(err, object.ErrBusy)
		}
		switch {
		case err == nil, ctx.Err() != nil:
			return result, by, err
		case p != nil && isLoss(err):
			if c.market.shun(p, err); !errors.Is(err, object.ErrUnknownReceiver) { // which says that it never had the task
				lost = append(lost, p)
			}
			if err = fmt.Errorf("%s was lost: %w", by, err); len(lost) == cmp.Or(t.Attempts, defaultAttempts) {
				return result, by, fmt.Errorf("at its last attempt, of %d, %w", len(lost), err)
			}
		case p != nil && !errors.Is(err, object.ErrBusy), errors.Is(err, object.ErrBadArgument):
			return result, by, err
		}
		c.report(t, TaskStatus{State: Waiting, Provider: by, Reason: brief(err)})
		select {
		case <-released:
		case <-time.After(pause):
		case <-ctx.Done():
			return result, by, context.Cause(ctx)
		}
	}
}

// give calls a task that has been turned away running only if that does not happen again at once.
func (c *contract) give(ctx context.Context, t *task, content kqml.Value, p *provider, turnedAway bool) (result kqml.Value, err error) {
	defer func() { c.market.release(p, err) }()
	running := sync.OnceFunc(func() { c.report(t, TaskStatus{State: Running, Provider: kqml.Symbol(p.address)}) })
	if !turnedAway {
		running()
	}
	doubt := time.AfterFunc(longestPause, running)
	defer func() {
		if !doubt.Stop() {
			running() // waits for the timer's call, which must not come after later news
		}
	}()
	return p.do(c.scheduler.exe.OnBehalf(ctx, c.principal), t.Task, content)
}

// report is for a task that is not done. It does nothing once the scheduler has closed.
func (c *contract) report(t *task, status TaskStatus) {
	_ = c.scheduler.do(func(ctx context.Context) error { return c.change(ctx, t, status) })
}

func (c *contract) change(ctx context.Context, t *task, status TaskStatus) error {
	was := t.status.State
	if status.Task = t.Name; status.State == Waiting && was == Waiting { // news that would come with every look
		t.status = status
		return nil
	}
	t.status = status
	return c.announce(ctx, status)
}

func (c *contract) announce(ctx context.Context, status TaskStatus) error {
	c.status.Serial++
	return Progressed.Emit(ctx, Progress{c.status.Ref, status, c.status.Done, c.status.Total, c.status.Serial})
}

// accept stores a task's answer before anyone learns that it is done.
func (c *contract) accept(t *task, done completion) error {
	s := c.scheduler
	if err := s.do(func(context.Context) error { return s.reserve(c, len(done.Result.String())) }); err != nil {
		return err
	} else if err := s.journal.complete(c.status.ID, t.index, done); err != nil {
		return fmt.Errorf("its result cannot be stored: %w", err)
	}
	return s.do(func(ctx context.Context) error {
		c.complete(t, done)
		return c.announce(ctx, t.status)
	})
}

func (c *contract) complete(t *task, done completion) {
	t.result, t.status = done.Result, TaskStatus{Task: t.Name, State: Done, Provider: done.Provider}
	c.status.Done++
}

// end is called once no task is being worked on, so their statuses are only read.
func (c *contract) end(cause error) {
	s, final := c.scheduler, ending{State: Done, At: time.Now()}
	if errors.Is(cause, errCanceled) {
		final.State = Canceled
	} else if cause != nil {
		final.State, final.Reason = Failed, brief(cause)
	}
	for _, t := range c.tasks {
		if t.status.State == Failed {
			final.Failures = append(final.Failures, t.status)
		}
	}
	if c.unsaved = s.journal.end(c.status.ID, final); c.unsaved != nil && s.life.Err() == nil {
		s.exe.Logger().Error("cannot store the end of a contract, so a restart would take it up again", "contract", c.status.ID, "error", c.unsaved)
	}
	_ = s.do(func(ctx context.Context) error { // it fails once the scheduler has closed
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
		if t := c.byName[fold(failure.Task)]; t != nil {
			t.status = failure
		}
	}
	c.status.State, c.status.Reason, c.market = final.State, final.Reason, nil
	close(c.ended)
}

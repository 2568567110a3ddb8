package scheduling

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/retry"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file gets one task of a contract done.

// perform stops the contract if the task fails.
func (c *contract) perform(ctx context.Context, t *task) error {
	result, by, err := c.obtain(ctx, t)
	if err == nil {
		err = c.accept(t, completion{by, result})
	}
	// After a failure, Close must also wait until the end of the contract is stored.
	switch {
	case err == nil:
		t.allowClose()
	case ctx.Err() != nil:
		c.report(t, TaskStatus{State: Canceled, Provider: by})
	default:
		c.report(t, TaskStatus{State: Failed, Provider: by, Reason: brief(err)})
		c.stop(fmt.Errorf("the task %s failed: %w", t.Name, err))
	}
	return err
}

// obtain gives the task to one provider after another, until one has answered.
func (c *contract) obtain(ctx context.Context, t *task) (result kqml.Value, by kqml.Symbol, err error) {
	content, err := c.content(t, c.scheduler.exe.Limits().MessageSize)
	if err != nil {
		return result, by, err
	}
	var lost []*provider
	turnedAway := false
	pauses := retry.Backoff{First: firstPause, Longest: longestPause}
	for {
		if err := c.delayClose(ctx, t); err != nil {
			return result, by, err
		}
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
			c.market.exclude(p, err)
			// That error says that the provider never had the task.
			if !errors.Is(err, object.ErrUnknownReceiver) {
				lost = append(lost, p)
			}
			err = fmt.Errorf("%s was lost: %w", by, err)
			if len(lost) == cmp.Or(t.Attempts, defaultAttempts) {
				return result, by, fmt.Errorf("at its last attempt, of %d, %w", len(lost), err)
			}
		case p != nil && !errors.Is(err, object.ErrBusy), errors.Is(err, object.ErrBadArgument):
			return result, by, err
		}
		t.allowClose()
		c.report(t, TaskStatus{State: Waiting, Provider: by, Reason: brief(err)})
		select {
		case <-released:
		case <-time.After(pauses.Next()):
		case <-ctx.Done():
			return result, by, context.Cause(ctx)
		}
	}
}

// delayClose keeps a clean exit from cutting off a task that is about to be given
// out, which would then run again. If the exit has begun, the task is left for the
// next start.
func (c *contract) delayClose(ctx context.Context, t *task) (err error) {
	t.closeDelayed, err = c.scheduler.exe.DelayClose()
	if err != nil {
		<-ctx.Done()
		return context.Cause(ctx)
	}
	return nil
}

func (t *task) allowClose() {
	if t.closeDelayed != nil {
		t.closeDelayed()
		t.closeDelayed = nil
	}
}

// give calls a task that has been turned away running only if that does not happen again at once.
func (c *contract) give(ctx context.Context, t *task, content kqml.Value, p *provider, turnedAway bool) (result kqml.Value, err error) {
	defer func() { c.market.release(p, err) }()
	if err := c.submitter.checkKey(ctx); err != nil {
		return result, err
	}
	running := sync.OnceFunc(func() {
		c.report(t, TaskStatus{State: Running, Provider: kqml.Symbol(p.address)})
	})
	if !turnedAway {
		running()
	}
	doubt := time.AfterFunc(longestPause, running)
	defer func() {
		if !doubt.Stop() {
			running() // This waits for the timer's call, which must not come after a later report.
		}
	}()
	reply, err := c.send(inside.Executable(c.scheduler.exe).OnBehalf(ctx, c.submitter.principal), t, content, p)
	return cmp.Or(reply.Content().Clone(), kqml.Word("nil")), err
}

package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/eventwire"
	"github.com/bondkqml/bond/internal/events/rule"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/object"
)

const (
	maxTasks = 16 // maxTasks bounds a client's requests that wait their turn.

	lastSaveTimeout = 500 * time.Millisecond
)

// A connectedClient is a client from its move-in until that conversation ends. One goroutine does all that
// the client asks, in order, and owns the session, the publisher and the event sender.
type connectedClient struct {
	eventwire.Badge
	request  *object.Request
	identity string // This is on whose behalf it came, if trust is on.
	tasks    chan clientTask

	*session
	publisher publisher
	sender    eventSender
	progress  progress
	over      bool // The client has asked to leave.
}

// A clientTask is one request of a client, which waits for the client's goroutine.
type clientTask struct {
	do    func(context.Context, *connectedClient) error
	reply object.Reply[struct{}]
}

// run serves the client until its conversation ends. It returns nil if the client has left.
func (v *connectedClient) run(ctx context.Context) error {
	c := v.log.c
	f := &v.sender
	f.init(v)
	defer f.stop()
	// The record would expire if it were not saved now and then.
	refresh := time.NewTicker(min(time.Minute, max(v.log.clients.life/3, time.Second)))
	defer refresh.Stop()
	err := c.within(ctx, f.restart)
	for err == nil && !v.over {
		v.noteProgress() // Delivering can wait for a link that is full.
		if err = f.deliver(ctx); err != nil {
			break
		}
		v.noteProgress()
		select {
		case ch := <-v.tasks:
			err = v.runTask(ctx, ch)
		case b := <-f.wanted():
			err = f.take(ctx, b)
		case <-f.outdated:
			err = c.within(ctx, f.restart)
		case <-f.retry:
			f.held = false
			err = c.within(ctx, f.restart)
		case <-refresh.C:
			err = c.within(ctx, v.save)
		case <-ctx.Done():
			last, cancel := context.WithTimeout(context.Background(), lastSaveTimeout)
			defer cancel()
			return v.save(last)
		}
	}
	return err
}

// runTask answers one request. It fails only if the conversation cannot go on. After any doubt
// about what is stored, the client had better move in again.
func (v *connectedClient) runTask(ctx context.Context, ch clientTask) error {
	err := v.log.c.within(ctx, func(ctx context.Context) error { return ch.do(ctx, v) })
	if err == nil {
		_ = ch.reply.Send(struct{}{}) // The client may have gone.
		return nil
	}
	ch.reply.Fail(err)
	if errors.Is(err, object.ErrBadArgument) || errors.Is(err, object.ErrLimit) || errors.Is(err, store.ErrFull) {
		return nil
	}
	return err
}

// isSenderOf reports whether the message that is being handled has come by the client's link, and
// with its identity.
func (v *connectedClient) isSenderOf(ctx context.Context) bool {
	return inside.Request(v.request).Link() == core.LinkOf(ctx) && v.identity == eventwire.IdentityOf(ctx)
}

func (v *connectedClient) save(ctx context.Context) error {
	v.Published = v.publisher.published
	return v.session.save(ctx)
}

func (v *connectedClient) acknowledge(ctx context.Context, received int64) error {
	if received <= v.Received && v.Oldest == v.session.Move {
		return nil
	}
	if err := v.sender.acknowledge(received); err != nil {
		return err
	}
	v.Oldest = v.session.Move
	return v.save(ctx)
}

func (v *connectedClient) moveOut(ctx context.Context, received int64) error {
	err := v.sender.acknowledge(received)
	if err == nil {
		v.Oldest = v.session.Move
		v.over = true
		err = v.save(ctx)
	}
	return err
}

func (v *connectedClient) end(ctx context.Context) error {
	v.over = true
	v.sender.stop()
	return v.write(ctx, nil)
}

func (v *connectedClient) publish(ctx context.Context, first int64, batch dispatch.Batch) error {
	// It may be ahead of the log, if that has been trimmed.
	if first < 1 || first > maxNumber {
		return fault.Errorf(object.ErrBadArgument, "the client's next event is number %d, not %d", v.publisher.published+1, first)
	}
	if err := v.log.check(batch.Events...); err != nil {
		return err
	}
	if len(batch.Events) > 0 && first > v.publisher.published+1 {
		if err := v.noteMissingEvents(ctx); err != nil {
			return err
		}
	}
	return v.publisher.publish(ctx, first, batch)
}

// noteMissingEvents is called when the client has published more than the log knows of. Unless the
// log has been trimmed since the client's record was saved, it has lost those events.
func (v *connectedClient) noteMissingEvents(ctx context.Context) error {
	return v.log.c.retry(ctx, func(ctx context.Context) error {
		state, err := v.log.state(ctx)
		if err != nil || v.resumedAt.Time == 0 || state.FirstSeq > v.resumedAt.Sequence+1 {
			return err
		}
		return v.log.checker.suspect(ctx, v.resumedAt.Time)
	})
}

// changeInterest starts or ends a subscription, unless that is done already.
func (v *connectedClient) changeInterest(ctx context.Context, f *rule.Filter, wanted bool) error {
	i := slices.IndexFunc(v.Interests, func(in interest) bool { return in.Until == 0 && in.parsed.Key() == f.Key() })
	switch {
	case wanted && i < 0:
		return v.subscribe(ctx, f)
	case !wanted && i >= 0:
		return v.unsubscribe(ctx, i)
	}
	return nil
}

func (v *connectedClient) subscribe(ctx context.Context, f *rule.Filter) error {
	if len(v.welcome("", 0).Subscriptions) >= dispatch.MaxSubscriptions {
		return fault.Errorf(object.ErrLimit, "too many subscriptions: the limit for one client is %d", dispatch.MaxSubscriptions)
	}
	growth := 2*len(f.String()) + headerRoom
	if err := v.log.c.fits("with this subscription, the client", len(encode(v.sessionRecord))+growth, object.ErrLimit); err != nil {
		return err
	}
	if _, err := v.log.roomForClient(ctx, growth); err != nil {
		return err
	}
	// With a trace in the log, a restore that loses the subscription is noticed like any other.
	if err := v.publisher.writeMarker(ctx); err != nil {
		return err
	}
	from, err := v.nextSequence(ctx)
	if err != nil {
		return err
	}
	before := slices.Clone(v.Interests)
	v.Interests = append(v.Interests, interest{Filter: f.String(), From: from, parsed: f})
	if err = v.sender.restart(ctx); err != nil {
		v.Interests = before
	}
	return err
}

// unsubscribe succeeds even if JetStream refuses the consumer for the other subscriptions.
func (v *connectedClient) unsubscribe(ctx context.Context, i int) error {
	until, err := v.nextSequence(ctx)
	if err != nil {
		return err
	}
	v.Interests[i].Until = until
	err = v.sender.restart(ctx)
	if errors.Is(err, object.ErrLimit) || errors.Is(err, store.ErrFull) {
		return v.save(ctx)
	}
	return err
}

// nextSequence returns the first sequence for which a change of subscriptions counts. That follows
// the end of the log, except while the client puts its subscriptions right after a loss.
func (v *connectedClient) nextSequence(ctx context.Context) (uint64, error) {
	if v.sender.held {
		return max(v.GapFrom, v.sender.cursor) + 1, nil
	}
	end, err := v.log.end(ctx)
	if err != nil {
		return 0, err
	}
	if v.log.checker.lastLoss().Time > v.Loss { // The end is not of the log that the session knows.
		return 0, errLogChanged
	}
	v.Mark.advance(end)
	return max(end.Sequence, v.sender.cursor) + 1, nil
}

package cluster

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/eventwire"
	"github.com/bondkqml/bond/internal/rule"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const (
	maxChores = 16 // a client's requests that wait their turn

	// plainLife is how long an unused consumer lasts, if no record names it.
	plainLife = time.Minute

	farewellPatience = 500 * time.Millisecond
)

// A visit is a client from its move-in until that conversation ends. One goroutine does all that
// the client asks, in order, and owns the session, the publisher and the feed.
type visit struct {
	eventwire.Badge
	request  *object.Request
	identity string // on whose behalf it came, if trust is on
	chores   chan chore

	*session
	publisher publisher
	feed      feed
	over      bool // the client has asked to leave
}

type chore struct {
	do    func(context.Context, *visit) error
	reply object.Reply[struct{}]
}

// run returns nil if the client has left.
func (v *visit) run(ctx context.Context) error {
	c, f := v.log.c, &v.feed
	f.init(v)
	defer f.stop()
	refresh := time.NewTicker(min(time.Minute, max(v.log.clients.life/3, time.Second))) // or the record expires
	defer refresh.Stop()
	err := c.within(ctx, f.restart)
	for err == nil && !v.over {
		if err = f.deliver(ctx); err != nil {
			break
		}
		select {
		case ch := <-v.chores:
			err = v.attend(ctx, ch)
		case b := <-f.wanted():
			f.take(b)
		case <-f.retry:
			err = c.within(ctx, f.restart)
		case <-refresh.C:
			err = c.within(ctx, v.save)
		case <-ctx.Done():
			farewell, cancel := context.WithTimeout(context.Background(), farewellPatience)
			defer cancel()
			return v.save(farewell)
		}
	}
	return err
}

// attend fails only if the visit cannot go on. After any doubt about what is stored, the client
// had better move in again.
func (v *visit) attend(ctx context.Context, ch chore) error {
	err := v.log.c.within(ctx, func(ctx context.Context) error { return ch.do(ctx, v) })
	if err == nil {
		_ = ch.reply.Send(struct{}{}) // the client may have gone
		return nil
	}
	if ch.reply.Fail(err); errors.Is(err, object.ErrBadArgument) || errors.Is(err, object.ErrLimit) {
		return nil
	}
	return err
}

func (v *visit) save(ctx context.Context) error {
	v.Published = v.publisher.published
	return v.session.save(ctx)
}

func (v *visit) acknowledge(ctx context.Context, received int64) error {
	if received <= v.Received && v.Oldest == v.session.Move {
		return nil
	} else if err := v.feed.acknowledge(received); err != nil {
		return err
	}
	v.Oldest = v.session.Move
	return v.save(ctx)
}

func (v *visit) moveOut(ctx context.Context, received int64) error {
	err := v.feed.acknowledge(received)
	if err == nil {
		v.Oldest, v.over = v.session.Move, true
		err = v.save(ctx)
	}
	return err
}

func (v *visit) end(ctx context.Context) error {
	v.over = true
	v.feed.stop()
	v.log.dropConsumer(v.Consumer)
	return v.write(ctx, nil)
}

func (v *visit) publish(ctx context.Context, first int64, events []kqml.Value) error {
	if first < 1 || first > math.MaxInt64/2 { // it may be ahead, if the log has been trimmed
		return object.ErrBadArgument.Errorf("the client's next event is number %d, not %d", v.publisher.published+1, first)
	} else if err := v.log.check(events...); err != nil {
		return err
	}
	return v.publisher.publish(ctx, first, events)
}

// changeInterest starts or ends a subscription at the end of the log.
func (v *visit) changeInterest(ctx context.Context, f *rule.Filter, wanted bool) error {
	i := slices.IndexFunc(v.Interests, func(in interest) bool { return in.Until == 0 && in.parsed.Key() == f.Key() })
	if i >= 0 == wanted {
		return nil
	} else if wanted && len(v.welcome("", 0).Subscriptions) >= dispatch.MaxSubscriptions {
		return object.ErrLimit.Errorf("too many subscriptions: the limit for one client is %d", dispatch.MaxSubscriptions)
	}
	end, err := v.log.end(ctx)
	if err != nil {
		return err
	}
	before := slices.Clone(v.Interests)
	if next := max(end, v.feed.cursor) + 1; !wanted {
		v.Interests[i].Until = next
	} else if err := v.log.c.fits("with this subscription, the client", len(encode(v.sessionRecord))+2*len(f.String())+headerRoom, object.ErrLimit); err != nil {
		return err
	} else {
		v.Interests = append(v.Interests, interest{Filter: f.String(), From: next, parsed: f})
	}
	if err = v.feed.restart(ctx); err != nil {
		v.Interests = before
	}
	return err
}

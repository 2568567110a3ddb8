package agvent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/internal/script"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
)

// This file is a subscriber's side of agvents: it opens them, and holds their dialogues.

// reception belongs to the Next that has the turn.
type reception struct {
	turn    chan struct{}
	library library
	held    *pubsub.Event                // taken, and neither opened nor put back
	pool    *script.Pool                 // nil until the first dialogue
	spent   *lru.Cache[string, spending] // by journey; likewise
}

// Next waits for the next agvent or event, for as long as ctx lasts. As with
// [pubsub.Client.Next], the error may be a [*pubsub.Gap].
//
// Dialogues take place within Next, one at a time, and it returns what they deliver. So a
// subscriber that only offers operations must keep calling it too, though never from the
// object's own handlers. A dialogue that has begun is finished, even if ctx ends.
//
// An agvent that is forged or damaged is logged and passed over.
func (c *Client) Next(ctx context.Context) (Arrival, error) {
	select {
	case c.turn <- struct{}{}:
	default:
		select {
		case c.turn <- struct{}{}:
		case <-ctx.Done():
			return Arrival{}, context.Cause(ctx)
		}
	}
	defer func() { <-c.turn }()
	for {
		if c.held == nil {
			event, err := c.Client.Next(ctx)
			if err != nil || !strings.Contains(event.Content.String(), envelopeKey) {
				return Arrival{Event: event}, err
			}
			c.held = new(event)
		}
		o, err := c.openPatiently(ctx, *c.held)
		if err != nil && ctx.Err() != nil {
			if c.Unread() {
				c.held = nil
			}
			return Arrival{}, err
		}
		c.held = nil
		if a, delivered := c.receive(context.WithoutCancel(ctx), o, err); delivered {
			return a, nil
		} else if ctx.Err() != nil { // or the agvents at hand would keep it going
			return Arrival{}, context.Cause(ctx)
		}
	}
}

// An opened agvent is ready for its subscriber.
type opened struct {
	Arrival
	envelope envelope
	secret   *secret
	source   string
}

// openPatiently waits while the authority or the server is out of reach.
func (c *Client) openPatiently(ctx context.Context, event pubsub.Event) (opened, error) {
	o, err := c.open(ctx, event)
	for warned := false; errors.Is(err, object.ErrUnreachable) || err != nil && ctx.Err() != nil; warned = true {
		if !warned && ctx.Err() == nil {
			c.exe.Logger().Warn("an agvent cannot be opened yet", "cause", err)
		}
		if blocking.Sleep(ctx, 250*time.Millisecond) != nil {
			return o, fmt.Errorf("%w: %v", context.Cause(ctx), err) //nolint:errorlint // only the first is the caller's
		}
		o, err = c.open(ctx, event)
	}
	return o, err
}

// receive deals with an agvent that has been opened, or with why it cannot be.
func (c *Client) receive(ctx context.Context, o opened, refusal error) (a Arrival, delivered bool) {
	var p parting
	switch {
	case refusal != nil:
		c.exe.Logger().Warn("an agvent is refused", "type", o.Type(), "cause", refusal)
		p.Failure = &failure{Fault: *script.FaultOf(refusal)}
	case o.envelope.Dialogue != "":
		a, p = c.converse(ctx, o)
	default:
		a = o.Arrival
	}
	c.answer(ctx, o, p)
	return a, !a.Content.IsZero()
}

func (c *Client) open(ctx context.Context, event pubsub.Event) (o opened, err error) {
	o.Event = event
	m, _ := event.Content.Message() // it is an event
	wrapped := m.Get(envelopeKey)
	if wrapped.IsZero() {
		return o, nil
	}
	e := &o.envelope
	if err := kqml.Unmarshal(wrapped, e); err != nil {
		return o, object.ErrBadArgument.Errorf("the agvent is damaged: %v", err)
	}
	o.Content, o.Goals, o.Beliefs, o.Path = m.With(envelopeKey, kqml.Value{}).Value(), e.Goals, e.Beliefs, e.Path
	if o.Signer, err = e.signer(ctx, c.notary, o.Content); err != nil {
		return o, err
	} else if o.Sealed, o.secret, err = e.unseal(o.Content, c.config.Key); err != nil || e.Dialogue == "" {
		return o, err
	} else if len(e.Path) < 2 {
		return o, object.ErrBadArgument.Errorf("the agvent has come by no server")
	}
	b, err := c.library.obtain(e.Behavior, func() (behavior, error) {
		if e.Source != "" {
			return behavior{Source: e.Source}, nil
		}
		at, err := c.post()
		if err != nil {
			return behavior{}, err
		}
		return call(ctx, at, recall, behaviorName{e.Behavior, o.server()})
	})
	if err == nil {
		o.source = b.Source
	}
	return o, err
}

func (o opened) server() string { return o.Path[len(o.Path)-2] }

// answer lets the journey go on, if the server waits for that.
func (c *Client) answer(ctx context.Context, o opened, p parting) {
	if p.Visit = o.envelope.Visit; p.Visit == "" {
		if p.Failure != nil && o.source != "" {
			c.exe.Logger().Warn("an agvent has failed, and its publisher cannot be told", "type", o.Type(), "cause", p.Failure.Comment)
		}
		return
	} else if o.secret != nil {
		o.secret.hide(&p)
	}
	at, err := c.post()
	if err == nil {
		_, err = call(ctx, at, resume, p)
	}
	if err != nil {
		c.exe.Logger().Warn("an agvent cannot go on from here", "type", o.Type(), "cause", err)
	}
}

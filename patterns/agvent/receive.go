package agvent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/internal/script"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
)

// This file is a subscriber's side of agvents: it opens them, and holds their dialogues.

// reception belongs to the Next that has the turn.
type reception struct {
	turn      chan struct{}
	library   library
	pool      *script.Pool  // nil until the first dialogue
	held      *pubsub.Event // taken, and waiting for what it needs to be opened
	delivered []Arrival     // by the last dialogue
}

// Next waits for the next agvent or event, for as long as ctx lasts. As with
// [pubsub.Client.Next], the error may be a [*pubsub.Gap].
//
// Dialogues take place within Next, one at a time, and it returns what they deliver. So a
// subscriber that only offers operations must keep calling it too, though never from the
// object's own handlers. A dialogue that has begun is finished, even if ctx ends.
//
// An agvent that is forged or damaged is logged and passed over.
func (c *Client) Next(ctx context.Context) (a Arrival, err error) {
	select {
	case c.turn <- struct{}{}:
	default:
		select {
		case c.turn <- struct{}{}:
		case <-ctx.Done():
			return a, context.Cause(ctx)
		}
	}
	defer func() { <-c.turn }()
	for len(c.delivered) == 0 {
		if c.held == nil {
			event, err := c.Client.Next(ctx)
			if err != nil || !strings.Contains(event.Content.String(), envelopeKey) {
				return Arrival{Event: event}, err
			}
			c.held = new(event)
		}
		if err := c.receive(ctx, *c.held); err != nil {
			return a, err
		}
		c.held = nil
	}
	a, c.delivered = c.delivered[0], c.delivered[1:]
	return a, nil
}

// An opened agvent is ready for its subscriber.
type opened struct {
	Arrival
	envelope envelope
	secret   *secret
	source   string
}

// receive fails only if ctx ends while the authority or the server is out of reach.
func (c *Client) receive(ctx context.Context, event pubsub.Event) error {
	o, err := c.open(ctx, event)
	for warned := false; errors.Is(err, object.ErrUnreachable) || err != nil && ctx.Err() != nil; warned = true {
		if !warned && ctx.Err() == nil {
			c.exe.Logger().Warn("an agvent cannot be opened yet", "cause", err)
		}
		if blocking.Sleep(ctx, 250*time.Millisecond) != nil {
			return fmt.Errorf("%w: %v", context.Cause(ctx), err) //nolint:errorlint // only the first is the caller's
		}
		o, err = c.open(ctx, event)
	}
	var p parting
	switch {
	case err != nil:
		c.exe.Logger().Warn("an agvent is refused", "type", o.Type(), "cause", err)
		p.Failure = &failure{Fault: *script.FaultOf(err)}
	case o.envelope.Dialogue:
		p = c.converse(context.WithoutCancel(ctx), o)
	default:
		c.delivered = []Arrival{o.Arrival}
	}
	c.answer(context.WithoutCancel(ctx), o, p)
	return nil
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
	} else if o.Sealed, o.secret, err = e.unseal(o.Content, c.config.Key); err != nil || !e.Dialogue {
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

package agvent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/events/script"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
)

// This file is a subscriber's side of agvents: it opens them, and holds their dialogues.

// A receiver is the part of a client that belongs to the Next that has the turn.
type receiver struct {
	turn      chan struct{}
	behaviors behaviorCache
	held      *pubsub.Event // held is an event that has been taken, and neither opened nor put back.
	pool      *script.Pool  // pool is nil until the first dialogue.
	// spent is keyed by journey, and is nil until the first dialogue.
	spent *lru.Cache[string, dialogueUsage]
}

// Next waits for the next agvent or event, for as long as ctx lasts. As with
// [pubsub.Client.Next], the error may be a [*pubsub.Gap].
//
// Dialogues take place within Next, one at a time, and it returns what they deliver. So a
// subscriber that only offers operations must keep calling it too, though never from the
// object's own handlers. A dialogue that has begun is finished, even if ctx ends.
//
// An agvent that is forged or damaged is logged and passed over, and so is a signed clone
// that has come before. One that is older than [Config].MaxAge gives a gap.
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
			c.taken.clearLast()
			event, err := c.Client.Next(ctx)
			if err != nil || !strings.Contains(event.Content.String(), envelopeKey) {
				return Arrival{Event: event}, err
			}
			c.held = new(event)
		}
		o, err := c.openWithRetries(ctx, *c.held)
		if err != nil && ctx.Err() != nil {
			if c.Client.Unread() {
				c.held = nil
			}
			return Arrival{}, err
		}
		c.held = nil
		if err == nil && o.Signer != "" {
			err = c.admit(o)
		}
		if a, delivered := c.receive(o.Context(context.WithoutCancel(ctx)), o, err); delivered {
			return a, nil
		}
		if errors.Is(err, errOutOfDate) { // It may never have run, so the program must know.
			return Arrival{}, &pubsub.Gap{Count: 1}
		}
		// Without this check, the agvents at hand would keep the loop going.
		if ctx.Err() != nil {
			return Arrival{}, context.Cause(ctx)
		}
	}
}

// admit returns why a signed agvent must not be taken, or notes that it has been.
func (c *Client) admit(o opened) error {
	if len(o.Path) > 0 && o.Path[len(o.Path)-1] != c.Ticket().Client {
		return fault.Errorf(object.ErrDenied, "the clone was sent to another subscriber")
	}
	return c.taken.admit(o.Signer, o.envelope)
}

// Unread is [pubsub.Client.Unread]. It puts back the whole agvent, so its dialogue is held again.
func (c *Client) Unread() bool { return c.taken.putBack(c.Client.Unread) }

// An opened agvent is ready for its subscriber.
type opened struct {
	Arrival
	envelope envelope
	secret   *secret
	source   string
}

// openWithRetries waits while the authority or the server is out of reach.
func (c *Client) openWithRetries(ctx context.Context, event pubsub.Event) (opened, error) {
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
	var p resumeArgs
	switch {
	case refusal != nil:
		c.exe.Logger().Warn("an agvent is refused", "type", o.Type(), "cause", refusal)
		p.Failure = &failure{Fault: *script.FaultOf(refusal)}
	case o.envelope.Dialogue != "":
		a, p = c.runDialogue(ctx, o)
	default:
		a = o.Arrival
	}
	c.answer(ctx, o, p)
	return a, !a.Content.IsZero()
}

// open checks an agvent's signature, unseals it, and gets its behaviour. A plain event passes as it
// is.
func (c *Client) open(ctx context.Context, event pubsub.Event) (o opened, err error) {
	o.Event = event
	m, _ := event.Content.Message() // The content is an event, so this cannot fail.
	wrapped := m.Get(envelopeKey)
	if wrapped.IsZero() {
		return o, nil
	}
	e := &o.envelope
	if err := kqml.Unmarshal(wrapped, e); err != nil {
		return o, fault.Errorf(object.ErrBadArgument, "the agvent is damaged: %v", err)
	}
	o.Content = m.With(envelopeKey, kqml.Value{}).Value()
	o.Goals = e.Goals
	o.Beliefs = e.Beliefs
	o.Path = e.Path
	if o.Signer, err = e.signer(ctx, c.guard, o.Content); err != nil {
		return o, err
	}
	if o.Sealed, o.secret, err = e.unseal(o.Content, c.config.Key); err != nil || e.Dialogue == "" {
		return o, err
	}
	if len(e.Path) < 2 {
		return o, fault.Errorf(object.ErrBadArgument, "the agvent has come by no server")
	}
	b, err := c.behaviors.obtain(e.Behavior, func() (behavior, error) {
		if e.Source != "" {
			return behavior{Source: e.Source}, nil
		}
		at, err := c.currentServer()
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
func (c *Client) answer(ctx context.Context, o opened, p resumeArgs) {
	p.Visit = o.envelope.Visit
	if p.Visit == "" {
		if p.Failure != nil && o.source != "" {
			c.exe.Logger().Warn("an agvent has failed, and its publisher cannot be told", "type", o.Type(), "cause", p.Failure.Comment)
		}
		return
	}
	if o.secret != nil {
		o.secret.hide(&p)
	}
	at, err := c.currentServer()
	if err == nil {
		_, err = call(ctx, at, resume, p)
	}
	if err != nil {
		c.exe.Logger().Warn("an agvent cannot go on from here", "type", o.Type(), "cause", err)
	}
}

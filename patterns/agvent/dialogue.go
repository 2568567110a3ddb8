package agvent

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/bondkqml/bond/internal/script"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file runs a behaviour at a subscriber.

// A spending is what the clones of one agvent have used at this subscriber. They share the
// limits, so that a storm of them is soon over.
type spending struct {
	running, talking time.Duration
	fault            *script.Fault // once they have passed one
}

// converse returns what is delivered, if anything, and what is for the server.
func (c *Client) converse(ctx context.Context, o opened) (a Arrival, p parting) {
	if c.pool == nil {
		c.pool = c.config.Limits.newPool(1)
		c.spent, _ = lru.New[string, spending](1024) // the size is good
		closeWith(c.exe, c.closed, c.pool)
	}
	journey, began := clip(o.envelope.Dialogue, maxName), time.Now()
	spent, _ := c.spent.Get(journey)
	if limit := c.config.Limits.Time; spent.fault == nil && spent.running > limit {
		spent.fault = script.FaultOf(object.ErrLimit.Errorf("the agvent's clones ran too long: the time limit for one subscriber is %v", limit))
	}
	if spent.fault != nil {
		return a, parting{Failure: &failure{Fault: *spent.fault}}
	}
	result := c.run(ctx, o, c.config.Limits.Dialogue-spent.talking)
	if spent.running, spent.talking = spent.running+result.Took, spent.talking+time.Since(began); result.Fault != nil {
		if p.Failure = (&failure{Fault: *result.Fault}); result.Fault.Code == object.ErrLimit {
			spent.fault = script.FaultOf(object.ErrLimit.Errorf("another clone of the agvent has passed a limit here"))
		}
	}
	c.spent.Add(journey, spent)
	for _, content := range result.Reports {
		p.Reports = append(p.Reports, report{Content: content})
	}
	a, p.Clones = o.Arrival, result.Clones
	a.Content, a.Beliefs = result.Delivery, result.Beliefs
	return a, p
}

func (c *Client) run(ctx context.Context, o opened, left time.Duration) script.Result {
	ctx, cancel := context.WithTimeoutCause(ctx, left, object.ErrTimeout.Errorf("the dialogue is too long: the time limit is %v", c.config.Limits.Dialogue))
	defer cancel()
	job := script.Job{
		Hash: o.envelope.Behavior, Source: o.source, Hook: script.OnSubscriber, Content: o.Content, Goals: o.Goals, Beliefs: o.Beliefs,
		Sealed: o.Sealed, Path: o.Path, Server: o.server(), Client: c.Ticket().Client, Opened: c.openTo(o.Signer),
	}
	return c.pool.Run(ctx, job, func(verb string, content kqml.Value) (kqml.Value, error) {
		if !slices.ContainsFunc(job.Opened, content.At(0).Is) {
			return kqml.Value{}, object.ErrDenied.Errorf("the subscriber has not opened %.80s to this agvent", content.At(0))
		}
		return c.say(ctx, kqml.NewMessage(verb, content))
	})
}

func (c *Client) openTo(signer string) []string {
	if from := c.config.Publishers; len(from) > 0 && !slices.ContainsFunc(from, func(name string) bool { return strings.EqualFold(name, signer) }) {
		return nil
	}
	return c.config.Open
}

// say returns the content of the object's answer. A sorry has none.
func (c *Client) say(ctx context.Context, m kqml.Message) (kqml.Value, error) {
	if m.Is(kqml.Tell) {
		return kqml.Value{}, c.config.Object.Send(ctx, m)
	}
	answer, err := c.config.Object.Ask(ctx, m)
	if errors.Is(err, object.ErrSorry) {
		return kqml.Value{}, nil
	}
	return answer.Content(), err
}

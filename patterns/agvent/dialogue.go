package agvent

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/script"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file runs a behaviour at a subscriber.

// converse sets what Next is to return, and returns what is for the server.
func (c *Client) converse(ctx context.Context, o opened) (p parting) {
	limit := c.config.Limits.Dialogue
	ctx, cancel := context.WithTimeoutCause(ctx, limit, object.ErrTimeout.Errorf("the dialogue is too long: the time limit is %v", limit))
	defer cancel()
	job := script.Job{
		Hash: o.envelope.Behavior, Source: o.source, Hook: script.OnSubscriber, Content: o.Content, Goals: o.Goals, Beliefs: o.Beliefs,
		Sealed: o.Sealed, Path: o.Path, Server: o.server(), Client: c.Ticket().Client, Opened: c.openTo(o.Signer),
	}
	result := c.workers().Run(ctx, job, func(verb string, content kqml.Value) (kqml.Value, error) {
		if !slices.ContainsFunc(job.Opened, content.At(0).Is) {
			return kqml.Value{}, object.ErrDenied.Errorf("the subscriber has not opened %.80s to this agvent", content.At(0))
		}
		return c.say(ctx, kqml.NewMessage(verb, content))
	})
	for _, content := range result.Deliveries {
		a := o.Arrival
		a.Content, a.Beliefs = content, result.Beliefs
		c.delivered = append(c.delivered, a)
	}
	for _, content := range result.Reports {
		p.Reports = append(p.Reports, report{Content: content})
	}
	if p.Clones = result.Clones; result.Fault != nil {
		p.Failure = &failure{Fault: *result.Fault}
	}
	return p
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

// workers returns the client's pool, which lasts until it or its executable closes.
func (c *Client) workers() *script.Pool {
	if c.pool == nil {
		c.pool = c.config.Limits.newPool(1)
		closeWith(c.exe, c.closed, c.pool)
	}
	return c.pool
}

package agvent

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/bondkqml/bond/internal/events/script"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file runs a behaviour at a subscriber.

// A dialogueUsage is what the clones of one agvent have used at this subscriber. They share the
// limits, so that a storm of them is soon over.
type dialogueUsage struct {
	running, talking time.Duration
	fault            *script.Fault // fault is set once they have passed a limit.
}

// runDialogue runs an agvent's hook at this subscriber. It returns what is delivered, if anything, and
// what is for the server.
func (c *Client) runDialogue(ctx context.Context, o opened) (a Arrival, p resumeArgs) {
	if c.pool == nil {
		c.pool = c.config.Limits.newPool(1)
		c.spent, _ = lru.New[string, dialogueUsage](1024) // This fails only for a size that is not positive.
		closeWith(c.exe, c.closed, c.pool)
	}
	journey := clip(o.envelope.Dialogue, maxName)
	began := time.Now()
	spent, _ := c.spent.Get(journey)
	if limit := c.config.Limits.Time; spent.fault == nil && spent.running > limit {
		spent.fault = script.FaultOf(fault.Errorf(object.ErrLimit, "the agvent's clones ran too long: the time limit for one subscriber is %v", limit))
	}
	if spent.fault != nil {
		return a, resumeArgs{Failure: &failure{Fault: *spent.fault}}
	}
	result := c.run(ctx, o, c.config.Limits.Dialogue-spent.talking)
	spent.running += result.Took
	spent.talking += time.Since(began)
	if result.Fault != nil {
		p.Failure = &failure{Fault: *result.Fault}
		if result.Fault.Code == object.ErrLimit {
			spent.fault = script.FaultOf(fault.Errorf(object.ErrLimit, "another clone of the agvent has passed a limit here"))
		}
	}
	c.spent.Add(journey, spent)
	for _, content := range result.Reports {
		p.Reports = append(p.Reports, report{Content: content})
	}
	a = o.Arrival
	p.Clones = result.Clones
	a.Content = result.Delivery
	a.Beliefs = result.Beliefs
	return a, p
}

func (c *Client) run(ctx context.Context, o opened, left time.Duration) script.Result {
	ctx, cancel := context.WithTimeoutCause(ctx, left, fault.Errorf(object.ErrTimeout, "the dialogue is too long: the time limit is %v", c.config.Limits.Dialogue))
	defer cancel()
	job := script.Job{
		Hash:    o.envelope.Behavior,
		Source:  o.source,
		Hook:    script.OnSubscriber,
		Content: o.Content,
		Goals:   o.Goals,
		Beliefs: o.Beliefs,
		Sealed:  o.Sealed,
		Path:    o.Path,
		Server:  o.server(),
		Client:  c.Ticket().Client,
		Opened:  c.openTo(o.Signer),
	}
	return c.pool.Run(ctx, job, func(verb string, content kqml.Value) (kqml.Value, error) {
		if !slices.ContainsFunc(job.Opened, content.At(0).Is) {
			return kqml.Value{}, fault.Errorf(object.ErrDenied, "the subscriber has not opened %.80s to this agvent", content.At(0))
		}
		return c.say(ctx, kqml.NewMessage(verb, content))
	})
}

// openTo returns the operations that a signer's agvents may use.
func (c *Client) openTo(signer string) []string {
	isSigner := func(name string) bool { return strings.EqualFold(name, signer) }
	if len(c.config.Publishers) > 0 && !slices.ContainsFunc(c.config.Publishers, isSigner) {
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

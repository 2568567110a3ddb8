package agvent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/script"
	"github.com/bondkqml/bond/internal/service/background"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/internal/named"
)

// maxSent bounds the journeys that Send leaves under way.
const maxSent = 64

// A prepared agvent is checked, sealed and signed.
type prepared struct {
	launchArgs
	behavior *Behavior  // behavior is nil for the default one.
	event    kqml.Value // event is what travels if the behaviour is the default one.
	secret   *secret
}

// Publish sends an agvent of a type that the client has advertised.
//
// With a behaviour, it returns when the last clone is disposed of, with all the reports.
// The error then joins those of the clones that failed; the others have done their work. An
// agvent that passes a limit on a server is ended everywhere, with [object.ErrLimit].
//
// Without one, it is [pubsub.Client.Publish], with all of that one's guarantees.
func (c *Client) Publish(ctx context.Context, a Agvent) ([]Report, error) {
	p, err := c.prepare(ctx, a)
	if err != nil {
		return nil, err
	}
	if p.behavior != nil {
		return c.launch(ctx, p)
	}
	return nil, c.Client.Publish(ctx, p.event)
}

// Send is Publish that waits only while much is under way, and drops the reports. Flush
// tells of failures. Agvents with a behaviour may overtake each other.
func (c *Client) Send(ctx context.Context, a Agvent) error {
	p, err := c.prepare(ctx, a)
	if err != nil {
		return err
	}
	if p.behavior == nil {
		return c.Client.Send(ctx, p.event)
	}
	if err := c.acquire(ctx, c.sending, 1); err != nil {
		return err
	}
	background.GoInTrace(ctx, c.exe, func(ctx context.Context) {
		defer c.sending.Release(1)
		if _, err := c.launch(ctx, p); err != nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.refusal = cmp.Or(c.refusal, err)
		}
	})
	return nil
}

// Flush waits for all that Send has sent, and returns the first failure since the last Flush.
func (c *Client) Flush(ctx context.Context) error {
	return errors.Join(c.awaitJourneys(ctx), c.Client.Flush(ctx))
}

func (c *Client) awaitJourneys(ctx context.Context) (err error) {
	if err := c.acquire(ctx, c.sending, maxSent); err != nil {
		return err
	}
	c.sending.Release(maxSent)
	c.mu.Lock()
	defer c.mu.Unlock()
	err = c.refusal
	c.refusal = nil
	return err
}

func (c *Client) acquire(ctx context.Context, s *semaphore.Weighted, n int64) error {
	if s.TryAcquire(n) {
		return nil
	}
	ctx, cancel := blocking.Bounded(ctx, c.exe.Limits().Wait)
	defer cancel()
	err := s.Acquire(ctx, n)
	if errors.Is(err, context.DeadlineExceeded) {
		return fault.Errorf(object.ErrTimeout, "timed out waiting for the agvents that are under way")
	}
	return err
}

// Teach gives the client's server a behaviour, and has it run the top level. It reports whether
// that defines a hook: if not, the behaviour is the default one. Publishing does this by itself.
func (c *Client) Teach(ctx context.Context, b *Behavior) (hooked bool, err error) {
	_, known, err := c.teach(ctx, b, false)
	return known.OnServer || known.OnSubscriber, err
}

// teach has the server learn a behaviour, unless it has been taught already and again is not set.
func (c *Client) teach(ctx context.Context, b *Behavior, again bool) (at *serverHandle, known behavior, err error) {
	if b == nil || b.source == "" {
		return nil, known, nil
	}
	if at, err = c.currentServer(); err != nil {
		return nil, known, err
	}
	if err := c.acquire(ctx, c.teaching, 1); err != nil {
		return nil, known, err
	}
	defer c.teaching.Release(1)
	if known, found := at.taught[b.hash]; found && !again {
		return at, known, nil
	}
	if known, err = call(ctx, at, learn, learnArgs{at.clientName, b.source}); err != nil {
		f := failure{Fault: *script.FaultOf(err)}
		// An error on the wire has no field for the line, so atLine has put it in the comment.
		if n, _ := fmt.Sscanf(f.Comment, "line %d:", &f.Line); n == 1 {
			_, f.Comment, _ = strings.Cut(f.Comment, ": ")
		}
		return nil, known, b.explain(f)
	}
	if len(at.taught) == maxBehaviors {
		clear(at.taught)
	}
	at.taught[b.hash] = known
	return at, known, nil
}

// launch sends an agvent off. It teaches the behaviour once more if the server has forgotten it.
func (c *Client) launch(ctx context.Context, p prepared) ([]Report, error) {
	for again := false; ; again = true {
		at, _, err := c.teach(ctx, p.behavior, again)
		if err != nil {
			return nil, err
		}
		p.clientName = at.clientName
		if o, err := call(ctx, at, launch, p.launchArgs); err == nil {
			return o.read(p.behavior, p.secret)
		} else if again || !errors.Is(err, errUnknownBehavior) {
			return nil, err
		}
	}
}

func (c *Client) prepare(ctx context.Context, a Agvent) (p prepared, err error) {
	var errs [3]error
	p.Content, errs[0] = named.Marshal(a.Content)
	p.Goals, errs[1] = fieldsOf("goals", a.Goals)
	p.Beliefs, errs[2] = fieldsOf("beliefs", a.Beliefs)
	if err := cmp.Or(errs[:]...); err != nil {
		return p, fault.Errorf(object.ErrBadArgument, "cannot publish a %T: %v", a.Content, err)
	}
	if err := c.checkContent(ctx, p.Content); err != nil {
		return p, cmp.Or(dispatch.CheckEvent(p.Content), err)
	}
	if hooked, err := c.Teach(ctx, a.Behavior); err != nil {
		return p, err
	} else if hooked {
		p.behavior = a.Behavior
		p.Behavior = a.Behavior.hash
	}
	if c.guard != nil { // The seal covers the ID, so that comes first.
		p.ID = newID(time.Now())
	}
	if a.Sealed != nil || len(a.For) > 0 {
		if err := p.sealFor(a); err != nil {
			return p, fault.Errorf(object.ErrBadArgument, "cannot seal the agvent: %v", err)
		}
	}
	if c.guard != nil {
		if p.Signature, err = c.guard.Sign(p.signed(p.Content)); err != nil {
			return p, err
		}
	}
	if limit := c.config.Limits.Size; p.size(p.Content) > limit {
		return p, fault.Errorf(object.ErrLimit, "the agvent is too large: the size limit is %d bytes", limit)
	}
	if p.behavior == nil {
		p.event, err = envelope{body: p.body}.around(p.Content)
	}
	return p, err
}

func (p *prepared) sealFor(a Agvent) error {
	if a.Sealed == nil || len(a.For) == 0 || len(a.For) > maxReaders {
		return fmt.Errorf("it needs both something Sealed, and from 1 to %d keys that it is For", maxReaders)
	}
	value, err := kqml.Marshal(a.Sealed)
	if err == nil {
		p.secret, err = p.seal(p.Content, value, a.For)
	}
	return err
}

func fieldsOf(what string, given any) (v kqml.Value, err error) {
	if given == nil {
		return v, nil
	}
	if v, err = kqml.Marshal(given); err != nil {
		return v, err
	}
	pairs := 0
	for range v.Params() {
		pairs++
	}
	if v.Kind() != kqml.KindList || v.Len() != 2*pairs {
		return v, fmt.Errorf("its %s are neither a struct nor (:key value ...)", what)
	}
	return v, nil
}

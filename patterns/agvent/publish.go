package agvent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/named"
	"github.com/bondkqml/bond/internal/script"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// maxSent bounds the journeys that Send leaves under way.
const maxSent = 64

// A prepared agvent is checked, sealed and signed.
type prepared struct {
	departure
	behavior *Behavior  // nil for the default one
	event    kqml.Value // what travels then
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
	} else if p.behavior != nil {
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
	} else if p.behavior == nil {
		return c.Client.Send(ctx, p.event)
	} else if err := c.acquire(ctx, c.sending, 1); err != nil {
		return err
	}
	c.exe.Go(func(ctx context.Context) {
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
	err, c.refusal = c.refusal, nil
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
		return object.ErrTimeout.Errorf("timed out waiting for the agvents that are under way")
	}
	return err
}

// Teach gives the client's server a behaviour, and has it run the top level. It reports whether
// that defines a hook: if not, the behaviour is the default one. Publishing does this by itself.
func (c *Client) Teach(ctx context.Context, b *Behavior) (hooked bool, err error) {
	_, known, err := c.teach(ctx, b, false)
	return known.OnServer || known.OnSubscriber, err
}

func (c *Client) teach(ctx context.Context, b *Behavior, again bool) (at *post, known behavior, err error) {
	if b == nil || b.source == "" {
		return nil, known, nil
	} else if at, err = c.post(); err != nil {
		return nil, known, err
	} else if err := c.acquire(ctx, c.teaching, 1); err != nil {
		return nil, known, err
	}
	defer c.teaching.Release(1)
	if known, found := at.taught[b.hash]; found && !again {
		return at, known, nil
	}
	if known, err = call(ctx, at, learn, lesson{at.seatName, b.source}); err != nil {
		f := failure{Fault: *script.FaultOf(err)}
		if n, _ := fmt.Sscanf(f.Comment, "line %d:", &f.Line); n == 1 {
			_, f.Comment, _ = strings.Cut(f.Comment, ": ")
		}
		return nil, known, b.explain(f)
	} else if len(at.taught) == maxBehaviors {
		clear(at.taught)
	}
	at.taught[b.hash] = known
	return at, known, nil
}

func (c *Client) launch(ctx context.Context, p prepared) ([]Report, error) {
	for again := false; ; again = true {
		at, _, err := c.teach(ctx, p.behavior, again)
		if err != nil {
			return nil, err
		}
		p.seatName = at.seatName
		if o, err := call(ctx, at, launch, p.departure); err == nil {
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
		return p, object.ErrBadArgument.Errorf("cannot publish a %T: %v", a.Content, err)
	} else if err := c.checkContent(ctx, p.Content); err != nil {
		return p, cmp.Or(dispatch.CheckEvent(p.Content), err)
	}
	if hooked, err := c.Teach(ctx, a.Behavior); err != nil {
		return p, err
	} else if hooked {
		p.behavior, p.Behavior = a.Behavior, a.Behavior.hash
	}
	if a.Sealed != nil || len(a.For) > 0 {
		if err := p.sealFor(a); err != nil {
			return p, object.ErrBadArgument.Errorf("cannot seal the agvent: %v", err)
		}
	}
	if c.notary != nil {
		p.ID = cmp.Or(p.ID, randomWord(26))
		if p.Signature, err = c.notary.Sign(p.signed(p.Content)); err != nil {
			return p, err
		}
	}
	if limit := c.config.Limits.Size; p.size(p.Content) > limit {
		return p, object.ErrLimit.Errorf("the agvent is too large: the size limit is %d bytes", limit)
	} else if p.behavior == nil {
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
	} else if v, err = kqml.Marshal(given); err != nil {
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

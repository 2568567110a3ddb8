package mutex

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/roles"
)

const (
	allow kqml.Symbol = "allow"
	deny  kqml.Symbol = "deny"

	// A node can enter the zone and leave it again without an event.
	recount = 100 * time.Millisecond
)

func (m *Mutex[R]) vote(_ context.Context, r request) (kqml.Symbol, error) {
	vote := deny
	err := m.update(func(c *claims[R]) error {
		if c.yieldTo(r) {
			vote = allow
		}
		return nil
	})
	return vote, err
}

// Lock locks all the resources, or none. After each failed attempt it waits a random time,
// and tries again with a priority that is one higher. If ctx has no deadline, it gives up
// after [object.Limits].Wait. The error then also says why the last attempt failed.
//
// While attempts go unanswered, the wait doubles, up to about four times as long as an attempt takes.
// The first attempt of each call is always made at once.
func (m *Mutex[R]) Lock(ctx context.Context, priority int, resources ...R) error {
	ctx, cancel := m.bounded(ctx)
	defer cancel()
	var last error
	for {
		began := time.Now()
		err := m.TryLock(ctx, priority, resources...)
		if err == nil {
			m.pacer.reset()
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if ctx.Err() != nil {
			break
		}
		pause, mayPass := m.pacer.pauseAfter(err, time.Since(began))
		if !mayPass {
			return err
		}
		if blocking.Sleep(ctx, pause) != nil {
			break
		}
		priority = min(priority, math.MaxInt-1) + 1
	}
	return fmt.Errorf("no lock: %w; %w", ctx.Err(), last)
}

// A voterError is why an attempt did not get every vote. Another attempt may.
type voterError struct{ error }

func (e *voterError) Unwrap() error { return e.error }

// TryLock makes one attempt. Of two that conflict, the higher priority wins. It fails with
// [ErrTaken], [roles.ErrSilent], [roles.ErrNoRole], or [object.ErrUnreachable] if it cannot
// tell who must vote. If the location server could never tell, the error is [object.ErrDenied].
func (m *Mutex[R]) TryLock(ctx context.Context, priority int, resources ...R) error {
	written, err := encode(resources)
	if err != nil {
		return err
	}
	r := request{Node: kqml.Symbol(m.node.Name()), Priority: priority, Resources: written}
	err = m.update(func(c *claims[R]) error {
		m.serial++
		r.Attempt = m.serial
		if !c.yieldTo(r) {
			return fault.Errorf(ErrTaken, "%s itself has a claim in conflict", r.Node)
		}
		return c.request(r)
	})
	if err != nil {
		return err
	}
	if err = m.poll(ctx, r); err == nil {
		err = m.update(func(c *claims[R]) error {
			if !c.withdraw(r.Attempt) {
				return fault.Errorf(ErrTaken, "%s has given way to a better claim", r.Node)
			}
			return c.lock(written)
		})
	}
	if err != nil {
		// This fails only once the node has closed.
		_ = m.update(func(c *claims[R]) error {
			c.withdraw(r.Attempt)
			return nil
		})
	}
	return err
}

// poll returns nil once every node that must vote has allowed the request.
func (m *Mutex[R]) poll(ctx context.Context, r request) error {
	ctx, cancel := m.bounded(ctx)
	defer cancel()
	session, err := m.role.Start(ctx, m.node, m.config.Zone, r)
	if err != nil {
		return err
	}
	defer session.Close()
	allowed, complete := map[string]bool{m.node.Name(): true}, false
	for {
		wait, cancel := context.WithTimeout(ctx, recount)
		event, err := session.Next(wait)
		cancel()
		switch {
		case errors.Is(err, object.ErrUnreachable):
			return &voterError{err}
		case err != nil && (ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded)):
			return err
		case event.Kind == roles.Silent || event.Kind == roles.Refused:
			return &voterError{event.Err}
		case event.Kind == roles.Complete:
			complete = true
		case event.Kind == roles.Said:
			allowed[event.Node] = event.Message == allow
			if m.config.OnVote != nil {
				m.config.OnVote(event.Node, allowed[event.Node])
			}
			if !allowed[event.Node] {
				return fault.Errorf(ErrTaken, "%s has a claim in conflict", event.Node)
			}
		}
		if !complete {
			continue
		}
		if err := session.NeverExact(); err != nil && len(m.config.Fleet) == 0 {
			return fmt.Errorf("the mutex %s cannot lock safely: %w", m.config.Name, err)
		}
		voters, err := m.voters(session)
		if err != nil {
			return &voterError{err}
		}
		if !slices.ContainsFunc(voters, func(voter string) bool { return !allowed[voter] }) {
			return nil
		}
	}
}

// voters returns the nodes that must have allowed a request, were it to be locked now.
func (m *Mutex[R]) voters(session *roles.Session[request, kqml.Symbol]) ([]string, error) {
	inside, exact := session.Zone()
	for _, name := range m.config.Fleet {
		if name != m.node.Name() && !slices.Contains(inside, name) {
			return nil, fault.Errorf(object.ErrUnreachable, "%s, of the fleet, is not to be found", name)
		}
	}
	if len(m.config.Fleet) == 0 && !exact {
		return nil, fault.Errorf(object.ErrUnreachable, "the zone is not exact: a mutex without a fleet needs a location server that knows of every node")
	}
	return inside, nil
}

func (m *Mutex[R]) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	return blocking.Bounded(ctx, m.node.Executable().Limits().Wait)
}

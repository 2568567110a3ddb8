package agvent

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/agventview"
	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/script"
	"github.com/bondkqml/bond/object"
)

// This file takes agvents from server to server. Each hop is a question, which is answered
// when all that came of it is disposed of. So reports go back the way that the agvent
// came, and the first server knows when the journey is over.

const (
	maxName = 512
	// hopMargin makes the last server on a path the first to give up, and say why.
	hopMargin     = 50 * time.Millisecond
	abortPatience = time.Second
)

func (s *server) launch(ctx context.Context, d departure, reply object.Reply[outcome]) error {
	if err := s.checkAgvent(d.Content, d.body); err != nil {
		return err
	}
	b, err := s.known(d.Behavior)
	if err != nil {
		return err
	}
	c := clone{Content: d.Content, body: d.body}
	if err := s.atSeat(ctx, d.seatName, func(_ *dispatch.Node, st *seat) error {
		c.Publisher, c.Journey = st.name, s.newName()
		return checkAgainst(st.adverts, d.Content)
	}); err != nil {
		return err
	}
	asker := object.PrincipalOf(ctx)
	return answer(s, d.size(d.Content), reply, func(ctx context.Context) (outcome, error) {
		ctx, cancel := s.withinJourney(ctx, s.limits.Journey)
		defer cancel()
		if signer, err := d.signer(ctx, notaryOf(s.exe), d.Content); err != nil {
			return outcome{}, err
		} else if signer != "" && asker != nil && !strings.EqualFold(signer, asker.Name()) {
			return outcome{}, object.ErrDenied.Errorf("%s cannot publish what %s has signed", asker.Name(), signer)
		}
		if c.Targets, c.Matched = []target{{Server: s.name}}, !b.OnServer; c.Matched {
			c.Targets = nil
			for _, sub := range s.knowledge().Matching(d.Content) {
				c.Targets = append(c.Targets, target{sub.Server, sub.Client})
			}
		}
		return s.host(ctx, c, b), nil
	})
}

func (s *server) travel(ctx context.Context, c clone, reply object.Reply[outcome]) error {
	link, err := fromPeer(ctx)
	if err != nil {
		return err
	} else if err := s.checkAgvent(c.Content, c.body); err != nil {
		return err
	} else if slices.ContainsFunc(append([]string{c.Journey, c.Publisher}, c.Path...), func(name string) bool { return len(name) > maxName }) {
		return object.ErrBadArgument.Errorf("a name has more than %d bytes", maxName)
	}
	return answer(s, c.size(c.Content)+64*(len(c.Targets)+len(c.Path)), reply, func(ctx context.Context) (outcome, error) {
		ctx, cancel := s.withinJourney(ctx, c.Left)
		defer cancel()
		b, err := s.obtain(c.Behavior, func() (behavior, error) {
			return borrow.Call(ctx, link.Shadow(peersName), behaviorName{Hash: c.Behavior})
		})
		if err != nil {
			return outcome{}, err
		}
		return s.host(ctx, c, b), nil
	})
}

func fromPeer(ctx context.Context) (*object.Link, error) {
	if link := object.LinkOf(ctx); link != nil && link.Peer() != "" {
		return link, nil
	}
	return nil, object.ErrDenied.Errorf("only another server may say this")
}

// A stay is one clone on this server, with all that comes of it here. It gathers the outcome.
type stay struct {
	*server
	ctx      context.Context
	hops     context.Context // ends later after an abort, so that the neighbours' answers are no dead letters
	journey  string
	behavior *behavior
	tally    *tally
	branches sync.WaitGroup
	gave     atomic.Bool // something has been put in a backlog

	mu      sync.Mutex
	outcome outcome
	bytes   int // of the reports
}

func (s *server) host(ctx context.Context, c clone, b *behavior) outcome {
	hops, giveUp := context.WithCancel(ctx)
	defer giveUp()
	ctx, cancel := context.WithCancelCause(hops)
	defer cancel(nil)
	t := s.tally(c.Journey)
	defer context.AfterFunc(t.ctx, func() {
		cancel(context.Cause(t.ctx))
		_ = blocking.Sleep(hops, abortPatience) // or the stay has ended
		giveUp()
	})()
	st := &stay{server: s, ctx: ctx, hops: hops, journey: c.Journey, behavior: b, tally: t}
	st.arrive(c)
	st.branches.Wait()
	st.awaitStorage(c)
	if f, aborted := errors.AsType[*failure](context.Cause(t.ctx)); aborted {
		st.outcome.Failures, st.outcome.More = []failure{*f}, 0 // any others have followed from it
	}
	return st.outcome
}

// branch does f beside the stay's other work, and reports whether there was room.
func (st *stay) branch(c clone, f func()) bool {
	release, err := st.reserve(len(c.Beliefs.String()))
	if err != nil {
		st.fail(c, err)
		return false
	}
	st.branches.Go(func() {
		defer release()
		f()
	})
	return true
}

// enter adds a place to a clone's path, and reports whether it may go on.
func (st *stay) enter(c *clone, place string) bool {
	if st.tally.ctx.Err() != nil {
		return false
	} else if c.Path = append(slices.Clip(c.Path), place); len(c.Path) > st.limits.Hops {
		c.Path = c.Path[:st.limits.Hops]
		st.exceed(*c, object.ErrLimit.Errorf("the agvent has made too many hops: the limit is %d", st.limits.Hops))
		return false
	}
	return true
}

func (st *stay) arrive(c clone) {
	if !st.enter(&c, st.name) {
		return
	} else if slices.Contains(c.Targets, target{Server: st.name}) {
		st.perform(c)
		return
	}
	st.record(c, agventview.Step{Did: agventview.Passed})
	st.route(c)
}

// route gives a clone to its targets here, and sends one to each neighbour that leads to others.
func (st *stay) route(c clone) {
	k, onward := st.knowledge(), map[string][]target{}
	for _, t := range c.Targets {
		if t.Server == st.name {
			if t.Server = st.visit(c, t.Client); t.Server == st.name {
				continue
			}
		}
		via := cmp.Or(k.Route(t.Server).Via, t.Server)
		onward[via] = append(onward[via], t)
	}
	for _, via := range slices.Sorted(maps.Keys(onward)) {
		next := c
		next.Targets = onward[via]
		st.branch(next, func() { st.forward(next, via) })
	}
}

func (st *stay) forward(c clone, neighbor string) {
	deadline, _ := st.ctx.Deadline()
	c.Left = time.Until(deadline) - hopMargin
	st.behaviors.Add(st.behavior.Hash, st.behavior) // the neighbour may ask for it
	var o outcome
	to, err := st.peer(neighbor)
	if err == nil {
		o, err = travel.Call(st.hops, to, c)
	}
	c.Path = append(slices.Clip(c.Path), neighbor)
	switch {
	case err == nil:
		st.gather(c, o)
	case errors.Is(err, object.ErrUnknownReceiver):
		st.fail(c, object.ErrUnreachable.Errorf("%s is a dispatcher that does not host agvents", neighbor))
	default:
		st.fail(c, cmp.Or(context.Cause(st.ctx), err))
	}
}

// spread sends on the clones that a run has made, wherever it was.
func (st *stay) spread(parent clone, clones []script.Clone) {
	if int(st.tally.clones.Add(int64(len(clones)))) > st.limits.Clones {
		st.exceed(parent, object.ErrLimit.Errorf("the agvent has made too many clones: the limit for one server is %d", st.limits.Clones))
		return
	}
	for _, made := range clones {
		c := parent
		c.Beliefs, c.Targets, c.Matched = made.Beliefs, []target{{made.Server, made.Client}}, false
		switch err := st.checkAgvent(c.Content, c.body); {
		case err != nil:
			st.exceed(c, err)
		case len(made.Server) > maxName || len(made.Client) > maxName:
			st.fail(c, object.ErrBadArgument.Errorf("a target's name has more than %d bytes", maxName))
		case c.Path[len(c.Path)-1] != st.name || c.Targets[0] == target{Server: st.name}:
			st.branch(c, func() { st.arrive(c) })
		default:
			st.route(c)
		}
	}
}

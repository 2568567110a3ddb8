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

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/script"
	"github.com/bondkqml/bond/internal/monitorwire/agventview"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
)

// This file takes agvents from server to server. Each hop is a question, which is answered
// when all that came of it is disposed of. So reports go back the way that the agvent
// came, and the first server knows when the journey is over.

const (
	maxName = 512
	// hopMargin makes the last server on a path the first to give up, and say why.
	hopMargin  = 50 * time.Millisecond
	abortGrace = time.Second
)

// launch starts an agvent's journey for its publisher, and answers when that is over.
func (s *server) launch(ctx context.Context, d launchArgs, reply object.Reply[outcome]) error {
	if err := s.checkAgvent(d.Content, d.body); err != nil {
		return err
	}
	b, err := s.known(d.Behavior)
	if err != nil {
		return err
	}
	c := clone{Content: d.Content, body: d.body}
	err = s.withClient(ctx, d.clientName, func(_ *dispatch.Node, state *clientState) error {
		c.Publisher = state.name
		c.Journey = s.newName()
		return checkAgainst(state.adverts, d.Content)
	})
	if err != nil {
		return err
	}
	asker := object.PrincipalOf(ctx)
	return answer(ctx, s, d.size(d.Content), reply, func(ctx context.Context) (outcome, error) {
		ctx, cancel := s.withinJourney(ctx, s.limits.Journey)
		defer cancel()
		if signer, err := d.signer(ctx, signingGuardOf(s.exe), d.Content); err != nil {
			return outcome{}, err
		} else if signer != "" && asker != nil && !strings.EqualFold(signer, asker.Name()) {
			return outcome{}, fault.Errorf(object.ErrDenied, "%s cannot publish what %s has signed", asker.Name(), signer)
		}
		c.Targets = []target{{Server: s.name}}
		c.Matched = !b.OnServer
		if c.Matched {
			c.Targets = nil
			for _, sub := range s.knowledge().Matching(d.Content) {
				c.Targets = append(c.Targets, target{sub.Server, sub.Client})
			}
		}
		return s.runHop(ctx, c, b), nil
	})
}

// travel takes a clone from another server, and answers when all that came of it is disposed of.
func (s *server) travel(ctx context.Context, c clone, reply object.Reply[outcome]) error {
	link, err := fromPeer(ctx)
	if err != nil {
		return err
	}
	if err := s.checkAgvent(c.Content, c.body); err != nil {
		return err
	}
	names := append([]string{c.Journey, c.Publisher}, c.Path...)
	if slices.ContainsFunc(names, func(name string) bool { return len(name) > maxName }) {
		return fault.Errorf(object.ErrBadArgument, "a name has more than %d bytes", maxName)
	}
	return answer(ctx, s, c.size(c.Content)+64*(len(c.Targets)+len(c.Path)), reply, func(ctx context.Context) (outcome, error) {
		ctx, cancel := s.withinJourney(ctx, c.Left)
		defer cancel()
		b, err := s.obtain(c.Behavior, func() (behavior, error) {
			return fetchBehavior.Call(ctx, inside.ShadowOn(link, peersName), behaviorName{Hash: c.Behavior})
		})
		if err != nil {
			return outcome{}, err
		}
		return s.runHop(ctx, c, b), nil
	})
}

func fromPeer(ctx context.Context) (*core.Link, error) {
	if link := core.LinkOf(ctx); link != nil && link.Peer() != "" {
		return link, nil
	}
	return nil, fault.Errorf(object.ErrDenied, "only another server may say this")
}

// A hop is one clone on this server, with all that comes of it here. It gathers the outcome.
type hop struct {
	*server
	ctx context.Context
	// forwarding ends later than ctx after an abort, so that the neighbours' answers do not become
	// dead letters.
	forwarding context.Context
	journey    string
	behavior   *behavior
	usage      *journeyUsage
	branches   sync.WaitGroup
	gave       atomic.Bool // gave says that something has been put in a backlog.

	mu      sync.Mutex
	outcome outcome
	bytes   int // bytes is the size of the reports.
}

// runHop does all that a clone has to do here and beyond, and returns what has come of it.
func (s *server) runHop(ctx context.Context, c clone, b *behavior) outcome {
	forwarding, giveUp := context.WithCancel(ctx)
	defer giveUp()
	ctx, cancel := context.WithCancelCause(forwarding)
	defer cancel(nil)
	t := s.usageOf(c.Journey)
	defer context.AfterFunc(t.ctx, func() {
		cancel(context.Cause(t.ctx))
		_ = blocking.Sleep(forwarding, abortGrace) // The pause is cut short if the hop ends first.
		giveUp()
	})()
	h := &hop{server: s, ctx: ctx, forwarding: forwarding, journey: c.Journey, behavior: b, usage: t}
	h.arrive(c)
	h.branches.Wait()
	h.awaitStorage(c)
	if f, aborted := errors.AsType[*failure](context.Cause(t.ctx)); aborted {
		// Any other failures have followed from this one.
		h.outcome.Failures = []failure{*f}
		h.outcome.More = 0
	}
	return h.outcome
}

// branch does f beside the hop's other work, and reports whether there was room.
func (h *hop) branch(c clone, f func()) bool {
	release, err := h.reserve(len(c.Beliefs.String()))
	if err != nil {
		h.fail(c, err)
		return false
	}
	h.branches.Go(func() {
		defer release()
		f()
	})
	return true
}

// enter adds a place to a clone's path, and reports whether it may go on.
func (h *hop) enter(c *clone, place string) bool {
	if h.usage.ctx.Err() != nil {
		return false
	}
	c.Path = append(slices.Clip(c.Path), place)
	if len(c.Path) > h.limits.Hops {
		c.Path = c.Path[:h.limits.Hops]
		h.abortJourney(*c, fault.Errorf(object.ErrLimit, "the agvent has made too many hops: the limit is %d", h.limits.Hops))
		return false
	}
	return true
}

// arrive runs a clone here if this server is its target, and otherwise passes it on.
func (h *hop) arrive(c clone) {
	if !h.enter(&c, h.name) {
		return
	}
	if slices.Contains(c.Targets, target{Server: h.name}) {
		h.runOnServer(c)
		return
	}
	h.record(c, agventview.Step{Did: agventview.Passed})
	h.route(c)
}

// route gives a clone to its targets here, and sends one to each neighbour that leads to others.
func (h *hop) route(c clone) {
	k := h.knowledge()
	onward := map[string][]target{}
	for _, t := range c.Targets {
		if t.Server == h.name {
			t.Server = h.giveToSubscriber(c, t.Client)
			if t.Server == h.name {
				continue
			}
		}
		via := cmp.Or(k.Route(t.Server).Via, t.Server)
		onward[via] = append(onward[via], t)
	}
	for _, via := range slices.Sorted(maps.Keys(onward)) {
		next := c
		next.Targets = onward[via]
		h.branch(next, func() { h.forward(next, via) })
	}
}

// forward sends a clone to a neighbour, and gathers what comes back.
func (h *hop) forward(c clone, neighbor string) {
	deadline, _ := h.ctx.Deadline()
	c.Left = time.Until(deadline) - hopMargin
	h.behaviors.Add(h.behavior.Hash, h.behavior) // The neighbour may ask for it.
	var o outcome
	to, err := h.peer(neighbor)
	if err == nil {
		o, err = travel.Call(h.forwarding, to, c)
	}
	c.Path = append(slices.Clip(c.Path), neighbor)
	switch {
	case err == nil:
		h.gather(c, o)
	case errors.Is(err, object.ErrUnknownReceiver):
		h.fail(c, fault.Errorf(object.ErrUnreachable, "%s is a dispatcher that does not host agvents", neighbor))
	default:
		h.fail(c, cmp.Or(context.Cause(h.ctx), err))
	}
}

// sendClones sends on the clones that a run has made, wherever it was.
func (h *hop) sendClones(parent clone, clones []script.Clone) {
	if int(h.usage.clones.Add(int64(len(clones)))) > h.limits.Clones {
		h.abortJourney(parent, fault.Errorf(object.ErrLimit, "the agvent has made too many clones: the limit for one server is %d", h.limits.Clones))
		return
	}
	for _, made := range clones {
		c := parent
		c.Beliefs = made.Beliefs
		c.Targets = []target{{made.Server, made.Client}}
		c.Matched = false
		switch err := h.checkAgvent(c.Content, c.body); {
		case err != nil:
			h.abortJourney(c, err)
		case len(made.Server) > maxName || len(made.Client) > maxName:
			h.fail(c, fault.Errorf(object.ErrBadArgument, "a target's name has more than %d bytes", maxName))
		case c.Path[len(c.Path)-1] != h.name || c.Targets[0] == target{Server: h.name}:
			h.branch(c, func() { h.arrive(c) })
		default:
			h.route(c)
		}
	}
}

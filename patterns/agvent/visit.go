package agvent

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/bondkqml/bond/internal/agventview"
	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/object"
)

// This file is a server's side of an agvent's visit to a subscriber. The agvent joins the
// client's backlog, so it waits for an absent client and moves with it, as events do.

// visit returns the server that has the client, and has done nothing unless that is this one.
func (st *stay) visit(c clone, client string) (server string) {
	if !st.enter(&c, client) {
		return st.name
	}
	e, talks := envelope{body: c.body, Path: c.Path}, st.behavior.OnSubscriber
	if talks {
		e.Dialogue = c.Journey
	}
	answer, left := make(chan parting, 1), (<-chan struct{})(nil)
	err := st.station.Use(func(n *dispatch.Node) error {
		if server = cmp.Or(n.Whereabouts(client), st.name); server != st.name {
			return nil
		}
		if seat := st.attendant(client, client); talks && seat != nil {
			e.Visit, left = randomWord(26), seat.left
		} else if _, present := st.station.ClientLink(client); talks && !present {
			e.Source = st.behavior.Source
		}
		event, err := e.around(c.Content)
		if err := cmp.Or(err, dispatch.CheckEvent(event), st.station.Failure()); err != nil {
			return err
		} else if err := n.Give(client, c.Content, event); err != nil {
			return err
		}
		if st.gave.Store(true); e.Visit != "" {
			st.visits[e.Visit] = answer
		}
		return nil
	})
	switch {
	case err == nil && server != st.name:
		return server
	case errors.Is(err, object.ErrSorry) && c.Matched:
	case err != nil:
		st.fail(c, err)
	case e.Visit != "":
		st.behaviors.Add(st.behavior.Hash, st.behavior) // the subscriber may ask for it
		if !st.branch(c, func() { st.await(c, e.Visit, answer, left) }) {
			st.forget(e.Visit)
		}
	default:
		st.record(c, agventview.Step{Did: agventview.Delivered})
	}
	return st.name
}

// awaitStorage waits until what the stay has put in backlogs would outlast a crash.
func (st *stay) awaitStorage(c clone) {
	stored := make(chan struct{})
	if !st.gave.Load() {
		return
	} else if err := st.station.Use(func(*dispatch.Node) error {
		st.station.Later(func() { close(stored) })
		return nil
	}); err != nil {
		st.fail(c, err)
		return
	}
	select {
	case <-stored:
	case <-st.ctx.Done():
		st.fail(c, context.Cause(st.ctx))
	}
}

func (st *stay) await(c clone, visit string, answer <-chan parting, left <-chan struct{}) {
	patience := time.NewTimer(st.limits.Dialogue)
	defer patience.Stop()
	var err error
	select {
	case p := <-answer:
		st.part(c, p)
		return
	case <-left:
		err = object.ErrUnreachable.Errorf("the subscriber left before it had finished with the agvent")
	case <-patience.C:
		err = object.ErrTimeout.Errorf("the subscriber has not finished with the agvent: the time limit for a dialogue is %v", st.limits.Dialogue)
	case <-st.ctx.Done():
		err = context.Cause(st.ctx)
	}
	if st.forget(visit); len(answer) > 0 { // it came just before
		st.part(c, <-answer)
	} else {
		st.fail(c, err)
	}
}

func (s *server) forget(visit string) {
	_ = s.station.Use(func(*dispatch.Node) error { // fails if all has ended
		delete(s.visits, visit)
		return nil
	})
}

// part takes the agvent back from a subscriber.
func (st *stay) part(c clone, p parting) {
	step, o := agventview.Step{Did: agventview.Talked, Reports: len(p.Reports)}, outcome{Reports: p.Reports}
	for i := range o.Reports {
		o.Reports[i].target = target{st.name, c.Path[len(c.Path)-1]}
	}
	if p.Failure != nil {
		f := p.Failure.clipped()
		if f.Path, step.Failure = c.Path, f.Comment; len(p.Failure.Sealed) < 4<<10 {
			f.Sealed = p.Failure.Sealed
		}
		o.Failures = []failure{*f}
	}
	st.record(c, step)
	st.gather(c, o)
	st.spread(c, p.Clones)
}

// resume needs no other proof than the visit's name, which only its subscriber was given.
func (s *server) resume(_ context.Context, p parting) (struct{}, error) {
	return struct{}{}, s.station.Use(func(*dispatch.Node) error {
		answer := s.visits[p.Visit]
		if answer == nil {
			return object.ErrSorry.Errorf("the agvent's journey is over")
		}
		delete(s.visits, p.Visit)
		answer <- p
		return nil
	})
}

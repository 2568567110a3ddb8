package agvent

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/eventwire"
	"github.com/bondkqml/bond/internal/events/script"
	"github.com/bondkqml/bond/internal/monitorwire/agventview"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
)

// This file is a server's side of an agvent's visit to a subscriber. The agvent joins the
// client's backlog, so it waits for an absent client and moves with it, as events do.

// giveToSubscriber puts a clone in a subscriber's backlog, if the subscriber is at this server. It returns the
// server that has the subscriber.
func (h *hop) giveToSubscriber(c clone, client string) (server string) {
	if !h.enter(&c, client) {
		return h.name
	}
	e := envelope{body: c.body, Path: c.Path}
	talks := h.behavior.OnSubscriber
	if talks {
		e.Dialogue = c.Journey
	}
	if c.Signature != nil {
		e.Clone = h.newName()
	}
	answer := make(chan resumeArgs, 1)
	var left <-chan struct{}
	var receipt *dispatch.Receipt
	err := h.dispatcher.Use(func(n *dispatch.Node) error {
		server = cmp.Or(n.Whereabouts(client), h.name)
		if server != h.name {
			return nil
		}
		if state := h.listeningClient(client, client); talks && state != nil {
			e.Visit = eventwire.RandomWord(26)
			left = state.left
		} else if _, present := h.dispatcher.ClientLink(client); talks && !present {
			e.Source = h.behavior.Source
		}
		event, err := e.around(c.Content)
		if err := cmp.Or(err, dispatch.CheckEvent(event), h.dispatcher.Failure()); err != nil {
			return err
		}
		if receipt, err = n.Give(client, c.Content, event, inside.Executable(h.exe).TraceOf(h.ctx)); err != nil {
			return err
		}
		h.gave.Store(true)
		if e.Visit != "" {
			h.visits[e.Visit] = answer
		}
		return nil
	})
	switch {
	case err == nil && server != h.name:
		return server
	case errors.Is(err, object.ErrSorry) && c.Matched:
	case err != nil:
		h.fail(c, err)
	case e.Visit != "":
		h.behaviors.Add(h.behavior.Hash, h.behavior) // The subscriber may ask for it.
		if !h.branch(c, func() { h.await(c, e.Visit, answer, left) }) {
			h.forget(e.Visit)
		}
	default:
		h.recordQueued(c, receipt)
	}
	return h.name
}

// awaitStorage waits until what the hop has put in backlogs would outlast a crash.
func (h *hop) awaitStorage(c clone) {
	stored := make(chan struct{})
	if !h.gave.Load() {
		return
	}
	err := h.dispatcher.Use(func(*dispatch.Node) error {
		h.dispatcher.Later(func() { close(stored) })
		return nil
	})
	if err != nil {
		h.fail(c, err)
		return
	}
	select {
	case <-stored:
	case <-h.ctx.Done():
		h.fail(c, context.Cause(h.ctx))
	}
}

// await waits for a subscriber to finish its dialogue with a clone.
func (h *hop) await(c clone, visit string, answer <-chan resumeArgs, left <-chan struct{}) {
	timeout := time.NewTimer(h.limits.Dialogue)
	defer timeout.Stop()
	var err error
	select {
	case p := <-answer:
		h.finishDialogue(c, p)
		return
	case <-left:
		err = fault.Errorf(object.ErrUnreachable, "the subscriber left before it had finished with the agvent")
	case <-timeout.C:
		err = fault.Errorf(object.ErrTimeout, "the subscriber has not finished with the agvent: the time limit for a dialogue is %v", h.limits.Dialogue)
	case <-h.ctx.Done():
		err = context.Cause(h.ctx)
	}
	h.forget(visit)
	// The answer may have come just before the visit was forgotten.
	if len(answer) > 0 {
		h.finishDialogue(c, <-answer)
	} else {
		h.fail(c, err)
	}
}

func (s *server) forget(visit string) {
	// This fails only if the dispatcher has closed.
	_ = s.dispatcher.Use(func(*dispatch.Node) error {
		delete(s.visits, visit)
		return nil
	})
}

// finishDialogue takes the agvent back from a subscriber.
func (h *hop) finishDialogue(c clone, p resumeArgs) {
	step := agventview.Step{Did: agventview.Talked, Reports: len(p.Reports)}
	o := outcome{Reports: p.Reports}
	for i := range o.Reports {
		o.Reports[i].target = target{h.name, c.Path[len(c.Path)-1]}
	}
	if p.Failure != nil {
		f := p.Failure.clipped()
		f.Path = c.Path
		step.Failure = f.Comment
		if len(p.Failure.Sealed) < 4<<10 {
			f.Sealed = p.Failure.Sealed
		}
		o.Failures = []failure{*f}
	}
	h.record(c, step)
	h.gather(c, o)
	// The clones are only the subscriber's word, and would run as the signer's.
	if c.Signature != nil && len(p.Clones) > 0 && !script.MayClone(h.behavior.Source, script.OnSubscriber) {
		h.fail(c, fault.Errorf(object.ErrDenied, "the subscriber has handed on the agvent, whose %s makes no clones", script.OnSubscriber))
		return
	}
	h.sendClones(c, p.Clones)
}

// resume needs no other proof than the visit's name, which only its subscriber was given.
func (s *server) resume(_ context.Context, p resumeArgs) (struct{}, error) {
	return struct{}{}, s.dispatcher.Use(func(*dispatch.Node) error {
		answer := s.visits[p.Visit]
		if answer == nil {
			return fault.Errorf(object.ErrSorry, "the agvent's journey is over")
		}
		delete(s.visits, p.Visit)
		answer <- p
		return nil
	})
}

package dispatcher

import (
	"context"
	"sync"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/eventwire"
	"github.com/bondkqml/bond/internal/events/rule"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file serves agents that know only KQML's own tell and subscribe.

func (d *Dispatcher) servePlain(ctx context.Context, r *object.Request) error {
	return eventwire.ServePlain(ctx, r, d.publishPlain, d.subscribePlain)
}

func (d *Dispatcher) publishPlain(r *object.Request, batch dispatch.Batch) error {
	if err := d.awaitRoom(len(r.Content().String()) + batch.Traces.Size()); err != nil {
		return err
	}
	return d.serve(func() error {
		if err := d.node.CheckSpace(0); err != nil {
			return err
		}
		d.node.PublishPlain(batch)
		d.due = d.db != nil
		if !r.Label().IsZero() {
			d.effects = append(d.effects, effect{func() { tell(r, kqml.List()) }, r.Fail})
		}
		return nil
	})
}

func (d *Dispatcher) subscribePlain(r *object.Request, f *rule.Filter) error {
	open, err := r.Keep()
	if err != nil {
		return err
	}
	return d.serve(func() error {
		w, err := d.node.Open(eventwire.NewClient(), "")
		if err != nil {
			return err
		}
		s := &plainSubscriber{dispatcher: d, open: open, presentClient: presentClient{request: r}}
		s.deliver = s.enqueue
		d.addClient(&s.presentClient, w)
		return d.node.Subscribe(w.Client, w.Move, f, func(err error) {
			// An error means that the subscriber has gone.
			if err == nil {
				d.later(func() { _ = r.Reply(kqml.NewMessage(kqml.Ready, r.Content())) })
			}
		})
	})
}

// A plainSubscriber tells an agent one event a message, and acknowledges for it as
// its link takes them. It has a goroutine while it has something to tell.
type plainSubscriber struct {
	presentClient
	dispatcher *Dispatcher
	open       context.Context

	mu      sync.Mutex
	queue   []dispatch.Delivery // queue is bounded by the node's window.
	telling bool
}

func (s *plainSubscriber) enqueue(d dispatch.Delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue = append(s.queue, d)
	if !s.telling {
		s.telling = true
		s.dispatcher.exe.Go(s.tellAll)
	}
}

func (s *plainSubscriber) take() (queue []dispatch.Delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	queue = s.queue
	s.queue = nil
	s.telling = len(queue) > 0
	return queue
}

func (s *plainSubscriber) tellAll(context.Context) {
	for queue := s.take(); len(queue) > 0; queue = s.take() {
		var last int64
		for _, d := range queue {
			if err := s.tell(d); err != nil {
				s.request.Fail(err)
				return
			}
			last = d.First + d.Lost - 1
			if d.Chunk != nil {
				last += d.Chunk.Count
			}
		}
		// Acknowledge fails only if the subscriber has gone.
		s.dispatcher.step(func() { _ = s.dispatcher.node.Acknowledge(s.Client, s.Move, last) })
	}
}

func (s *plainSubscriber) tell(d dispatch.Delivery) error {
	if d.Unknown {
		return s.request.Stream(s.open, eventwire.PlainUnknownGap(d.First, d.Lost))
	}
	if d.Chunk == nil {
		return s.request.Stream(s.open, eventwire.PlainGap(d.First, d.Lost))
	}
	index := 0
	for event := range d.Chunk.Events.Items() {
		if err := s.request.Stream(s.open, eventwire.PlainEvent(s.request, event, d.Chunk.Traces.At(index))); err != nil {
			return err
		}
		index++
	}
	return nil
}

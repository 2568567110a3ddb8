package pubsub

import (
	"context"
	"sync"

	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/eventwire"
	"github.com/bondkqml/bond/internal/rule"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file serves agents that know only KQML's own tell and subscribe.

func (d *dispatcher) servePlain(_ context.Context, r *object.Request) error {
	return eventwire.ServePlain(r, d.publishPlain, d.subscribePlain)
}

func (d *dispatcher) publishPlain(r *object.Request) error {
	if err := d.awaitRoom(r.Content()); err != nil {
		return err
	}
	return d.serve(func() error {
		d.node.PublishPlain([]kqml.Value{r.Content()})
		if d.due = d.db != nil; !r.Label().IsZero() {
			d.effects = append(d.effects, effect{func() { tell(r, kqml.List()) }, r.Fail})
		}
		return nil
	})
}

func (d *dispatcher) subscribePlain(r *object.Request, f *rule.Filter) error {
	open, err := r.Keep()
	if err != nil {
		return err
	}
	return d.serve(func() error {
		w, err := d.node.Open(eventwire.NewClient(), "")
		if err != nil {
			return err
		}
		s := &plainSubscriber{dispatcher: d, open: open, visit: visit{request: r}}
		s.deliver = s.enqueue
		d.begin(&s.visit, w)
		return d.node.Subscribe(w.Client, w.Move, f, func(err error) {
			if err == nil { // else it has gone
				d.later(func() { _ = r.Reply(kqml.NewMessage(kqml.Ready, r.Content())) })
			}
		})
	})
}

// A plainSubscriber tells an agent one event a message, and acknowledges for it as
// its link takes them. It has a goroutine while it has something to tell.
type plainSubscriber struct {
	visit
	dispatcher *dispatcher
	open       context.Context

	mu      sync.Mutex
	queue   []dispatch.Delivery // within the node's window
	telling bool
}

func (s *plainSubscriber) enqueue(d dispatch.Delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queue = append(s.queue, d); !s.telling {
		s.telling = true
		s.dispatcher.exe.Go(s.tellAll)
	}
}

func (s *plainSubscriber) take() (queue []dispatch.Delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	queue, s.queue, s.telling = s.queue, nil, len(s.queue) > 0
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
			if last = d.First + d.Lost - 1; d.Parcel != nil {
				last += d.Parcel.Count
			}
		}
		s.dispatcher.step(func() { _ = s.dispatcher.node.Acknowledge(s.Client, s.Move, last) }) // fails if it has gone
	}
}

func (s *plainSubscriber) tell(d dispatch.Delivery) error {
	if d.Parcel == nil {
		return s.request.Stream(s.open, eventwire.PlainGap(d.First, d.Lost))
	}
	for event := range d.Parcel.Events.Items() {
		if err := s.request.Stream(s.open, kqml.NewMessage(kqml.Tell, event)); err != nil {
			return err
		}
	}
	return nil
}

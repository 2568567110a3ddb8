package pubsub

import (
	"context"
	"slices"

	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/eventwire"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file is the dispatcher's side of clients that have tickets.

// A visit is a client from its move-in until that conversation ends.
type visit struct {
	eventwire.Badge
	request  *object.Request
	identity string // on whose behalf it came, if trust is on
	deliver  func(dispatch.Delivery)
}

func (d *dispatcher) moveIn(ctx context.Context, t dispatch.Ticket, r *object.Request) error {
	if _, err := r.Keep(); err != nil {
		return err
	}
	v := &visit{request: r, identity: eventwire.IdentityOf(ctx), deliver: func(delivery dispatch.Delivery) { tell(r, deliveryOf(delivery)) }}
	welcome := func(w dispatch.Welcome, err error) {
		if err != nil {
			d.later(func() { r.Fail(err) })
			return
		}
		d.begin(v, w)
		content, _ := kqml.Marshal(w) // all its strings came as KQML
		d.effects = append(d.effects, effect{func() { _ = r.Reply(kqml.NewMessage(kqml.Ready, content)) }, r.Fail})
	}
	return d.serve(func() error {
		if t == (dispatch.Ticket{}) {
			welcome(d.node.Open(eventwire.NewClient(), eventwire.RandomWord(26)))
		} else {
			d.node.MoveIn(t, welcome)
		}
		return nil
	})
}

// begin lists a visit for as long as its conversation is open.
func (d *dispatcher) begin(v *visit, w dispatch.Welcome) {
	v.Badge = eventwire.Badge{Client: w.Client, Move: w.Move}
	d.visits[v.Client] = v
	v.request.OnEnd(func() { d.step(func() { d.depart(v) }) })
}

func (d *dispatcher) depart(v *visit) {
	if d.visits[v.Client] == v {
		delete(d.visits, v.Client)
		d.node.MoveOut(v.Client, v.Move)
	}
}

// tell ends the conversation if the link is too far behind. The client then comes again.
func tell(r *object.Request, content kqml.Value) { _ = r.Reply(kqml.NewMessage(kqml.Tell, content)) }

func deliveryOf(d dispatch.Delivery) kqml.Value {
	if d.Parcel == nil {
		return eventwire.Gap(d.First, d.Lost)
	}
	events := d.Parcel.Events
	if d.Skip > 0 {
		all := slices.Collect(events.Items())
		events = kqml.List(all[min(int(d.Skip), len(all)):]...)
	}
	return eventwire.Events(d.First, d.Parcel.Publisher, events)
}

// Deliver is for the node.
func (d *dispatcher) Deliver(client string, move int64, delivery dispatch.Delivery) {
	if v := d.visits[client]; v != nil && v.Move == move {
		d.later(func() { v.deliver(delivery) })
	}
}

// Evict is for the node.
func (d *dispatcher) Evict(client string, move int64) {
	if v := d.visits[client]; v != nil && v.Move == move {
		delete(d.visits, client)
		d.later(func() { v.request.Fail(eventwire.ErrEvicted) })
	}
}

// serveVisit calls f if the handler's message is from the client that it names.
func (d *dispatcher) serveVisit(ctx context.Context, b eventwire.Badge, f func(*visit) error) error {
	return d.serve(func() error {
		v := d.visits[b.Client]
		if v == nil || v.Badge != b || v.request.Link() != object.LinkOf(ctx) || v.identity != eventwire.IdentityOf(ctx) {
			return eventwire.ErrAbsent
		}
		return f(v)
	})
}

// confirmVisit is serveVisit for what is done when f returns.
func (d *dispatcher) confirmVisit(ctx context.Context, b eventwire.Badge, reply object.Reply[struct{}], f func() error) error {
	return d.serveVisit(ctx, b, func(*visit) error {
		err := f()
		if err == nil {
			d.confirm(reply)
		}
		return err
	})
}

func (d *dispatcher) acknowledge(ctx context.Context, r eventwire.Receipt, reply object.Reply[struct{}]) error {
	return d.confirmVisit(ctx, r.Badge, reply, func() error { return d.node.Acknowledge(r.Client, r.Move, r.Received) })
}

func (d *dispatcher) moveOut(ctx context.Context, r eventwire.Receipt, reply object.Reply[struct{}]) error {
	return d.dismiss(ctx, r.Badge, reply, func() error { return d.node.Acknowledge(r.Client, r.Move, r.Received) })
}

func (d *dispatcher) end(ctx context.Context, b eventwire.Badge, reply object.Reply[struct{}]) error {
	return d.dismiss(ctx, b, reply, func() error { return d.node.End(b.Client, b.Move) })
}

// dismiss is confirmVisit for a last request. It answers first, as the client hangs
// up when the deliveries end.
func (d *dispatcher) dismiss(ctx context.Context, b eventwire.Badge, reply object.Reply[struct{}], f func() error) error {
	return d.serveVisit(ctx, b, func(v *visit) error {
		err := f()
		if err == nil {
			d.depart(v)
			d.confirm(reply)
			d.later(func() { _ = v.request.Reply(kqml.NewMessage(kqml.EOS, kqml.Value{})) })
		}
		return err
	})
}

func (d *dispatcher) subscribe(ctx context.Context, in eventwire.Interest, reply object.Reply[struct{}]) error {
	f, err := eventwire.FilterOf(in.Filter)
	if err != nil {
		return err
	}
	return d.serveVisit(ctx, in.Badge, func(*visit) error {
		return d.node.Subscribe(in.Client, in.Move, f, func(err error) {
			if err == nil {
				d.confirm(reply)
			} else {
				d.later(func() { reply.Fail(err) })
			}
		})
	})
}

func (d *dispatcher) unsubscribe(ctx context.Context, in eventwire.Interest, reply object.Reply[struct{}]) error {
	f, err := eventwire.FilterOf(in.Filter)
	if err != nil {
		return err
	}
	return d.confirmVisit(ctx, in.Badge, reply, func() error { return d.node.Unsubscribe(in.Client, in.Move, f) })
}

func (d *dispatcher) publish(ctx context.Context, p eventwire.Publication, reply object.Reply[struct{}]) error {
	events, err := p.Checked()
	if err != nil {
		return err
	}
	if err := d.awaitRoom(p.Events); err != nil {
		return err
	} else if p.Client != "" {
		return d.confirmVisit(ctx, eventwire.Badge{Client: p.Client, Move: p.Move}, reply, func() error { return d.node.Publish(p.Client, p.Move, p.First, events) })
	}
	return d.serve(func() error {
		d.node.PublishPlain(events)
		d.confirm(reply)
		return nil
	})
}

package pubsub

import (
	"context"
	"slices"

	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/rule"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file is the dispatcher's side of clients that have tickets.

// A visit is a client from its move-in until that conversation ends.
type visit struct {
	badge
	request  *object.Request
	identity string // on whose behalf it came, if trust is on
	deliver  func(dispatch.Delivery)
}

func identityOf(ctx context.Context) string {
	if p := object.PrincipalOf(ctx); p != nil {
		return p.Name()
	}
	return ""
}

func (d *dispatcher) moveIn(ctx context.Context, t Ticket, r *object.Request) error {
	open, err := r.Keep()
	if err != nil {
		return err
	}
	v := &visit{request: r, identity: identityOf(ctx), deliver: func(delivery dispatch.Delivery) { tell(r, deliveryOf(delivery)) }}
	welcome := func(w dispatch.Welcome, err error) {
		if err != nil {
			d.later(func() { r.Fail(err) })
			return
		}
		d.begin(open, v, w)
		content, _ := kqml.Marshal(w) // all its strings came as KQML
		d.effects = append(d.effects, effect{func() { _ = r.Reply(kqml.NewMessage(kqml.Ready, content)) }, r.Fail})
	}
	return d.serve(func() error {
		if t == (Ticket{}) {
			welcome(d.node.Open(newClient(), randomWord(26)))
		} else {
			d.node.MoveIn(dispatch.Ticket(t), welcome)
		}
		return nil
	})
}

func newClient() string { return "c" + randomWord(15) }

// begin lists a visit for as long as its conversation is open.
func (d *dispatcher) begin(open context.Context, v *visit, w dispatch.Welcome) {
	v.badge = badge{w.Client, w.Move}
	d.visits[v.Client] = v
	context.AfterFunc(open, func() { d.step(func() { d.depart(v) }) })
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
	word := kqml.Word
	if d.Parcel == nil {
		return kqml.List(word(gapWord), word(":first"), kqml.Int(d.First), word(":count"), kqml.Int(d.Lost))
	}
	events := d.Parcel.Events
	if d.Skip > 0 {
		all := slices.Collect(events.Items())
		events = kqml.List(all[min(int(d.Skip), len(all)):]...)
	}
	return kqml.List(word(eventsWord), word(":first"), kqml.Int(d.First), word(":publisher"), kqml.String(d.Parcel.Publisher), word(":events"), events)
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
		d.later(func() { v.request.Fail(dispatch.ErrMoved.Errorf("the client has moved in again")) })
	}
}

// serveVisit calls f if the handler's message is from the client that it names.
func (d *dispatcher) serveVisit(ctx context.Context, b badge, f func(*visit) error) error {
	return d.serve(func() error {
		v := d.visits[b.Client]
		if v == nil || v.badge != b || v.request.Link() != object.LinkOf(ctx) || v.identity != identityOf(ctx) {
			return dispatch.ErrMoved.Errorf("no such client and move on this link: it must move in first")
		}
		return f(v)
	})
}

// confirmVisit is serveVisit for what is done when f returns.
func (d *dispatcher) confirmVisit(ctx context.Context, b badge, reply object.Reply[struct{}], f func() error) error {
	return d.serveVisit(ctx, b, func(*visit) error {
		err := f()
		if err == nil {
			d.confirm(reply)
		}
		return err
	})
}

func (d *dispatcher) acknowledge(ctx context.Context, r receipt, reply object.Reply[struct{}]) error {
	return d.confirmVisit(ctx, r.badge, reply, func() error { return d.node.Acknowledge(r.Client, r.Move, r.Received) })
}

func (d *dispatcher) moveOut(ctx context.Context, r receipt, reply object.Reply[struct{}]) error {
	return d.dismiss(ctx, r.badge, reply, func() error { return d.node.Acknowledge(r.Client, r.Move, r.Received) })
}

func (d *dispatcher) end(ctx context.Context, b badge, reply object.Reply[struct{}]) error {
	return d.dismiss(ctx, b, reply, func() error { return d.node.End(b.Client, b.Move) })
}

// dismiss is confirmVisit for a last request. It answers first, as the client hangs
// up when the deliveries end.
func (d *dispatcher) dismiss(ctx context.Context, b badge, reply object.Reply[struct{}], f func() error) error {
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

func (d *dispatcher) subscribe(ctx context.Context, in interest, reply object.Reply[struct{}]) error {
	f, err := filterOf(in.Filter)
	if err != nil {
		return err
	}
	return d.serveVisit(ctx, in.badge, func(*visit) error {
		return d.node.Subscribe(in.Client, in.Move, f, func(err error) {
			if err == nil {
				d.confirm(reply)
			} else {
				d.later(func() { reply.Fail(err) })
			}
		})
	})
}

func (d *dispatcher) unsubscribe(ctx context.Context, in interest, reply object.Reply[struct{}]) error {
	f, err := filterOf(in.Filter)
	if err != nil {
		return err
	}
	return d.confirmVisit(ctx, in.badge, reply, func() error { return d.node.Unsubscribe(in.Client, in.Move, f) })
}

// filterOf takes a pattern, or a rule, which may be in a string.
func filterOf(v kqml.Value) (*rule.Filter, error) {
	return parseFilter(v.Clone().Text())
}

func parseFilter(text string) (*rule.Filter, error) {
	f, err := rule.Parse(text)
	if err != nil {
		return nil, object.ErrBadArgument.Errorf("%v", err)
	}
	return f, nil
}

func (d *dispatcher) publish(ctx context.Context, p publication, reply object.Reply[struct{}]) error {
	if p.Events.Kind() != kqml.KindList {
		return object.ErrBadArgument.Errorf(":events is a list of events")
	}
	events := slices.Collect(p.Events.Items())
	for _, event := range events {
		if err := dispatch.CheckEvent(event); err != nil {
			return err
		}
	}
	if err := d.awaitRoom(p.Events); err != nil {
		return err
	} else if p.Client != "" {
		return d.confirmVisit(ctx, badge{p.Client, p.Move}, reply, func() error { return d.node.Publish(p.Client, p.Move, p.First, events) })
	}
	return d.serve(func() error {
		d.node.PublishPlain(events)
		d.confirm(reply)
		return nil
	})
}

package dispatcher

import (
	"context"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/eventwire"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file is the dispatcher's side of clients that have tickets.

// A presentClient is a client from its move-in until that conversation ends.
type presentClient struct {
	eventwire.Badge
	request  *object.Request
	identity string // identity is on whose behalf the client came, if trust is on.
	deliver  func(dispatch.Delivery)
}

func (d *Dispatcher) moveIn(ctx context.Context, t dispatch.Ticket, r *object.Request) error {
	return d.welcomeClient(ctx, r, func(welcome func(dispatch.Welcome, error)) {
		if t == (dispatch.Ticket{}) {
			welcome(d.node.Open(eventwire.NewClient(), newToken()))
		} else {
			d.node.MoveIn(t, welcome)
		}
	})
}

func (d *Dispatcher) rejoin(ctx context.Context, t dispatch.Ticket, r *object.Request) error {
	return d.welcomeClient(ctx, r, func(welcome func(dispatch.Welcome, error)) {
		d.node.Rejoin(t, eventwire.NewClient(), newToken(), welcome)
	})
}

func newToken() string { return eventwire.RandomWord(26) }

// welcomeClient answers a client that moves in, once find has got its session from the node.
func (d *Dispatcher) welcomeClient(ctx context.Context, r *object.Request, find func(welcome func(dispatch.Welcome, error))) error {
	if _, err := r.Keep(); err != nil {
		return err
	}
	v := &presentClient{
		request:  r,
		identity: eventwire.IdentityOf(ctx),
		deliver:  func(delivery dispatch.Delivery) { tell(r, deliveryOf(r, delivery)) },
	}
	welcome := func(w dispatch.Welcome, err error) {
		if err != nil {
			d.later(func() { r.Fail(err) })
			return
		}
		d.addClient(v, w)
		w.Traces = eventwire.WantsTraces(r)
		content, _ := kqml.Marshal(w) // This cannot fail, as all its strings came as KQML.
		send := func() { _ = r.Reply(kqml.NewMessage(kqml.Ready, content)) }
		d.effects = append(d.effects, effect{do: send, fail: r.Fail})
	}
	return d.serve(func() error {
		find(welcome)
		return nil
	})
}

// addClient lists a client as present for as long as its conversation is open.
func (d *Dispatcher) addClient(v *presentClient, w dispatch.Welcome) {
	v.Badge = eventwire.Badge{Client: w.Client, Move: w.Move}
	d.clients[v.Client] = v
	v.request.OnEnd(func() { d.step(func() { d.removeClient(v) }) })
}

func (d *Dispatcher) removeClient(v *presentClient) {
	if d.clients[v.Client] == v {
		delete(d.clients, v.Client)
		d.node.MoveOut(v.Client, v.Move)
	}
}

// tell ends the conversation if the link is too far behind. The client then comes again.
func tell(r *object.Request, content kqml.Value) { inside.Request(r).Tell(content) }

// deliveryOf returns what a client is told, given its request to move in.
func deliveryOf(r *object.Request, d dispatch.Delivery) kqml.Value {
	if d.Unknown {
		return eventwire.UnknownGap(d.First, d.Lost)
	}
	if d.Chunk == nil {
		return eventwire.Gap(d.First, d.Lost)
	}
	events := d.Chunk.Events
	traces := d.Chunk.Traces
	if d.Skip > 0 {
		rest := d.Chunk.Batch().From(d.Skip)
		events = kqml.List(rest.Events...)
		traces = rest.Traces
	}
	return eventwire.Events(d.First, d.Chunk.Publisher, events, eventwire.TracesFor(r, traces))
}

// Deliver sends a client a delivery once the step is on disk. The node calls it.
func (d *Dispatcher) Deliver(client string, move int64, delivery dispatch.Delivery) {
	if v := d.clients[client]; v != nil && v.Move == move {
		d.later(func() { v.deliver(delivery) })
	}
}

// Evict ends the conversation of a client that has moved in again. The node calls it.
func (d *Dispatcher) Evict(client string, move int64) {
	if v := d.clients[client]; v != nil && v.Move == move {
		delete(d.clients, client)
		d.later(func() { v.request.Fail(eventwire.ErrEvicted) })
	}
}

// serveClient calls f if the handler's message is from the client that it names.
func (d *Dispatcher) serveClient(ctx context.Context, b eventwire.Badge, f func(*presentClient) error) error {
	return d.serve(func() error {
		v := d.clients[b.Client]
		if v == nil || v.Badge != b || !v.isCaller(ctx) {
			return eventwire.ErrAbsent
		}
		return f(v)
	})
}

// isCaller reports whether a handler's message has come by the client's link, and on its behalf.
func (v *presentClient) isCaller(ctx context.Context) bool {
	return inside.Request(v.request).Link() == core.LinkOf(ctx) && v.identity == eventwire.IdentityOf(ctx)
}

// serveAndConfirm is serveClient for a request that is complete when f returns.
func (d *Dispatcher) serveAndConfirm(ctx context.Context, b eventwire.Badge, reply object.Reply[struct{}], f func() error) error {
	return d.serveClient(ctx, b, func(*presentClient) error {
		err := f()
		if err == nil {
			d.confirm(reply)
		}
		return err
	})
}

func (d *Dispatcher) acknowledge(ctx context.Context, r eventwire.Receipt, reply object.Reply[struct{}]) error {
	return d.serveAndConfirm(ctx, r.Badge, reply, func() error { return d.node.Acknowledge(r.Client, r.Move, r.Received) })
}

func (d *Dispatcher) moveOut(ctx context.Context, r eventwire.Receipt, reply object.Reply[struct{}]) error {
	return d.serveLastRequest(ctx, r.Badge, reply, func() error { return d.node.Acknowledge(r.Client, r.Move, r.Received) })
}

func (d *Dispatcher) end(ctx context.Context, b eventwire.Badge, reply object.Reply[struct{}]) error {
	return d.serveLastRequest(ctx, b, reply, func() error { return d.node.End(b.Client, b.Move) })
}

// serveLastRequest is serveAndConfirm for a last request. It answers first, as the client hangs
// up when the deliveries end.
func (d *Dispatcher) serveLastRequest(ctx context.Context, b eventwire.Badge, reply object.Reply[struct{}], f func() error) error {
	return d.serveClient(ctx, b, func(v *presentClient) error {
		err := f()
		if err == nil {
			d.removeClient(v)
			d.confirm(reply)
			d.later(func() { _ = v.request.Reply(kqml.NewMessage(kqml.EOS, kqml.Value{})) })
		}
		return err
	})
}

func (d *Dispatcher) subscribe(ctx context.Context, in eventwire.Interest, reply object.Reply[struct{}]) error {
	f, err := eventwire.FilterOf(in.Filter)
	if err != nil {
		return err
	}
	return d.serveClient(ctx, in.Badge, func(*presentClient) error {
		return d.node.Subscribe(in.Client, in.Move, f, func(err error) {
			if err == nil {
				d.confirm(reply)
			} else {
				d.later(func() { reply.Fail(err) })
			}
		})
	})
}

func (d *Dispatcher) unsubscribe(ctx context.Context, in eventwire.Interest, reply object.Reply[struct{}]) error {
	f, err := eventwire.FilterOf(in.Filter)
	if err != nil {
		return err
	}
	return d.serveAndConfirm(ctx, in.Badge, reply, func() error { return d.node.Unsubscribe(in.Client, in.Move, f) })
}

func (d *Dispatcher) publish(ctx context.Context, p eventwire.Publication, reply object.Reply[struct{}]) error {
	batch, err := p.Checked(ctx)
	if err != nil {
		return err
	}
	size := len(p.Events.String()) + batch.Traces.Size()
	if err := d.awaitRoom(size); err != nil {
		return err
	}
	if p.Client != "" {
		return d.serveAndConfirm(ctx, eventwire.Badge{Client: p.Client, Move: p.Move}, reply, func() error {
			if err := d.node.CheckSpace(size); err != nil {
				return err
			}
			return d.node.Publish(p.Client, p.Move, p.First, batch)
		})
	}
	return d.serve(func() error {
		if err := d.node.CheckSpace(size); err != nil {
			return err
		}
		d.node.PublishPlain(batch)
		d.confirm(reply)
		return nil
	})
}

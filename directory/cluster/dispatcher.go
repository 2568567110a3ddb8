package cluster

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/bondkqml/bond/internal/background"
	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/eventwire"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
)

// defaultClients is lower than in package pubsub, as each present one has two goroutines.
const defaultClients = 10_000

// A dispatcher speaks to clients as that of package pubsub does. All that lasts is in JetStream.
type dispatcher struct {
	c         *Cluster
	limits    pubsub.Limits
	plain     plainQueue
	published atomic.Int64

	opening chan struct{} // a lock that can be waited for with a deadline
	log     atomic.Pointer[eventLog]

	mu      sync.Mutex
	visits  map[string]*visit // by client
	present int               // with plain subscribers, and those who are moving in
}

// HostDispatcher makes the executable a dispatcher, in place of [pubsub.Host]. All of a cluster's
// share one stream, which the first client causes to be made, with these limits: the smallest of
// Backlog, Backlogs and Log is its size. Clients bounds those who are present here.
func (c *Cluster) HostDispatcher(limits pubsub.Limits) error {
	if min(limits.Backlog, limits.Backlogs, limits.Log, limits.Clients) < 0 || min(limits.Age, limits.Away, limits.Hold) < 0 {
		return errors.New("a dispatcher's limit cannot be negative")
	}
	d := &dispatcher{c: c, limits: limits, opening: make(chan struct{}, 1), visits: map[string]*visit{}}
	d.plain.init(d)
	kind, err := object.NewKind(dispatch.Name, object.Unlisted(),
		object.HandleRequest(eventwire.MoveIn, (*dispatcher).moveIn),
		forVisit(eventwire.MoveOut, receiptBadge, func(ctx context.Context, v *visit, r eventwire.Receipt) error { return v.moveOut(ctx, r.Received) }),
		forVisit(eventwire.Acknowledge, receiptBadge, func(ctx context.Context, v *visit, r eventwire.Receipt) error { return v.acknowledge(ctx, r.Received) }),
		forVisit(eventwire.End, func(b eventwire.Badge) eventwire.Badge { return b }, func(ctx context.Context, v *visit, _ eventwire.Badge) error { return v.end(ctx) }),
		forInterest(eventwire.Subscribe, true), forInterest(eventwire.Unsubscribe, false),
		object.HandleLater(eventwire.Publish, (*dispatcher).publish),
		object.Handle(dispatch.AskOverview, (*dispatcher).overview),
		object.Default(func(d *dispatcher, _ context.Context, r *object.Request) error {
			return eventwire.ServePlain(r, d.plain.tell, d.plain.subscribe)
		}))
	if err == nil {
		_, err = c.exe.Add(dispatch.Name, kind, d)
	}
	if err == nil {
		c.spawn(func() { d.plain.run(c.ctx) })
	}
	return err
}

func receiptBadge(r eventwire.Receipt) eventwire.Badge { return r.Badge }

// forVisit binds an operation to what a visit does in its turn.
func forVisit[A any](op object.Operation[A, struct{}], badge func(A) eventwire.Badge, do func(context.Context, *visit, A) error) object.Option {
	return object.HandleLater(op, func(d *dispatcher, ctx context.Context, args A, reply object.Reply[struct{}]) error {
		return d.queue(ctx, badge(args), chore{func(ctx context.Context, v *visit) error { return do(ctx, v, args) }, reply})
	})
}

func forInterest(op object.Operation[eventwire.Interest, struct{}], wanted bool) object.Option {
	return forVisit(op, func(in eventwire.Interest) eventwire.Badge { return in.Badge }, func(ctx context.Context, v *visit, in eventwire.Interest) error {
		f, err := eventwire.FilterOf(in.Filter)
		if err != nil {
			return err
		}
		return v.changeInterest(ctx, f, wanted)
	})
}

func (d *dispatcher) queue(ctx context.Context, b eventwire.Badge, ch chore) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	v := d.visits[b.Client]
	if v == nil || v.Badge != b || v.request.Link() != object.LinkOf(ctx) || v.identity != eventwire.IdentityOf(ctx) {
		return eventwire.ErrAbsent
	}
	select {
	case v.chores <- ch:
		return nil
	default:
		return object.ErrBusy.Errorf("the client has too many requests under way: the limit is %d", maxChores)
	}
}

func (d *dispatcher) publish(ctx context.Context, p eventwire.Publication, reply object.Reply[struct{}]) error {
	events, err := p.Checked()
	if err != nil {
		return err
	} else if p.Client == "" {
		return d.plain.put(plainWork{events: events, done: func(err error) { background.Settle(reply, struct{}{}, err) }})
	}
	return d.queue(ctx, eventwire.Badge{Client: p.Client, Move: p.Move}, chore{func(ctx context.Context, v *visit) error {
		before := v.publisher.published
		defer func() { d.published.Add(v.publisher.published - before) }()
		return v.publish(ctx, p.First, events)
	}, reply})
}

func (d *dispatcher) overview(context.Context, struct{}) (o dispatch.Overview, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	o.Published, o.Clients = d.published.Load(), d.present
	return o, nil
}

func (d *dispatcher) openLog(ctx context.Context) (*eventLog, error) {
	if log := d.log.Load(); log != nil {
		return log, nil
	}
	select {
	case d.opening <- struct{}{}:
		defer func() { <-d.opening }()
	case <-ctx.Done():
		return nil, object.ErrTimeout.Errorf("the stream of events is still being opened")
	}
	if log := d.log.Load(); log != nil {
		return log, nil
	}
	log, err := d.c.openEventLog(ctx, d.limits)
	if err == nil {
		d.log.Store(log)
	}
	return log, err
}

// admit keeps a request open, and takes a place for its visit, which depart gives back.
func (d *dispatcher) admit(r *object.Request) (*visit, context.Context, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if limit := cmp.Or(d.limits.Clients, defaultClients); d.present >= limit {
		return nil, nil, object.ErrLimit.Errorf("too many clients: the limit for %s is %d", d.c.exe.Name(), limit)
	}
	open, err := r.Keep()
	if err != nil {
		return nil, nil, err
	}
	d.present++
	return &visit{request: r, chores: make(chan chore, maxChores)}, open, nil
}

// depart ends a visit's conversation, with an error if it has one.
func (d *dispatcher) depart(v *visit, err error) {
	d.mu.Lock()
	if d.present--; d.visits[v.Client] == v {
		delete(d.visits, v.Client)
	}
	d.mu.Unlock()
	for len(v.chores) > 0 {
		(<-v.chores).reply.Fail(eventwire.ErrAbsent)
	}
	if v.session != nil && (v.plain || errors.Is(err, dispatch.ErrMoved)) {
		v.log.dropConsumer(v.Consumer)
	}
	if err != nil {
		v.request.Fail(err)
	} else if v.over {
		_ = v.request.Reply(kqml.NewMessage(kqml.EOS, kqml.Value{})) // the client may have gone
	}
}

func (d *dispatcher) moveIn(ctx context.Context, t dispatch.Ticket, r *object.Request) error {
	v, open, err := d.admit(r)
	if err != nil {
		return err
	}
	v.identity = eventwire.IdentityOf(ctx)
	d.c.exe.Go(func(context.Context) {
		err := d.c.within(open, func(ctx context.Context) error { return d.welcome(ctx, v, t) })
		if err == nil {
			err = v.run(open)
		}
		d.depart(v, err)
	})
	return nil
}

func (d *dispatcher) welcome(ctx context.Context, v *visit, t dispatch.Ticket) error {
	log, err := d.openLog(ctx)
	if err != nil {
		return err
	}
	returning := t != (dispatch.Ticket{})
	if !returning {
		t.Token = eventwire.RandomWord(26)
		v.session = &session{log: log, client: eventwire.NewClient(), sessionRecord: sessionRecord{Digest: dispatch.Digest(t.Token), Move: 1}}
	} else if v.session, err = log.resume(ctx, t); err != nil {
		v.session = nil
		return err
	}
	v.Badge = eventwire.Badge{Client: v.client, Move: v.session.Move}
	v.publisher = publisher{log: log, client: v.client, move: v.session.Move, published: v.Published, vouch: v.vouch}
	if returning {
		err = v.publisher.fence(ctx)
	} else {
		err = v.save(ctx)
	}
	if err == nil {
		err = d.list(v)
	}
	if err != nil {
		return err
	}
	content, _ := kqml.Marshal(v.welcome(t.Token, v.publisher.published)) // all its strings came as KQML
	return v.request.Reply(kqml.NewMessage(kqml.Ready, content))
}

// list turns out an earlier visit of the same client.
func (d *dispatcher) list(v *visit) error {
	d.mu.Lock()
	earlier := d.visits[v.Client]
	if earlier != nil && earlier.Move > v.Move {
		d.mu.Unlock()
		return eventwire.ErrEvicted
	}
	d.visits[v.Client] = v
	if d.mu.Unlock(); earlier != nil {
		earlier.request.Fail(eventwire.ErrEvicted)
	}
	return nil
}

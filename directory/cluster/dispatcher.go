package cluster

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/eventwire"
	"github.com/bondkqml/bond/internal/service/background"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
)

// defaultClients is lower than in package pubsub, as each present one has two goroutines.
const defaultClients = 10_000

// watchPeriod is how often a member checks the log while nobody uses it.
const watchPeriod = time.Second

// A dispatcher speaks to clients as that of package pubsub does. All that lasts is in JetStream.
type dispatcher struct {
	c         *Cluster
	limits    pubsub.Limits
	started   time.Time
	plain     plainQueue
	published atomic.Int64

	postsInHand background.Places

	opening chan struct{} // opening is a lock that can be waited for with a deadline.
	log     atomic.Pointer[eventLog]

	mu        sync.Mutex
	connected map[string]*connectedClient // The keys are the clients' names.
	present   int                         // present also counts plain subscribers, and those who are moving in.
}

// HostDispatcher makes the executable a dispatcher, in place of [pubsub.Host]. All of a cluster's
// share one stream, which the first client causes to be made, with these limits: the smallest of
// Backlog, Backlogs and Log is its size. Clients bounds those who are present here.
func (c *Cluster) HostDispatcher(limits pubsub.Limits) error {
	if min(limits.Backlog, limits.Backlogs, limits.Log, limits.Clients) < 0 || min(limits.Age, limits.Away, limits.Hold) < 0 {
		return errors.New("a dispatcher's limit cannot be negative")
	}
	d := &dispatcher{c: c, limits: limits, started: time.Now(), opening: make(chan struct{}, 1), connected: map[string]*connectedClient{}}
	d.plain.init(d)
	d.postsInHand = make(background.Places, maxPostsInHand)
	kind, err := object.NewKind(dispatch.Name, object.Unlisted(),
		object.HandleRequest(eventwire.MoveIn, (*dispatcher).moveIn),
		object.HandleRequest(eventwire.Rejoin, (*dispatcher).rejoin),
		forClient(eventwire.MoveOut, receiptBadge, func(ctx context.Context, v *connectedClient, r eventwire.Receipt) error {
			return v.moveOut(ctx, r.Received)
		}),
		forClient(eventwire.Acknowledge, receiptBadge, func(ctx context.Context, v *connectedClient, r eventwire.Receipt) error {
			return v.acknowledge(ctx, r.Received)
		}),
		forClient(eventwire.End, ownBadge, func(ctx context.Context, v *connectedClient, _ eventwire.Badge) error {
			return v.end(ctx)
		}),
		forInterest(eventwire.Subscribe, true),
		forInterest(eventwire.Unsubscribe, false),
		eventwire.HandlePublish((*dispatcher).publish, (*dispatcher).post),
		object.Handle(dispatch.AskOverview, (*dispatcher).overview),
		object.Default(func(d *dispatcher, ctx context.Context, r *object.Request) error {
			return eventwire.ServePlain(ctx, r, d.plain.tell, d.plain.subscribe)
		}))
	if err == nil {
		_, err = c.exe.Add(dispatch.Name, kind, d)
	}
	if err == nil {
		c.spawn(func() { d.plain.run(c.ctx) })
		c.spawn(func() { d.watchLog(c.ctx) })
		c.onRecheck(func(ctx context.Context) error { return d.inspectLog(ctx, true) })
	}
	return err
}

func ownBadge(b eventwire.Badge) eventwire.Badge          { return b }
func interestBadge(in eventwire.Interest) eventwire.Badge { return in.Badge }
func receiptBadge(r eventwire.Receipt) eventwire.Badge    { return r.Badge }

// forClient binds an operation to a task, which the client's goroutine runs in its turn.
func forClient[A any](op object.Operation[A, struct{}], badge func(A) eventwire.Badge, do func(context.Context, *connectedClient, A) error) object.Option {
	return object.HandleLater(op, func(d *dispatcher, ctx context.Context, args A, reply object.Reply[struct{}]) error {
		run := func(ctx context.Context, v *connectedClient) error { return do(ctx, v, args) }
		return d.queue(ctx, badge(args), clientTask{do: run, reply: reply})
	})
}

func forInterest(op object.Operation[eventwire.Interest, struct{}], wanted bool) object.Option {
	return forClient(op, interestBadge, func(ctx context.Context, v *connectedClient, in eventwire.Interest) error {
		f, err := eventwire.FilterOf(in.Filter)
		if err != nil {
			return err
		}
		return v.changeInterest(ctx, f, wanted)
	})
}

// queue hands a task to the goroutine of the client that has the badge.
func (d *dispatcher) queue(ctx context.Context, b eventwire.Badge, ch clientTask) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	v := d.connected[b.Client]
	if v == nil || v.Badge != b || !v.isSenderOf(ctx) {
		return eventwire.ErrAbsent
	}
	select {
	case v.tasks <- ch:
		return nil
	default:
		return fault.Errorf(object.ErrBusy, "the client has too many requests under way: the limit is %d", maxTasks)
	}
}

func (d *dispatcher) publish(ctx context.Context, p eventwire.Publication, reply object.Reply[struct{}]) error {
	batch, err := p.Checked(ctx)
	if err != nil {
		return err
	}
	if p.Client == "" {
		return d.plain.put(plainWork{batch: batch, done: func(err error) { background.Settle(reply, struct{}{}, err) }})
	}
	publish := func(ctx context.Context, v *connectedClient) error {
		before := v.publisher.published
		defer func() { d.published.Add(v.publisher.published - before) }()
		return v.publish(ctx, p.First, batch)
	}
	return d.queue(ctx, eventwire.Badge{Client: p.Client, Move: p.Move}, clientTask{do: publish, reply: reply})
}

func (d *dispatcher) openLog(ctx context.Context) (*eventLog, error) {
	if log := d.log.Load(); log != nil {
		return log, nil
	}
	select {
	case d.opening <- struct{}{}:
		defer func() { <-d.opening }()
	case <-ctx.Done():
		return nil, fault.Errorf(object.ErrTimeout, "the stream of events is still being opened")
	}
	if log := d.log.Load(); log != nil {
		return log, nil
	}
	log, err := d.c.openEventLog(ctx, d.limits, d.started)
	if err == nil {
		d.log.Store(log)
	}
	return log, err
}

// watchLog keeps checking the log, so that the member notices a loss, or learns of one that another
// has found. Streams that nobody here needs are left missing, so that an operator can restore them.
func (d *dispatcher) watchLog(ctx context.Context) {
	for {
		d.mu.Lock()
		needed := d.present > 0
		d.mu.Unlock()
		_ = d.inspectLog(ctx, needed) // The next round tries again, and so does each use of the log.
		if blocking.Sleep(ctx, watchPeriod) != nil {
			return
		}
	}
}

// inspectLog checks the log, if any member has made one.
func (d *dispatcher) inspectLog(ctx context.Context, remake bool) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	if d.log.Load() == nil {
		_, err := d.c.js.Stream(ctx, d.c.clientsStream()) // This is the last to be made.
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	log, err := d.openLog(ctx)
	if err != nil {
		return err
	}
	return log.checker.inspect(ctx, remake)
}

// admit keeps a request open, and takes a place for its client, which depart gives back.
func (d *dispatcher) admit(r *object.Request) (*connectedClient, context.Context, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if limit := cmp.Or(d.limits.Clients, defaultClients); d.present >= limit {
		return nil, nil, fault.Errorf(object.ErrLimit, "too many clients: the limit for %s is %d", d.c.exe.Name(), limit)
	}
	open, err := r.Keep()
	if err != nil {
		return nil, nil, err
	}
	d.present++
	return &connectedClient{request: r, tasks: make(chan clientTask, maxTasks)}, open, nil
}

// depart ends a client's conversation, with err if that is not nil.
func (d *dispatcher) depart(v *connectedClient, err error) {
	d.mu.Lock()
	d.present--
	if d.connected[v.Client] == v {
		delete(d.connected, v.Client)
	}
	d.mu.Unlock()
	for len(v.tasks) > 0 {
		(<-v.tasks).reply.Fail(eventwire.ErrAbsent)
	}
	if v.session != nil {
		v.log.dropConsumer(v.Consumer)
	}
	if err != nil {
		v.request.Fail(err)
	} else if v.over {
		// The client may have gone.
		_ = v.request.Reply(kqml.NewMessage(kqml.EOS, kqml.Value{}))
	}
}

func (d *dispatcher) moveIn(ctx context.Context, t dispatch.Ticket, r *object.Request) error {
	return d.host(ctx, t, r, false)
}

func (d *dispatcher) rejoin(ctx context.Context, t dispatch.Ticket, r *object.Request) error {
	return d.host(ctx, t, r, true)
}

// host starts the goroutine of a client that moves in. With rejoining, a client whose record has
// been lost gets a new one.
func (d *dispatcher) host(ctx context.Context, t dispatch.Ticket, r *object.Request, rejoining bool) error {
	v, open, err := d.admit(r)
	if err != nil {
		return err
	}
	v.identity = eventwire.IdentityOf(ctx)
	d.c.exe.Go(func(context.Context) {
		err := d.c.within(open, func(ctx context.Context) error { return d.welcome(ctx, v, t, rejoining) })
		if err == nil {
			err = v.run(open)
		}
		d.depart(v, err)
	})
	return nil
}

func (d *dispatcher) welcome(ctx context.Context, v *connectedClient, t dispatch.Ticket, rejoining bool) error {
	log, err := d.openLog(ctx)
	if err != nil {
		return err
	}
	if v.session, t.Token, err = log.sessionFor(ctx, t, rejoining); err != nil {
		return err
	}
	v.Badge = eventwire.Badge{Client: v.client, Move: v.session.Move}
	v.publisher = publisher{log: log, client: v.client, move: v.session.Move, published: v.Published, checkCurrent: v.checkCurrent}
	if v.revision != 0 { // The client has been here before.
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
	w := v.welcome(t.Token, v.publisher.published)
	w.Traces = eventwire.WantsTraces(v.request)
	content, _ := kqml.Marshal(w) // This cannot fail, since all its strings came as KQML.
	return v.request.Reply(kqml.NewMessage(kqml.Ready, content))
}

// list records that a client is connected here, and evicts any earlier connection of the same
// client.
func (d *dispatcher) list(v *connectedClient) error {
	d.mu.Lock()
	earlier := d.connected[v.Client]
	if earlier != nil && earlier.Move > v.Move {
		d.mu.Unlock()
		return eventwire.ErrEvicted
	}
	d.connected[v.Client] = v
	d.mu.Unlock()
	if earlier != nil {
		earlier.request.Fail(eventwire.ErrEvicted)
	}
	return nil
}

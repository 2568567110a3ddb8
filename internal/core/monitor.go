package core

import (
	"cmp"
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/base/snapshotlist"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/link"
	"github.com/bondkqml/bond/internal/core/monitor"
	"github.com/bondkqml/bond/internal/core/names"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/core/scheduler"
	"github.com/bondkqml/bond/kqml"
)

// A Monitor records what happens in an executable, and answers the resident's monitoring questions.
// It reads the other parts through their own methods, and never holds them up for long.
type Monitor struct {
	*monitor.Recorder

	// Store is nil unless the executable has one.
	Store atomic.Pointer[monitor.Store]

	exe        *Executable
	traces     monitor.Feed[tracedMessage]
	steps      monitor.Feed[observe.Step]
	operations monitor.Operations
	taps       snapshotlist.List[func(Traffic)]
	owed       *monitor.Owed[*Link, *Request]
}

func (m *Monitor) init(e *Executable) {
	m.Recorder = monitor.NewRecorder(e.log)
	m.exe = e
	m.owed = monitor.NewOwed[*Link, *Request]()
}

// Counters are an executable's figures at one moment.
type Counters struct {
	Uptime                      time.Duration
	Objects, Links, Slots, Owed int
	Buffered, DeadLetters       int64
	Traffic                     link.Traffic
	Jobs                        scheduler.Totals // These leave out the resident's.
	Latencies                   []int64
	HandlerTime                 time.Duration
}

// Counters also has handlers timed for the next few seconds.
func (m *Monitor) Counters() Counters {
	e := m.exe
	c := Counters{
		Uptime:      e.now(),
		Objects:     e.names.CountObjects(),
		Slots:       e.slots.Len(),
		Owed:        m.countOwed(),
		Buffered:    e.memory.Used(),
		DeadLetters: m.DeadLetters.Total(),
		Jobs:        e.scheduler.Totals(&e.resident.queue),
	}
	c.Traffic, c.Links = e.links.Traffic()
	c.Latencies, c.HandlerTime = e.scheduler.Latencies()
	return c
}

// LatestDeadLetters redacts them only now, as senders set the rate of recording.
func (m *Monitor) LatestDeadLetters(context.Context, struct{}) (observe.DeadLetters, error) {
	all := m.DeadLetters.Latest()
	for i := range all.Items {
		letter := &all.Items[i]
		letter.Receiver = monitor.ShownText(letter.Receiver)
		letter.Reason = monitor.ShownText(letter.Reason)
		letter.Message = observe.Redact(letter.Message, false, m.secretNamesIn(letter.Message)...)
	}
	return all, nil
}

// secretNamesIn returns the names that are secret to a message's sender and receiver, if they are
// active objects here.
func (m *Monitor) secretNamesIn(message kqml.Message) (secrets []string) {
	for _, end := range []string{kqml.Sender, kqml.Receiver} {
		name, host := names.Split(message.Get(end).Text())
		if o := m.exe.names.Lookup(name).Object; o != nil && m.exe.names.IsHere(host) {
			secrets = append(secrets, o.class.Behavior.SecretNames()...)
		}
	}
	return secrets
}

// party gives the full name, such as counter@alpha, of whatever has that name beyond l, or here if l
// is nil. An executable is its bare name, and an agent without a name is its address.
func (m *Monitor) party(l *Link, name string) string {
	home := m.exe.name
	if l != nil && l.Peer() != "" {
		home = l.Peer()
	} else if l != nil && name == "" {
		return monitor.ShownText(l.address)
	}
	name, host := names.Split(name)
	host = cmp.Or(host, home)
	if name == "" || strings.EqualFold(name, host) {
		return monitor.ShownText(host)
	}
	return monitor.ShownText(name + "@" + host)
}

const (
	maxWatchers = 32 // This is for each feed.
	batchBytes  = 128 << 10
)

// serveFeed answers r with ready, and then with batches until it is discarded. The function write
// appends an item as KQML, or nothing, and runs on the watcher's own goroutine.
func serveFeed[T any](feed *monitor.Feed[T], r *Request, wants func(T) bool, write func(dst []byte, item T) []byte) error {
	if feed.Watchers() >= maxWatchers {
		return failure.Limit.Errorf("too many watchers: the limit is %d", maxWatchers)
	}
	ctx, err := r.Keep()
	if err != nil {
		return err
	}
	e := r.job.object.exe
	watcher := feed.Watch(wants)
	err = r.Reply(kqml.NewMessage(kqml.Ready, r.env.Content))
	tell := func(m kqml.Message) error { return r.Stream(ctx, m) }
	e.Go(func(context.Context) {
		defer r.Release()
		defer feed.Unwatch(watcher)
		watcher.Stream(ctx, min(batchBytes, e.limits.MessageSize/4), write, tell)
	})
	return err
}

// ServeEvents serves a subscription to (events).
func (m *Monitor) ServeEvents(r *Request) error {
	if err := kqml.UnmarshalStrict(r.env.Content, new(struct{})); err != nil {
		return failure.BadArgument.Errorf("events: %v", err)
	}
	return serveFeed(&m.Events, r, nil, func(dst []byte, event observe.Event) []byte {
		event.Subject = monitor.ShownText(event.Subject)
		event.Detail = monitor.ShownText(event.Detail)
		dst, _ = kqml.Append(dst, &event) // Its text is valid.
		return dst
	})
}

// ServeSteps serves a subscription to (steps).
func (m *Monitor) ServeSteps(r *Request) error {
	if err := kqml.UnmarshalStrict(r.env.Content, new(struct{})); err != nil {
		return failure.BadArgument.Errorf("steps: %v", err)
	}
	return serveFeed(&m.steps, r, nil, func(dst []byte, step observe.Step) []byte {
		dst, _ = kqml.Append(dst, &step) // Its text is valid.
		return dst
	})
}

// publishStep copies what would keep a whole read buffer in a watcher's queue.
func (m *Monitor) publishStep(step observe.Step) {
	const idsSize = 100
	size := idsSize + len(step.Object) + len(step.Caller) + len(step.Operation)
	m.steps.Publish(step, size, func(step observe.Step) observe.Step {
		for _, text := range []*string{&step.Parent, &step.Root, &step.Trace, &step.Object, &step.Caller, &step.Operation} {
			*text = strings.Clone(*text)
		}
		return step
	})
}

// Operations also has the figures kept up for the next few seconds.
func (m *Monitor) Operations(context.Context, struct{}) ([]observe.OperationFigures, error) {
	return m.operations.Read(m.exe.now()), nil
}

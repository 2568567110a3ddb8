package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/base/retry"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/eventwire"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const (
	deliveryBytes = 64 << 10

	// holdTimeout is how long events wait for a client that neither acknowledges the gap after a
	// loss nor changes its subscriptions.
	holdTimeout = 5 * time.Second
)

// errLogChanged ends a client's conversation. The next move-in tells the client what it needs to
// know.
var errLogChanged = fault.Errorf(object.ErrUnreachable, "JetStream has lost data, so the client must move in again")

// An eventSender numbers a connected client's events, and sends them as its window allows. Its
// reader has a goroutine, which stays one batch ahead.
type eventSender struct {
	v       *connectedClient
	batches chan batch
	end     func() // This ends the reader. It is nil if there is none.
	retry   <-chan time.Time
	// pause follows the next failure. It is zero after a success, so the first retry is immediate.
	pause   time.Duration
	backoff retry.Backoff

	// outdated is closed after a reconnect or a loss, which the consumer may not have outlived.
	outdated <-chan struct{}

	// held keeps events back after the gap for a loss, while the client makes its subscriptions
	// again. Those can then begin where the loss was.
	held bool

	unsent         batch
	cursor         uint64 // cursor is how far the log has been sent, or is of no interest.
	sent           int64
	unacknowledged []sentEvent
	inFlight       int // This is the size of the unacknowledged events.
}

type batch struct {
	items  []item
	cursor uint64
	mark   mark
	err    error
}

// A sentEvent is an event or a gap that the client has yet to acknowledge.
type sentEvent struct {
	number   int64 // For a gap, this is its last number.
	sequence uint64
	bytes    int
}

func (f *eventSender) init(v *connectedClient) {
	f.v = v
	f.backoff = retry.Backoff{First: 10 * time.Millisecond, Longest: time.Second}
	f.cursor = v.Position
	f.sent = v.Received
	f.held = v.GapEnd > v.Received
}

func (f *eventSender) stop() {
	if f.end != nil {
		f.end()
	}
	f.end = nil
	f.batches = nil
	f.retry = nil
	f.unsent = batch{}
}

// restart reads on from the cursor, with a new consumer. Saving its name shows whether the client is
// still this dispatcher's. If JetStream refuses the consumer nothing is saved, and the event sender retries.
func (f *eventSender) restart(ctx context.Context) error {
	f.stop()
	v := f.v
	v.log.dropConsumer(v.Consumer)
	v.Consumer = ""
	r, err := f.openReader(ctx)
	if errors.Is(err, errLogChanged) {
		return cmp.Or(v.save(ctx), err) // The session may be all that is left of the client.
	}
	if err != nil {
		f.fail(err)
		if _, refused := errors.AsType[object.Code](err); refused {
			return err
		}
	}
	if r == nil {
		return v.save(ctx)
	}
	v.Consumer = r.consumer
	if err := v.save(ctx); err != nil {
		r.close()
		f.fail(err)
		return err
	}
	reading, end := context.WithCancel(context.Background())
	batches := make(chan batch)
	go r.run(reading, batches)
	f.batches = batches
	f.end = func() {
		end()
		// The channel is closed when the reader has ended.
		for range batches {
		}
	}
	return nil
}

// openReader returns nil if there is nothing to read for now.
func (f *eventSender) openReader(ctx context.Context) (*reader, error) {
	v := f.v
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	f.outdated = v.log.checker.nextEpoch()
	e, err := v.log.checker.prepare(ctx)
	if err == nil && e.loss.Time > v.Loss {
		err = f.noteLoss(ctx, e.loss.Time)
	}
	if err != nil {
		return nil, v.log.c.explainAttempt(err, began)
	}
	if f.held {
		f.retry = time.After(holdTimeout)
		return nil, nil
	}
	r := v.log.newReader(e, v.newConsumer(), v.Interests, f.cursor)
	if r == nil {
		return nil, nil
	}
	if err := r.open(); err != nil {
		r.close()
		v.log.dropConsumer(r.consumer)
		return nil, err
	}
	return r, nil
}

// noteLoss sends a client that has a ticket away to move in again. A plain subscriber cannot do
// that, so it goes on from where the log took another course.
func (f *eventSender) noteLoss(ctx context.Context, loss int64) error {
	v := f.v
	if !v.plain {
		return errLogChanged
	}
	v.Position = f.cursor
	if _, err := v.rewind(ctx); err != nil {
		return err
	}
	f.cursor = v.Position
	v.Mark.advance(v.log.checker.furthest())
	v.Loss = loss
	v.GapEnd = f.sent + 1
	return nil
}

func (r *reader) run(ctx context.Context, batches chan<- batch) {
	defer close(batches)
	defer r.close()
	var b batch
	// The first read does not wait, because it may show a gap and nothing else.
	for wait := false; b.err == nil && ctx.Err() == nil; wait = true {
		if b.items, _, b.err = r.next(ctx, wait); b.err == nil {
			b.cursor = r.cursor
			b.mark = r.mark
			batches <- b
		}
	}
	batches <- batch{err: b.err}
}

// wanted returns the channel for the next batch, or nil while the last one is not all sent.
func (f *eventSender) wanted() <-chan batch {
	if len(f.unsent.items) > 0 {
		return nil
	}
	return f.batches
}

// take accepts what the reader has found. Before anything beyond a seam or a gap is sent, the
// record must say so.
func (f *eventSender) take(ctx context.Context, b batch) error {
	if b.err != nil {
		f.fail(b.err)
		return nil
	}
	v := f.v
	passed := v.Passed
	for _, it := range b.items {
		if it.seam || it.lost > 0 {
			v.Passed = max(v.Passed, it.sequence)
		}
	}
	v.Mark.advance(b.mark)
	b.items = slices.DeleteFunc(b.items, func(it item) bool { return it.seam })
	f.unsent = b
	f.pause = 0
	f.backoff.Reset()
	if v.Passed == passed {
		return nil
	}
	return v.log.c.within(ctx, v.save)
}

// fail stops the reader, and sets a time to restart.
func (f *eventSender) fail(cause error) {
	f.v.log.checker.doubt()
	next := f.backoff.Next()
	if next == f.backoff.Longest && f.pause < next {
		f.v.log.c.log.Warn("a client's consumer keeps failing, so its events wait", "client", f.v.client, "cause", cause)
	}
	f.stop()
	f.retry = time.After(f.pause)
	f.pause = next
}

// deliver sends what the window has room for.
func (f *eventSender) deliver(ctx context.Context) (err error) {
	if f.v.GapEnd > f.sent {
		err = f.tellLoss(ctx)
	}
	for len(f.unsent.items) > 0 && f.inFlight < dispatch.Window && err == nil {
		items := f.unsent.items
		n := 1
		size := items[0].size()
		for ; n < len(items) && size < deliveryBytes && items[n].mayFollow(items[0]); n++ {
			size += items[n].size()
		}
		f.unsent.items = items[n:]
		if f.v.plain {
			err = f.tellEach(ctx, items[:n])
		} else {
			err = f.tell(ctx, items[:n])
		}
		f.cursor = items[n-1].sequence
	}
	if len(f.unsent.items) == 0 {
		f.cursor = max(f.cursor, f.unsent.cursor)
		f.unsent = batch{}
	}
	if len(f.unacknowledged) == 0 {
		f.v.Position = f.cursor
	}
	return err
}

// tellLoss sends the gap that is owed. Its numbers stand for no part of the log.
func (f *eventSender) tellLoss(ctx context.Context) error {
	first := f.sent + 1
	count := f.v.GapEnd - f.sent
	f.sent = f.v.GapEnd
	if f.v.plain {
		return f.v.request.Stream(ctx, eventwire.PlainUnknownGap(first, count))
	}
	for number := first; number <= f.sent; number++ {
		f.unacknowledged = append(f.unacknowledged, sentEvent{number: number, sequence: f.cursor})
	}
	return f.v.request.Stream(ctx, kqml.NewMessage(kqml.Tell, eventwire.UnknownGap(first, count)))
}

// tell sends a gap, or the events of one publisher.
func (f *eventSender) tell(ctx context.Context, items []item) error {
	first := f.sent + 1
	events := make([]kqml.Value, len(items))
	var traces dispatch.Traces
	for i, it := range items {
		f.sent += it.numbers()
		events[i] = it.event
		traces = traces.With(i, it.context())
		size := it.size()
		if i == len(items)-1 {
			size += dispatch.Overhead
		}
		f.unacknowledged = append(f.unacknowledged, sentEvent{number: f.sent, sequence: it.sequence, bytes: size})
		f.inFlight += size
	}
	content := eventwire.Gap(first, items[0].lost)
	publisher := items[0].publisher
	if strings.HasPrefix(publisher, anonymous) {
		publisher = ""
	}
	if items[0].lost == 0 {
		content = eventwire.Events(first, publisher, kqml.List(events...), eventwire.TracesFor(f.v.request, traces))
	}
	return f.v.request.Stream(ctx, kqml.NewMessage(kqml.Tell, content))
}

// tellEach sends events one by one to a plain subscriber, whose link is its window.
func (f *eventSender) tellEach(ctx context.Context, items []item) error {
	for _, it := range items {
		m := eventwire.PlainEvent(f.v.request, it.event, it.context())
		if it.lost > 0 {
			m = eventwire.PlainGap(f.sent+1, it.lost)
		}
		f.sent += it.numbers()
		if err := f.v.request.Stream(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

func (f *eventSender) acknowledge(received int64) error {
	if received > f.sent {
		return fault.Errorf(object.ErrBadArgument, "the client cannot have received event %d: its last is %d", received, f.sent)
	}
	if received <= f.v.Received {
		return nil
	}
	i := slices.IndexFunc(f.unacknowledged, func(fl sentEvent) bool { return fl.number >= received })
	last := f.unacknowledged[i]
	f.v.Received = received
	f.v.Position = last.sequence - uint64(last.number-received)
	if last.number == received {
		i++
	}
	for _, fl := range f.unacknowledged[:i] {
		f.inFlight -= fl.bytes
	}
	f.unacknowledged = f.unacknowledged[i:]
	if len(f.unacknowledged) == 0 {
		f.unacknowledged = nil
		f.v.Position = f.cursor
	}
	if f.held && received >= f.v.GapEnd {
		f.held = false
		f.retry = time.After(0)
	}
	return nil
}

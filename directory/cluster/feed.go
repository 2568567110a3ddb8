package cluster

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/eventwire"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const deliveryBytes = 64 << 10

// A feed numbers a visit's events, and sends them as its window allows. Its reader has a goroutine,
// which stays one batch ahead.
type feed struct {
	v       *visit
	batches chan batch
	end     func() // the reader; nil if there is none
	retry   <-chan time.Time
	pause   time.Duration

	unsent   batch
	cursor   uint64 // all of the log up to here has been sent, or is of no interest
	sent     int64
	flights  []flight
	inFlight int // bytes
}

type batch struct {
	items  []item
	cursor uint64
	err    error
}

// A flight is an event or a gap that the client has yet to acknowledge.
type flight struct {
	number   int64 // for a gap, its last
	sequence uint64
	bytes    int
}

func (f *feed) init(v *visit) { f.v, f.cursor, f.sent = v, v.Position, v.Received }

func (f *feed) stop() {
	if f.end != nil {
		f.end()
	}
	f.end, f.batches, f.retry, f.unsent = nil, nil, nil, batch{}
}

// restart reads on from the cursor, with a new consumer. Saving its name shows whether the client is
// still this dispatcher's. If JetStream refuses the consumer nothing is saved, and the feed retries.
func (f *feed) restart(ctx context.Context) error {
	f.stop()
	v := f.v
	r := v.log.newReader(v.newConsumer(), v.Interests, f.cursor)
	v.log.dropConsumer(v.Consumer)
	if v.Consumer = ""; r == nil {
		return v.save(ctx)
	}
	life := v.log.clients.life
	if v.plain {
		life = plainLife
	}
	v.Consumer = r.consumer
	if err := r.open(life); err != nil {
		r.close()
		f.take(batch{err: err})
		if _, refused := errors.AsType[object.Code](err); refused {
			return err
		}
		return v.save(ctx)
	} else if err := v.save(ctx); err != nil {
		r.close()
		v.log.dropConsumer(r.consumer)
		return err
	}
	reading, end := context.WithCancel(context.Background())
	batches := make(chan batch)
	go r.run(reading, batches)
	f.batches, f.end = batches, func() {
		end()
		for range batches { // until the reader has ended
		}
	}
	return nil
}

func (r *reader) run(ctx context.Context, batches chan<- batch) {
	defer close(batches)
	defer r.close()
	var b batch
	for wait := false; b.err == nil && ctx.Err() == nil; wait = true { // the first may show a gap, and nothing else
		if b.items, _, b.err = r.next(ctx, wait); b.err == nil {
			b.cursor = r.cursor
			batches <- b
		}
	}
	batches <- batch{err: b.err}
}

// wanted is nil while the last batch is not all sent.
func (f *feed) wanted() <-chan batch {
	if len(f.unsent.items) > 0 {
		return nil
	}
	return f.batches
}

func (f *feed) take(b batch) {
	if b.err == nil {
		f.unsent, f.pause = b, 0
		return
	}
	next := min(2*f.pause+10*time.Millisecond, time.Second)
	if next == time.Second && f.pause < next {
		f.v.log.c.log.Warn("a client's consumer keeps failing, so its events wait", "client", f.v.client, "cause", b.err)
	}
	f.stop()
	f.retry, f.pause = time.After(f.pause), next
}

// deliver sends what the window has room for.
func (f *feed) deliver(ctx context.Context) (err error) {
	for len(f.unsent.items) > 0 && f.inFlight < dispatch.Window && err == nil {
		items := f.unsent.items
		n, size := 1, len(items[0].event.String())
		for ; n < len(items) && size < deliveryBytes && items[0].lost+items[n].lost == 0 && items[n].publisher == items[0].publisher; n++ {
			size += len(items[n].event.String())
		}
		if f.unsent.items = items[n:]; f.v.plain {
			err = f.tellEach(ctx, items[:n])
		} else {
			err = f.tell(ctx, items[:n])
		}
		f.cursor = items[n-1].sequence
	}
	if len(f.unsent.items) == 0 {
		f.cursor, f.unsent = max(f.cursor, f.unsent.cursor), batch{}
	}
	if len(f.flights) == 0 {
		f.v.Position = f.cursor
	}
	return err
}

// tell sends a gap, or the events of one publisher.
func (f *feed) tell(ctx context.Context, items []item) error {
	first, events := f.sent+1, make([]kqml.Value, len(items))
	for i, it := range items {
		f.sent, events[i] = f.sent+max(it.lost, 1), it.event
		size := len(it.event.String())
		if i == len(items)-1 {
			size += dispatch.Overhead
		}
		f.flights, f.inFlight = append(f.flights, flight{f.sent, it.sequence, size}), f.inFlight+size
	}
	content, publisher := eventwire.Gap(first, items[0].lost), items[0].publisher
	if strings.HasPrefix(publisher, anonymous) {
		publisher = ""
	}
	if items[0].lost == 0 {
		content = eventwire.Events(first, publisher, kqml.List(events...))
	}
	return f.v.request.Stream(ctx, kqml.NewMessage(kqml.Tell, content))
}

// tellEach is for a plain subscriber, whose link is its window.
func (f *feed) tellEach(ctx context.Context, items []item) error {
	for _, it := range items {
		m := kqml.NewMessage(kqml.Tell, it.event)
		if it.lost > 0 {
			m = eventwire.PlainGap(f.sent+1, it.lost)
		}
		f.sent += max(it.lost, 1)
		if err := f.v.request.Stream(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

func (f *feed) acknowledge(received int64) error {
	if received > f.sent {
		return object.ErrBadArgument.Errorf("the client cannot have received event %d: its last is %d", received, f.sent)
	} else if received <= f.v.Received {
		return nil
	}
	i := slices.IndexFunc(f.flights, func(fl flight) bool { return fl.number >= received })
	last := f.flights[i]
	if f.v.Received, f.v.Position = received, last.sequence-uint64(last.number-received); last.number == received {
		i++
	}
	for _, fl := range f.flights[:i] {
		f.inFlight -= fl.bytes
	}
	if f.flights = f.flights[i:]; len(f.flights) == 0 {
		f.flights, f.v.Position = nil, f.cursor
	}
	return nil
}

package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/eventwire"
	"github.com/bondkqml/bond/internal/events/rule"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const (
	// anonymous begins the name under which a dispatcher publishes for those without a ticket.
	anonymous = "p"

	plainBytes = 4 << 20
	workBytes  = 256 // workBytes is what each piece of work counts for, beside its events.
)

// A plainQueue does, in the order that it came, what agents without a ticket ask of a dispatcher.
type plainQueue struct {
	d         *dispatcher
	wake      chan struct{}
	publisher *publisher // This belongs to the queue's goroutine.

	mu    sync.Mutex
	queue []plainWork
	bytes int
	room  blocking.Signal
}

// plainWork is events to publish, or else a subscription to begin.
type plainWork struct {
	batch dispatch.Batch
	begin func(context.Context, *eventLog) error
	done  func(error)
}

func (q *plainQueue) init(d *dispatcher) {
	q.d = d
	q.wake = make(chan struct{}, 1)
}

// put holds up the dispatcher, and so those who feed it, while the queue is full.
func (q *plainQueue) put(w plainWork) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.bytes >= plainBytes {
		room := q.room.Next()
		q.mu.Unlock()
		select {
		case <-room:
			q.mu.Lock()
		case <-time.After(q.d.c.taskTimeout()):
			q.mu.Lock()
			return fault.Errorf(object.ErrBusy, "JetStream is behind: the limit for events that wait for it is %d bytes", plainBytes)
		}
	}
	q.queue = append(q.queue, w)
	q.bytes += workBytes + w.batch.Traces.Size()
	for _, event := range w.batch.Events {
		q.bytes += len(event.String())
	}
	blocking.Nudge(q.wake)
	return nil
}

func (q *plainQueue) tell(r *object.Request, batch dispatch.Batch) error {
	return q.put(plainWork{batch: batch, done: func(err error) {
		if err != nil {
			r.Fail(err)
		} else if !r.Label().IsZero() {
			// The publisher may have gone.
			_ = r.Reply(kqml.NewMessage(kqml.Tell, kqml.List()))
		}
	}})
}

func (q *plainQueue) subscribe(r *object.Request, f *rule.Filter) error {
	d := q.d
	v, open, err := d.admit(r)
	if err != nil {
		return err
	}
	err = q.put(plainWork{
		begin: func(ctx context.Context, log *eventLog) error {
			end, err := log.end(ctx)
			v.session = &session{log: log, client: eventwire.NewClient(), plain: true}
			v.noteLog()
			v.Interests = []interest{{From: end.Sequence + 1, parsed: f}}
			return err
		},
		done: func(err error) {
			d.c.exe.Go(func(context.Context) {
				if err == nil {
					err = r.Reply(kqml.NewMessage(kqml.Ready, r.Content()))
				}
				if err == nil {
					err = v.run(open)
				}
				d.depart(v, err)
			})
		},
	})
	if err != nil {
		d.depart(v, err)
	}
	return nil
}

// run goes on for a moment after ctx has ended, to publish what has been accepted.
func (q *plainQueue) run(ctx context.Context) {
	working, stop := context.WithCancel(context.Background())
	defer stop()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(leaveTimeout, stop) })()
	for ended := false; !ended; {
		select {
		case <-q.wake:
		case <-ctx.Done():
			ended = true
		}
		q.mu.Lock()
		queue := q.queue
		q.queue = nil
		q.bytes = 0
		q.room.Raise()
		q.mu.Unlock()
		for len(queue) > 0 {
			n := slices.IndexFunc(queue, func(w plainWork) bool { return w.begin != nil })
			if n < 0 {
				n = len(queue)
			}
			q.do(working, queue[:max(n, 1)])
			queue = queue[max(n, 1):]
		}
	}
}

// do takes one subscription, or any number of publications.
func (q *plainQueue) do(ctx context.Context, work []plainWork) {
	ctx, cancel := context.WithTimeout(ctx, q.d.c.taskTimeout())
	defer cancel()
	log, err := q.d.openLog(ctx)
	if err == nil && work[0].begin != nil {
		err = work[0].begin(ctx, log)
	} else if err == nil {
		var batch dispatch.Batch
		work = slices.DeleteFunc(work, func(w plainWork) bool {
			refusal := log.check(w.batch.Events...)
			if refusal != nil {
				w.done(refusal)
				return true
			}
			for i, event := range w.batch.Events {
				batch.Add(event, w.batch.Traces.At(i))
			}
			return false
		})
		err = q.publish(ctx, log, batch)
	}
	for _, w := range work {
		w.done(err)
	}
}

func (q *plainQueue) publish(ctx context.Context, log *eventLog, batch dispatch.Batch) error {
	if q.publisher == nil {
		q.publisher = &publisher{log: log, client: anonymous + eventwire.RandomWord(15)}
	}
	err := q.publisher.publish(ctx, q.publisher.published+1, batch)
	if err != nil {
		// With the same publisher, the next events might be taken for repeats of these.
		q.publisher = nil
	} else {
		q.d.published.Add(int64(len(batch.Events)))
	}
	return err
}

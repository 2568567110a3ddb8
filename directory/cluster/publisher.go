package cluster

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/eventwire"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A publisher writes a batch only if its last message is the one that it knows. That makes a retry
// safe however late it comes, which JetStream's duplicate window would for two minutes.

const (
	// progressHeader is on the last message of each batch: the client's move, and how many events
	// it has published.
	progressHeader = "Bond-Progress"

	// fenceType is in the subject of a message that is no event, but shuts out earlier moves.
	fenceType = "="

	batchEvents = 500 // The server takes up to 1,000.
	batchBytes  = 1 << 20

	codeBatchTooLarge jetstream.ErrorCode = 10199
)

// A publisher is one client's writing end of the log.
type publisher struct {
	log       *eventLog
	client    string
	move      int64
	published int64
	last      uint64 // last is the sequence of its last message, or 0 if the log has none.
	doubtful  bool   // A write has failed, so last has to be read again.
	epoch     epoch  // This is that of the attempt that is under way.

	// checkCurrent, if it is not nil, fails unless the move is still the client's latest.
	checkCurrent func(context.Context) error
}

func (p *publisher) subject(eventType string) string {
	return p.log.prefix + p.client + "." + eventType
}

// check refuses what the log could never take.
func (log *eventLog) check(events ...kqml.Value) error {
	for _, event := range events {
		if err := log.checkSize(len(event.String())); err != nil {
			return err
		}
	}
	return nil
}

func (log *eventLog) checkSize(size int) error {
	if err := log.c.fits("an event", size, object.ErrBadArgument); err != nil {
		return err
	}
	limit := log.bytes.Load()
	if limit > 0 && int64(size+headerRoom) > limit {
		return fault.Errorf(object.ErrBadArgument, "an event of %d bytes is too large for the stream %s: its max_bytes is %d", size, log.name, limit)
	}
	return nil
}

// catchUp reads how far the client has published, and fails if it has moved on.
func (p *publisher) catchUp(ctx context.Context) error {
	m, err := p.log.stream.GetLastMsgForSubject(ctx, p.subject("*"))
	// Any fence has been trimmed.
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		p.last = 0
		if p.checkCurrent == nil {
			return nil
		}
		return p.checkCurrent(ctx)
	}
	if err != nil {
		return err
	}
	var move, published int64
	if _, err := fmt.Sscan(m.Header.Get(progressHeader), &move, &published); err != nil {
		return errAgain // A batch is being stored.
	}
	if move > p.move {
		return eventwire.ErrEvicted
	}
	p.last = m.Sequence
	p.published = max(p.published, published)
	return nil
}

// retry calls write, if need be after catching up, until that succeeds.
func (p *publisher) retry(ctx context.Context, write func(context.Context) error) error {
	return p.log.c.retry(ctx, func(ctx context.Context) (err error) {
		p.epoch, err = p.log.checker.prepare(ctx)
		if err == nil && p.doubtful {
			err = p.catchUp(ctx)
		}
		if err == nil {
			err = write(ctx)
		}
		p.doubtful = err != nil
		if p.doubtful {
			p.log.checker.doubt()
		}
		return err
	})
}

// fence learns what earlier moves have published, and sees that they publish no more.
func (p *publisher) fence(ctx context.Context) error {
	p.doubtful = true
	return p.writeMarker(ctx)
}

// writeMarker writes a message that is no event.
func (p *publisher) writeMarker(ctx context.Context) error {
	return p.retry(ctx, func(ctx context.Context) error {
		return p.write(ctx, []*nats.Msg{nats.NewMsg(p.subject(fenceType))}, p.published)
	})
}

// publish stores the events, which are numbered from first, apart from those that it has.
func (p *publisher) publish(ctx context.Context, first int64, events dispatch.Batch) error {
	count := int64(len(events.Events))
	most := batchEvents
	for last := first + count - 1; count > 0 && p.published < last; {
		err := p.retry(ctx, func(ctx context.Context) error {
			done := min(max(p.published+1-first, 0), count)
			batch := p.nextBatch(events.Between(int(done), min(int(done)+most, len(events.Events))))
			err := p.write(ctx, batch, first-1+done+int64(len(batch)))
			// Only a batch's last message is answered, so a refusal of another shows as an incomplete
			// batch. A smaller one fits the server's max_batch_size, or brings out the reason.
			if code := codeOf(err); len(batch) > 1 && (code == codeBatchIncomplete || code == codeBatchTooLarge) {
				most = len(batch) / 2
				return errAgain
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// nextBatch returns the messages for as many of the first events as one batch can hold.
func (p *publisher) nextBatch(events dispatch.Batch) []*nats.Msg {
	var batch []*nats.Msg
	size := 0
	for i, event := range events.Events {
		if size >= batchBytes {
			break
		}
		m := nats.NewMsg(p.subject(typeToken(event.At(0).String())))
		m.Data = []byte(event.String())
		trace := events.Traces.At(i)
		p.log.addTrace(m, trace)
		batch = append(batch, m)
		size += len(m.Data) + dispatch.TraceSize(trace)
	}
	return batch
}

// write stores all of the messages or none.
func (p *publisher) write(ctx context.Context, batch []*nats.Msg, published int64) error {
	if len(batch) == 0 {
		return nil
	}
	c := p.log.c
	first := batch[0]
	last := batch[len(batch)-1]
	first.Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(p.last, 10))
	first.Header.Set(jetstream.ExpectedLastSubjSeqSubjHeader, p.subject("*"))
	last.Header.Set(progressHeader, fmt.Sprint(p.move, " ", published))
	if len(batch) > 1 {
		id := eventwire.RandomWord(16)
		last.Header.Set("Nats-Batch-Commit", "1")
		for i, m := range batch {
			m.Header.Set("Nats-Batch-Id", id)
			m.Header.Set("Nats-Batch-Sequence", strconv.Itoa(i+1))
		}
	}
	for _, m := range batch[:len(batch)-1] {
		if err := c.nats.PublishMsg(m); err != nil {
			return err
		}
	}
	sequence, err := sequenceOf(c.js.PublishMsg(ctx, last))
	if err == nil {
		p.last = sequence
		p.published = published
		p.log.checker.sawWritten(p.epoch, mark{Sequence: sequence, subject: last.Subject})
	}
	return err
}

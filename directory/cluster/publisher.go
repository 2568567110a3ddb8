package cluster

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond/internal/eventwire"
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

	batchEvents = 500 // the server takes 1,000
	batchBytes  = 1 << 20
)

// A publisher is one client's writing end of the log.
type publisher struct {
	log       *eventLog
	client    string
	move      int64
	published int64
	last      uint64 // the sequence of its last message; 0 if the log has none
	doubtful  bool   // so last has to be read

	// vouch, if not nil, says whether the move is still the client's latest.
	vouch func(context.Context) error
}

func (p *publisher) subject(eventType string) string {
	return p.log.prefix + p.client + "." + eventType
}

// check refuses what the log could never take.
func (log *eventLog) check(events ...kqml.Value) error {
	for _, event := range events {
		size := len(event.String())
		if err := log.c.fits("an event", size, object.ErrBadArgument); err != nil {
			return err
		} else if log.bytes > 0 && int64(size+headerRoom) > log.bytes {
			return object.ErrBadArgument.Errorf("an event of %d bytes is too large for the stream %s: its max_bytes is %d", size, log.name, log.bytes)
		}
	}
	return nil
}

func (p *publisher) catchUp(ctx context.Context) error {
	m, err := p.log.stream.GetLastMsgForSubject(ctx, p.subject("*"))
	if errors.Is(err, jetstream.ErrMsgNotFound) { // any fence has been trimmed
		if p.last = 0; p.vouch == nil {
			return nil
		}
		return p.vouch(ctx)
	} else if err != nil {
		return err
	}
	var move, published int64
	if _, err := fmt.Sscan(m.Header.Get(progressHeader), &move, &published); err != nil {
		return errAgain // a batch is being stored
	} else if move > p.move {
		return eventwire.ErrEvicted
	}
	p.last, p.published = m.Sequence, max(p.published, published)
	return nil
}

// insist calls write, if need be after catching up, until that succeeds.
func (p *publisher) insist(ctx context.Context, write func(context.Context) error) error {
	return p.log.c.insist(ctx, func(ctx context.Context) (err error) {
		if p.doubtful {
			err = p.catchUp(ctx)
		}
		if err == nil {
			err = write(ctx)
		}
		p.doubtful = err != nil
		return err
	})
}

// fence learns what earlier moves have published, and sees that they publish no more.
func (p *publisher) fence(ctx context.Context) error {
	p.doubtful = true
	return p.insist(ctx, func(ctx context.Context) error {
		return p.write(ctx, []*nats.Msg{nats.NewMsg(p.subject(fenceType))}, p.published)
	})
}

// publish stores the events, which are numbered from first, apart from those that it has.
func (p *publisher) publish(ctx context.Context, first int64, events []kqml.Value) error {
	for last := first + int64(len(events)) - 1; len(events) > 0 && p.published < last; {
		if err := p.insist(ctx, func(ctx context.Context) error {
			done := min(max(p.published+1-first, 0), int64(len(events)))
			var batch []*nats.Msg
			for size := 0; int(done)+len(batch) < len(events) && len(batch) < batchEvents && size < batchBytes; {
				event := events[int(done)+len(batch)]
				m := nats.NewMsg(p.subject(token(event.At(0).String())))
				m.Data = []byte(event.String())
				batch, size = append(batch, m), size+len(m.Data)
			}
			return p.write(ctx, batch, first-1+done+int64(len(batch)))
		}); err != nil {
			return err
		}
	}
	return nil
}

// write stores all of the messages or none.
func (p *publisher) write(ctx context.Context, batch []*nats.Msg, published int64) error {
	if len(batch) == 0 {
		return nil
	}
	c, first, last := p.log.c, batch[0], batch[len(batch)-1]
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
		p.last, p.published = sequence, published
	}
	return err
}

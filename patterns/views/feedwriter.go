package views

import (
	"context"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/patterns/views/internal/relation"
)

// messageOverhead is about what a message takes in its receiver's queue, besides its content.
const messageOverhead = 400

// A feedWriter writes a feed's queue to its follower. It belongs to one goroutine.
type feedWriter struct {
	feed         *feed
	beat         time.Duration
	window       int  // window is in bytes, and is 0 if the follower has set none.
	wholeUpdates bool // wholeUpdates says that the follower takes updates of several rows.

	number    int64 // number is that of the last item sent.
	lastCheck int64 // lastCheck is the number of the last check that the follower has to answer.
	unchecked int   // unchecked counts the bytes sent since then.
}

// run sends the queue, no faster than the link takes it. Where nothing else has gone for a beat,
// it says so: the numbers then show a lost update, and silence shows a dead source.
func (p *feedWriter) run(ctx context.Context) error {
	silence := time.NewTimer(p.beat)
	defer silence.Stop()
	for {
		var items []feedItem
		select {
		case <-ctx.Done():
			return nil
		case <-silence.C:
			items = []feedItem{{kind: quiet}}
		case <-p.feed.wake:
			items = p.feed.takeQueue(ctx)
		}
		for _, next := range items {
			if err := p.sendItem(ctx, next); err != nil {
				return err
			}
		}
		silence.Reset(p.beat)
	}
}

func (p *feedWriter) sendItem(ctx context.Context, next feedItem) error {
	switch next.kind {
	case updated:
		return p.sendUpdate(ctx, next.deleted, next.rows)
	case found:
		return p.sendAnswer(ctx, next.id, next.rows)
	case marked:
		return p.send(ctx, marked, kqml.Int(next.id))
	}
	return p.send(ctx, next.kind)
}

func (p *feedWriter) sendAnswer(ctx context.Context, id int64, rows []*relation.Row) error {
	for kind := finding; kind == finding; {
		var written []kqml.Value
		written, rows = writeRows(rows, p.feed.columns, p.feed.partSize)
		if len(rows) == 0 {
			kind = found
		}
		if err := p.send(ctx, kind, append([]kqml.Value{kqml.Int(id)}, written...)...); err != nil {
			return err
		}
	}
	return nil
}

func (p *feedWriter) sendUpdate(ctx context.Context, deletes, inserts []*relation.Row) error {
	if !p.wholeUpdates || len(deletes)+len(inserts) == 1 {
		if err := p.sendEach(ctx, deleted, deletes); err != nil {
			return err
		}
		return p.sendEach(ctx, inserted, inserts)
	}
	for kind := updating; kind == updating; {
		var written []kqml.Value
		written, deletes = writeRows(deletes, p.feed.columns, p.feed.partSize)
		gone := kqml.List(written...)
		written, inserts = writeRows(inserts, p.feed.columns, p.feed.partSize-len(gone.String())+len("()"))
		if len(deletes)+len(inserts) == 0 {
			kind = updated
		}
		if err := p.send(ctx, kind, gone, kqml.List(written...)); err != nil {
			return err
		}
	}
	return nil
}

func (p *feedWriter) sendEach(ctx context.Context, kind string, rows []*relation.Row) error {
	for _, row := range rows {
		if err := p.send(ctx, kind, writeRow(row, p.feed.columns)); err != nil {
			return err
		}
	}
	return nil
}

// send keeps to the follower's window. A link takes replies however far behind their reader is,
// so without that a large update would overflow the follower's queue.
func (p *feedWriter) send(ctx context.Context, kind string, arguments ...kqml.Value) error {
	if p.window > 0 && p.unchecked >= p.window/2 {
		if err := p.awaitLastCheck(ctx); err != nil {
			return err
		}
		if err := p.write(ctx, checking); err != nil {
			return err
		}
		p.lastCheck = p.number
		p.unchecked = 0
	}
	return p.write(ctx, kind, arguments...)
}

// awaitLastCheck checks again at each beat, which keeps the feed alive and makes up for a lost answer.
func (p *feedWriter) awaitLastCheck(ctx context.Context) error {
	again := time.NewTicker(p.beat)
	defer again.Stop()
	for p.feed.taken.Load() < p.lastCheck {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-p.feed.tookMore:
		case <-again.C:
			if err := p.write(ctx, checking); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *feedWriter) write(ctx context.Context, kind string, arguments ...kqml.Value) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	p.number++
	content := kqml.List(append([]kqml.Value{kqml.Word(kind), kqml.Int(p.number)}, arguments...)...)
	p.unchecked += len(content.String()) + messageOverhead
	return p.feed.request.Stream(ctx, kqml.NewMessage(kqml.Tell, content))
}

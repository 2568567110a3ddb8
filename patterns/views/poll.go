package views

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/base/retry"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/views/internal/capture"
	"github.com/bondkqml/bond/patterns/views/internal/relation"
)

// This file keeps a source's copy in step with a SQL table.

// What has failed is tried again after pauses that double, from the first to the longest.
const firstPause, longestPause = 50 * time.Millisecond, 5 * time.Second

var errUnknownRow = errors.New("a row was deleted that the source never had")

// A poller is the state of the goroutine that polls for a source.
type poller struct {
	source *source
	table  *capture.Table
	held   map[heldMark]int64 // held gives the ID of each mark.
}

// A heldMark waits for the copy to be compared with the table. A feed has at most two: one for
// the comparison that is running, and one for the next.
type heldMark struct {
	feed       *feed
	comparison int64
}

func (s *source) hostOverSQL() (o *object.Object, err error) {
	s.poll = make(chan struct{}, 1)
	table, err := capture.Open(capture.Config{
		Address:  s.config.URL,
		Table:    s.config.Table,
		Follower: s.config.Name,
		MaxBytes: s.config.MaxBytes,
		Timeout:  s.config.Timeout,
		Wake:     s.poll,
	})
	if err != nil {
		return nil, err
	}
	p := &poller{source: s, table: table, held: map[heldMark]int64{}}
	err = p.refresh(context.Background())
	if err == nil {
		o, err = s.add(sourceKind)
	}
	if err != nil {
		return nil, errors.Join(err, table.Close())
	}
	s.exe.Go(func(context.Context) {
		defer table.Close()
		p.run(s.life)
	})
	return o, nil
}

func (p *poller) run(ctx context.Context) {
	s := p.source
	due := time.NewTimer(s.config.Poll)
	defer due.Stop()
	for {
		select {
		case <-due.C:
		case <-s.poll:
		case <-ctx.Done():
			return
		}
		p.refreshUntilRead(ctx)
		due.Reset(s.config.Poll)
	}
}

// refreshUntilRead tries until the table has been read or ctx has ended. The source is out of
// service from the first failure until then.
func (p *poller) refreshUntilRead(ctx context.Context) {
	s := p.source
	backoff := retry.Backoff{First: firstPause, Longest: longestPause}
	for attempt := 1; ctx.Err() == nil; attempt++ {
		err := p.refresh(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		p.table.Forget()
		clear(p.held) // The feeds that these marks are for are about to end.
		s.fail(err)
		if attempt == 1 {
			s.exe.Logger().Warn("a source cannot read its table; trying again", "source", s.config.Name, "error", err)
		}
		if blocking.Sleep(ctx, backoff.Next()) != nil {
			return
		}
	}
}

func (s *source) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = fault.Errorf(object.ErrFailed, "it cannot read its table: %v", err)
	s.endFeeds(s.failure)
}

// refresh polls once, and applies the batch as one change. The marks that were asked for before
// it began follow that, or the comparison that the batch calls for.
func (p *poller) refresh(ctx context.Context) error {
	s := p.source
	marks := s.takeMarks()
	awaited := len(marks) > 0 || len(p.held) > 0
	batch, err := p.table.Poll(ctx, awaited)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if batch.Schema != nil {
		if !slices.Equal(batch.Schema.Columns, s.schema.Columns) {
			s.endFeeds(fault.Errorf(object.ErrGap, "the columns of %s have changed", s.schema.Table))
			clear(s.feeds)
			s.table = relation.Table{}
		}
		s.schema = *batch.Schema
		batch.Deleted, batch.Inserted = s.table.Difference(batch.Inserted)
	}
	if !s.change(batch.Deleted, batch.Inserted) {
		return errUnknownRow
	}
	if s.table.Bytes() > s.config.MaxBytes {
		return s.tooLarge()
	}
	s.failure = nil
	for f, id := range marks {
		p.held[heldMark{f, batch.Needed}] = id
	}
	for f, id := range p.releaseMarks(batch.Compared) {
		f.put(feedItem{kind: marked, id: id})
	}
	return nil
}

// releaseMarks returns the latest mark of each feed whose comparison has ended.
func (p *poller) releaseMarks(compared int64) map[*feed]int64 {
	marks := map[*feed]int64{}
	for held, id := range p.held {
		if held.comparison <= compared {
			marks[held.feed] = max(marks[held.feed], id)
			delete(p.held, held)
		}
	}
	return marks
}

func (s *source) takeMarks() map[*feed]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	marks := map[*feed]int64{}
	for _, f := range s.feeds {
		if f.markDue > 0 {
			marks[f] = f.markDue
			f.markDue = 0
		}
	}
	return marks
}

// mark may answer several with the last: their IDs grow.
func (s *source) mark(ctx context.Context, a markArgs) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.feedOf(ctx, a.feedArgs); f != nil && s.poll == nil {
		f.put(feedItem{kind: marked, id: a.ID})
	} else if f != nil {
		f.markDue = a.ID
		blocking.Nudge(s.poll)
	}
	return nil
}

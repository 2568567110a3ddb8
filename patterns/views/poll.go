package views

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/internal/capture"
	"github.com/bondkqml/bond/internal/relation"
	"github.com/bondkqml/bond/object"
)

// This file keeps a source's copy in step with a SQL table.

// What has failed is tried again after pauses that double, from the first to the longest.
const firstPause, longestPause = 50 * time.Millisecond, 5 * time.Second

var errAstray = errors.New("a row was deleted that the source never had")

func (s *source) hostOverSQL() (o *object.Object, err error) {
	table, err := capture.Open(s.config.URL, s.config.Table, s.config.Name, s.config.MaxBytes)
	if err != nil {
		return nil, err
	}
	s.poll = make(chan struct{}, 1)
	if err = s.refresh(context.Background(), table); err == nil {
		o, err = s.add(sourceKind)
	}
	if err != nil {
		return nil, errors.Join(err, table.Close())
	}
	s.exe.Go(func(context.Context) {
		defer table.Close()
		s.keepPolling(s.life, table)
	})
	return o, nil
}

func (s *source) keepPolling(ctx context.Context, table *capture.Table) {
	due := time.NewTimer(s.config.Poll)
	defer due.Stop()
	for {
		select {
		case <-due.C:
		case <-s.poll:
		case <-ctx.Done():
			return
		}
		for pause := firstPause; ctx.Err() == nil; pause = min(2*pause, longestPause) {
			err := s.refresh(ctx, table)
			if err == nil || ctx.Err() != nil {
				break
			}
			table.Forget()
			if s.fail(err); pause == firstPause {
				s.exe.Logger().Warn("a source cannot read its table; trying again", "source", s.config.Name, "error", err)
			}
			_ = blocking.Sleep(ctx, pause) // the loop sees ctx end
		}
		due.Reset(s.config.Poll)
	}
}

func (s *source) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = object.ErrFailed.Errorf("it cannot read its table: %v", err)
	s.endFeeds(s.failure)
}

// refresh polls once, and then gives the marks that were asked for before it began.
func (s *source) refresh(ctx context.Context, table *capture.Table) error {
	marks := s.takeMarks()
	ctx, cancel := context.WithTimeout(ctx, s.config.Timeout)
	defer cancel()
	batch, err := table.Poll(ctx)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if batch.Schema != nil {
		if !slices.Equal(batch.Schema.Columns, s.schema.Columns) {
			s.endFeeds(object.ErrGap.Errorf("the columns of %s have changed", s.schema.Table))
			clear(s.feeds)
			s.table = relation.Table{}
		}
		s.schema = *batch.Schema
		batch.Deleted, batch.Inserted = s.table.Difference(batch.Inserted)
	}
	if !s.change(batch.Deleted, batch.Inserted) {
		return errAstray
	} else if s.table.Bytes() > s.config.MaxBytes {
		return s.tooLarge()
	}
	s.failure = nil
	for f, id := range marks {
		f.put(item{kind: marked, id: id})
	}
	return nil
}

func (s *source) takeMarks() map[*feed]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	marks := map[*feed]int64{}
	for _, f := range s.feeds {
		if f.markDue > 0 {
			marks[f], f.markDue = f.markDue, 0
		}
	}
	return marks
}

// mark may answer several with the last: their IDs grow.
func (s *source) mark(ctx context.Context, a markArgs) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.feedOf(ctx, a.feedArgs); f != nil && s.poll == nil {
		f.put(item{kind: marked, id: a.ID})
	} else if f != nil {
		f.markDue = a.ID
		blocking.Nudge(s.poll)
	}
	return nil
}

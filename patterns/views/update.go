package views

import (
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/views/internal/relation"
)

// This file has how a source makes an update.

// change applies whole transactions to the copy, and tells the feeds of them as one update. It
// reports false if a row to delete was not there. The caller holds mu.
func (s *source) change(deletes, inserts []kqml.Value) bool {
	s.table.PrepareToDelete(len(deletes))
	update := feedItem{
		kind:    updated,
		deleted: make([]*relation.Row, 0, len(deletes)),
		rows:    make([]*relation.Row, 0, len(inserts)),
	}
	for _, cells := range deletes {
		row := s.table.Delete(cells)
		if row == nil {
			if len(update.deleted) > 0 {
				s.withdrawCopy()
			}
			return false
		}
		update.deleted = append(update.deleted, row)
	}
	for _, cells := range inserts {
		update.rows = append(update.rows, s.table.Insert(cells))
	}
	if len(deletes)+len(inserts) > 0 {
		for _, f := range s.feeds {
			f.put(update)
		}
	}
	return true
}

// withdrawCopy keeps views from a copy that has had only a part of an update, until the table
// has been read again.
func (s *source) withdrawCopy() {
	s.failure = fault.Errorf(object.ErrGap, "its copy of %s has gone wrong", s.schema.Table)
	s.endFeeds(s.failure)
	clear(s.feeds)
}

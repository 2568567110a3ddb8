package views

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/views/internal/relation"
)

// This file has what a view tells its clients.

// tuples is empty before the first load.
func (s *session) tuples() []relation.Tuple {
	if s == nil {
		return nil
	}
	return s.maintainer.Tuples()
}

func (s *session) project(tuples []relation.Tuple) []kqml.Value {
	rows := make([]kqml.Value, len(tuples))
	for i, t := range tuples {
		rows[i] = s.bound.Project(t)
	}
	return rows
}

// inOrder sorts tuples by the age of their rows.
func inOrder(tuples []relation.Tuple) []relation.Tuple {
	slices.SortFunc(tuples, func(a, b relation.Tuple) int {
		return slices.CompareFunc(a, b, func(a, b *relation.Row) int { return cmp.Compare(a.ID, b.ID) })
	})
	return tuples
}

func (v *view) errStale() error {
	return fault.Errorf(ErrStale, "%s is stale: %s", v.config.Name, v.stale)
}

func (v *view) read(context.Context, struct{}) (Contents, error) {
	s := v.session
	if s == nil {
		return Contents{}, v.errStale()
	}
	c := Contents{Version: v.version, Stale: v.stale, Columns: s.bound.Titles}
	room := v.exe.Limits().MessageSize / 16 * 15
	for _, t := range inOrder(s.tuples()) {
		row := s.bound.Project(t)
		room -= len(row.String()) + 1
		if room < 0 {
			return Contents{}, fault.Errorf(object.ErrLimit, "its %d rows do not fit in a message of %d bytes: stream them", s.maintainer.Len(), v.exe.Limits().MessageSize)
		}
		c.Rows = append(c.Rows, row)
	}
	return c, nil
}

func (v *view) rows(_ context.Context, a Staleness) iter.Seq2[kqml.Value, error] {
	if v.session == nil || v.stale != "" && !a.Stale {
		err := v.errStale()
		return func(yield func(kqml.Value, error) bool) { yield(kqml.Value{}, err) }
	}
	bound := v.session.bound
	tuples := v.session.tuples()
	return func(yield func(kqml.Value, error) bool) {
		for _, t := range inOrder(tuples) {
			if !yield(bound.Project(t), nil) {
				return
			}
		}
	}
}

func (v *view) snapshot(ctx context.Context, a Staleness) iter.Seq2[Change, error] {
	rows := v.rows(ctx, a)
	part := Change{Version: v.version, Stale: v.stale, More: true}
	return func(yield func(Change, error) bool) {
		room := partSize(v.exe)
		for row, err := range rows {
			if err != nil {
				yield(Change{}, err)
				return
			}
			if room <= 0 {
				if !yield(part, nil) {
					return
				}
				part.Added = nil
				room = partSize(v.exe)
			}
			part.Added = append(part.Added, row)
			room -= len(row.String())
		}
		part.More = false
		yield(part, nil)
	}
}

// announce makes the next version.
func (v *view) announce(ctx context.Context, removed, added []kqml.Value) {
	v.version++
	for more := true; more; {
		room := partSize(v.exe)
		take := func(rows *[]kqml.Value) (part []kqml.Value) {
			n := 0
			for ; n < len(*rows) && room > 0; n++ {
				room -= len((*rows)[n].String())
			}
			part = (*rows)[:n]
			*rows = (*rows)[n:]
			return part
		}
		c := Change{Version: v.version, Stale: v.stale, Removed: take(&removed), Added: take(&added)}
		more = len(removed)+len(added) > 0
		c.More = more
		_ = Changed.Emit(ctx, c) // A subscriber that misses the change is told of a gap.
	}
}

func (v *view) askStatus(context.Context, struct{}) (Status, error) { return v.status(), nil }

func (v *view) status() Status {
	m := &v.meter
	s := Status{
		Stale:      v.stale,
		Pending:    len(m.arrivals),
		Lag:        m.lag(time.Now()),
		Policy:     m.policy,
		Negotiated: v.config.Policy == "",
		Load:       m.load,
		Cost:       m.policy.Cost(m.load),
		Version:    v.version,
		Updates:    m.updates,
		Queries:    m.queries,
		Switches:   v.switches,
		Loads:      v.loads,
	}
	if v.session != nil {
		s.Rows = v.session.maintainer.Len()
	}
	return s
}

func (v *view) history(context.Context, struct{}) (History, error) {
	h := History{Query: v.config.Query, Points: v.meter.history(time.Now())}
	if v.negotiation.facilitator != nil {
		h.Agreements = v.negotiation.facilitator.Agreements()
	}
	return h, nil
}

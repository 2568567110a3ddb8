package tuplespace

import (
	"cmp"
	"context"
	"slices"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

var errClosed = fault.Errorf(object.ErrClosed, "the tuplespace's executable has closed")

// A waiter is a read or a take that found nothing.
type waiter struct {
	template   kqml.Pattern
	takes      bool
	turn       int64
	indexEntry indexEntry
	served     chan kqml.Value // served has room for the one tuple.
}

func (s *Space) wait(ctx context.Context, template kqml.Pattern, takes bool) (kqml.Value, error) {
	if err := ctx.Err(); err != nil {
		return kqml.Value{}, err
	}
	tuple, w, err := s.findOrQueue(template, takes)
	if w == nil {
		return tuple, err
	}
	return s.await(ctx, w)
}

// findOrQueue returns a tuple or a waiter, which must be awaited.
func (s *Space) findOrQueue(template kqml.Pattern, takes bool) (kqml.Value, *waiter, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for e := range s.matching(template) {
		if takes {
			s.remove(e)
		}
		return e.tuple, nil, nil
	}
	under, err := s.admit(template)
	if err != nil {
		return kqml.Value{}, nil, err
	}
	s.turn++
	w := &waiter{template: template, takes: takes, turn: s.turn, served: make(chan kqml.Value, 1)}
	w.indexEntry = s.waiters.add(under, w)
	return kqml.Value{}, w, nil
}

// admit counts a new waiter or watch, and returns the key to file it under.
func (s *Space) admit(template kqml.Pattern) (key, error) {
	if v := template.Value(); v.Kind() != kqml.KindList && !v.Is("*") {
		return key{}, fault.Errorf(object.ErrBadArgument, "a template is a list or *, not %.80q", v.String())
	}
	if s.waiting >= s.limits.Waiters {
		return key{}, fault.Errorf(object.ErrLimit, "too many are waiting at the tuplespace: the limit is %d", s.limits.Waiters)
	}
	s.waiting++
	keys := keysOfTemplate(template)
	return keys[len(keys)-1], nil
}

func (s *Space) await(ctx context.Context, w *waiter) (tuple kqml.Value, err error) {
	select {
	case tuple = <-w.served:
		return tuple, nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-s.life.Done():
		err = errClosed
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// A tuple may have come just in time.
	if len(w.served) > 0 {
		return <-w.served, nil
	}
	s.waiters.remove(w.indexEntry)
	s.waiting--
	return tuple, err
}

// serveWaiters shows a new tuple to all who wait to read it, and reports whether one
// has taken it.
func (s *Space) serveWaiters(e *entry) (taken bool) {
	var served, takers []*waiter
	for _, k := range e.keys {
		found := false
		for w := range s.waiters.under(k) {
			switch {
			case w.takes && found, !w.template.Match(e.tuple):
			case w.takes:
				takers = append(takers, w)
				found = true
			default:
				served = append(served, w)
			}
		}
	}
	if len(takers) > 0 {
		served = append(served, slices.MinFunc(takers, func(a, b *waiter) int { return cmp.Compare(a.turn, b.turn) }))
	}
	for _, w := range served {
		s.waiters.remove(w.indexEntry)
		s.waiting--
		w.served <- e.tuple
	}
	return len(takers) > 0
}

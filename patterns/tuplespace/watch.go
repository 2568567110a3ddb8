package tuplespace

import (
	"context"
	"iter"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const bytesPerChange = 32

// A Change says that a tuple has been put, or taken.
type Change struct {
	Tuple kqml.Value
	Taken bool
}

// A watch's changes are guarded by the space's mutex.
type watch struct {
	template   kqml.Pattern
	indexEntry indexEntry
	wake       chan struct{}
	changes    []Change
	bytes      int
}

// Watch yields the tuples that match when the loop starts, as if they had just been put,
// and then each change to such tuples, in order. It holds up nobody. It ends with an error:
// that of ctx, [object.ErrClosed], or [object.ErrGap] if it falls Limits.Backlog behind.
func (s *Space) Watch(ctx context.Context, template kqml.Pattern) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		w, err := s.beginWatch(template)
		if err == nil {
			err = s.follow(ctx, w, func(c Change) bool { return yield(c, nil) })
		}
		if err != nil {
			yield(Change{}, err)
		}
	}
}

// beginWatch returns a watch, which must be followed.
func (s *Space) beginWatch(template kqml.Pattern) (*watch, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	under, err := s.admit(template)
	if err != nil {
		return nil, err
	}
	w := &watch{template: template, wake: make(chan struct{}, 1)}
	w.indexEntry = s.watches.add(under, w)
	for e := range s.matching(template) {
		w.changes = append(w.changes, Change{Tuple: e.tuple})
	}
	return w, nil
}

func (s *Space) follow(ctx context.Context, w *watch, yield func(Change) bool) error {
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.watches.remove(w.indexEntry)
		s.waiting--
	}()
	for {
		s.mu.Lock()
		changes := w.changes
		behind := w.bytes > s.limits.Backlog
		w.changes = nil
		if !behind {
			w.bytes = 0
		}
		s.mu.Unlock()
		for _, c := range changes {
			if !yield(c) {
				return nil
			}
		}
		if behind {
			return fault.Errorf(object.ErrGap, "the watch fell behind: the limit is %d bytes", s.limits.Backlog)
		}
		select {
		case <-w.wake:
		case <-ctx.Done():
			return ctx.Err()
		case <-s.life.Done():
			return errClosed
		}
	}
}

func (s *Space) announce(e *entry, taken bool) {
	for _, k := range e.keys {
		for w := range s.watches.under(k) {
			if w.bytes > s.limits.Backlog || !w.template.Match(e.tuple) {
				continue
			}
			w.changes = append(w.changes, Change{e.tuple, taken})
			w.bytes += len(e.tuple.String()) + bytesPerChange
			blocking.Nudge(w.wake)
		}
	}
}

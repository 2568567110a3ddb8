package tuplespace

import (
	"iter"
	"slices"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/internal/named"
)

const (
	maxElements = 256
	bytesPerKey = 200 // bytesPerKey is about what a place in the index costs, with its key.
)

// An entry is a tuple in a space, or on its way in.
type entry struct {
	tuple        kqml.Value
	keys         []key
	indexEntries []indexEntry
	taken        bool // taken says that the update in progress has taken it.
}

func (e *entry) size() int { return len(e.tuple.String()) + bytesPerKey*len(e.keys) }

// A Tx is a space as one [Space.Update] sees it, with its own changes. It is good
// only until that returns.
type Tx struct {
	space      *Space
	put, taken []*entry
	growth     int
}

// Update runs f with the space to itself. If f returns nil, all its changes take effect
// at once. Otherwise none does, and nobody has seen them.
//
// Everyone else waits meanwhile, so f must not block, and must use only tx.
func (s *Space) Update(f func(tx *Tx) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	tx := &Tx{space: s}
	defer func() {
		for _, e := range tx.taken {
			e.taken = false
		}
		*tx = Tx{}
	}()
	if err := f(tx); err != nil {
		return err
	}
	for _, e := range tx.taken {
		if e.indexEntries != nil {
			s.remove(e)
		}
	}
	for _, e := range tx.put {
		if !e.taken {
			s.add(e)
		}
	}
	return nil
}

// Put is like [Space.Put].
func (tx *Tx) Put(tuple any) error {
	v, err := named.Marshal(tuple)
	switch {
	case err != nil:
		return fault.Errorf(object.ErrBadArgument, "cannot put a %T: %v", tuple, err)
	case v.Kind() != kqml.KindList:
		return fault.Errorf(object.ErrBadArgument, "a tuple is a list, not %.80q", v.String())
	case v.Len() > maxElements:
		return fault.Errorf(object.ErrLimit, "a tuple of %d elements is too long: the limit is %d", v.Len(), maxElements)
	}
	v = v.Clone()
	e := &entry{tuple: v, keys: keysOfTuple(v)}
	if limit := tx.space.limits.Bytes; tx.space.bytes+tx.growth+e.size() > limit {
		return fault.Errorf(object.ErrLimit, "the tuplespace is full: the limit is %d bytes", limit)
	}
	tx.put = append(tx.put, e)
	tx.growth += e.size()
	return nil
}

// Read is like [Space.TryRead].
func (tx *Tx) Read(template kqml.Pattern) (tuple kqml.Value, ok bool) {
	for e := range tx.matching(template) {
		return e.tuple, true
	}
	return tuple, false
}

// Take is like [Space.TryTake].
func (tx *Tx) Take(template kqml.Pattern) (tuple kqml.Value, ok bool) {
	return tx.TakeFunc(template, func(kqml.Value) bool { return true })
}

// TakeFunc takes the oldest match that is also wanted.
func (tx *Tx) TakeFunc(template kqml.Pattern, wanted func(kqml.Value) bool) (tuple kqml.Value, ok bool) {
	for e := range tx.matching(template) {
		if wanted(e.tuple) {
			e.taken = true
			tx.taken = append(tx.taken, e)
			tx.growth -= e.size()
			return e.tuple, true
		}
	}
	return tuple, false
}

// All is like [Space.All].
func (tx *Tx) All(template kqml.Pattern) (tuples []kqml.Value) {
	for e := range tx.matching(template) {
		tuples = append(tuples, e.tuple)
	}
	return tuples
}

func (tx *Tx) matching(template kqml.Pattern) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for e := range tx.space.matching(template) {
			if !e.taken && !yield(e) {
				return
			}
		}
		for _, e := range tx.put {
			if !e.taken && template.Match(e.tuple) && !yield(e) {
				return
			}
		}
	}
}

// matching tries only the tuples under the template's rarest key.
func (s *Space) matching(template kqml.Pattern) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		rarest := slices.MinFunc(keysOfTemplate(template), func(a, b key) int { return s.tuples.count(a) - s.tuples.count(b) })
		for e := range s.tuples.under(rarest) {
			if template.Match(e.tuple) && !yield(e) {
				return
			}
		}
	}
}

// add shows a tuple to the watches and the waiters, and keeps it unless one of those takes it.
func (s *Space) add(e *entry) {
	s.announce(e, false)
	if s.serveWaiters(e) {
		s.announce(e, true)
		return
	}
	s.bytes += e.size()
	e.indexEntries = make([]indexEntry, len(e.keys))
	for i, k := range e.keys {
		e.indexEntries[i] = s.tuples.add(k, e)
	}
}

func (s *Space) remove(e *entry) {
	s.bytes -= e.size()
	for _, f := range e.indexEntries {
		s.tuples.remove(f)
	}
	s.announce(e, true)
}

package maintain

import "github.com/bondkqml/bond/internal/relation"

// The store holds the view's tuples whole, so that projected duplicates survive, and finds
// them by any of their rows.
type store struct {
	entries map[string]*entry
	first   []map[int64]*entry // by source and row: the head of a list of the tuples that have it
}

type entry struct {
	tuple relation.Tuple
	links []link // by source
}

type link struct{ previous, next *entry }

func newStore(sources int, tuples []relation.Tuple) store {
	s := store{make(map[string]*entry, len(tuples)), make([]map[int64]*entry, sources)}
	for i := range s.first {
		s.first[i] = map[int64]*entry{}
	}
	for _, t := range tuples {
		s.add(t)
	}
	return s
}

func (s store) add(t relation.Tuple) {
	e := &entry{t, make([]link, len(t))}
	s.entries[t.Identity()] = e
	for source, row := range t {
		if next := s.first[source][row.ID]; next != nil {
			e.links[source].next, next.links[source].previous = next, e
			t[source] = next.tuple[source] // each answer brings its own copy of a row
		}
		s.first[source][row.ID] = e
	}
}

func (s store) remove(t relation.Tuple) {
	identity := t.Identity()
	e := s.entries[identity]
	if e == nil { // a source has broken its word, which must not end the process
		return
	}
	delete(s.entries, identity)
	for source, l := range e.links {
		if l.next != nil {
			l.next.links[source].previous = l.previous
		}
		switch {
		case l.previous != nil:
			l.previous.links[source].next = l.next
		case l.next != nil:
			s.first[source][t[source].ID] = l.next
		default:
			delete(s.first[source], t[source].ID)
		}
	}
}

// having returns the tuples that have the update's row.
func (s store) having(u *update) (tuples []relation.Tuple) {
	for e := s.first[u.source][u.ID]; e != nil; e = e.links[u.source].next {
		tuples = append(tuples, e.tuple)
	}
	return tuples
}

func (s store) tuples() []relation.Tuple {
	all := make([]relation.Tuple, 0, len(s.entries))
	for _, e := range s.entries {
		all = append(all, e.tuple)
	}
	return all
}

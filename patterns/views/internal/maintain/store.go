package maintain

import "github.com/bondkqml/bond/patterns/views/internal/relation"

// The store holds the view's tuples whole, so that projected duplicates survive, and finds
// them by any of their rows.
type store struct {
	entries map[string]*entry
	// first gives, by source and row, the head of a list of the tuples that have that row.
	first []map[int64]*entry
}

type entry struct {
	tuple relation.Tuple
	links []link // links has one element for each source.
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
			t[source] = next.tuple[source] // Each answer brings its own copy of a row, and only one is kept.
		}
		s.first[source][row.ID] = e
	}
}

func (s store) remove(t relation.Tuple) {
	identity := t.Identity()
	e := s.entries[identity]
	// A source may break its word, and that must not end the process.
	if e == nil {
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

// having returns the tuples that have one of a source's rows.
func (s store) having(source int, rows []*relation.Row) (tuples []relation.Tuple) {
	for _, row := range rows {
		for e := s.first[source][row.ID]; e != nil; e = e.links[source].next {
			tuples = append(tuples, e.tuple)
		}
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

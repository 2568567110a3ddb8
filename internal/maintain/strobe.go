package maintain

import (
	"slices"

	"github.com/bondkqml/bond/internal/relation"
)

// Strobe gives strong consistency. It starts on each update at once, asks nothing for a
// delete, and commits when no query is out: under unbroken inserts, never.
func Strobe() Algorithm { return new(strobe) }

type strobe struct {
	started int // log entries
	running int
	found   map[string]relation.Tuple
}

func (s *strobe) advance(m *Maintainer) {
	for _, u := range m.log.entries[s.started:] {
		if s.started++; !u.deleted {
			s.running++
			s.evaluate(m, m.seed(u), m.tour(u.source, m.view.All()))
		}
	}
	if s.running == 0 && s.started > 0 {
		s.commit(m)
	}
}

func (s *strobe) evaluate(m *Maintainer, tuples []relation.Tuple, rest tour) {
	if len(rest) > 0 {
		m.ask(rest[0], tuples, func(v visit) { s.evaluate(m, m.joined(v.Step, tuples, v.rows), rest[1:]) })
		return
	}
	if s.running--; s.found == nil {
		s.found = map[string]relation.Tuple{}
	}
	for _, t := range tuples {
		s.found[t.Identity()] = t // two inserts may find the same one
	}
	if len(s.found) > m.most {
		m.overflow()
	}
}

// commit needs no ordered list of actions. As no ID returns, a delete cancels every tuple
// that has its row, whenever that was found.
func (s *strobe) commit(m *Maintainer) {
	type rowID struct {
		source int
		id     int64
	}
	deleted := map[rowID]bool{}
	cancelled := func(t relation.Tuple) bool {
		for source, row := range t {
			if deleted[rowID{source, row.ID}] {
				return true
			}
		}
		return false
	}
	var removed, added []relation.Tuple
	for _, u := range m.log.entries {
		if u.deleted {
			removed = append(removed, slices.DeleteFunc(m.store.having(u), cancelled)...)
			deleted[rowID{u.source, u.ID}] = true
		}
	}
	for _, t := range s.found {
		if !cancelled(t) {
			added = append(added, t)
		}
	}
	m.commit(s.started, removed, added)
	*s = strobe{}
}

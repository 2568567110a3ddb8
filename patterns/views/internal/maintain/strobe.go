package maintain

import (
	"slices"

	"github.com/bondkqml/bond/patterns/views/internal/relation"
)

// Strobe gives strong consistency. It starts on each update at once, asks nothing for
// deleted rows, and commits when no query is out: under unbroken inserts, never.
func Strobe() Algorithm { return new(strobe) }

type strobe struct {
	started int // started counts the log entries that work has begun on.
	running int
	found   map[string]relation.Tuple
}

func (s *strobe) advance(m *Maintainer) {
	for _, e := range m.log.entries[s.started:] {
		s.started++
		if len(e.Inserted) > 0 {
			s.running++
			s.evaluate(m, m.seed(e.Source, e.Inserted), m.pathFrom(e.Source, m.view.All()))
		}
	}
	if s.running == 0 && s.started > 0 {
		s.commit(m)
	}
}

func (s *strobe) evaluate(m *Maintainer, tuples []relation.Tuple, rest joinPath) {
	if len(rest) > 0 {
		m.ask(rest[0], tuples, func(v answer) { s.evaluate(m, m.join(v.Step, tuples, v.rows), rest[1:]) })
		return
	}
	s.running--
	if s.found == nil {
		s.found = make(map[string]relation.Tuple, len(tuples))
	}
	for _, t := range tuples {
		s.found[t.Identity()] = t // Two inserts may find the same tuple.
	}
	if len(s.found) > m.maxTuples {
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
	for _, e := range m.log.entries {
		removed = append(removed, slices.DeleteFunc(m.store.having(e.Source, e.Deleted), cancelled)...)
		for _, row := range e.Deleted {
			deleted[rowID{e.Source, row.ID}] = true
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

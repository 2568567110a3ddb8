package maintain

import (
	"slices"

	"github.com/bondkqml/bond/internal/relation"
)

// nestedBatch bounds a commit of Nested SWEEP. Without it two busy sources could put that off for ever.
const nestedBatch = 64

// Sweep gives complete consistency. It takes one update at a time through all the other
// sources, and corrects each answer here for the updates that came before it.
func Sweep() Algorithm { return NestedSweepOf(1) }

// NestedSweep gives strong consistency. It is [Sweep] that takes along the updates that it
// meets on its way, so they share queries and a commit.
func NestedSweep() Algorithm { return NestedSweepOf(nestedBatch) }

// NestedSweepOf takes along only the first so many entries of the log.
func NestedSweepOf(batch int) Algorithm { return &sweep{batch: batch} }

type sweep struct {
	batch    int
	absorbed int     // log entries; 0 between commits
	through  []int64 // by source, the serial number of the last of them
}

// A change is tuples to add and to remove.
type change struct {
	tuples  []relation.Tuple
	removes []bool
}

func (c *change) add(t relation.Tuple, removes bool) {
	c.tuples, c.removes = append(c.tuples, t), append(c.removes, removes)
}

// plus drops the tuples that one change adds and the other removes.
func (c change) plus(other change) (sum change) {
	tuples, removes := slices.Concat(c.tuples, other.tuples), slices.Concat(c.removes, other.removes)
	counts := make(map[string]int, len(tuples))
	for i, t := range tuples {
		if removes[i] {
			counts[t.Identity()]--
		} else {
			counts[t.Identity()]++
		}
	}
	for _, t := range tuples {
		identity := t.Identity()
		if count := counts[identity]; count != 0 {
			sum.add(t, count < 0)
			delete(counts, identity)
		}
	}
	return sum
}

func (s *sweep) advance(m *Maintainer) {
	if s.through == nil {
		s.through = make([]int64, len(m.view.Needs))
	}
	for s.absorbed == 0 && m.Pending() > 0 {
		s.pass(m, m.log.entries[0].source, m.view.All(), func(c change) {
			var removed, added []relation.Tuple
			for i, t := range c.tuples {
				if c.removes[i] {
					removed = append(removed, t)
				} else {
					added = append(added, t)
				}
			}
			m.commit(s.absorbed, removed, added)
			s.absorbed = 0
		})
	}
}

// pass absorbs a source's waiting updates, and finds what they change in the join of a set of
// sources. Going by position in the log keeps what is absorbed a prefix of it.
func (s *sweep) pass(m *Maintainer, source int, within relation.Set, done func(change)) {
	var first change
	before := s.absorbed
	for _, u := range m.log.entries[:min(s.batch, m.Pending())] {
		if u.source == source && u.serial > s.through[source] {
			s.absorbed, s.through[source] = s.absorbed+1, u.serial
			for _, t := range m.seed(u) {
				first.add(t, u.deleted)
			}
		}
	}
	if s.absorbed == before {
		done(change{})
		return
	} else if len(first.tuples) > 1 {
		first = first.plus(change{}) // a row may have come and gone
	}
	s.walk(m, first, m.tour(source, within), done)
}

func (s *sweep) walk(m *Maintainer, c change, rest tour, done func(change)) {
	if len(rest) == 0 {
		done(c)
		return
	}
	m.ask(rest[0], c.tuples, func(v visit) {
		var longer change
		m.join(v.Step, c.tuples, s.compensate(m, v), func(from int, t relation.Tuple) { longer.add(t, c.removes[from]) })
		s.pass(m, v.Source, v.Covers, func(inner change) {
			if len(inner.tuples) > 0 {
				longer = longer.plus(inner)
			}
			s.walk(m, longer, rest[1:], done)
		})
	})
}

// compensate returns the rows as they were before the source's updates that are not absorbed.
func (s *sweep) compensate(m *Maintainer, v visit) []*relation.Row {
	inserted, vanished := m.interference(v, s.through[v.Source])
	return append(vanished, without(v.rows, inserted)...)
}

package maintain

import (
	"slices"

	"github.com/bondkqml/bond/patterns/views/internal/relation"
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
	absorbed int     // absorbed counts log entries, and is 0 between commits.
	through  []int64 // through gives, for each source, the serial number of the last of them.
}

// A change is tuples to remove and to add.
type change struct{ removed, added []relation.Tuple }

func (c change) empty() bool { return len(c.removed)+len(c.added) == 0 }

func (c change) plus(other change) change {
	return change{append(c.removed, other.removed...), append(c.added, other.added...)}
}

// net drops the tuples that are both removed and added.
func (c change) net() change {
	if len(c.removed) == 0 || len(c.added) == 0 {
		return c
	}
	counts := make(map[string]int, len(c.removed)+len(c.added))
	for _, t := range c.removed {
		counts[t.Identity()]--
	}
	for _, t := range c.added {
		counts[t.Identity()]++
	}
	var rest change
	for _, t := range slices.Concat(c.removed, c.added) {
		identity := t.Identity()
		switch count := counts[identity]; {
		case count < 0:
			rest.removed = append(rest.removed, t)
		case count > 0:
			rest.added = append(rest.added, t)
		}
		delete(counts, identity)
	}
	return rest
}

func (s *sweep) advance(m *Maintainer) {
	if s.through == nil {
		s.through = make([]int64, len(m.view.Needs))
	}
	for s.absorbed == 0 && m.Pending() > 0 {
		s.pass(m, m.log.entries[0].Source, m.view.All(), func(c change) {
			m.commit(s.absorbed, c.removed, c.added)
			s.absorbed = 0
		})
	}
}

// pass absorbs a source's waiting updates, and finds what they change in the join of a set of
// sources. Going by position in the log keeps what is absorbed a prefix of it.
func (s *sweep) pass(m *Maintainer, source int, within relation.Set, done func(change)) {
	var first change
	updates := 0
	for _, e := range m.log.entries[:min(s.batch, m.Pending())] {
		if e.Source == source && e.serial > s.through[source] {
			updates++
			s.through[source] = e.serial
			first = first.plus(change{m.seed(source, e.Deleted), m.seed(source, e.Inserted)})
		}
	}
	if updates == 0 {
		done(change{})
		return
	}
	if updates > 1 {
		first = first.net() // A row may have come and gone.
	}
	s.absorbed += updates
	s.walk(m, first, m.pathFrom(source, within), done)
}

func (s *sweep) walk(m *Maintainer, c change, rest joinPath, done func(change)) {
	if len(rest) == 0 {
		done(c)
		return
	}
	m.ask(rest[0], slices.Concat(c.removed, c.added), func(v answer) {
		rows := s.compensate(m, v)
		longer := change{m.join(v.Step, c.removed, rows), m.join(v.Step, c.added, rows)}
		s.pass(m, v.Source, v.Covers, func(inner change) {
			if !inner.empty() {
				longer = longer.plus(inner).net()
			}
			s.walk(m, longer, rest[1:], done)
		})
	})
}

// compensate returns the rows as they were before the source's updates that are not absorbed.
func (s *sweep) compensate(m *Maintainer, v answer) []*relation.Row {
	inserted, vanished := m.interference(v, s.through[v.Source])
	return append(vanished, without(v.rows, inserted)...)
}

package maintain

import "github.com/bondkqml/bond/patterns/views/internal/relation"

// CStrobe gives complete consistency. It works on one update at a time, asks nothing for
// deleted rows, and sends further queries for the rows that later deletes have hidden from inserted ones.
func CStrobe() Algorithm { return new(cStrobe) }

type cStrobe struct {
	jobs  int // jobs counts those that are running for the oldest log entry.
	found []relation.Tuple
}

func (c *cStrobe) advance(m *Maintainer) {
	for c.jobs == 0 && m.Pending() > 0 {
		oldest := m.log.entries[0]
		c.jobs++
		c.run(m, m.seed(oldest.Source, oldest.Inserted), m.pathFrom(oldest.Source, m.view.All()))
	}
}

// run goes on with a job. Only deletes that would have joined its tuples start another, so
// an update has fewer than 2^n jobs, however long the log is.
func (c *cStrobe) run(m *Maintainer, tuples []relation.Tuple, rest joinPath) {
	if len(rest) == 0 || len(tuples) == 0 {
		c.found = append(c.found, tuples...)
		c.jobs--
		if c.jobs == 0 {
			oldest := m.log.entries[0]
			m.commit(1, m.store.having(oldest.Source, oldest.Deleted), c.found)
			c.found = nil
		}
		return
	}
	m.ask(rest[0], tuples, func(v answer) {
		inserted, vanished := m.interference(v, 0)
		if len(vanished) > 0 {
			c.jobs++
			c.run(m, m.join(v.Step, tuples, vanished), rest[1:])
		}
		c.run(m, m.join(v.Step, tuples, without(v.rows, inserted)), rest[1:])
	})
}

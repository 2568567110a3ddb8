package maintain

import "github.com/bondkqml/bond/internal/relation"

// CStrobe gives complete consistency. It works on one update at a time, asks nothing for a
// delete, and sends further queries for the rows that later deletes have hidden from an insert.
func CStrobe() Algorithm { return new(cStrobe) }

type cStrobe struct {
	jobs  int // running for the oldest log entry
	found []relation.Tuple
}

func (c *cStrobe) advance(m *Maintainer) {
	for c.jobs == 0 && m.Pending() > 0 {
		if u := m.log.entries[0]; u.deleted {
			m.commit(1, m.store.having(u), nil)
		} else {
			c.jobs++
			c.run(m, m.seed(u), m.tour(u.source, m.view.All()))
		}
	}
}

// run goes on with a job. Only deletes that would have joined its tuples start another, so
// an insert has fewer than 2^n jobs, however long the log is.
func (c *cStrobe) run(m *Maintainer, tuples []relation.Tuple, rest tour) {
	if len(rest) == 0 {
		c.found = append(c.found, tuples...)
		if c.jobs--; c.jobs == 0 {
			m.commit(1, nil, c.found)
			c.found = nil
		}
		return
	}
	m.ask(rest[0], tuples, func(v visit) {
		inserted, vanished := m.interference(v, 0)
		if len(vanished) > 0 {
			c.jobs++
			c.run(m, m.joined(v.Step, tuples, vanished), rest[1:])
		}
		c.run(m, m.joined(v.Step, tuples, without(v.rows, inserted)), rest[1:])
	})
}

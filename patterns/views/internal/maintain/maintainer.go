// Package maintain keeps a view up to date by one of four algorithms, which may take over
// from each other between any two messages. It does no I/O and reads no clock.
//
// Each source must give its updates and its answers in the order in which it made them.
package maintain

import (
	"fmt"

	"github.com/bondkqml/bond/patterns/views/internal/relation"
)

// An Algorithm holds only uncommitted work, so dropping it loses nothing.
type Algorithm interface {
	// advance starts whatever the log now calls for. It is called first with the whole log, and
	// then after each message.
	advance(m *Maintainer)
}

// A Host carries a maintainer's effects. Its methods must not call the maintainer's Update,
// Answer or Switch.
type Host interface {
	Ask(Query)
	Committed(Commit)
}

// A Query asks a source for its rows that have one of the keys. Further rows do no harm.
type Query struct {
	ID      int64
	Source  int
	Columns []int
	Keys    []relation.Key
}

// A Commit is one atomic change of the view.
type Commit struct {
	Updates        int // Updates counts the oldest updates of the log, which the commit covers whole.
	Removed, Added []relation.Tuple
}

// A Maintainer owns the view and the log of the updates that it does not yet reflect. It is
// not safe for concurrent use.
type Maintainer struct {
	view      *relation.View
	host      Host
	maxTuples int // maxTuples bounds the view, and any partial result.
	store     store
	log       log
	err       error

	algorithm Algorithm
	lastQuery int64
	waiting   map[int64]func(answer []*relation.Row)

	steps map[stepKey]*relation.Step
	paths map[stepKey]joinPath
}

type stepKey struct {
	sources relation.Set
	source  int
}

// New starts with the join of the sources' snapshots. It only logs until it has an algorithm.
func New(view *relation.View, snapshots [][]*relation.Row, most int, host Host) (*Maintainer, error) {
	m := &Maintainer{
		view:      view,
		host:      host,
		maxTuples: most,
		log:       newLog(len(snapshots)),
		waiting:   map[int64]func([]*relation.Row){},
		steps:     map[stepKey]*relation.Step{},
		paths:     map[stepKey]joinPath{},
	}
	tuples, ok := view.Compute(snapshots, most)
	if !ok {
		m.overflow()
		return nil, m.err
	}
	m.store = newStore(len(snapshots), tuples)
	return m, nil
}

// Tuples returns the view, in no order.
func (m *Maintainer) Tuples() []relation.Tuple { return m.store.tuples() }

// Len returns the number of tuples in the view.
func (m *Maintainer) Len() int { return len(m.store.entries) }

// Pending returns the length of the log.
func (m *Maintainer) Pending() int { return len(m.log.entries) }

// PendingRows returns how many rows the log's updates delete and insert.
func (m *Maintainer) PendingRows() int { return m.log.rows }

// Update takes in what a source has done. After an error from this or any other method, the
// view stays as it is.
func (m *Maintainer) Update(u Update) error {
	m.log.add(u)
	return m.advance()
}

// Answer takes in the rows for a query. It ignores those for a query of an earlier algorithm.
func (m *Maintainer) Answer(id int64, rows []*relation.Row) error {
	if then := m.waiting[id]; then != nil && m.err == nil {
		delete(m.waiting, id)
		then(rows)
	}
	return m.advance()
}

// Switch drops the uncommitted work, and starts a fresh algorithm on the whole log.
func (m *Maintainer) Switch(to Algorithm) error {
	m.algorithm = to
	clear(m.waiting)
	return m.advance()
}

func (m *Maintainer) advance() error {
	if m.algorithm != nil && m.err == nil {
		m.algorithm.advance(m)
	}
	return m.err
}

func (m *Maintainer) overflow() {
	m.err = fmt.Errorf("the view, or a join on the way to it, has too many rows: the limit is %d", m.maxTuples)
}

// commit covers the oldest updates of the log.
func (m *Maintainer) commit(updates int, removed, added []relation.Tuple) {
	if m.Len()-len(removed)+len(added) > m.maxTuples {
		m.overflow()
	}
	m.log.drop(updates)
	if m.err != nil {
		return
	}
	for _, t := range removed {
		m.store.remove(t)
	}
	for _, t := range added {
		m.store.add(t)
	}
	m.host.Committed(Commit{Updates: updates, Removed: removed, Added: added})
}

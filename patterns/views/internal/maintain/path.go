package maintain

import (
	"slices"

	"github.com/bondkqml/bond/patterns/views/internal/relation"
)

// This file has what all algorithms do: take tuples from source to source.

// A joinPath is the way through some sources, one step for each.
type joinPath []*relation.Step

func (m *Maintainer) step(visited relation.Set, source int) *relation.Step {
	at := stepKey{visited, source}
	if m.steps[at] == nil {
		m.steps[at] = m.view.Step(visited, source)
	}
	return m.steps[at]
}

// pathFrom returns the path from one source through the others of a set.
func (m *Maintainer) pathFrom(from int, within relation.Set) joinPath {
	at := stepKey{within, from}
	steps, known := m.paths[at]
	if !known {
		visited := relation.SetOf(from)
		for _, source := range m.view.Order(from, within) {
			steps = append(steps, m.step(visited, source))
			visited |= relation.SetOf(source)
		}
		m.paths[at] = steps
	}
	return steps
}

// seed returns a tuple for each of a source's rows that no condition rules out.
func (m *Maintainer) seed(source int, rows []*relation.Row) (tuples []relation.Tuple) {
	first := m.step(0, source)
	for _, row := range rows {
		if t := first.Extend(nil, row); t != nil {
			tuples = append(tuples, t)
		}
	}
	return tuples
}

// An answer holds the rows that a source has given for one step, and the keys that it was asked for.
type answer struct {
	*relation.Step
	keys []relation.Key
	rows []*relation.Row
}

// ask sends the tuples' keys to a source. If they have none, it answers at once with nothing.
func (m *Maintainer) ask(step *relation.Step, tuples []relation.Tuple, then func(answer)) {
	keys := make([]relation.Key, 0, len(tuples))
	for _, t := range tuples {
		if key := step.Key(t); key != "" {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)
	if len(keys) == 0 || m.err != nil {
		then(answer{Step: step})
		return
	}
	m.lastQuery++
	m.waiting[m.lastQuery] = func(rows []*relation.Row) { then(answer{Step: step, keys: keys, rows: rows}) }
	m.host.Ask(Query{ID: m.lastQuery, Source: step.Source, Columns: step.Columns, Keys: keys})
}

// join extends each tuple with each row that fits it.
func (m *Maintainer) join(step *relation.Step, tuples []relation.Tuple, rows []*relation.Row) (longer []relation.Tuple) {
	if len(tuples) == 0 {
		return nil
	}
	for _, t := range step.Join(tuples, rows) {
		if len(longer) == m.maxTuples {
			m.overflow()
			break
		}
		longer = append(longer, t)
	}
	return longer
}

// interference returns how an answer's rows differ from what the source held before its log
// entries after the given serial number: some are new, and others have vanished.
func (m *Maintainer) interference(v answer, after int64) (inserted map[int64]bool, vanished []*relation.Row) {
	for _, c := range m.log.find(v.Source, v.Columns, v.keys) {
		switch {
		case c.update <= after:
		case !c.deleted && inserted == nil:
			inserted = map[int64]bool{c.ID: true}
		case !c.deleted:
			inserted[c.ID] = true
		// A row's insert is found before its delete.
		case !inserted[c.ID]:
			vanished = append(vanished, c.Row)
		}
	}
	return inserted, vanished
}

func without(rows []*relation.Row, ids map[int64]bool) []*relation.Row {
	if len(ids) == 0 {
		return rows
	}
	return slices.DeleteFunc(slices.Clone(rows), func(r *relation.Row) bool { return ids[r.ID] })
}

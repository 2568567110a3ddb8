package maintain

import (
	"slices"

	"github.com/bondkqml/bond/internal/relation"
)

// This file has what all algorithms do: take tuples from source to source.

// A tour is the way through some sources, one step for each.
type tour []*relation.Step

func (m *Maintainer) step(visited relation.Set, source int) *relation.Step {
	at := start{visited, source}
	if m.steps[at] == nil {
		m.steps[at] = m.view.Step(visited, source)
	}
	return m.steps[at]
}

// tour leads from one source through the others of a set.
func (m *Maintainer) tour(from int, within relation.Set) tour {
	at := start{within, from}
	steps, known := m.tours[at]
	if !known {
		visited := relation.SetOf(from)
		for _, source := range m.view.Order(from, within) {
			steps = append(steps, m.step(visited, source))
			visited |= relation.SetOf(source)
		}
		m.tours[at] = steps
	}
	return steps
}

// seed returns the tuple that has only the update's row, unless a condition rules it out.
func (m *Maintainer) seed(u *update) []relation.Tuple {
	if t := m.step(0, u.source).Extend(nil, u.Row); t != nil {
		return []relation.Tuple{t}
	}
	return nil
}

// A visit is a source's answer, as it comes in.
type visit struct {
	*relation.Step
	keys []relation.Key
	rows []*relation.Row
}

// ask sends the tuples' keys to a source. If they have none, it answers at once with nothing.
func (m *Maintainer) ask(step *relation.Step, tuples []relation.Tuple, then func(visit)) {
	keys := make([]relation.Key, 0, len(tuples))
	for _, t := range tuples {
		if key := step.Key(t); key != "" {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	if keys = slices.Compact(keys); len(keys) == 0 || m.err != nil {
		then(visit{Step: step})
		return
	}
	m.lastQuery++
	m.waiting[m.lastQuery] = func(rows []*relation.Row) { then(visit{step, keys, rows}) }
	m.host.Ask(Query{m.lastQuery, step.Source, step.Columns, keys})
}

// join calls add with each longer tuple, and the number of the one that it came from.
func (m *Maintainer) join(step *relation.Step, tuples []relation.Tuple, rows []*relation.Row, add func(from int, t relation.Tuple)) {
	room := m.most
	for from, t := range step.Join(tuples, rows) {
		if room--; room < 0 {
			m.overflow()
			return
		}
		add(from, t)
	}
}

func (m *Maintainer) joined(step *relation.Step, tuples []relation.Tuple, rows []*relation.Row) (longer []relation.Tuple) {
	m.join(step, tuples, rows, func(_ int, t relation.Tuple) { longer = append(longer, t) })
	return longer
}

// interference returns how a visit's rows differ from what the source held before its log
// entries after the given serial number: some are new, and others have vanished.
func (m *Maintainer) interference(v visit, after int64) (inserted map[int64]bool, vanished []*relation.Row) {
	for _, u := range m.log.find(v.Source, v.Columns, v.keys) {
		switch {
		case u.serial <= after:
		case !u.deleted && inserted == nil:
			inserted = map[int64]bool{u.ID: true}
		case !u.deleted:
			inserted[u.ID] = true
		case !inserted[u.ID]: // a row's insert is found before its delete
			vanished = append(vanished, u.Row)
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

package relation

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/bondkqml/bond/internal/base/logic"
	"github.com/bondkqml/bond/kqml"
)

// A Set holds sources, each by its place in the join order.
type Set uint32

// SetOf returns the set of those sources.
func SetOf(sources ...int) (s Set) {
	for _, source := range sources {
		s |= 1 << source
	}
	return s
}

// Has reports whether the source is in s.
func (s Set) Has(source int) bool { return s&(1<<source) != 0 }

// A Tuple has a row from each source that has been joined so far, and nil for the others.
type Tuple []*Row

// Identity is the same for tuples whose rows have the same IDs.
func (t Tuple) Identity() string {
	id := make([]byte, 0, 64)
	for _, row := range t {
		if row != nil {
			id = binary.AppendVarint(id, row.ID)
		}
	}
	return string(id)
}

// A View is a query whose names have been found. It never changes.
type View struct {
	Needs  [][]Column // Needs gives, for each source, the cells that its rows have here.
	Titles []string   // Titles name the result's columns.

	keywords   []kqml.Value
	outputs    []field
	equalities [][2]field // equalities lists each equality in both directions.
	conditions []*condition
}

// All returns the set of its sources.
func (v *View) All() Set { return 1<<len(v.Needs) - 1 }

// Order returns the visiting order from one source through the others of a set: down from
// it and then up, but putting off any that nothing visited is joined to.
func (v *View) Order(from int, within Set) (order []int) {
	var waiting []int
	for i := range v.Needs {
		if i < from && within.Has(i) {
			waiting = slices.Insert(waiting, 0, i)
		} else if i > from && within.Has(i) {
			waiting = append(waiting, i)
		}
	}
	for visited := SetOf(from); ; {
		i := slices.IndexFunc(waiting, func(next int) bool { return v.Step(visited, next).Columns != nil })
		if i < 0 {
			return order
		}
		order = append(order, waiting[i])
		visited |= SetOf(waiting[i])
		waiting = slices.Delete(waiting, i, i+1)
	}
}

// Project gives a whole tuple as (:title value ...).
func (v *View) Project(t Tuple) kqml.Value {
	items := make([]kqml.Value, 0, 2*len(v.outputs))
	for i, f := range v.outputs {
		items = append(items, v.keywords[i], t[f.source].Cells[f.column])
	}
	return kqml.List(items...)
}

// A Step joins one more source to tuples.
type Step struct {
	Source  int
	Columns []int // Columns are those of that source, which must equal the tuples' fields.
	Covers  Set   // Covers holds the sources that its results have.

	width      int
	fields     []field
	conditions []*condition // conditions holds those that this step completes.
}

// Step returns the step from tuples with the visited sources. With none, it starts tuples.
func (v *View) Step(visited Set, source int) *Step {
	s := &Step{Source: source, Covers: visited | SetOf(source), width: len(v.Needs)}
	for _, pair := range v.equalities {
		if pair[0].source == source && visited.Has(pair[1].source) {
			s.Columns = append(s.Columns, pair[0].column)
			s.fields = append(s.fields, pair[1])
		}
	}
	for _, c := range v.conditions {
		if c.reads&^s.Covers == 0 && (c.reads.Has(source) || visited == 0) {
			s.conditions = append(s.conditions, c)
		}
	}
	return s
}

// Key returns what a row must have to join the tuple.
func (s *Step) Key(t Tuple) Key {
	return keyOf(len(s.fields), func(i int) kqml.Value { return t[s.fields[i].source].Cells[s.fields[i].column] })
}

// Extend returns a copy of t with the row, or nil if a condition fails. The keys must be
// equal. For a first step, t is nil.
func (s *Step) Extend(t Tuple, row *Row) Tuple {
	longer := make(Tuple, s.width)
	copy(longer, t)
	longer[s.Source] = row
	for _, c := range s.conditions {
		if c.test(longer) != logic.True {
			return nil
		}
	}
	return longer
}

// Join yields each of the tuples, by its number, with each row that fits it. Its work is
// linear in what it takes and yields.
func (s *Step) Join(tuples []Tuple, rows []*Row) iter.Seq2[int, Tuple] {
	return func(yield func(int, Tuple) bool) {
		if len(rows) == 0 {
			return
		}
		byKey := make(map[Key][]int, len(tuples))
		for i, t := range tuples {
			key := s.Key(t)
			byKey[key] = append(byKey[key], i)
		}
		delete(byKey, "")
		for _, row := range rows {
			for _, i := range byKey[row.Key(s.Columns)] {
				if longer := s.Extend(tuples[i], row); longer != nil && !yield(i, longer) {
					return
				}
			}
		}
	}
}

// Compute joins whole tables. It gives up once a result, or a part of one, has more tuples than most.
func (v *View) Compute(tables [][]*Row, most int) (tuples []Tuple, ok bool) {
	step := v.Step(0, 0)
	for _, row := range tables[0] {
		if t := step.Extend(nil, row); t != nil {
			tuples = append(tuples, t)
		}
	}
	for _, source := range v.Order(0, v.All()) {
		step = v.Step(step.Covers, source)
		longer := make([]Tuple, 0, len(tuples))
		for _, t := range step.Join(tuples, tables[source]) {
			longer = append(longer, t)
			if len(longer) > most {
				return nil, false
			}
		}
		tuples = longer
	}
	return tuples, len(tuples) <= most
}

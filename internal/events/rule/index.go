package rule

import (
	"math"
	"slices"

	"github.com/bondkqml/bond/kqml"
)

// An Index finds which of many filters match an event, each known by a T. The
// zero value is empty. It is not safe for concurrent use.
type Index[T comparable] struct {
	byType map[string][]entry[T] // byType lists the filters that take any type under "".
}

// An entry holds what most rules come down to, so that trying it seldom has to
// follow a pointer.
type entry[T comparable] struct {
	span
	filter *Filter
	item   T
}

// A span is a range in which a numeric field must lie for a rule to match.
type span struct {
	field     string // field is empty if the rule has no such field.
	low, high float64
	suffices  bool // suffices says that the rule holds wherever the field is strictly inside.
}

// Add lists a filter.
func (x *Index[T]) Add(f *Filter, item T) {
	if x.byType == nil {
		x.byType = map[string][]entry[T]{}
	}
	for _, name := range f.indexKeys() {
		e := entry[T]{span: spanOf(f.condition), filter: f, item: item}
		others := x.byType[name]
		if n := len(others); n > 0 && others[n-1].field == e.field {
			e.field = others[n-1].field // Strings that share their bytes are quicker to compare.
		}
		x.byType[name] = append(others, e)
	}
}

// Remove undoes Add.
func (x *Index[T]) Remove(f *Filter, item T) {
	for _, name := range f.indexKeys() {
		x.byType[name] = slices.DeleteFunc(x.byType[name], func(e entry[T]) bool { return e.item == item })
		if len(x.byType[name]) == 0 {
			delete(x.byType, name)
		}
	}
}

func (f *Filter) indexKeys() []string {
	if f.types == nil {
		return []string{""}
	}
	return f.types
}

// Match appends to dst the items whose filters match. Events of one type get them
// in one order.
func (x *Index[T]) Match(dst []T, event kqml.Value) []T {
	s := subject{event: event}
	if name := typeOf(event); name != "" {
		dst = match(dst, x.byType[name], &s)
	}
	return match(dst, x.byType[""], &s)
}

// match appends the items of the entries that match. Most are decided by their span alone.
func match[T comparable](dst []T, entries []entry[T], s *subject) []T {
	var field string
	var at float64
	for i := range entries {
		e := &entries[i]
		if e.field != field {
			field = e.field
			at = math.NaN()
			if v := s.field(field); v.isNumber() {
				at = v.Real
			}
		}
		inside := e.low < at && at < e.high
		if inside && e.suffices {
			dst = append(dst, e.item)
			continue
		}
		mayMatch := inside || field == "" || at == e.low || at == e.high
		if mayMatch && e.filter.accepts(s) {
			dst = append(dst, e.item)
		}
	}
	return dst
}

func spanOf(condition *expr) span {
	if condition == nil {
		return span{}
	}
	terms := []*expr{condition}
	if condition.op == opAnd {
		terms = condition.args
	}
	s := span{low: math.Inf(-1), high: math.Inf(1)}
	used := 0
	for _, t := range terms {
		if s.narrow(t) {
			used++
		}
	}
	s.suffices = used == len(terms)
	return s
}

// narrow takes in a term if it compares the span's field with a number.
func (s *span) narrow(term *expr) bool {
	if term.op != opEqual && term.op != opLess && term.op != opAtMost {
		return false
	}
	field := term.args[0]
	bound := term.args[1]
	below := field.op == opField
	if !below {
		field, bound = bound, field
	}
	isOtherField := s.field != "" && s.field != field.key
	if field.op != opField || !bound.value.isNumber() || isOtherField {
		return false
	}
	s.field = field.key
	if below || term.op == opEqual {
		s.high = min(s.high, bound.value.Real)
	}
	if !below || term.op == opEqual {
		s.low = max(s.low, bound.value.Real)
	}
	return true
}

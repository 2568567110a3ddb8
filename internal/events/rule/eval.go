package rule

import (
	"strings"

	"github.com/bondkqml/bond/internal/base/logic"
	"github.com/bondkqml/bond/internal/service/compare"
	"github.com/bondkqml/bond/kqml"
)

// A subject is an event under test. It remembers the fields last read, as rules
// about one type mostly read the same few.
type subject struct {
	event      kqml.Value
	self, peer *Place // A relation reads these in place of an event.

	read  int
	names [4]string
	known [4]value
}

// field returns the value of the event's field with a dotted name.
func (s *subject) field(name string) value {
	if s.self != nil {
		return s.located(name).value
	}
	for i := range min(s.read, len(s.names)) {
		if s.names[i] == name {
			return s.known[i]
		}
	}
	i := s.read % len(s.names)
	s.names[i] = name
	s.known[i] = valueOf(lookUp(s.event, name))
	s.read++
	return s.known[i]
}

// lookUp follows a dotted name into nested lists.
func lookUp(v kqml.Value, dotted string) kqml.Value {
	for step := range strings.SplitSeq(dotted, ".") {
		v = v.Get(step)
	}
	return v
}

// test evaluates an expression as a condition.
func (e *expr) test(s *subject) logic.Truth {
	switch e.op {
	case opNot:
		return e.args[0].test(s).Not()
	case opAnd:
		all := logic.True
		for i := 0; i < len(e.args) && all != logic.False; i++ {
			all = all.And(e.args[i].test(s))
		}
		return all
	case opOr:
		some := logic.False
		for i := 0; i < len(e.args) && some != logic.True; i++ {
			some = some.Or(e.args[i].test(s))
		}
		return some
	case opEqual, opUnequal, opLess, opAtMost:
		return relate(comparisons[e.op], e.args[0].eval(s), e.args[1].eval(s))
	}
	return e.eval(s).truth()
}

// The normal form has no > or >=, because it swaps their arguments.
var comparisons = [...]compare.Operator{
	opEqual:   compare.Equal,
	opUnequal: compare.Unequal,
	opLess:    compare.Less,
	opAtMost:  compare.Less | compare.Equal,
}

// eval evaluates an expression as a value.
func (e *expr) eval(s *subject) value {
	switch {
	case e.op == opLiteral:
		return e.value
	case e.op == opField:
		return s.field(e.key)
	case e.op <= opDivide:
		return calculate(e.op, e.args[0].eval(s), e.args[1].eval(s))
	case e.op < opEqual:
		return e.call(s)
	}
	if truth := e.test(s); truth != logic.Unknown {
		return boolean(truth == logic.True)
	}
	return value{}
}

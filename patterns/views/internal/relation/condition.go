package relation

import (
	"github.com/bondkqml/bond/internal/base/logic"
	"github.com/bondkqml/bond/internal/service/compare"
	"github.com/bondkqml/bond/internal/storage/sqldb"
	"github.com/bondkqml/bond/kqml"
)

type operator uint8

const (
	opCompare operator = iota
	opIsNull
	opNot
	opAnd
	opOr
)

type condition struct {
	op    operator
	reads Set
	terms []*condition

	left, right operand
	wanted      compare.Operator
	as          sqldb.Form // as is Instant, Date or Number, if the values are compared as such.
}

type field struct{ source, column int }

type operand struct {
	field
	literal kqml.Value
	form    sqldb.Form
	text    string // text is the operand as the query has it.
}

func (o operand) constant() bool { return !o.literal.IsZero() }

func (o operand) reads() Set {
	if o.constant() {
		return 0
	}
	return SetOf(o.source)
}

func (o operand) in(t Tuple) kqml.Value {
	if o.constant() {
		return o.literal
	}
	return t[o.source].Cells[o.column]
}

// test evaluates the condition for a tuple that has a row of each source that it reads.
func (c *condition) test(t Tuple) logic.Truth {
	switch c.op {
	case opIsNull:
		return logic.Of(isNull(c.left.in(t)))
	case opCompare:
		sign, known := c.order(c.left.in(t), c.right.in(t))
		if !known {
			return logic.Unknown
		}
		return logic.Of(c.wanted.Holds(sign))
	case opNot:
		return c.terms[0].test(t).Not()
	case opAnd:
		all := logic.True
		for i := 0; i < len(c.terms) && all != logic.False; i++ {
			all = all.And(c.terms[i].test(t))
		}
		return all
	}
	some := logic.False
	for i := 0; i < len(c.terms) && some != logic.True; i++ {
		some = some.Or(c.terms[i].test(t))
	}
	return some
}

func (c *condition) order(a, b kqml.Value) (sign int, known bool) {
	switch {
	case isNull(a) || isNull(b):
		return 0, false
	case a == b:
		return 0, true
	case c.as == sqldb.Instant:
		return orderTimes(a, b)
	case c.as == sqldb.Date:
		return orderDates(a, b), true
	case c.as == sqldb.Number:
		return orderNumbers(a, b), true
	}
	return order(a, b), true
}

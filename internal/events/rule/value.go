package rule

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"github.com/bondkqml/bond/internal/base/logic"
	"github.com/bondkqml/bond/internal/service/compare"
	"github.com/bondkqml/bond/kqml"
)

// A value is what an expression gives. Integers stay exact while they fit. The zero value is
// unknown, and comes of a missing field, a wrong type or a division by zero.
type value compare.Value

func integer(n int64) value { return value(compare.Integer(n)) }

func number(f float64) value { return value(compare.Number(f)) }

func valueOf(v kqml.Value) value { return value(compare.Of(v)) }

func boolean(b bool) value {
	if b {
		return value{Kind: compare.KindBoolean, Whole: 1}
	}
	return value{Kind: compare.KindBoolean}
}

func (v value) isNumber() bool { return compare.Value(v).IsNumber() }

func (v value) isWord(word string) bool {
	return v.Kind == compare.KindWord && strings.EqualFold(v.Text, word)
}

// key spells a literal in the normal form of a rule.
func (v value) key() string {
	switch v.Kind {
	case compare.KindBoolean:
		return strconv.FormatBool(v.Whole == 1)
	case compare.KindInteger:
		return strconv.FormatInt(v.Whole, 10)
	case compare.KindReal:
		return strconv.FormatFloat(v.Real, 'e', -1, 64)
	}
	return strconv.Quote(v.Text)
}

// truth reads a value as a condition. Lisp's t and nil count as true and false.
func (v value) truth() logic.Truth {
	switch {
	case v.Kind == compare.KindBoolean:
		return logic.Of(v.Whole == 1)
	case v.isWord("true") || v.isWord("t"):
		return logic.True
	case v.isWord("false") || v.isWord("nil"):
		return logic.False
	}
	return logic.Unknown
}

// relate applies a comparison. Of values that have no order, two truths can still be equal or
// unequal. Any other comparison of them is unknown.
func relate(op compare.Operator, a, b value) logic.Truth {
	if order, ok := compare.Order(compare.Value(a), compare.Value(b)); ok {
		return logic.Of(op.Holds(order))
	}
	needsOrder := op != compare.Equal && op != compare.Unequal
	if needsOrder || a.truth() == logic.Unknown || b.truth() == logic.Unknown {
		return logic.Unknown
	}
	return logic.Of(op.Holds(cmp.Compare(a.truth(), b.truth())))
}

// calculate applies an arithmetic operator. The result is unknown unless both values are numbers.
func calculate(op operator, a, b value) value {
	if !a.isNumber() || !b.isNumber() {
		return value{}
	}
	var rounded float64
	var exact int64
	switch op {
	case opAdd:
		rounded = a.Real + b.Real
		exact = a.Whole + b.Whole
	case opSubtract:
		rounded = a.Real - b.Real
		exact = a.Whole - b.Whole
	case opMultiply:
		rounded = a.Real * b.Real
		exact = a.Whole * b.Whole
	default:
		return number(a.Real / b.Real)
	}
	const safeInteger = 9e18 // An int64 of less than this magnitude has not overflowed.
	if a.Kind == compare.KindInteger && b.Kind == compare.KindInteger && math.Abs(rounded) < safeInteger {
		return integer(exact)
	}
	return number(rounded)
}

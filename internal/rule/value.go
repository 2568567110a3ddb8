package rule

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"github.com/bondkqml/bond/kqml"
)

type kind uint8

const (
	kindUnknown kind = iota // a missing field, a wrong type, a division by zero
	kindTruth
	kindInteger
	kindReal
	kindString
	kindWord // a string that ignores case
)

// A value is what an expression gives. Integers stay exact while they fit.
type value struct {
	kind  kind
	whole int64   // an integer; 1 for true
	real  float64 // any number
	text  string
}

func integer(n int64) value { return value{kind: kindInteger, whole: n, real: float64(n)} }

func number(f float64) value {
	switch {
	case math.IsInf(f, 0) || math.IsNaN(f):
		return value{}
	case f == math.Trunc(f) && math.Abs(f) < 1<<53:
		return integer(int64(f))
	}
	return value{kind: kindReal, real: f}
}

func truth(b bool) value {
	if b {
		return value{kind: kindTruth, whole: 1}
	}
	return value{kind: kindTruth}
}

func valueOf(v kqml.Value) value {
	if v.Kind() == kqml.KindString {
		return value{kind: kindString, text: v.Text()}
	} else if v.Kind() != kqml.KindWord {
		return value{}
	}
	f, ok := v.Float()
	if !ok {
		return value{kind: kindWord, text: v.Text()}
	}
	if math.Abs(f) >= 1<<53 {
		if n, ok := v.Int(); ok {
			return integer(n)
		}
	}
	return number(f)
}

func (v value) isNumber() bool { return v.kind == kindInteger || v.kind == kindReal }

func (v value) key() string {
	switch v.kind {
	case kindTruth:
		return strconv.FormatBool(v.whole == 1)
	case kindInteger:
		return strconv.FormatInt(v.whole, 10)
	case kindReal:
		return strconv.FormatFloat(v.real, 'e', -1, 64)
	}
	return strconv.Quote(v.text)
}

// A verdict is true, false or neither. They are in this order so that and is the
// least, or the greatest, and not the opposite.
type verdict int8

const (
	no verdict = iota - 1
	neither
	yes
)

func verdictOf(b bool) verdict {
	if b {
		return yes
	}
	return no
}

// verdict reads Lisp's t and nil too.
func (v value) verdict() verdict {
	switch is := func(word string) bool { return v.kind == kindWord && strings.EqualFold(v.text, word) }; {
	case v.kind == kindTruth:
		return verdictOf(v.whole == 1)
	case is("true") || is("t"):
		return yes
	case is("false") || is("nil"):
		return no
	}
	return neither
}

func relate(op operator, a, b value) verdict {
	var order int
	switch {
	case a.kind == kindInteger && b.kind == kindInteger:
		order = cmp.Compare(a.whole, b.whole)
	case a.isNumber() && b.isNumber():
		order = cmp.Compare(a.real, b.real)
	case a.kind == kindString && b.kind == kindString:
		order = strings.Compare(a.text, b.text)
	case a.kind >= kindString && b.kind >= kindString:
		order = strings.Compare(strings.ToLower(a.text), strings.ToLower(b.text))
	case op > opUnequal || a.verdict() == neither || b.verdict() == neither:
		return neither
	default:
		order = cmp.Compare(a.verdict(), b.verdict())
	}
	switch op {
	case opEqual:
		return verdictOf(order == 0)
	case opUnequal:
		return verdictOf(order != 0)
	case opLess:
		return verdictOf(order < 0)
	}
	return verdictOf(order <= 0)
}

func calculate(op operator, a, b value) value {
	if !a.isNumber() || !b.isNumber() {
		return value{}
	}
	var f float64
	var n int64
	switch op {
	case opAdd:
		f, n = a.real+b.real, a.whole+b.whole
	case opSubtract:
		f, n = a.real-b.real, a.whole-b.whole
	case opMultiply:
		f, n = a.real*b.real, a.whole*b.whole
	default:
		return number(a.real / b.real)
	}
	if a.kind == kindInteger && b.kind == kindInteger && math.Abs(f) < 9e18 {
		return integer(n)
	}
	return number(f)
}

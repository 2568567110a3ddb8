// Package compare orders two values, for rules, the broker's constraints, database queries and views.
//
// Each of those reads its operands as a [Value], and has its own rule for two that [Order]
// cannot compare: a rule calls the result unknown, the broker and a database call the values
// unequal, and a view puts numbers before text.
package compare

import (
	"cmp"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/kqml"
)

// A Kind says how a value compares.
type Kind uint8

// The kinds. Numbers compare with numbers and text with text.
const (
	KindNone    Kind = iota // It compares with nothing.
	KindBoolean             // It has no order.
	KindInteger             // It compares exactly with another integer.
	KindReal                // It compares as a float64.
	KindDecimal             // It compares exactly with another decimal, however many digits they have.
	KindString              // It compares by its bytes.
	KindWord                // It is text whose case does not matter.
)

// A Value is an operand of a comparison. The zero Value compares with nothing.
type Value struct {
	Kind  Kind
	Whole int64   // Whole holds an integer, or 1 for true.
	Real  float64 // Real holds any number, rounded if need be.
	Text  string  // Text holds a string, a word, or the spelling of a decimal.
}

// exactIntegers is the magnitude below which a float64 holds every integer.
const exactIntegers = 1 << 53

// Integer returns the value of n.
func Integer(n int64) Value { return Value{Kind: KindInteger, Whole: n, Real: float64(n)} }

// Number returns the value of f, which is an integer if f is exactly one. An infinity or a NaN
// gives the zero Value.
func Number(f float64) Value {
	switch {
	case math.IsInf(f, 0) || math.IsNaN(f):
		return Value{}
	case f == math.Trunc(f) && math.Abs(f) < exactIntegers:
		return Integer(int64(f))
	}
	return Value{Kind: KindReal, Real: f}
}

// Decimal returns the value of a numeral. The caller must have checked that it spells a decimal
// number whose exponent has only a few digits.
func Decimal(numeral string) Value {
	// A number that is too large becomes infinite, which keeps the order.
	rounded, _ := strconv.ParseFloat(numeral, 64)
	return Value{Kind: KindDecimal, Real: rounded, Text: numeral}
}

// String returns the value of text whose case matters.
func String(text string) Value { return Value{Kind: KindString, Text: text} }

// Of reads a KQML number, word or string. Anything else gives the zero Value.
func Of(v kqml.Value) Value {
	if v.Kind() == kqml.KindString {
		return String(v.Text())
	}
	if v.Kind() != kqml.KindWord {
		return Value{}
	}
	f, ok := v.Float()
	if !ok {
		return Value{Kind: KindWord, Text: v.Text()}
	}
	if math.Abs(f) >= exactIntegers {
		if n, ok := v.Int(); ok {
			return Integer(n)
		}
	}
	return Number(f)
}

// IsNumber reports whether v is an integer, a real or a decimal.
func (v Value) IsNumber() bool { return KindInteger <= v.Kind && v.Kind <= KindDecimal }

func (v Value) isText() bool { return v.Kind == KindString || v.Kind == KindWord }

// Order returns -1, 0 or 1 as a is less than, equal to or greater than b. It reports false
// unless both are numbers or both are text.
func Order(a, b Value) (order int, ok bool) {
	switch {
	case a.Kind == KindInteger && b.Kind == KindInteger:
		return cmp.Compare(a.Whole, b.Whole), true
	case a.Kind == KindDecimal && b.Kind == KindDecimal && a.Real == b.Real:
		return orderExactly(a.Text, b.Text), true
	case a.IsNumber() && b.IsNumber():
		return cmp.Compare(a.Real, b.Real), true
	case a.Kind == KindString && b.Kind == KindString:
		return strings.Compare(a.Text, b.Text), true
	case a.isText() && b.isText():
		return strings.Compare(fold.Case(a.Text), fold.Case(b.Text)), true
	}
	return 0, false
}

// orderExactly is slow, so it is kept for numerals that round to the same float64.
func orderExactly(a, b string) int {
	if a == b {
		return 0
	}
	// Those who call Decimal have checked the spelling.
	x, _ := new(big.Rat).SetString(a)
	y, _ := new(big.Rat).SetString(b)
	return x.Cmp(y)
}

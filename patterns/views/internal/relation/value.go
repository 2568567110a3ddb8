package relation

import (
	"cmp"
	"math/big"
	"strings"

	"github.com/bondkqml/bond/internal/service/compare"
	"github.com/bondkqml/bond/internal/storage/sqldb"
	"github.com/bondkqml/bond/kqml"
)

func isNull(v kqml.Value) bool { return v.IsZero() || v.Is("nil") }

// numeral returns the number that v spells. True and false are 1 and 0.
func numeral(v kqml.Value) (string, bool) {
	switch s := v.String(); {
	case v.Kind() != kqml.KindWord:
		return "", false
	case plainInteger(s):
		return s, true
	case v.Is("true"):
		return "1", true
	case v.Is("false"):
		return "0", true
	default:
		return s, sqldb.IsNumber(s)
	}
}

// plainInteger reports whether s is a whole number in its shortest spelling.
func plainInteger(s string) bool {
	digits := strings.TrimPrefix(s, "-")
	for _, c := range []byte(digits) {
		if c < '0' || c > '9' {
			return false
		}
	}
	return s == "0" || digits != "" && digits[0] != '0' && len(digits) < 100
}

// nonFinite ranks the values of a column of numbers that come as text, as PostgreSQL orders them.
var nonFinite = map[string]int{"-Inf": -1, "-Infinity": -1, "+Inf": 1, "Infinity": 1, "NaN": 2}

func isMinusInfinity(text string) bool { return nonFinite[text] < 0 }

// order compares two values that are not null. Numbers compare exactly, and text by its bytes.
// A number comes before any text but that for minus infinity.
func order(a, b kqml.Value) int {
	x := comparand(a)
	y := comparand(b)
	if sign, ok := compare.Order(x, y); ok {
		return sign
	}
	if x.IsNumber() && !isMinusInfinity(y.Text) || isMinusInfinity(x.Text) {
		return -1
	}
	return 1
}

// comparand reads a cell as a number if it spells one, and otherwise as text.
func comparand(v kqml.Value) compare.Value {
	if digits, ok := numeral(v); ok {
		return compare.Decimal(digits)
	}
	return compare.String(v.Text())
}

// orderNumbers is order for a column of numbers, where "+Inf" is one of them.
func orderNumbers(a, b kqml.Value) int {
	if a.Kind() == kqml.KindString && b.Kind() == kqml.KindString {
		m := nonFinite[a.Text()]
		n := nonFinite[b.Text()]
		if m != 0 && n != 0 {
			return cmp.Compare(m, n)
		}
	}
	return order(a, b)
}

func shortest(exact *big.Rat) string {
	digits, _ := exact.FloatPrec()
	return exact.FloatString(digits)
}

// A Key is the same for lists of values that are equal one by one. It is KQML text. The
// empty Key stands for values with a null among them, which equal nothing.
//
// An index does not know what its column will be compared with, so text that could be a time has
// the key of its Unix seconds. Values with one key may thus differ, and a join tests them again.
type Key string

func appendKey(dst []byte, v kqml.Value) []byte {
	if len(dst) > 0 {
		dst = append(dst, ' ')
	}
	if s, ok := numeral(v); ok && plainInteger(s) {
		return append(dst, s...)
	} else if ok {
		return append(dst, shortest(sqldb.Exactly(s))...)
	}
	text := v.Text()
	if t, ok := parseTime(text); ok {
		return append(dst, unixSeconds(t)...)
	}
	switch {
	case text == "Infinity":
		v = kqml.String("+Inf")
	case text == "-Infinity":
		v = kqml.String("-Inf")
	case v.Kind() != kqml.KindString:
		v = kqml.String(text)
	}
	return append(dst, v.String()...)
}

// keyOf takes the values by their number.
func keyOf(count int, value func(int) kqml.Value) Key {
	key := make([]byte, 0, 64)
	for i := range count {
		v := value(i)
		if isNull(v) {
			return ""
		}
		key = appendKey(key, v)
	}
	return Key(key)
}

// MarshalKQML writes the list of the values.
func (k Key) MarshalKQML() (kqml.Value, error) { return kqml.Parse("(" + string(k) + ")") }

// UnmarshalKQML reads a list of values.
func (k *Key) UnmarshalKQML(list kqml.Value) error {
	*k = keyOf(list.Len(), list.At)
	return nil
}

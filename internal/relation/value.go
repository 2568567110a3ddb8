package relation

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/bondkqml/bond/internal/sqldb"
	"github.com/bondkqml/bond/kqml"
)

func null(v kqml.Value) bool { return v.IsZero() || v.Is("nil") }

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

// lowest reports whether v is minus infinity, which comes as text, as do the others that are no number.
func lowest(v kqml.Value) bool { return v.Text() == "-Inf" || v.Text() == "-Infinity" }

// order compares two values that are not null: numbers exactly, and before any text, which
// goes by its bytes.
func order(a, b kqml.Value, ofTimes bool) int {
	m, aIsNumber := numeral(a)
	n, bIsNumber := numeral(b)
	switch {
	case aIsNumber && bIsNumber:
		x, _ := strconv.ParseFloat(m, 64) // too large a one is infinite, which keeps the order
		y, _ := strconv.ParseFloat(n, 64)
		if x != y || m == n {
			return cmp.Compare(x, y)
		}
		return sqldb.Exactly(m).Cmp(sqldb.Exactly(n))
	case aIsNumber && !lowest(b), bIsNumber && lowest(a):
		return -1
	case aIsNumber || bIsNumber:
		return 1
	case ofTimes:
		s, ok := sqldb.ParseTime(a.Text())
		if t, also := sqldb.ParseTime(b.Text()); ok && also {
			return s.Compare(t)
		}
	}
	return strings.Compare(a.Text(), b.Text())
}

// A Key is the same for lists of values that are equal one by one. It is KQML text. The
// empty Key stands for values with a null among them, which equal nothing.
type Key string

func appendKey(dst []byte, v kqml.Value) []byte {
	if len(dst) > 0 {
		dst = append(dst, ' ')
	}
	if s, ok := numeral(v); ok && plainInteger(s) {
		return append(dst, s...)
	} else if ok {
		exact := sqldb.Exactly(s)
		digits, _ := exact.FloatPrec()
		return append(dst, exact.FloatString(digits)...)
	} else if v.Kind() != kqml.KindString {
		v = kqml.String(v.Text())
	}
	return append(dst, v.String()...)
}

// keyOf takes the values by their number.
func keyOf(count int, value func(int) kqml.Value) Key {
	key := make([]byte, 0, 64)
	for i := range count {
		v := value(i)
		if null(v) {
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

package sqldb

import (
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

var decimalSyntax = regexp.MustCompile(`^[+-]?(\d{1,1000}(\.\d{0,1000})?|\.\d{1,1000})([eE][+-]?\d{1,3})?$`)

// IsNumber reports whether s spells a decimal number.
func IsNumber(s string) bool { return decimalSyntax.MatchString(s) }

// Exactly returns the number that s spells, or nil.
func Exactly(s string) *big.Rat {
	if !decimalSyntax.MatchString(s) {
		return nil
	}
	r, _ := new(big.Rat).SetString(s) // the syntax is a part of what it takes
	return r
}

// ParseTime takes RFC 3339, and the forms of it that SQLite's own functions do: with a space
// for the T, with no zone for UTC, or a date alone. It also takes what Go's driver writes.
func ParseTime(s string) (t time.Time, ok bool) {
	const day = len(time.DateOnly)
	if strings.Count(s, " ") > 1 {
		parts := strings.SplitN(s, " ", 4)
		t, err := time.Parse(time.DateTime+" -0700", strings.Join(parts[:3], " "))
		return t, err == nil
	}
	text := append(make([]byte, 0, len(time.RFC3339Nano)), s...)
	switch {
	case len(s) == day:
		text = append(text, "T00:00:00Z"...)
	case len(s) < len(time.DateTime):
		return t, false
	case !strings.ContainsAny(s[len(time.DateTime):], "Z+-"):
		text = append(text, 'Z')
	}
	if text[day] == ' ' {
		text[day] = 'T'
	}
	err := t.UnmarshalText(text)
	return t, err == nil
}

func appendTime(dst []byte, t time.Time) []byte {
	return append(t.AppendFormat(append(dst, '"'), time.RFC3339Nano), '"')
}

// AppendValue writes what the driver has read from the column.
func (c *Column) AppendValue(dst []byte, stored any) ([]byte, error) {
	switch v := stored.(type) {
	case nil:
		return append(dst, "nil"...), nil
	case int64:
		if c.Form == Boolean && (v == 0 || v == 1) {
			return strconv.AppendBool(dst, v == 1), nil
		}
		return c.pad(strconv.AppendInt(dst, v, 10), len(dst)), nil
	case float64:
		if math.IsInf(v, 0) || math.IsNaN(v) {
			return kqml.Append(dst, strconv.FormatFloat(v, 'g', -1, 64))
		} else if c.Form == Decimal {
			return c.pad(strconv.AppendFloat(dst, v, 'f', -1, 64), len(dst)), nil
		}
	case time.Time:
		return appendTime(dst, v.UTC()), nil
	case []byte:
		if c.Form == Text || c.Form == Decimal && decimalSyntax.Match(v) {
			return c.AppendValue(dst, string(v))
		}
	case string:
		switch c.Form {
		case Decimal, Number:
			if decimalSyntax.MatchString(v) {
				return c.pad(append(dst, v...), len(dst)), nil
			}
		case Instant:
			if t, ok := ParseTime(v); ok {
				return appendTime(dst, t), nil
			}
		case Binary:
			stored = []byte(v)
		}
	}
	dst, err := kqml.Append(dst, stored)
	if text, ok := stored.(string); err != nil && ok && !utf8.ValidString(text) {
		return dst, object.ErrFailed.Errorf("a value of %s is not UTF-8", c.Name)
	} else if err != nil {
		return dst, object.ErrFailed.Errorf("a value of %s cannot be sent: %v", c.Name, err)
	}
	return dst, nil
}

// pad gives the number that starts at dst[start] the column's scale.
func (c *Column) pad(dst []byte, start int) []byte {
	if c.Scale == 0 {
		return dst
	}
	_, fraction, pointed := strings.Cut(string(dst[start:]), ".")
	if !pointed {
		dst = append(dst, '.')
	}
	return append(dst, strings.Repeat("0", max(c.Scale-len(fraction), 0))...)
}

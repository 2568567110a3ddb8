package sqldb

import (
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/bondkqml/bond/internal/service/fault"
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
	r, _ := new(big.Rat).SetString(s) // SetString takes everything that has this syntax.
	return r
}

func appendTime(dst []byte, t time.Time) []byte {
	return append(t.AppendFormat(append(dst, '"'), time.RFC3339Nano), '"')
}

// AppendValue writes what the driver has read from the column. A time is written in RFC 3339,
// whichever way SQLite has it stored.
func (c *Column) AppendValue(dst []byte, stored any) ([]byte, error) {
	if c.Form == Instant {
		if t, ok := storedTime(stored); ok {
			return appendTime(dst, t), nil
		}
	}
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
		}
		if c.Form == Decimal {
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
		case Binary:
			stored = []byte(v)
		}
	}
	dst, err := kqml.Append(dst, stored)
	if text, ok := stored.(string); err != nil && ok && !utf8.ValidString(text) {
		return dst, fault.Errorf(object.ErrFailed, "a value of %s is not UTF-8", c.Name)
	}
	if err != nil {
		return dst, fault.Errorf(object.ErrFailed, "a value of %s cannot be sent: %v", c.Name, err)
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

package database

import (
	"encoding/base64"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file carries single values between KQML and SQL.

// A form is how a column's values are written in KQML.
type form string

const (
	integer form = "integer"
	decimal form = "decimal"
	number  form = "number"
	boolean form = "boolean"
	text    form = "string"
	binary  form = "bytes"
	instant form = "time"
	date    form = "date"
	untyped form = "any" // SQLite's: each value keeps its own
)

type column struct {
	name   string // canonical
	quoted string // for SQL
	form   form
	scale  int    // the digits after a decimal's point, if declared
	read   string // the expression that selects it
}

var decimalSyntax = regexp.MustCompile(`^[+-]?(\d{1,1000}(\.\d{0,1000})?|\.\d{1,1000})([eE][+-]?\d{1,3})?$`)

// exactly returns the number that s spells, or nil.
func exactly(s string) *big.Rat {
	if !decimalSyntax.MatchString(s) {
		return nil
	}
	r, _ := new(big.Rat).SetString(s) // the syntax is a part of what it takes
	return r
}

// parseTime takes RFC 3339, and the forms of it that SQLite's own functions do: with a space
// for the T, with no zone for UTC, or a date alone. It also takes what Go's driver writes.
func parseTime(s string) (t time.Time, ok bool) {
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

var expectations = map[form]string{
	integer: "a whole number of up to 64 bits", decimal: "a decimal number", number: "a number", boolean: "true or false", text: "a string",
	binary: "bytes, as a base64 string", instant: `a time such as "2026-03-01T12:00:00Z"`, date: `a date such as "2026-03-01"`, untyped: "a number or a string",
}

// parse returns v as nil, an int64, a float64, a bool, a string, a []byte, a time.Time or
// a numeral.
func (c *column) parse(v kqml.Value) (parsed any, err error) {
	s, ok := v.Text(), v.Kind() == kqml.KindWord || v.Kind() == kqml.KindString
	switch {
	case isNull(v):
		return nil, nil
	case !ok:
	case c.form == integer:
		parsed, err = strconv.ParseInt(s, 10, 64)
	case c.form == decimal:
		parsed, ok = numeral(s), exactly(s) != nil
	case c.form == number:
		parsed, err = strconv.ParseFloat(s, 64)
	case c.form == boolean:
		var truth bool
		err = kqml.Unmarshal(v, &truth)
		parsed = truth
	case c.form == binary:
		parsed, err = base64.StdEncoding.AppendDecode([]byte{}, []byte(s))
	case c.form == instant:
		parsed, ok = parseTime(s)
	case c.form == date:
		_, err = time.Parse(time.DateOnly, s)
		parsed = s
	case c.form == untyped && v.Kind() == kqml.KindWord && exactly(s) != nil:
		parsed = numeral(s)
	default:
		parsed = s
	}
	if !ok || err != nil {
		return nil, bad("%s takes %s, not %.80s", c.name, expectations[c.form], v)
	}
	return parsed, nil
}

// A numeral is a decimal number, as it was spelled.
type numeral string

// appendValue writes what the driver has read from the column.
func (c *column) appendValue(dst []byte, stored any) ([]byte, error) {
	switch v := stored.(type) {
	case nil:
		return append(dst, "nil"...), nil
	case int64:
		if c.form == boolean && (v == 0 || v == 1) {
			return strconv.AppendBool(dst, v == 1), nil
		}
		return c.pad(strconv.AppendInt(dst, v, 10), len(dst)), nil
	case float64:
		if math.IsInf(v, 0) || math.IsNaN(v) {
			return kqml.Append(dst, strconv.FormatFloat(v, 'g', -1, 64))
		} else if c.form == decimal {
			return c.pad(strconv.AppendFloat(dst, v, 'f', -1, 64), len(dst)), nil
		}
	case time.Time:
		return appendTime(dst, v.UTC()), nil
	case []byte:
		if c.form == text || c.form == decimal && decimalSyntax.Match(v) {
			return c.appendValue(dst, string(v))
		}
	case string:
		switch c.form {
		case decimal, number:
			if decimalSyntax.MatchString(v) {
				return c.pad(append(dst, v...), len(dst)), nil
			}
		case instant:
			if t, ok := parseTime(v); ok {
				return appendTime(dst, t), nil
			}
		case binary:
			stored = []byte(v)
		}
	}
	dst, err := kqml.Append(dst, stored)
	if err != nil {
		return dst, object.ErrFailed.Errorf("a value of %s cannot be sent: %v", c.name, err)
	}
	return dst, nil
}

// pad gives the number that starts at dst[start] the column's scale.
func (c *column) pad(dst []byte, start int) []byte {
	if c.scale == 0 {
		return dst
	}
	_, fraction, pointed := strings.Cut(string(dst[start:]), ".")
	if !pointed {
		dst = append(dst, '.')
	}
	return append(dst, strings.Repeat("0", max(c.scale-len(fraction), 0))...)
}

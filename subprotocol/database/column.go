package database

import (
	"encoding/base64"
	"strconv"
	"time"

	"github.com/bondkqml/bond/internal/storage/sqldb"
	"github.com/bondkqml/bond/kqml"
)

// This file carries single values from KQML to SQL.

type column struct {
	sqldb.Column // The column's name is canonical.

	operand string // operand is the expression that a query tests.
	mixed   bool   // mixed says that the column is a view's, and may hold both text and bytes.
}

var expectations = map[sqldb.Form]string{
	sqldb.Integer: "a whole number of up to 64 bits", sqldb.Decimal: "a decimal number", sqldb.Number: "a number", sqldb.Boolean: "true or false", sqldb.Text: "a string",
	sqldb.Binary: "bytes, as a base64 string", sqldb.Instant: `a time such as "2026-03-01T12:00:00Z"`, sqldb.Date: `a date such as "2026-03-01"`, sqldb.Untyped: "a number or a string",
}

// parse returns v as nil, an int64, a float64, a bool, a string, a []byte, a time.Time or
// a numeral.
func (c *column) parse(v kqml.Value) (parsed any, err error) {
	s := v.Text()
	ok := v.Kind() == kqml.KindWord || v.Kind() == kqml.KindString
	switch {
	case isNull(v):
		return nil, nil
	case !ok:
	case c.Form == sqldb.Integer:
		parsed, err = strconv.ParseInt(s, 10, 64)
	case c.Form == sqldb.Decimal:
		parsed = numeral(s)
		ok = sqldb.Exactly(s) != nil
	case c.Form == sqldb.Number:
		parsed, err = strconv.ParseFloat(s, 64)
	case c.Form == sqldb.Boolean:
		var truth bool
		err = kqml.Unmarshal(v, &truth)
		parsed = truth
	case c.Form == sqldb.Binary:
		parsed, err = base64.StdEncoding.AppendDecode([]byte{}, []byte(s))
	case c.Form == sqldb.Instant:
		parsed, ok = sqldb.ParseTime(s)
	case c.Form == sqldb.Date:
		_, err = time.Parse(time.DateOnly, s)
		parsed = s
	case c.Form == sqldb.Untyped && v.Kind() == kqml.KindWord && sqldb.Exactly(s) != nil:
		parsed = numeral(s)
	default:
		parsed = s
	}
	if !ok || err != nil {
		return nil, bad("%s takes %s, not %.80s", c.Name, expectations[c.Form], v)
	}
	return parsed, nil
}

// A numeral is a decimal number, as it was spelled.
type numeral string

package sqldb

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/bondkqml/bond/internal/fields"
)

// A Form is how a column's values are written in KQML.
type Form string

// The forms.
const (
	Integer Form = "integer"
	Decimal Form = "decimal"
	Number  Form = "number"
	Boolean Form = "boolean"
	Text    Form = "string"
	Binary  Form = "bytes"
	Instant Form = "time"
	Date    Form = "date"
	Untyped Form = "any" // SQLite's: each value keeps its own
)

// A Column knows how its values get from SQL to KQML.
type Column struct {
	Name   string
	Quoted string // for SQL
	Form   Form
	Scale  int    // the digits after a decimal's point, if declared
	Read   string // the expression that selects it
}

// Canonical spells the name of a table or a column as KQML does: unit-price for Unit_Price.
func Canonical(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r < 0x80 && !fields.IsName("a"+string(r)) {
			return '-'
		}
		return r
	}, strings.ToLower(name))
}

var (
	// sqliteForms are tried in order, as SQLite tries its rules of affinity.
	sqliteForms = []struct {
		declared *regexp.Regexp
		form     Form
	}{
		{regexp.MustCompile(`int`), Integer}, {regexp.MustCompile(`char|clob|text`), Text}, {regexp.MustCompile(`blob|bytea|binary`), Binary},
		{regexp.MustCompile(`real|float|double`), Number}, {regexp.MustCompile(`^bool`), Boolean}, {regexp.MustCompile(`^(datetime|timestamp)`), Instant},
		{regexp.MustCompile(`^date$`), Date}, {regexp.MustCompile(`^(dec|numeric)`), Decimal},
	}
	declaredScale = regexp.MustCompile(`,\s*(\d{1,3})\s*\)`)
)

// SettleSQLite sets the form, and how it is read, from the declared type in lower case.
func (c *Column) SettleSQLite(declared string) {
	c.Form, c.Read = Untyped, "+"+c.Quoted // the sign keeps the driver from guessing at times
	for _, f := range sqliteForms {
		if f.declared.MatchString(declared) {
			c.Form = f.form
			break
		}
	}
	if m := declaredScale.FindStringSubmatch(declared); m != nil && c.Form == Decimal {
		c.Scale, _ = strconv.Atoi(m[1]) // they are digits
	}
}

var postgresForms = map[string]struct {
	form   Form
	native bool // the driver reads it exactly; all else is read as text
}{
	"smallint": {Integer, true}, "integer": {Integer, true}, "bigint": {Integer, true}, "numeric": {Decimal, false},
	"real": {Number, false}, "double precision": {Number, true}, "boolean": {Boolean, true}, "bytea": {Binary, true},
	"timestamp with time zone": {Instant, true}, "timestamp without time zone": {Instant, true}, "date": {Date, false},
}

var typeModifier = regexp.MustCompile(`\(.*\)`)

// SettlePostgres is [Column.SettleSQLite] for what format_type gives.
func (c *Column) SettlePostgres(declared string) {
	known, ok := postgresForms[typeModifier.ReplaceAllString(declared, "")]
	if c.Form, c.Read = known.form, c.Quoted; !ok {
		c.Form = Text
	}
	if !known.native {
		c.Read += "::text"
	}
}

package sqldb

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/bondkqml/bond/internal/syntax/fields"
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
	Untyped Form = "any" // Untyped is SQLite's form, in which each value keeps its own type.
)

// A Column knows how its values get from SQL to KQML.
type Column struct {
	Name   string
	Quoted string // Quoted is the name as it is written in SQL.
	Form   Form
	Scale  int    // Scale is the number of digits after a decimal's point, if that is declared.
	Read   string // Read is the expression that selects the column.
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
	c.Form = Untyped
	c.Read = "+" + c.Quoted // The plus sign keeps the driver from guessing that a value is a time.
	for _, f := range sqliteForms {
		if f.declared.MatchString(declared) {
			c.Form = f.form
			break
		}
	}
	if m := declaredScale.FindStringSubmatch(declared); m != nil && c.Form == Decimal {
		c.Scale, _ = strconv.Atoi(m[1]) // The pattern matches only digits.
	}
}

var postgresForms = map[string]struct {
	form   Form
	native bool // native says that the driver reads the type exactly. All other types are read as text.
}{
	"smallint": {Integer, true}, "integer": {Integer, true}, "bigint": {Integer, true}, "numeric": {Decimal, false},
	"real": {Number, false}, "double precision": {Number, true}, "boolean": {Boolean, true}, "bytea": {Binary, true},
	"text": {Text, false}, "character varying": {Text, false}, "character": {Text, false}, "bpchar": {Text, false},
	"timestamp with time zone": {Instant, true}, "timestamp without time zone": {Instant, true}, "date": {Date, false},
}

var typeModifier = regexp.MustCompile(`\(.*\)`)

// PostgresType is SQL for the type of a row of pg_attribute, as [Column.SettlePostgres] takes
// it. For a domain that is its base type, through any number of other domains.
const PostgresType = `(WITH RECURSIVE chain(id, modifier) AS (
		SELECT atttypid, atttypmod
		UNION ALL SELECT typbasetype, typtypmod FROM chain JOIN pg_type ON pg_type.oid = chain.id WHERE typtype = 'd')
	SELECT format_type(chain.id, chain.modifier) FROM chain JOIN pg_type ON pg_type.oid = chain.id WHERE typtype <> 'd')`

// SettlePostgres is [Column.SettleSQLite] for what [PostgresType] gives.
func (c *Column) SettlePostgres(declared string) {
	known, ok := postgresForms[typeModifier.ReplaceAllString(declared, "")]
	switch {
	case !ok:
		// A cast to text need not give what the database prints: it adds /32 to an inet.
		c.Form = Text
		c.Read = "CASE WHEN num_nulls(" + c.Quoted + ") = 0 THEN format('%s', " + c.Quoted + ") END"
	case known.native:
		c.Form = known.form
		c.Read = c.Quoted
	default:
		c.Form = known.form
		c.Read = c.Quoted + "::text"
	}
}

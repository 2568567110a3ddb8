package differential_test

import "slices"

// A family is a group of types whose values a view may compare with each other.
type family int

const (
	numbers family = iota
	booleans
	texts
	times
	dates
	blobs
	untyped // SQLite's columns that have no type
)

// A columnType says what a column may hold, and how to ask the database about it. In each piece
// of SQL, @ stands for the column or the value.
type columnType struct {
	name   string
	family family

	values  []string // as SQL literals; they are few, so that joins find matches
	sqlOnly []string // further values, which a database object reads but does not take

	shown    string // selects the value, if @ alone does not
	inView   string // compares as the manual says that a view does, if @ alone does not
	inObject string // compares as it says that a database object does, if @ alone does not
}

var (
	smallIntegers = []string{"1", "2", "0", "-3"}
	bigIntegers   = []string{"1", "2", "9007199254740992", "9007199254740993", "-9223372036854775807"}
	decimals      = []string{"1", "2.00", "2.5", "0.1", "-3"}
	floats        = []string{"1", "2.5", "0.1", "0.30000000000000004", "9007199254740992", "1e-7"}
	truths        = []string{"true", "false"}
	days          = []string{"'2026-03-01'", "'2026-01-03'", "'1999-12-31'"}

	// instants are noon in three spellings, and some other times.
	instants = []string{
		"'2026-03-01 12:00:00'", "'2026-03-01T13:00:00+01:00'", "'2026-03-01T12:00:00Z'",
		"'2026-03-01T12:00:00.5Z'", "'2026-03-01'", "'1969-01-03 08:30:00-03:30'",
	}
)

// words gives text that the encoding can hold. Some of it looks like a value of another type.
func words(encoding string) []string {
	latin := []string{
		"'a'", "'A'", "'café'", "''", `'it''s "(\x)"'`,
		"'nil'", "'1'", "'2026-03-01'", "'2026-03-01 '", "'Infinity'", "'+Inf'",
	}
	switch encoding {
	case "LATIN1":
		return latin
	case "WIN1252":
		return append(latin, "'caf€'")
	}
	return append(latin, "'caf€'", "'日本😀'")
}

func postgresTypes(encoding string) []columnType {
	const (
		printed = "format('%s', @)"
		byBytes = "convert_to(format('%s', @), 'UTF8')"
		digits  = "@::text::numeric"
		instant = `CASE WHEN isfinite(@) THEN to_char(@, 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"') ELSE @::text END`
	)
	notFinite := []string{"'Infinity'", "'-Infinity'", "'NaN'"}
	endless := []string{"'infinity'", "'-infinity'"}
	other := func(name string, values ...string) columnType {
		return columnType{name: name, family: texts, values: values, shown: printed, inView: byBytes}
	}
	return []columnType{
		{name: "integer", family: numbers, values: smallIntegers},
		{name: "smallint", family: numbers, values: smallIntegers},
		{name: "bigint", family: numbers, values: bigIntegers},
		{name: "numeric(8,2)", family: numbers, values: decimals, shown: printed},
		{name: "numeric", family: numbers, values: slices.Concat(decimals, []string{"9007199254740993.000000001"}), sqlOnly: notFinite, shown: printed},
		{name: "double precision", family: numbers, values: slices.Concat(floats, notFinite), shown: printed, inView: digits},
		{name: "real", family: numbers, values: slices.Concat(decimals, notFinite, []string{"1.2345678"}), shown: printed, inView: digits},
		{name: "boolean", family: booleans, values: truths},
		{name: "timestamptz", family: times, values: instants, sqlOnly: endless, shown: instant, inView: "@::timestamptz"},
		{name: "timestamp", family: times, values: instants, sqlOnly: endless, shown: instant, inView: "@::timestamptz"},
		{name: "date", family: dates, values: days, sqlOnly: slices.Concat(endless, []string{"'0044-03-15 BC'", "'12026-01-01'"}), shown: printed},
		{name: "bytea", family: blobs, values: []string{`'\x'`, `'\x00ff5c'`, `'\x61'`}, shown: "encode(@, 'hex')"},
		{name: "character(12)", family: texts, values: words(encoding), shown: "@::text", inView: "convert_to(@::text, 'UTF8')"},
		// PostgreSQL has no operators for a domain over an enum, until it is cast to its base type.
		{name: "mood", family: texts, values: []string{"'sad'", "'fine'", "'épaté'"}, shown: printed, inView: byBytes, inObject: "@::mood"},
		{name: "json", family: texts, values: []string{`'{"a": "é"}'`, `'{"a":"é"}'`, "'null'"}, shown: printed, inView: byBytes, inObject: printed},
		other("text", words(encoding)...),
		other("varchar(20)", words(encoding)...),
		other("inet", "'10.0.0.1'", "'9.0.0.1/32'", "'10.0.0.0/8'", "'::1'"),
		other("uuid", "'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'", "'00000000-0000-0000-0000-000000000001'"),
		other("interval", "'1 day 02:00:00'", "'-1 days +02:00:00'", "'1 year 2 mons'"),
		other("jsonb", `'{"b": 1, "a": "é"}'`, "'[1.50]'", "'null'"),
		other("text[]", "'{a,NULL}'", `'{a,"NULL"}'`, "'{}'"),
		other("timestamptz[]", `'{"2026-03-01 12:00:00+00"}'`, `'{"2026-01-03 12:00:00+01"}'`),
		other("bytea[]", `'{"\\x00ff"}'`, `'{"\\x61"}'`),
		other("float8[]", "'{0.30000000000000004}'", "'{0.3}'"),
	}
}

func sqliteTypes(encoding string) []columnType {
	const (
		byBytes = "@ COLLATE utf8"
		// SQLite reads each of the forms below but for Go's zone, which is rewritten for it.
		instant = "strftime('%Y-%m-%dT%H:%M:%fZ', iif(typeof(@) = 'text', replace(@, ' +0100 CET', '+01:00'), @), 'auto')"
	)
	timeForms := slices.Concat(instants, []string{
		"'2026-03-01 12:00'", "'2026-03-01T13:00+01:00'", "'2026-03-01 12:00:00.500'", "'2026-03-01 13:00:00 +0100 CET'",
		"1772366400", "1772366400.5", "-86400", "2461101.0",
	})
	return []columnType{
		{name: "integer", family: numbers, values: smallIntegers},
		{name: "bigint", family: numbers, values: bigIntegers},
		{name: "decimal(8,2)", family: numbers, values: decimals},
		{name: "numeric", family: numbers, values: slices.Concat(decimals, bigIntegers)},
		{name: "real", family: numbers, values: slices.Concat(floats, []string{"9e999", "-9e999"})},
		{name: "boolean", family: booleans, values: truths},
		{name: "datetime", family: times, values: timeForms, shown: instant, inView: instant, inObject: instant},
		{name: "timestamp", family: times, values: timeForms, shown: instant, inView: instant, inObject: instant},
		{name: "date", family: dates, values: days, shown: "+@"},
		{name: "blob", family: blobs, values: []string{"x''", "x'00ff5c'", "x'61'"}, shown: "hex(@)"},
		{name: "text", family: texts, values: words(encoding), inView: byBytes},
		{name: "varchar(20) COLLATE NOCASE", family: texts, values: words(encoding), inView: byBytes},
		{name: "", family: untyped, values: []string{"1", "1.0", "2.5", "'1'", "'a'", "'café'", "'2026-03-01'", "1772323200"}, inView: byBytes},
	}
}

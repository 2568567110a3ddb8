package sqldb

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// This file reads SQLite's times, which have no type of their own. It does so twice, in Go
// and in SQL, and a test holds the two together.

// A number from firstJulianDay up to endJulianDay is a Julian day, and any other is Unix
// seconds. Either way it must be in the years 0 to 9999.
const (
	firstJulianDay = 1721059.5
	endJulianDay   = 5373484.5
	firstSecond    = -62167219200
	endSecond      = 253402300800
	unixEpochMilli = 210866760000000 // unixEpochMilli is counted from Julian day 0.
)

// The groups of both are the year, month, day, hour, minute, second and fraction, and then
// the zone's sign, hours and minutes.
var (
	// sqliteTime is what SQLite's own functions take.
	sqliteTime = regexp.MustCompile(`^(?:(\d{4})-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])[\sT]*)?` +
		`(?:([01]\d|2[0-4]):([0-5]\d)(?::([0-5]\d)(?:\.(\d+))?)?\s*(?:[Zz]|([+-])(0\d|1[0-4]):([0-5]\d))?\s*)?$`)

	// foreignTime has a zone as Go's driver, PostgreSQL or Ruby writes it.
	foreignTime = regexp.MustCompile(`^(\d{4})-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])[ T]` +
		`([01]\d|2[0-4]):([0-5]\d):([0-5]\d)(?:\.(\d+))? *(?:UTC|([+-])([0-2]\d)(?::?([0-5]\d)(?: .*)?)?)$`)
)

// ParseTime takes RFC 3339, and the forms of it that SQLite's own functions do: with a space
// for the T, with no seconds, with no zone for UTC, or a date alone. It also takes what Go's
// driver writes. Unlike SQLite, it refuses a day that the calendar does not have.
func ParseTime(s string) (t time.Time, ok bool) {
	t, ok = textTime(s)
	var date [len(time.DateOnly)]byte
	return t, ok && strings.HasPrefix(s, string(t.AppendFormat(date[:0], time.DateOnly)))
}

// storedTime reads what the driver has got from a column of times.
func storedTime(stored any) (t time.Time, ok bool) {
	switch v := stored.(type) {
	case int64:
		return numberTime(float64(v))
	case float64:
		return numberTime(v)
	case []byte:
		return textTime(string(v))
	case string:
		if t, ok := textTime(v); ok {
			return t, true
		}
		if digits := strings.TrimSpace(v); IsNumber(digits) {
			n, _ := strconv.ParseFloat(digits, 64) // Too large a one is infinite, and so no time.
			return numberTime(n)
		}
	}
	return t, false
}

// numberTime keeps as many digits as a float has room for.
func numberTime(n float64) (t time.Time, ok bool) {
	switch {
	case n >= firstJulianDay && n < endJulianDay:
		return time.UnixMilli(int64(math.Round(n*86400000)) - unixEpochMilli).UTC(), true
	case n >= firstSecond && n < endSecond:
		whole, fraction := math.Modf(n)
		return time.UnixMicro(int64(whole)*1e6 + int64(math.Round(fraction*1e6))).UTC(), true
	}
	return t, false
}

// textTime follows SQLite: 30 February is in March, and a time with no date is on 2000-01-01.
func textTime(s string) (t time.Time, ok bool) {
	if t, ok := commonTime(s); ok {
		return t, true
	}
	parts := sqliteTime.FindStringSubmatch(s)
	if parts == nil {
		parts = foreignTime.FindStringSubmatch(s)
	}
	if parts == nil || s == "" {
		return t, false
	}
	if parts[4] == "24" && strings.Trim(parts[5]+parts[6]+parts[7], "0") != "" {
		return t, false
	}
	number := func(digits, absent string) int {
		n, _ := strconv.Atoi(cmp.Or(digits, absent)) // They are digits.
		return n
	}
	offset := number(parts[9], "0")*3600 + number(parts[10], "0")*60
	if parts[8] == "-" {
		offset = -offset
	}
	nanoseconds := number((parts[7] + "000000000")[:9], "0")
	return time.Date(number(parts[1], "2000"), time.Month(number(parts[2], "1")), number(parts[3], "1"),
		number(parts[4], "0"), number(parts[5], "0"), number(parts[6], "0"), nanoseconds, time.FixedZone("", offset)), true
}

// commonTime spares the two usual forms the regular expressions.
func commonTime(s string) (t time.Time, ok bool) {
	if len(s) < len(time.DateTime) {
		return t, false
	}
	// Go would also take an hour of one digit, and a comma before the fraction.
	hasShortHour := s[11] == ' ' || s[13] != ':'
	if hasShortHour || strings.Contains(s, ",") {
		return t, false
	}
	layout := time.RFC3339
	if s[len(time.DateOnly)] == ' ' {
		layout = time.DateTime
	}
	t, err := time.Parse(layout, s)
	return t, err == nil
}

// The parts of [SQLiteInstant]. Adding 200000000000 gives the seconds twelve digits in any year.
const (
	instantSQL = `CASE WHEN {value} = {number} THEN ({of number}) WHEN {text} GLOB '[0-9][0-9]*[-:]*' THEN ({of text}) END`

	ofNumberSQL = `SELECT (m / 1000000) || printf(' 0.%06d000', m % 1000000) FROM (SELECT 200000000000000000 + CASE
		WHEN {number} >= 1721059.5 AND {number} < 5373484.5
			THEN (CAST(round({number} * 86400000.0) AS INTEGER) - 210866760000000) * 1000
		WHEN {number} >= -62167219200 AND {number} < 253402300800
			THEN CAST({number} AS INTEGER) * 1000000 + CAST(round(({number} - CAST({number} AS INTEGER)) * 1e6) AS INTEGER)
		END AS m)`

	// unixepoch drops the fraction, and knows none of foreignTime's zones.
	ofTextSQL = `(200000000000 + coalesce(unixepoch({text}), unixepoch(substr({text}, 1, 19 + {fraction length})) - {offset})) || printf(' %.9f', {fraction})`

	offsetSQL = `CASE WHEN {text} NOT GLOB '????-??-??[ T]??:??:??*' THEN NULL
		WHEN {zone} = 'UTC' OR {zone} GLOB '[+-][0-2][0-9]' OR {zone} || ' ' GLOB '[+-][0-2][0-9][0-5][0-9] *'
		THEN CAST(substr({zone}, 1, 3) AS INTEGER) * 3600 + CAST(substr({zone}, 1, 1) || substr({zone}, 4, 2) AS INTEGER) * 60 END`

	fractionLengthSQL = `length(substr({text}, 20)) - length(ltrim(substr({text}, 20), '.0123456789'))`

	zoneSQL     = `replace(ltrim(substr({text}, 20), '.0123456789 '), ':', '')`
	fractionSQL = `CASE substr({text}, {point}, 1) WHEN '.' THEN CAST(substr({text}, {point}, 10) AS REAL) ELSE 0 END`
)

var instantTemplate = func() string {
	template := instantSQL
	for _, part := range [][2]string{
		{"{of number}", ofNumberSQL},
		{"{of text}", ofTextSQL},
		{"{offset}", offsetSQL},
		{"{zone}", zoneSQL},
		{"{fraction}", fractionSQL},
		{"{fraction length}", fractionLengthSQL},
		{"{point}", "instr({text}, ':') + 6"},
		{"{number}", "CAST({value} AS NUMERIC)"},
		{"{text}", "CAST({value} AS TEXT)"},
	} {
		template = strings.ReplaceAll(template, part[0], part[1])
	}
	return template
}()

// SQLiteInstant returns SQL for text that sorts as the times in an expression do, to the
// nanosecond. That is NULL for what [Column.AppendValue] would not write as a time.
func SQLiteInstant(expression string) string {
	return "(" + strings.ReplaceAll(instantTemplate, "{value}", expression) + ")"
}

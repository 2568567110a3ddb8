package relation

import (
	"cmp"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/service/compare"
	"github.com/bondkqml/bond/internal/storage/sqldb"
	"github.com/bondkqml/bond/kqml"
)

// A number stands for a time if it is the Unix seconds of one in the years 0 to 9999.
const firstSecond, endSecond = -62167219200, 253402300800

// splitYear takes the year off a date or a time. PostgreSQL's may be negative, have more than
// four digits, or be followed by "BC".
func splitYear(text string) (year int, rest string, ok bool) {
	const monthAndDay = len("-01-31")
	unsigned := strings.TrimPrefix(text, "-")
	rest = strings.TrimLeft(unsigned, "0123456789")
	digits := len(unsigned) - len(rest)
	hasYear := digits >= 4 && digits <= 7
	hasMonthAndDay := len(rest) >= monthAndDay && rest[0] == '-' && rest[3] == '-'
	if !hasYear || !hasMonthAndDay {
		return 0, "", false
	}
	year, _ = strconv.Atoi(text[:len(text)-len(rest)]) // The text is all digits.
	if rest[monthAndDay:] == " BC" {
		return 1 - year, rest[:monthAndDay], true
	}
	return year, rest, true
}

// parseTime is [sqldb.ParseTime] for any year. It is quick to refuse other text.
func parseTime(text string) (time.Time, bool) {
	year, rest, ok := splitYear(text)
	if !ok {
		return time.Time{}, false
	}
	if len(text)-len(rest) == len("2026") {
		return sqldb.ParseTime(text)
	}
	alike := 2000 + year%400 // The calendar repeats every 400 years.
	t, ok := sqldb.ParseTime(strconv.Itoa(alike) + rest)
	return t.AddDate(year-alike, 0, 0), ok
}

// unixSeconds spells a time as the shortest decimal number.
func unixSeconds(t time.Time) string {
	if t.Nanosecond() == 0 {
		return strconv.FormatInt(t.Unix(), 10)
	}
	exact := big.NewRat(int64(t.Nanosecond()), 1e9)
	exact.Add(exact, big.NewRat(t.Unix(), 1))
	return shortest(exact)
}

// instant returns the Unix seconds that a value stands for beside a time.
func instant(v kqml.Value) (seconds string, ok bool) {
	text := v.Text()
	if t, ok := parseTime(text); ok {
		return unixSeconds(t), true
	}
	switch {
	case text == "infinity":
		return "1e99", true
	case text == "-infinity":
		return "-1e99", true
	case v.Kind() == kqml.KindWord && sqldb.IsNumber(text):
		n, _ := strconv.ParseFloat(text, 64) // A number that is too large becomes infinite, and so is no time.
		return text, n >= firstSecond && n < endSecond
	}
	return "", false
}

// orderTimes reports false if only one of the values is a time. SQLite lets a column hold anything.
func orderTimes(a, b kqml.Value) (sign int, known bool) {
	m, aIsTime := instant(a)
	n, bIsTime := instant(b)
	switch {
	case aIsTime != bIsTime:
		return 0, false
	case aIsTime:
		return compare.Order(compare.Decimal(m), compare.Decimal(n))
	}
	return order(a, b), true
}

// orderDates compares the years as numbers, as only those of four digits sort as text.
func orderDates(a, b kqml.Value) int {
	aYear, _, aIsDate := splitYear(a.Text())
	bYear, _, bIsDate := splitYear(b.Text())
	if aIsDate && bIsDate && aYear != bYear {
		return cmp.Compare(aYear, bYear)
	}
	return order(a, b)
}

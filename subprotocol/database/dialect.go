package database

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/sqldb"
	"github.com/bondkqml/bond/object"
)

// A dialect is all in which SQLite and PostgreSQL differ.
type dialect struct {
	// columns takes a table's name. For each column it gives the table as SQL writes
	// it, what singles out a row if the primary key does not, a name, a type, and a place in
	// that key or 0.
	columns string

	mark      string // quotes a name
	lock      string // after a select whose rows are about to change
	byteOrder string // makes a text column sort by its bytes

	// transaction names the current one, and outcome says how that has ended. They are
	// empty where a commit cannot be left in doubt.
	transaction, outcome string

	settle   func(c *sqldb.Column, declared string)
	bind     func(c *column, parsed any) (any, error)
	compared func(c *column, expression string, ordering bool) string
}

func (d *dialect) quote(name string) string {
	return d.mark + strings.ReplaceAll(name, d.mark, d.mark+d.mark) + d.mark
}

var sqlite = &dialect{
	mark: "`", // in double quotes, a column that has been dropped would be taken for a string
	columns: `SELECT printf('"%w"', $1), iif(EXISTS (SELECT 1 FROM pragma_table_list($1) WHERE type = 'table' AND NOT wr), '_rowid_', ''), name, type, pk
		FROM pragma_table_xinfo($1) WHERE hidden <> 1 ORDER BY cid`,
	settle: (*sqldb.Column).SettleSQLite, bind: bindSQLite, compared: comparedSQLite,
}

func bindSQLite(c *column, parsed any) (any, error) {
	switch v := parsed.(type) {
	case time.Time:
		return v.Format(time.RFC3339Nano), nil
	case float64:
		if math.IsNaN(v) {
			return nil, bad("%s: SQLite would store NaN as NULL", c.Name)
		}
	case numeral:
		exact := sqldb.Exactly(string(v))
		if exact.IsInt() && exact.Num().IsInt64() {
			return exact.Num().Int64(), nil
		}
		near, _ := exact.Float64()
		if back := sqldb.Exactly(strconv.FormatFloat(near, 'e', -1, 64)); back != nil && back.Cmp(exact) == 0 {
			return near, nil
		} else if c.Form != sqldb.Decimal {
			return nil, bad("%s: SQLite would round %.80s; write it as a string, or declare the column DECIMAL", c.Name, v)
		}
		digits, _ := exact.FloatPrec()
		return []byte(exact.FloatString(digits)), nil // text would be rounded too, and a blob is left alone
	}
	return parsed, nil
}

func comparedSQLite(c *column, expression string, ordering bool) string {
	switch {
	case c.Form == sqldb.Instant:
		return sqliteInstant(expression)
	case c.Form == sqldb.Decimal && ordering:
		return "CAST(" + expression + " AS NUMERIC)"
	}
	return expression
}

// sqliteInstant is text that sorts as the times do, to the nanosecond, or NULL for what is no
// time. unixepoch alone would drop the fraction, and knows no zone as Go's driver writes it.
func sqliteInstant(t string) string {
	zone := fmt.Sprintf("CAST(replace(ltrim(substr(%s, 20), '.0123456789 '), ':', '') AS INTEGER)", t) // 130 for +01:30
	second := fmt.Sprintf("coalesce(unixepoch(%[1]s, 'auto'), unixepoch(substr(%[1]s, 1, 19)) - %[2]s / 100 * 3600 - %[2]s %% 100 * 60)", t, zone)
	fraction := fmt.Sprintf("CASE substr(%[1]s, 20, 1) WHEN '.' THEN CAST(substr(%[1]s, 20) AS REAL) ELSE 0 END", t)
	return fmt.Sprintf("((%s + 200000000000) || printf(' %%.9f', %s))", second, fraction) // twelve digits, in any year
}

var postgres = &dialect{
	mark: `"`, lock: " FOR UPDATE", byteOrder: ` COLLATE "C"`,
	columns: `SELECT attrelid::regclass::text, CASE WHEN indkey IS NULL AND relkind IN ('r', 'p') THEN 'tableoid, ctid' ELSE '' END,
			attname, format_type(atttypid, atttypmod), coalesce(array_position(indkey::int2[], attnum) + 1, 0)
		FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid LEFT JOIN pg_index ON indrelid = attrelid AND indisprimary
		WHERE attrelid = coalesce(to_regclass(quote_ident($1)), to_regclass($1)) AND attnum > 0 AND NOT attisdropped ORDER BY attnum`,
	transaction: "SELECT txid_current()", outcome: "SELECT txid_status($1)",
	settle: (*sqldb.Column).SettlePostgres, bind: bindPostgres,
	compared: func(_ *column, expression string, _ bool) string { return expression },
}

// bindPostgres sends text, so that the server checks it against the column's own type.
func bindPostgres(_ *column, parsed any) (any, error) {
	switch v := parsed.(type) {
	case time.Time:
		return v.UTC().Format(time.RFC3339Nano), nil
	case int64, float64, numeral:
		return fmt.Sprint(v), nil
	}
	return parsed, nil
}

// The drivers' errors are known by their methods, as this package imports neither.
type (
	sqliteError interface {
		error
		Code() int
	}
	postgresError interface {
		error
		SQLState() string
	}
)

var (
	sqliteCodes   = map[int]object.Code{5: object.ErrBusy, 6: object.ErrBusy, 18: object.ErrLimit, 19: ErrConstraint, 20: object.ErrBadArgument}
	postgresCodes = map[string]object.Code{ // by class
		"08": ErrDisconnected, "22": object.ErrBadArgument, "23": ErrConstraint, "40": object.ErrBusy, "53": object.ErrBusy, "55": object.ErrBusy, "57": ErrDisconnected,
	}
)

// code says what kind of failure a driver's error is.
func (d *dialect) code(err error) object.Code {
	if e, ok := errors.AsType[sqliteError](err); ok {
		return cmp.Or(sqliteCodes[e.Code()&0xff], object.ErrFailed)
	} else if e, ok := errors.AsType[postgresError](err); ok && e.SQLState() == "57014" { // the server's own limit on a statement
		return ErrOverdue
	} else if ok {
		return cmp.Or(postgresCodes[fmt.Sprintf("%.2s", e.SQLState())], object.ErrFailed)
	} else if d == sqlite {
		return object.ErrFailed
	}
	return ErrDisconnected
}

package database

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/storage/sqldb"
	"github.com/bondkqml/bond/object"
)

// A dialect is all in which SQLite and PostgreSQL differ.
type dialect struct {
	// columns takes a table's name. For each column it gives the table as SQL writes
	// it, what singles out a row if the primary key does not, and whether it is a view;
	// then a name, a type, whether that is a domain's base, and a place in that key or 0.
	columns string

	mark      string // mark is the character that quotes a name.
	lock      string // lock follows a select whose rows are about to change.
	byteOrder string // byteOrder makes a text column sort by its bytes.

	settle   func(c *column, declared string, ofDomain bool)
	bind     func(c *column, parsed any) (any, error)
	compared func(c *column, expression string, ordering bool) string
}

func (d *dialect) quote(name string) string {
	return d.mark + strings.ReplaceAll(name, d.mark, d.mark+d.mark) + d.mark
}

var sqlite = &dialect{
	// In double quotes, a column that has been dropped would be taken for a string.
	mark: "`",
	columns: `SELECT printf('"%w"', $1), iif(EXISTS (SELECT 1 FROM pragma_table_list($1) WHERE type = 'table' AND NOT wr), '_rowid_', ''),
			EXISTS (SELECT 1 FROM pragma_table_list($1) WHERE type = 'view'), name, type, false, pk
		FROM pragma_table_xinfo($1) WHERE hidden <> 1 ORDER BY cid`,
	settle: settleSQLite, bind: bindSQLite, compared: comparedSQLite,
}

func settleSQLite(c *column, declared string, _ bool) {
	c.SettleSQLite(strings.ToLower(declared))
	c.operand = c.Quoted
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
		}
		if c.Form != sqldb.Decimal {
			return nil, bad("%s: SQLite would round %.80s; write it as a string, or declare the column DECIMAL", c.Name, v)
		}
		digits, _ := exact.FloatPrec()
		return []byte(exact.FloatString(digits)), nil // Text would be rounded too, but a blob is left alone.
	}
	return parsed, nil
}

func comparedSQLite(c *column, expression string, ordering bool) string {
	switch {
	case c.Form == sqldb.Instant:
		return sqldb.SQLiteInstant(expression)
	case c.Form == sqldb.Decimal && ordering:
		return "CAST(" + expression + " AS NUMERIC)"
	}
	return expression
}

var postgres = &dialect{
	mark: `"`, lock: " FOR UPDATE", byteOrder: ` COLLATE "C"`,
	columns: `SELECT attrelid::regclass::text, CASE WHEN indkey IS NULL AND relkind IN ('r', 'p') THEN 'tableoid, ctid' ELSE '' END,
			relkind = 'v', attname, ` + sqldb.PostgresType + `, (SELECT typtype = 'd' FROM pg_type WHERE oid = atttypid),
			coalesce(array_position((indkey::int2[])[0:indnkeyatts - 1], attnum), 0)
		FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid LEFT JOIN pg_index ON indrelid = attrelid AND indisprimary
		WHERE attrelid = coalesce(to_regclass(quote_ident($1)), to_regclass($1)) AND attnum > 0 AND NOT attisdropped ORDER BY attnum`,
	settle: settlePostgres, bind: bindPostgres,
	compared: func(_ *column, expression string, _ bool) string { return expression },
}

// unordered has the types for which PostgreSQL has no = of its own.
var unordered = []string{"json", "jsonpath", "xml", "point", "polygon"}

func settlePostgres(c *column, declared string, ofDomain bool) {
	c.SettlePostgres(declared)
	switch {
	case slices.Contains(unordered, strings.TrimSuffix(declared, "[]")):
		c.operand = c.Read
	case ofDomain && c.Form == sqldb.Text: // A domain over an enum has none of the enum's operators.
		c.operand = c.Quoted + "::" + declared
	default:
		c.operand = c.Quoted
	}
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
	sqliteCodes = map[int]object.Code{5: object.ErrBusy, 6: object.ErrBusy, 18: object.ErrLimit, 19: ErrConstraint, 20: object.ErrBadArgument}

	// The key is the class of the server's error.
	postgresCodes = map[string]object.Code{

		"08": ErrDisconnected, "22": object.ErrBadArgument, "23": ErrConstraint, "40": object.ErrBusy, "53": object.ErrBusy, "55": object.ErrBusy, "57": ErrDisconnected,
	}
)

// code says what kind of failure a driver's error is.
func (d *dialect) code(err error) object.Code {
	if e, ok := errors.AsType[sqliteError](err); ok {
		return cmp.Or(sqliteCodes[e.Code()&0xff], object.ErrFailed)
	}
	// This is the server's own limit on a statement.
	if e, ok := errors.AsType[postgresError](err); ok && e.SQLState() == "57014" {
		return ErrOverdue
	} else if ok {
		return cmp.Or(postgresCodes[fmt.Sprintf("%.2s", e.SQLState())], object.ErrFailed)
	} else if d == sqlite {
		return object.ErrFailed
	}
	return ErrDisconnected
}

package differential_test

import (
	"fmt"
	"slices"
	"strings"
)

// A phrase is a part of a query, as a view takes it and as the database is asked it.
type phrase struct{ view, oracle string }

func phrasef(format string, parts ...phrase) phrase {
	var ofView, ofOracle []any
	for _, p := range parts {
		ofView = append(ofView, p.view)
		ofOracle = append(ofOracle, p.oracle)
	}
	return phrase{fmt.Sprintf(format, ofView...), fmt.Sprintf(format, ofOracle...)}
}

func (c column) operand() phrase { return phrase{c.sql, apply(c.inView, c.sql)} }

// A query is that of a view. The database answers it over the histories of the tables.
type query struct {
	tables   []*table
	selected []column
	text     string // for the view
	from     string // for the database: all that follows the columns
}

// qualified gives the columns with the table's name before theirs.
func (t *table) qualified() []column {
	columns := slices.Clone(t.columns)
	for i := range columns {
		columns[i].sql = t.name + "." + columns[i].sql
	}
	return columns
}

func (t *table) source() phrase { return phrase{t.name, t.name + "_history " + t.name} }

func (tr *trial) drawQuery() query {
	var q query
	for _, i := range tr.random.Perm(len(tr.tables)) {
		if len(q.tables) == 0 || !tr.oneIn(5) {
			q.tables = append(q.tables, tr.tables[i])
		}
	}

	from := phrasef("FROM %s", q.tables[0].source())
	columns := q.tables[0].qualified()
	for i, t := range q.tables[1:] {
		earlier := pick(tr, q.tables[:i+1]...)
		from = phrasef("%s JOIN %s ON %s", from, t.source(), tr.drawJoin(earlier.qualified(), t.qualified()))
		columns = append(columns, t.qualified()...)
	}
	if !tr.oneIn(3) {
		from = phrasef("%s WHERE %s", from, tr.drawCondition(columns, tr.between(0, 2)))
	}

	var items []string
	for i := range tr.between(1, 5) {
		c := pick(tr, columns...)
		q.selected = append(q.selected, c)
		items = append(items, fmt.Sprintf("%s AS s%d", c.sql, i))
	}
	q.text = "SELECT " + commas(items) + " " + from.view
	q.from = from.oracle
	return q
}

func sameFamily(columns []column, c column) []column {
	return filter(columns, func(other column) bool { return other.family == c.family })
}

func (tr *trial) drawJoin(left, right []column) phrase {
	join := phrasef("%s = %s", left[1].operand(), right[1].operand())
	c := pick(tr, left...)
	partners := sameFamily(right, c)
	if len(partners) == 0 || !tr.oneIn(3) {
		return join
	}
	other := phrasef("%s = %s", c.operand(), pick(tr, partners...).operand())
	return pick(tr, other, phrasef("%s AND %s", join, other))
}

func (tr *trial) drawCondition(columns []column, depth int) phrase {
	if depth > 0 {
		format := pick(tr, "(%s AND %s)", "(%s OR %s)", "(%s OR %s)", "NOT (%s AND %s)", "NOT (%s OR %s)")
		return phrasef(format, tr.drawCondition(columns, depth-1), tr.drawCondition(columns, depth-1))
	}
	c := pick(tr, columns...)
	other := func() phrase { return tr.drawOperand(columns, c) }
	switch kind := tr.random.IntN(8); {
	case kind == 0:
		return phrasef(pick(tr, "%s IS NULL", "%s IS NOT NULL"), c.operand())
	case kind == 1:
		return phrasef(pick(tr, "%s IN (%s, %s)", "%s NOT IN (%s, %s)"), c.operand(), other(), other())
	case kind == 2 || c.family == blobs: // bytes have no order
		return phrasef(pick(tr, "%s = %s", "%s <> %s"), c.operand(), other())
	case kind == 3:
		return phrasef(pick(tr, "%s BETWEEN %s AND %s", "%s NOT BETWEEN %s AND %s"), c.operand(), other(), other())
	}
	return phrasef("%s "+pick(tr, "=", "!=", "<", "<=", ">", ">=")+" %s", c.operand(), other())
}

// drawOperand gives something that c may be compared with.
func (tr *trial) drawOperand(columns []column, c column) phrase {
	if tr.oneIn(12) {
		return phrase{"NULL", "NULL"}
	}
	if c.family == blobs || tr.oneIn(3) { // a query has no literal for bytes
		return pick(tr, sameFamily(columns, c)...).operand()
	}
	switch c.family {
	case numbers:
		literal := pick(tr, slices.Concat(bigIntegers, decimals, floats)...)
		return phrase{literal, literal}
	case times:
		literal := pick(tr, filter(c.values, func(v string) bool { return strings.HasPrefix(v, "'") })...)
		return phrase{literal, apply(c.inView, literal)}
	}
	literal := pick(tr, c.values...)
	return phrase{literal, apply(c.inView, literal)}
}

package differential_test

import (
	"fmt"
	"slices"
	"strings"
)

type column struct {
	columnType
	sql       string // how a statement names it
	keyword   string // how a message does
	generated bool
}

// A table's first column is id, and its second is one that other tables can be joined on.
type table struct {
	name    string
	columns []column
	keyed   bool // id is its primary key
	state   int  // how many transactions have changed it
}

var idColumn = column{columnType: columnType{name: "integer", family: numbers, values: []string{"1", "3", "6", "12"}}, sql: "id", keyword: ":id"}

// writable leaves out id and the generated columns.
func (t *table) writable() []column {
	return filter(t.columns[1:], func(c column) bool { return !c.generated })
}

func (tr *trial) createTables() {
	joinFamily := pick(tr, tr.types...).family
	joinTypes := filter(tr.types, func(ct columnType) bool { return ct.family == joinFamily })
	if joinFamily == texts { // few values of one such type are found in another
		joinTypes = []columnType{pick(tr, joinTypes...)}
	}
	for _, name := range []string{"p", "q", "r"}[:pick(tr, 1, 2, 2, 3, 3)] {
		t := tr.createTable(name, pick(tr, joinTypes...))
		tr.tables = append(tr.tables, t)
		tr.exec(tr.writer, tr.drawInsert(t, tr.between(1, 6)))
		// The history holds a copy of the table in each state that it has had.
		tr.exec(tr.writer, fmt.Sprintf("CREATE TABLE %[1]s_history AS SELECT 0 AS state, * FROM %[1]s", name))
	}
}

func (tr *trial) createTable(name string, joinType columnType) *table {
	t := &table{name: name, columns: []column{idColumn}}
	definitions := []string{"id integer"}
	for i := range tr.between(2, 4) {
		c := tr.nameColumn(i)
		c.columnType = joinType
		if i > 0 {
			c.columnType = pick(tr, tr.types...)
		}
		declared := tr.declare(c.columnType, fmt.Sprint(name, "_domain", i))
		definitions = append(definitions, c.sql+" "+declared)
		t.columns = append(t.columns, c)

		if tr.oneIn(6) {
			twin := tr.nameColumn(i + 10)
			twin.columnType = c.columnType
			twin.generated = true
			definitions = append(definitions, fmt.Sprintf("%s %s GENERATED ALWAYS AS (%s) %s", twin.sql, declared, c.sql, tr.drawStorage(c, declared)))
			t.columns = append(t.columns, twin)
		}
	}

	t.keyed = !tr.oneIn(3)
	options := ""
	switch {
	case !t.keyed:
	case tr.oneIn(2):
		definitions = append(definitions, "PRIMARY KEY (id)")
	case tr.postgres:
		definitions = append(definitions, fmt.Sprintf("PRIMARY KEY (id) INCLUDE (%s)", pick(tr, t.writable()...).sql))
	default:
		definitions = append(definitions, "PRIMARY KEY (id)")
		options = " WITHOUT ROWID"
	}
	tr.exec(tr.writer, fmt.Sprintf("CREATE TABLE %s (%s)%s", name, commas(definitions), options))
	return t
}

func (tr *trial) nameColumn(number int) column {
	name := fmt.Sprint(pick(tr, "c", "c", "Unit Price", "née_"), number)
	keyword := strings.NewReplacer(" ", "-", "_", "-").Replace(strings.ToLower(name))
	return column{sql: `"` + name + `"`, keyword: ":" + keyword}
}

// declare returns the type's name, or that of a domain over it, or of a domain over that.
func (tr *trial) declare(ct columnType, domain string) string {
	declared := ct.name
	for tr.postgres && tr.oneIn(4) {
		domain += "x"
		tr.exec(tr.writer, fmt.Sprintf("CREATE DOMAIN %s AS %s", domain, declared))
		declared = domain
	}
	return declared
}

// drawStorage keeps to what PostgreSQL allows: virtual columns from version 18, of built-in types.
func (tr *trial) drawStorage(c column, declared string) string {
	storage := pick(tr, "STORED", "VIRTUAL")
	builtIn := declared == c.name && c.name != "mood"
	if tr.postgres && (tr.version < 18 || !builtIn) {
		return "STORED"
	}
	return storage
}

func (tr *trial) drawValue(c column) string {
	switch {
	case tr.oneIn(6):
		return "NULL"
	case tr.oneIn(3):
		return pick(tr, c.values[:2]...) // so that joins find matches
	}
	return pick(tr, slices.Concat(c.values, c.sqlOnly)...)
}

func (tr *trial) newID() string {
	tr.lastID++
	return fmt.Sprint(tr.lastID)
}

// drawRow gives the values for insertInto.
func (tr *trial) drawRow(t *table, id string) string {
	values := []string{id}
	for _, c := range t.writable() {
		values = append(values, tr.drawValue(c))
	}
	return "(" + commas(values) + ")"
}

func (t *table) insertInto() string {
	names := []string{"id"}
	for _, c := range t.writable() {
		names = append(names, c.sql)
	}
	return fmt.Sprintf("INTO %s (%s) VALUES ", t.name, commas(names))
}

func (tr *trial) drawInsert(t *table, count int) string {
	var rows []string
	for range count {
		row := tr.drawRow(t, tr.newID())
		rows = append(rows, row)
		if !t.keyed && tr.oneIn(3) {
			rows = append(rows, row)
		}
	}
	return "INSERT " + t.insertInto() + commas(rows)
}

func (tr *trial) drawStatement(t *table) string {
	some := fmt.Sprintf("id %% %d = %d", tr.between(2, 3), tr.between(0, 1))
	oldID := fmt.Sprintf("coalesce((SELECT min(id) FROM %s), %s)", t.name, tr.newID())
	c := pick(tr, t.writable()...)
	switch tr.random.IntN(12) {
	case 0, 1, 2:
		return fmt.Sprintf("UPDATE %s SET %s = %s WHERE %s", t.name, c.sql, tr.drawValue(c), some)
	case 3, 4:
		return fmt.Sprintf("DELETE FROM %s WHERE %s", t.name, some)
	case 5:
		return fmt.Sprintf("UPDATE %s SET id = %s WHERE id = %s", t.name, tr.newID(), oldID)
	case 6:
		if t.keyed && (tr.postgres || tr.oneIn(2)) {
			return fmt.Sprintf("INSERT %s%s ON CONFLICT (id) DO UPDATE SET %[3]s = excluded.%[3]s", t.insertInto(), tr.drawRow(t, oldID), c.sql)
		}
		if t.keyed {
			return "INSERT OR REPLACE " + t.insertInto() + tr.drawRow(t, oldID)
		}
	case 7:
		return fmt.Sprintf("SAVEPOINT undone; DELETE FROM %s WHERE %s; ROLLBACK TO undone", t.name, some)
	case 8:
		empty := "DELETE FROM "
		if tr.postgres && tr.oneIn(2) {
			empty = "TRUNCATE "
		}
		return empty + t.name + "; " + tr.drawInsert(t, 3)
	}
	return tr.drawInsert(t, tr.between(1, 4))
}

// transact changes several rows of one table or more, and adds their new states to the history.
func (tr *trial) transact() {
	statements := []string{"BEGIN IMMEDIATE"}
	if tr.postgres {
		statements = []string{"BEGIN"}
	}
	var changed []*table
	for range tr.between(1, 4) {
		t := pick(tr, tr.tables...)
		statements = append(statements, tr.drawStatement(t))
		if !slices.Contains(changed, t) {
			changed = append(changed, t)
		}
	}
	end := "ROLLBACK"
	if !tr.oneIn(10) {
		end = "COMMIT"
		for _, t := range changed {
			t.state++
			statements = append(statements, fmt.Sprintf("INSERT INTO %[1]s_history SELECT %d, * FROM %[1]s", t.name, t.state))
		}
	}
	tr.exec(tr.writer, strings.Join(statements, ";\n  ")+"; "+end)
}

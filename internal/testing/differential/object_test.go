package differential_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/database"
)

// checkDatabaseObject reads and writes the tables, and SQL views of them, through a database object.
func (tr *trial) checkDatabaseObject() {
	base := pick(tr, tr.tables...)
	mirror := tr.createMirror(base)
	readable := append([]*table{mirror, tr.createUnion(base)}, tr.tables...)
	config := database.Config{Name: "db", URL: tr.url}
	for _, t := range readable {
		config.Tables = append(config.Tables, t.name)
	}
	hosted, err := database.Host(tr.server, config)
	is.OK(tr, err)
	db := hosted.Shadow()

	for _, t := range readable {
		tr.checkRead(db, t, match{})
	}
	for range 10 {
		t := pick(tr, tr.tables...)
		switch tr.random.IntN(10) {
		case 0, 1:
			tr.checkInsert(db, t)
		case 2:
			tr.checkUpdate(db, t, t)
		case 3:
			tr.checkUpdate(db, mirror, base)
		case 4:
			tr.checkDeleteOne(db, t)
		default:
			t = pick(tr, readable...)
			tr.checkRead(db, t, tr.drawMatch(t))
		}
	}
	tr.checkDeleteAll(db, pick(tr, base, mirror), base)
}

// createMirror makes a SQL view of the whole table, which can be updated and deleted from.
func (tr *trial) createMirror(t *table) *table {
	tr.exec(tr.oracle, "CREATE VIEW mirror AS SELECT * FROM "+t.name)
	if !tr.postgres {
		var assignments, sameRow []string
		for _, c := range append(t.writable(), idColumn) {
			assignments = append(assignments, fmt.Sprintf("%[1]s = NEW.%[1]s", c.sql))
			sameRow = append(sameRow, fmt.Sprintf("quote(%[1]s) = quote(OLD.%[1]s)", c.sql))
		}
		where := strings.Join(sameRow, " AND ")
		if !t.keyed { // each row of the view stands for one of the table, even among equal ones
			where = fmt.Sprintf("rowid = (SELECT min(rowid) FROM %s WHERE %s)", t.name, where)
		}
		tr.exec(tr.oracle, fmt.Sprintf("CREATE TRIGGER updating INSTEAD OF UPDATE ON mirror BEGIN UPDATE %s SET %s WHERE %s; END", t.name, commas(assignments), where))
		tr.exec(tr.oracle, fmt.Sprintf("CREATE TRIGGER deleting INSTEAD OF DELETE ON mirror BEGIN DELETE FROM %s WHERE %s; END", t.name, where))
	}
	return &table{name: "mirror", columns: t.columns}
}

// createUnion makes a SQL view whose text column is an expression in its second half.
func (tr *trial) createUnion(t *table) *table {
	text := column{columnType: tr.types[slices.IndexFunc(tr.types, func(ct columnType) bool { return ct.name == "text" })], sql: "word", keyword: ":word"}
	first := "'a'"
	for _, c := range t.columns {
		if c.name == "text" {
			first = c.sql
		}
	}
	tr.exec(tr.oracle, fmt.Sprintf("CREATE VIEW merged AS SELECT id, %s AS word FROM %s UNION SELECT id + 1, 'caf' || 'é' FROM %[2]s", first, t.name))
	return &table{name: "merged", columns: []column{idColumn, text}}
}

// A match is the terms of a query, in KQML and in SQL.
type match struct {
	kqml string
	sql  string // each term starts with AND
}

func (m match) of(t *table) string { return "(" + t.name + m.kqml + ")" }
func (m match) where() string      { return " WHERE true" + m.sql }

// drawLiteral gives one value in SQL, and as the database says that it is written in KQML.
func (tr *trial) drawLiteral(c column) (string, kqml.Value) {
	if tr.oneIn(6) {
		return "NULL", kqml.Word("nil")
	}
	c.sql = pick(tr, c.values...)
	if tr.postgres {
		c.sql = fmt.Sprintf("CAST(%s AS %s)", c.sql, c.name)
	}
	return c.sql, tr.ask(tr.oracle, []column{c}, "")[0][0]
}

func (tr *trial) drawMatch(t *table) match {
	var m match
	for range pick(tr, 1, 1, 2) {
		c := pick(tr, t.columns...)
		literal, value := tr.drawLiteral(c)
		comparison := pick(tr, "=", "!=")
		if literal != "NULL" && tr.oneIn(2) {
			comparison = pick(tr, "<", "<=", ">", ">=")
		}
		m.kqml += fmt.Sprintf(" %s (%s %s)", c.keyword, comparison, value)

		// In a query nil is a value like any other.
		switch comparison {
		case "=":
			comparison = "IS NOT DISTINCT FROM"
		case "!=":
			comparison = "IS DISTINCT FROM"
		}
		m.sql += fmt.Sprintf(" AND %s %s %s", apply(c.inObject, c.sql), comparison, apply(c.inObject, literal))
	}
	return m
}

func (tr *trial) send(db *object.Shadow, verb, content string) kqml.Value {
	tr.Helper()
	tr.note("-- The database object gets %s %s", verb, content)
	reply, err := db.Ask(tr.Context(), kqml.NewMessage(verb, kqml.MustParse(content)))
	is.OK(tr, err)
	return reply.Content()
}

// matches gives the database's own, in the order of id.
func (tr *trial) matches(t *table, m match) []string {
	return spellRows(t.columns, tr.ask(tr.oracle, t.columns, "FROM "+t.name+m.where()+" ORDER BY id"))
}

func (tr *trial) sameRows(what string, got, want []string) {
	tr.Helper()
	if unordered(got) != unordered(want) {
		tr.Fatalf("%s\n got %s\nwant %s", what, unordered(got), unordered(want))
	}
}

func (tr *trial) checkRead(db *object.Shadow, t *table, m match) {
	want := tr.matches(t, m)
	answer := tr.send(db, "ask-all", m.of(t))
	got := spellRows(t.columns, cellsOf(slices.Collect(answer.Items())))
	tr.sameRows("the matches of "+m.of(t), got, want)
	if t.keyed {
		is.Equal(tr, got, want)
	}
	is.Equal(tr, tr.send(db, "ask-if", m.of(t)).String(), fmt.Sprint(len(want) > 0))
}

// rehearse returns what a table would hold after a statement, and undoes it.
func (tr *trial) rehearse(statement string, t *table) []string {
	tr.exec(tr.oracle, "BEGIN; "+statement)
	rows := tr.matches(t, match{})
	tr.exec(tr.oracle, "ROLLBACK")
	return rows
}

func (tr *trial) checkInsert(db *object.Shadow, t *table) {
	id := tr.newID()
	literals := []string{id}
	row := "(" + t.name + " :id " + id
	for _, c := range t.writable() {
		literal, value := tr.drawLiteral(c)
		literals = append(literals, literal)
		row += fmt.Sprintf(" %s %s", c.keyword, value)
	}
	want := tr.rehearse("INSERT "+t.insertInto()+"("+commas(literals)+")", t)
	stored := tr.send(db, "insert", row+")")
	tr.sameRows("the table after the insert", tr.matches(t, match{}), want)
	tr.sameRows("the answer to the insert", spellRows(t.columns, cellsOf([]kqml.Value{stored})), tr.matches(t, match{sql: " AND id = " + id}))
}

// checkUpdate writes to t, which is base or a SQL view of it.
func (tr *trial) checkUpdate(db *object.Shadow, t, base *table) {
	m := tr.drawMatch(t)
	c := pick(tr, t.writable()...)
	literal, value := tr.drawLiteral(c)
	count := len(tr.matches(t, m))
	want := tr.rehearse(fmt.Sprintf("UPDATE %s SET %s = %s%s", t.name, c.sql, literal, m.where()), base)
	answer := tr.send(db, "achieve", fmt.Sprintf("(update :where %s :set (%s %s))", m.of(t), c.keyword, value))
	tr.sameRows("the table after the update", tr.matches(base, match{}), want)
	is.Equal(tr, answer.Get("count").String(), fmt.Sprint(count))
}

// checkDeleteAll writes to t, which is base or a SQL view of it.
func (tr *trial) checkDeleteAll(db *object.Shadow, t, base *table) {
	m := tr.drawMatch(t)
	count := len(tr.matches(t, m))
	want := tr.rehearse("DELETE FROM "+t.name+m.where(), base)
	answer := tr.send(db, "delete-all", m.of(t))
	tr.sameRows("the table after delete-all", tr.matches(base, match{}), want)
	is.Equal(tr, answer.String(), fmt.Sprint(count))
}

// checkDeleteOne wants the first match to go, or any one of them if the table has no key.
func (tr *trial) checkDeleteOne(db *object.Shadow, t *table) {
	m := tr.drawMatch(t)
	before := tr.matches(t, match{})
	candidates := tr.matches(t, m)
	count := min(len(candidates), 1)
	if t.keyed {
		candidates = candidates[:count]
	}
	is.Equal(tr, tr.send(db, "delete-one", m.of(t)).String(), fmt.Sprint(count))

	after := tr.matches(t, match{})
	if count == 0 {
		tr.sameRows("the table after delete-one", after, before)
		return
	}
	went := func(row string) bool { return unordered(append(slices.Clone(after), row)) == unordered(before) }
	if !slices.ContainsFunc(candidates, went) {
		tr.Fatalf("delete-one should have taken one of %s\nbefore %s\n after %s", candidates, before, after)
	}
}

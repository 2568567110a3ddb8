package database

import (
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/storage/sqldb"
	"github.com/bondkqml/bond/kqml"
)

// A table is one that the operator listed, as the database declares it. It is only read.
type table struct {
	*dialect
	listed, versionName string // These are as the operator wrote them.
	quoted              string
	columns             []*column
	byName              map[string]*column
	key                 []string // key holds quoted names. It is empty if there is no primary key.
	rowID               string
	sqliteView          bool
	version             *column
	readAt              time.Time
}

func readTable(ctx context.Context, p pool, listed, version string) (*table, error) {
	t := &table{dialect: p.dialect, listed: listed, versionName: version, readAt: time.Now(), byName: map[string]*column{}}
	var name, declared string
	var place int
	var isView, ofDomain bool
	key := map[int]string{}
	types := crc32.NewIEEE()
	for err := range scan(ctx, p, p.columns, []any{listed}, &t.quoted, &t.rowID, &isView, &name, &declared, &ofDomain, &place) {
		if err != nil {
			return nil, err
		}
		c := &column{Column: sqldb.Column{Name: sqldb.Canonical(name), Quoted: t.quote(name)}}
		if twin := t.byName[c.Name]; twin != nil {
			return nil, bad("the columns %s and %s of %s are both :%s in KQML; list a view that renames one", twin.Quoted, c.Quoted, listed, c.Name)
		}
		if kqml.Word(":"+c.Name).Kind() != kqml.KindWord || c.Name == "" {
			return nil, bad("the column %s of %s cannot be a keyword; list a view that renames it", c.Quoted, listed)
		}
		t.settle(c, declared, ofDomain)
		types.Write([]byte(declared))
		t.columns = append(t.columns, c)
		t.byName[c.Name] = c
		if place > 0 {
			key[place] = c.Quoted
		}
	}
	// This keeps a statement that was prepared for other types from being used again.
	t.quoted += fmt.Sprintf(" /* %x */", types.Sum32())
	for _, place := range slices.Sorted(maps.Keys(key)) {
		t.key = append(t.key, key[place])
	}
	if t.columns == nil {
		return nil, bad("the database has no table %s", listed)
	}
	t.version = t.byName[sqldb.Canonical(version)]
	if version != "" && (t.version == nil || t.version.Form != sqldb.Integer) {
		return nil, bad("%s has no integer column %s to hold its versions", listed, version)
	}
	t.sqliteView = isView && p.dialect == sqlite
	if t.sqliteView {
		return t, t.settleMixed(ctx, p)
	}
	return t, nil
}

func (t *table) column(key string) (*column, error) {
	if c := t.byName[sqldb.Canonical(key)]; c != nil {
		return c, nil
	}
	return nil, bad("%s has no column %.80s; it has %s", sqldb.Canonical(t.listed), key, strings.Join(t.names(), ", "))
}

func (t *table) names() (names []string) {
	for _, c := range t.columns {
		names = append(names, c.Name)
	}
	return names
}

// covers reports whether the schema is fresh enough for the terms: it may have been altered.
func (t *table) covers(terms []term) bool {
	return time.Since(t.readAt) < time.Second && !slices.ContainsFunc(terms, func(x term) bool { return t.byName[sqldb.Canonical(x.key)] == nil })
}

// outline is (part :id integer :name string).
func (t *table) outline() kqml.Value {
	items := []kqml.Value{kqml.Word(sqldb.Canonical(t.listed))}
	for _, c := range t.columns {
		items = append(items, kqml.Word(":"+c.Name), kqml.Word(string(c.Form)))
	}
	return kqml.List(items...)
}

// A rowReader turns each row of a result into (NAME :key value ...).
type rowReader struct {
	name     string
	selected string // selected lists the expressions to select.
	cells    []any
	text     []byte
}

// A cell is a [sql.Scanner], which lets a value go from the driver to the text without a copy.
type cell struct {
	*column
	keyword string
	row     *rowReader
}

func (c *cell) Scan(stored any) (err error) {
	c.row.text, err = c.AppendValue(append(c.row.text, c.keyword...), stored)
	return err
}

// reader takes nil for all the columns.
func (t *table) reader(name string, keys []string) (*rowReader, error) {
	if keys == nil {
		keys = t.names()
	}
	r := &rowReader{name: name, text: []byte("(" + name)}
	var selected []string
	for _, key := range keys {
		c, err := t.column(key)
		if err != nil {
			return nil, err
		}
		if c.mixed {
			c = c.untyped()
		}
		selected = append(selected, c.Read)
		r.cells = append(r.cells, &cell{column: c, keyword: " :" + key + " ", row: r})
	}
	r.selected = strings.Join(selected, ", ")
	return r, nil
}

// take returns the row that has just been scanned.
func (r *rowReader) take() (kqml.Value, error) {
	row, err := kqml.Parse(string(append(r.text, ')')))
	r.text = r.text[:len("(")+len(r.name)]
	if err != nil {
		return row, bad("a row of %s cannot be sent: %v", r.name, err)
	}
	return row, nil
}

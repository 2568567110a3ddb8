// Package supply is the supply chain of the example and the benchmarks: four SQLite files, a
// source over each in its own executable, and a view of them in a fifth. They talk over loopback.
//
// A program that uses it imports the driver, modernc.org/sqlite.
package supply

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/views"
)

// Query is both the view's definition and plain SQL, once each file is attached under its source's name.
const Query = `SELECT orders.id AS order_id, orders.customer, assemblies.part, stock.on_hand, routes.carrier, routes.days
FROM sales.orders
JOIN factory.assemblies ON assemblies.product = orders.product
JOIN depot.stock ON stock.part = assemblies.part
JOIN freight.routes ON routes.supplier = stock.supplier
WHERE stock.on_hand >= orders.quantity;
`

// ApplicationID is in the header of each file that this package makes.
const ApplicationID = 0x426f6e64

// A Site is one source. Row i of its table joins two of each neighbour's, in tables of any size.
type Site struct {
	Name, table, columns string
	row                  string // the values for i, where k is half the size that the table began with
	indexed              []string
}

// Sites are in join order.
var Sites = []Site{
	{"sales", "orders", "customer TEXT, product INTEGER, quantity INTEGER", "'customer ' || (i % 97), i % k, 1 + i % 20", []string{"product"}},
	{"factory", "assemblies", "product INTEGER, part INTEGER", "i % k, i / 2 % k", []string{"product", "part"}},
	{"depot", "stock", "part INTEGER, supplier INTEGER, on_hand INTEGER", "i % k, i / 2 % k, 10 + i * 37 % 200", []string{"part", "supplier"}},
	{"freight", "routes", "supplier INTEGER, carrier TEXT, days INTEGER", "i % k, iif(i % 3, 'rail', 'road'), 1 + i % 9", []string{"supplier"}},
}

// A Chain is running.
type Chain struct {
	View *object.Shadow // nil until Watch

	rows        int
	lastID      int
	databases   []*sql.DB // each as another program would use it
	all         *sql.DB   // with every file attached
	executables []*object.Executable
	messages    atomic.Int64
}

// Start makes DIR/NAME.db for each site, with so many rows, and serves them.
func Start(ctx context.Context, dir string, rows int, poll time.Duration) (*Chain, error) {
	return startOn(ctx, nil, dir, rows, poll)
}

// startOn gives the sites a network of their own, unless that is nil.
func startOn(ctx context.Context, network object.Network, dir string, rows int, poll time.Duration) (_ *Chain, err error) {
	c := &Chain{rows: rows, lastID: rows}
	defer func() {
		if err != nil {
			err = errors.Join(err, c.Close())
		}
	}()
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	if c.all, err = sql.Open("sqlite", ":memory:"); err != nil {
		return nil, err
	}
	c.all.SetMaxOpenConns(1)
	office, _, err := c.start("office", nil, directory.Config{Central: true})
	if err != nil {
		return nil, err
	}
	for _, site := range Sites {
		path := filepath.Join(dir, site.Name+".db")
		if err := c.create(ctx, site, path); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		exe, listing, err := c.start(site.Name+"-host", network, directory.Config{URL: office.URLs()[0]})
		if err == nil {
			_, err = views.HostSource(exe, views.SourceConfig{Name: site.Name, Table: site.table, URL: path, Poll: poll})
		}
		if err != nil {
			return nil, err
		}
		if err := listing.Sync(ctx); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *Chain) start(name string, network object.Network, config directory.Config) (*object.Executable, *directory.Directory, error) {
	// On a slow machine a view can fall minutes behind the load, and a run waits for it.
	limits := object.Limits{Wait: 5 * time.Minute}
	exe, err := object.Start(object.Config{
		Name: name, Listen: []string{"tcp://127.0.0.1:0"}, Logger: slog.New(slog.DiscardHandler), Network: network, Limits: limits,
	})
	if err != nil {
		return nil, nil, err
	}
	c.executables = append(c.executables, exe)
	listing, err := directory.Host(exe, config)
	return exe, listing, err
}

func (c *Chain) create(ctx context.Context, site Site, path string) error {
	source := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: "_pragma=busy_timeout(5000)&_pragma=synchronous(off)"}
	db, err := sql.Open("sqlite", source.String())
	if err != nil {
		return err
	}
	c.databases = append(c.databases, db)
	statements := fmt.Sprintf("PRAGMA application_id = %d; CREATE TABLE %s (id INTEGER PRIMARY KEY, %s); %s", ApplicationID, site.table, site.columns, c.insertion(site, 1, c.rows))
	for _, column := range site.indexed { // a source does not need them, but a fair recomputation does
		statements += fmt.Sprintf("; CREATE INDEX by_%s ON %s (%[1]s)", column, site.table)
	}
	if _, err := db.ExecContext(ctx, statements+"; ANALYZE"); err != nil {
		return err
	}
	_, err = c.all.ExecContext(ctx, "ATTACH ? AS "+site.Name, path)
	return err
}

func (c *Chain) insertion(site Site, first, last int) string {
	return fmt.Sprintf("WITH RECURSIVE n(i, k) AS (SELECT %d, %d UNION ALL SELECT i + 1, k FROM n WHERE i < %d) INSERT INTO %s SELECT i, %s FROM n",
		first, c.rows/2, last, site.table, site.row)
}

// Watch starts the view, and returns once it has loaded. With no policy, that is negotiated.
// Messages are counted from now on.
func (c *Chain) Watch(ctx context.Context, policy views.Policy, dwell time.Duration) error {
	for _, exe := range c.executables {
		inside.Executable(exe).Monitor().Tap(func(t core.Traffic) {
			if t.Kind == core.Sent {
				c.messages.Add(1)
			}
		})
	}
	view, err := views.Host(c.executables[0], views.Config{Name: "fulfilment", Query: Query, Policy: policy, Dwell: dwell})
	if err == nil {
		c.View = view.Shadow()
		_, err = views.Sync.Call(ctx, c.View, struct{}{})
	}
	return err
}

// Messages counts those of every kind on every link, apart from heartbeats.
func (c *Chain) Messages() int { return int(c.messages.Load()) }

// Insert adds so many rows to a site's table in one statement, and returns the id of the last.
func (c *Chain) Insert(ctx context.Context, site, count int) (id int, err error) {
	c.lastID += count
	_, err = c.databases[site].ExecContext(ctx, c.insertion(Sites[site], c.lastID-count+1, c.lastID))
	return c.lastID, err
}

// Delete removes the rows of a site's table that have so many ids, from the first on.
func (c *Chain) Delete(ctx context.Context, site, first, count int) error {
	_, err := c.databases[site].ExecContext(ctx, "DELETE FROM "+Sites[site].table+" WHERE id BETWEEN ? AND ?", first, first+count-1)
	return err
}

// Recompute has SQLite run the query, and gives f each row, which is good only until f returns.
func (c *Chain) Recompute(ctx context.Context, f func(cells []string)) error {
	rows, err := c.all.QueryContext(ctx, Query)
	if err != nil {
		return err
	}
	defer rows.Close()
	cells := make([]string, 6)
	for rows.Next() {
		if err := rows.Scan(&cells[0], &cells[1], &cells[2], &cells[3], &cells[4], &cells[5]); err != nil {
			return err
		}
		f(cells)
	}
	return rows.Err()
}

// Close leaves the files.
func (c *Chain) Close() (err error) {
	for _, exe := range c.executables {
		err = errors.Join(err, exe.Close())
	}
	if c.all != nil {
		err = errors.Join(err, c.all.Close())
	}
	for _, db := range c.databases {
		err = errors.Join(err, db.Close())
	}
	return err
}

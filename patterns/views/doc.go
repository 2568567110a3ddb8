// Package views keeps a join of tables up to date while the tables, which live in different
// executables, change. A source serves one table, in SQLite, PostgreSQL or memory:
//
//	_, err := views.HostSource(shop, views.SourceConfig{Name: "orders", URL: "shop.db"})
//
// A view is an object, defined by SQL over the sources' names:
//
//	view, err := views.Host(office, views.Config{
//		Name:  "short",
//		Query: "SELECT orders.id, stock.part FROM orders JOIN stock ON orders.part = stock.part WHERE stock.count < orders.count",
//	})
//
//	contents, err := views.Read.Call(ctx, view.Shadow(), struct{}{})
//
// It is maintained by one of four policies. Unless the configuration fixes one, the view, its
// sources and its clients choose it by package negotiate, and choose again as the load changes.
//
// A program with SQL sources imports the driver: modernc.org/sqlite or
// github.com/jackc/pgx/v5/stdlib. See docs/views.md.
package views

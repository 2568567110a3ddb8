package views_test

import (
	"context"
	"fmt"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/views"
)

func Example() {
	ctx, exe := context.Background(), is.Must(object.Start(object.Config{}))
	defer exe.Close()
	orders := is.Must(views.HostSource(exe, views.SourceConfig{Name: "orders", Columns: []string{"part", "count"}}))
	stock := is.Must(views.HostSource(exe, views.SourceConfig{Name: "stock", Columns: []string{"part", "count"}}))
	short := is.Must(views.Host(exe, views.Config{
		Name:  "short",
		Query: "SELECT o.part, o.count AS wanted, s.count AS held FROM orders o JOIN stock s ON o.part = s.part WHERE s.count < o.count",
	}))

	type parts struct {
		Part  string
		Count int
	}
	fmt.Println(views.Insert(ctx, stock.Shadow(), parts{"bolt", 10}), views.Insert(ctx, orders.Shadow(), parts{"bolt", 25}))

	is.Must(views.Sync.Call(ctx, short.Shadow(), struct{}{}))
	fmt.Println(is.Must(views.Read.Call(ctx, short.Shadow(), struct{}{})).Rows)
	// Output:
	// <nil> <nil>
	// [(:part "bolt" :wanted 25 :held 10)]
}

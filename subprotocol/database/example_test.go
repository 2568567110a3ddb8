package database_test

import (
	"context"
	"fmt"

	_ "modernc.org/sqlite"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/database"
)

// Structs go into a database, and come out by a condition or by KQML's own verbs.
func Example() {
	ctx := context.Background()
	exe := is.Must(object.Start(object.Config{}))
	defer exe.Close()
	db := is.Must(database.Host(exe, database.Config{Name: "db"})).Shadow() // with no URL, it is temporary

	type Tool struct {
		Name  string
		Price int
	}
	tools := database.NewTable[Tool](db, "tool")
	is.Must(tools.Insert(ctx, Tool{"file", 4}, Tool{"lathe", 900}))
	fmt.Println(tools.All(ctx, database.Where("price", "<", 10)))
	fmt.Println(is.Must(db.Ask(ctx, kqml.MustParseMessage(`(ask-if :content (tool :name "lathe"))`))).Content())
	// Output:
	// [{file 4}] <nil>
	// true
}

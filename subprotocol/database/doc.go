// Package database serves a SQLite or PostgreSQL database with KQML's own verbs.
//
//	(insert :content (part :id 7 :name "bolt"))
//	(ask-all :content (part :name ?n :price (< 10)))
//
// It reaches the tables that the operator lists, and objects with any properties,
// which it keeps in a table of its own. A program that hosts it imports the drivers:
//
//	import _ "modernc.org/sqlite"
//	import _ "github.com/jackc/pgx/v5/stdlib"
//
//	_, err := database.Host(exe, database.Config{Name: "db", URL: "shop.db", Tables: []string{"part"}})
//
// A client needs none, and sees rows as structs:
//
//	parts := database.NewTable[Part](db, "part")
//	cheap, err := parts.All(ctx, database.Where("price", "<", 10))
package database

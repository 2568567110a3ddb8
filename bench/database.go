package main

import (
	"context"
	"database/sql"
	"log"
	"os"
	"path/filepath"
	"time"

	_ "modernc.org/sqlite"

	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/database"
)

const partsVariable = "BENCH_PARTS" // gives the server its file

type part struct {
	ID    int64
	Name  string
	Price float64
	Stock *int64
	Made  time.Time
}

func serveParts() string {
	exe := startBond(object.Config{Listen: []string{"tcp://127.0.0.1:0"}})
	must(database.Host(exe, database.Config{Name: "db", URL: os.Getenv(partsVariable), Tables: []string{"part"}}))
	return exe.URLs()[0]
}

func rowRate(system string) float64 {
	total := int64(500_000)
	if *quick {
		total /= 10
	}
	dir := must(os.MkdirTemp("", "bench-parts-"))
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "parts.db")
	db := must(sql.Open("sqlite", path+"?_pragma=journal_mode(wal)"))
	defer db.Close()
	must(db.Exec(`CREATE TABLE part (id INTEGER PRIMARY KEY, name TEXT, price REAL, stock INTEGER, made TIMESTAMP);
		WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < $1)
		INSERT INTO part SELECT i, 'part number ' || i, i / 4.0, nullif(i % 100, 0), datetime(1700000000 + i, 'unixepoch') FROM n`, total))
	each := func(use func(part)) { scanParts(db, use) }
	if system == "bond" {
		check(os.Setenv(partsVariable, path))
		address, stop := startServer("parts")
		defer stop()
		ctx := context.Background()
		parts := database.NewTable[part](must(startBond(object.Config{Connect: []string{address}}).Find(ctx, "db")), "part")
		each = func(use func(part)) {
			for p, err := range parts.Stream(ctx) {
				use(must(p, err))
			}
		}
	}
	return warmed(func(each func(func(part)), _ time.Duration) float64 {
		start := time.Now()
		sum := int64(0)
		each(func(p part) { sum += p.ID })
		if sum != total*(total+1)/2 {
			log.Fatalf("the ids of the rows add up to %d", sum)
		}
		return float64(total) / time.Since(start).Seconds()
	}, each)
}

func scanParts(db *sql.DB, use func(part)) {
	rows := must(db.Query("SELECT id, name, price, stock, made FROM part ORDER BY id"))
	defer rows.Close()
	var p part
	for rows.Next() {
		check(rows.Scan(&p.ID, &p.Name, &p.Price, &p.Stock, &p.Made))
		use(p)
	}
	check(rows.Err())
}

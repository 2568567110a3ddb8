// Supplychain keeps a view of four SQLite databases up to date through three periods of load,
// as in Bose and Matthews's NAVCo paper.
//
//	go run ./examples/supplychain -costs
//	go run ./examples/supplychain -dir DIR
//
// The first prints what the cost model expects. The second runs it, under each fixed policy and
// under negotiation. The sources and the load are in internal/sample/supply; see docs/views.md.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"time"

	_ "modernc.org/sqlite" // the sources' driver
)

func main() {
	costs := flag.Bool("costs", false, "print the model's costs, and the published ones")
	dir := flag.String("dir", "", "run it, and leave the databases, view.csv and view.sql in this `directory`")
	flag.Parse()
	if flag.NArg() > 0 || !*costs && *dir == "" {
		fmt.Fprintln(os.Stderr, "supplychain: give -costs, -dir DIR, or both")
		flag.PrintDefaults()
		os.Exit(2)
	}
	if *costs {
		printCosts(os.Stdout)
	}
	if *dir != "" {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
		err := run(ctx, os.Stdout, *dir, time.Second)
		stop()
		if err != nil {
			fmt.Fprintln(os.Stderr, "supplychain:", err)
			os.Exit(1)
		}
	}
}

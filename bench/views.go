package main

import (
	"context"
	"os"
	"time"

	"github.com/bondkqml/bond/internal/sample/supply"
	"github.com/bondkqml/bond/patterns/views"
)

// viewUpdateTime is the mean time from the start of a SQL statement that changes one row until the
// view is known to reflect it. Each row that is inserted is deleted again, so the sizes stay.
func viewUpdateTime(system string) float64 {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "bench-views-"))
	rows := 100_000
	defer os.RemoveAll(dir)
	if system == "tenth" {
		rows /= 10
	}
	if *quick {
		rows /= 25
	}
	chain := must(supply.Start(ctx, dir, rows, 0))
	defer chain.Close()
	var updates, id int
	step := func() { check(chain.Recompute(ctx, func([]string) {})) }
	if system != "recompute" {
		check(chain.Watch(ctx, "", 0))
		step = func() {
			if site := updates / 2 % len(supply.Sites); updates%2 == 0 {
				id = must(chain.Insert(ctx, site, 1))
			} else {
				check(chain.Delete(ctx, site, id, 1))
			}
			updates++
			must(views.Sync.Call(ctx, chain.View, struct{}{}))
		}
		for range 2 * len(supply.Sites) { // each index is made at its first use
			step()
		}
	}
	meanTime := func(span time.Duration) float64 {
		began := time.Now()
		steps := 0
		for ; time.Since(began) < span; steps++ {
			step()
		}
		return float64(time.Since(began).Microseconds()) / float64(steps)
	}
	meanTime(*span / 4)
	return meanTime(*span)
}

// viewMessages counts all that is sent in the supply chain's three periods.
func viewMessages(system string) float64 {
	dir := must(os.MkdirTemp("", "bench-views-"))
	policy := views.Policy(system)
	defer os.RemoveAll(dir)
	if system == "bond" {
		policy = ""
	}
	return float64(must(supply.Run(context.Background(), dir, policy, *span/2)).Messages)
}

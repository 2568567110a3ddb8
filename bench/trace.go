package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// watchedRate is ask-64 while the server is not watched, is polled for its status
// as bondmon does, or also streams a trace of every message, which a stalled
// watcher never reads.
func watchedRate(system string) float64 {
	address, stop := startServer("bond")
	defer stop()
	if system == "unwatched" {
		return warmed(askRate, dialBond(address))
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	resident := must(startBond(object.Config{}).Connect(ctx, address)).Shadow("resident")
	must(object.AskStatus.Call(ctx, resident, struct{}{})) // Handlers are now timed.
	must(resident.Ask(ctx, kqml.NewMessage(kqml.AskOne, kqml.MustParse("(operations)"))))
	if system == "stalled" {
		conn := must(net.Dial("tcp", strings.TrimPrefix(address, "tcp://")))
		defer conn.Close()
		must(fmt.Fprintln(conn, "(subscribe :receiver resident :reply-with t :content (trace))"))
	}
	if system != "bond" {
		return warmed(askRate, dialBond(address))
	}
	var seen, lost atomic.Int64
	trace := must(resident.Subscribe(ctx, kqml.MustParse("(trace)")))
	must(trace.Next(ctx)) // ready
	trace.Then(func(_ context.Context, batch kqml.Message, _ error) {
		n, _ := batch.Content().Get(":lost").Int()
		seen.Add(int64(batch.Content().Get(":items").Len()))
		lost.Add(n)
	})
	perSecond := warmed(askRate, dialBond(address))
	time.Sleep(100 * time.Millisecond) // for the last batches
	if seen.Load() == 0 {
		panic("the trace was empty")
	}
	log.Printf("trace: %d messages arrived, and %d were dropped", seen.Load(), lost.Load())
	return perSecond
}

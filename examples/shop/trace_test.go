package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/internal/testing/otlptest"
	"github.com/bondkqml/bond/object"
)

// outline returns the handlers' spans under a parent, a line each. Those of calls are passed through.
func outline(spans []otlptest.Span, parent, indent string) string {
	var branches []string
	for _, s := range spans {
		switch {
		case s.Parent != parent:
		case s.Kind == "SPAN_KIND_CLIENT":
			branches = append(branches, outline(spans, s.ID, indent))
		case s.Attributes["bond.kind"] == "order" || s.Attributes["bond.kind"] == "stock" || s.Attributes["bond.kind"] == "account":
			line := fmt.Sprintf("%s%s: %s %s\n", indent, s.Attributes["service.name"], s.Attributes["bond.way"], s.Name)
			branches = append(branches, line+outline(spans, s.ID, indent+"  "))
		}
	}
	slices.Sort(branches)
	return strings.Join(branches, "")
}

func TestOneOrderIsOneTrace(t *testing.T) {
	const trace, checkout = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
	receiver := otlptest.Start(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.URL)
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "20")
	town := startTown()
	defer town.close()
	exe := connect(town.shopURL)
	defer exe.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	is.Must(deposit.Call(object.WithKey(ctx, "wages"), accounts.Get(exe, "ann"), Deposit{100}))
	is.Must(restock.Call(object.WithKey(ctx, "delivery"), stocks.Get(exe, "cup"), Delivery{5}))

	// An order is either paid or cancelled by its alarm, so the checkout has one of each.
	traced := object.WithTrace(ctx, "00-"+trace+"-"+checkout+"-01", "")
	is.Must(place.Call(object.WithKey(traced, "place"), orders.Get(exe, "1"), Purchase{"ann", "cup", 1, 7, time.Hour}))
	const reservation = `shop: call ordering/place
  warehouse: post stocking/reserve
    shop: post ordering/stock-reserved
`
	await := func(want string) (spans []otlptest.Span) {
		t.Helper()
		for got := ""; got != want; time.Sleep(10 * time.Millisecond) {
			if ctx.Err() != nil {
				t.Fatalf("the trace is\n%s\nand not\n%s", got, want)
			}
			spans = slices.DeleteFunc(receiver.Spans(), func(s otlptest.Span) bool { return s.Trace != trace })
			got = outline(spans, checkout, "")
		}
		return spans
	}
	await(reservation)
	is.Must(pay.Call(object.WithKey(traced, "pay"), orders.Get(exe, "1"), struct{}{}))
	is.Must(place.Call(object.WithKey(traced, "place"), orders.Get(exe, "2"), Purchase{"ann", "cup", 1, 7, time.Millisecond}))
	spans := await(`shop: call ordering/pay
  bank: post banking/charge
    shop: post ordering/charged
` + reservation + reservation + `      shop: alarm process ordering/expire
        warehouse: post stocking/release
          shop: post ordering/stock-released
`)

	// The only other traces are those of the two calls before the checkout.
	for _, s := range receiver.Spans() {
		if s.Trace != trace && s.Name != "banking/deposit" && s.Name != "stocking/restock" {
			t.Errorf("%s has a trace of its own: %v", s.Name, s.Attributes)
		}
	}
	is.Equal(t, slices.ContainsFunc(spans, func(s otlptest.Span) bool { return s.Attributes["bond.object"] == "account/ann" }), true)
}

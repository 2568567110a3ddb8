package main

import (
	"encoding/json"
	"fmt"
	"log"
	"reflect"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bondkqml/bond/bench/orderpb"
	"github.com/bondkqml/bond/kqml"
)

// This file has the loads that are more like real ones than the payload is.

// An Order is a record of 1.2 KB as KQML. net/rpc needs it to be exported.
type Order struct {
	ID       string    `json:"id"`
	Customer string    `json:"customer"`
	Placed   time.Time `json:"placed"`
	Note     string    `json:"note"`
	Express  bool      `json:"express"`
	Lines    []Line    `json:"lines"`
}

// A Line is part of an Order.
type Line struct {
	SKU      string   `json:"sku"`
	Name     string   `json:"name"`
	Quantity int      `json:"quantity"`
	Price    float64  `json:"price"`
	Tags     []string `json:"tags"`
}

var sampleOrder = newOrder()

func newOrder() Order {
	o := Order{
		ID:       "ord-2026-000417",
		Customer: "Café Müller & Söhne GmbH",
		Placed:   time.Date(2026, 3, 14, 9, 26, 53, 589_000_000, time.UTC),
		Note:     `Leave it at the "side door", behind the crêperie, and ring twice. Merci, à bientôt!`,
		Express:  true,
	}
	for i := range 10 {
		o.Lines = append(o.Lines, Line{
			SKU:      fmt.Sprintf("SKU-%05d", 10450+37*i),
			Name:     fmt.Sprintf("Stoneware mug, size %d", i+1),
			Quantity: 1 + 3*i,
			Price:    float64(1295+110*i) / 100,
			Tags:     []string{"kitchen", "fragile"},
		})
	}
	return o
}

// sampleProto is built once, as a program that uses protobuf keeps its data in that form.
var sampleProto = sampleOrder.proto()

func (o Order) proto() *orderpb.Order {
	p := &orderpb.Order{Id: o.ID, Customer: o.Customer, Placed: timestamppb.New(o.Placed), Note: o.Note, Express: o.Express}
	for _, l := range o.Lines {
		p.Lines = append(p.Lines, &orderpb.Line{Sku: l.SKU, Name: l.Name, Quantity: int64(l.Quantity), Price: l.Price, Tags: l.Tags})
	}
	return p
}

// An orderClient has the sample order echoed, and returns the note and the number of lines that came back.
type orderClient interface {
	askOrder() (note string, lines int)
}

func orderOnce(c client) {
	note, lines := c.(orderClient).askOrder()
	if note != sampleOrder.Note || lines != len(sampleOrder.Lines) {
		log.Fatalf("the order came back with %d lines and the note %q", lines, note)
	}
}

func orderRate(c client, span time.Duration) float64 {
	return rate(64, span, func(int) { orderOnce(c) })
}

// orderTime is the mean in microseconds.
func orderTime(c client, span time.Duration) float64 {
	return 1e6 / rate(1, span, func(int) { orderOnce(c) })
}

// decodeTime is the microseconds to check the text of an order and fill a new struct from it.
func decodeTime(system string) float64 {
	asJSON := must(json.Marshal(sampleOrder))
	asKQML := must(kqml.Append(nil, sampleOrder))
	decode := func(o *Order) error { return json.Unmarshal(asJSON, o) }
	if system == "bond" {
		decode = func(o *Order) error { return kqml.Unmarshal(must(kqml.Parse(string(asKQML))), o) }
	}
	var decoded Order
	check(decode(&decoded))
	if !reflect.DeepEqual(decoded, sampleOrder) {
		log.Fatalf("the order was read as %+v", decoded)
	}
	return warmed(func(f func(int), span time.Duration) float64 {
		return 1e6 / rate(1, span, f)
	}, func(int) { check(decode(new(Order))) })
}

// largeText is a mebibyte of prose, with an accent in every line and a quotation in every fourth.
func largeText() string {
	const paragraph = `The crêperie on the corner takes in parcels until six, and keeps them for a week.
Anything heavier goes to the depot behind the café, where the night porter signs for it.
He asks only that "fragile" be written on the top, and not on the façade of the box.
Whatever has not been fetched by Friday goes back to Zürich on the first van of the day.
`
	return strings.ToValidUTF8(strings.Repeat(paragraph, 1<<20/len(paragraph)+1)[:1<<20], ".")
}

// A textClient has any text echoed.
type textClient interface {
	askText(text string) string
}

// largeRate is for four callers.
func largeRate(c client, span time.Duration) float64 {
	text := largeText()
	return rate(4, span, func(int) {
		if got := c.(textClient).askText(text); got != text {
			log.Fatalf("a text of %d bytes came back as another, of %d", len(text), len(got))
		}
	})
}

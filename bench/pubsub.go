package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond/internal/events/rule"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/agvent"
	"github.com/bondkqml/bond/patterns/pubsub"
)

// serveDispatcher stores its events if the measurement has a scratch folder.
func serveDispatcher() string {
	exe := startBond(object.Config{Listen: []string{"tcp://127.0.0.1:0"}})
	check(pubsub.Host(exe, pubsub.Config{Dir: os.Getenv(scratchVariable)}))
	check(agvent.Host(exe, agvent.Limits{}))
	return exe.URLs()[0]
}

func serveJetStream() string {
	return startNATS(&server.Options{JetStream: true, StoreDir: os.Getenv(scratchVariable), SyncAlways: true}).ClientURL()
}

// A feed is a publisher and its subscribers, each with its own connection to a
// server in another process.
type feed struct {
	send, publish func() // the second waits until the event is accepted
	received      []atomic.Int64
	sent, lead    int64
}

// tell keeps within lead of the slowest subscriber, so that no system drops events.
func (f *feed) tell() {
	for f.sent%64 == 0 && f.sent-f.told() > f.lead {
		time.Sleep(100 * time.Microsecond)
	}
	f.send()
	f.sent++
}

func (f *feed) told() int64 {
	least := f.sent
	for i := range f.received {
		least = min(least, f.received[i].Load())
	}
	return least
}

func (f *feed) arrive(subscriber int, text int) {
	if text != len(payload) {
		log.Fatalf("an event came with %d bytes", text)
	}
	f.received[subscriber].Add(1)
}

func (f *feed) byBond(address string) {
	// the server ends first
	ctx := context.Background()
	exe := startBond(object.Config{Logger: slog.New(slog.DiscardHandler)})
	for i := range f.received {
		subscriber := must(pubsub.Connect(ctx, exe, address))
		check(subscriber.Subscribe(ctx, "rule all onEvent text"))
		go func() {
			for {
				f.arrive(i, len(must(subscriber.Next(ctx)).Content.Get("text").Text()))
			}
		}()
	}
	publisher := must(pubsub.Connect(ctx, exe, address))
	f.send = func() { check(publisher.Send(ctx, text{payload})) }
	f.publish = func() { check(publisher.Publish(ctx, text{payload})) }
}

func (f *feed) byNATS(address string) {
	for i := range f.received {
		conn := must(nats.Connect(address))
		must(conn.Subscribe("feed", func(m *nats.Msg) { f.arrive(i, len(m.Data)) }))
		check(conn.Flush())
	}
	from := must(nats.Connect(address))
	data := []byte(payload)
	f.send = func() { check(from.Publish("feed", data)) }
}

// byJetStream acknowledges a hundred events at once, as Bond's receipts are
// cumulative too.
func (f *feed) byJetStream(address string) {
	ctx := context.Background()
	data := []byte(payload)
	from := must(jetstream.New(must(nats.Connect(address)), jetstream.WithPublishAsyncMaxPending(2*int(f.lead))))
	must(from.CreateStream(ctx, jetstream.StreamConfig{Name: "feed", Subjects: []string{"feed"}, Storage: jetstream.FileStorage}))
	to := must(jetstream.New(must(nats.Connect(address))))
	consumer := must(to.CreateConsumer(ctx, "feed", jetstream.ConsumerConfig{Durable: "one", AckPolicy: jetstream.AckAllPolicy, MaxAckPending: -1}))
	must(consumer.Consume(func(m jetstream.Msg) {
		f.arrive(0, len(m.Data()))
		if f.received[0].Load()%100 == 0 {
			check(m.Ack())
		}
	}))
	f.send = func() { must(from.PublishAsync("feed", data)) }
	f.publish = func() { must(from.Publish(ctx, "feed", data)) }
}

func startFeed(system string, subscribers int, lead int64) (f *feed, stop func()) {
	f = &feed{received: make([]atomic.Int64, subscribers), lead: lead}
	server, connect := system, map[string]func(string){"bond": f.byBond, "nats": f.byNATS, "jetstream": f.byJetStream}[system]
	if system == "bond" {
		server = "dispatcher"
	}
	address, stop := startServer(server)
	connect(address)
	return f, stop
}

// fanOutRate is deliveries a second.
func fanOutRate(system string) float64 {
	const subscribers = 10
	f, stop := startFeed(system, subscribers, 16_000)
	defer stop()
	return subscribers * warmed(tellRate, f)
}

// durableFeedRate is events a second that are synced and delivered, with many on
// their way or with one.
func durableFeedRate(oneAtATime bool) func(string) float64 {
	return func(system string) float64 {
		_, remove := scratch()
		defer remove()
		f, stop := startFeed(system, 1, 1000)
		defer stop()
		if oneAtATime {
			f.send = f.publish
		}
		return warmed(tellRate, f)
	}
}

// matchRate is events a second that are matched against 10,000 rules over 1,000
// types, or against ten rules over ten. An event meets ten rules of its type in the
// first case and one in the second, and in both it matches one.
func matchRate(system string) float64 {
	types, each := 1000, 10
	if system == "ten" {
		types, each = 10, 1
	}
	var index rule.Index[int]
	for i := range types * each {
		low, width := i/types*1000/each, 1000/each
		index.Add(must(rule.Parse(fmt.Sprintf("rule r onEvent type%03d where price >= %d and price < %d", i%types, low, low+width))), i)
	}
	events := make([]kqml.Value, 4096)
	for i := range events {
		events[i] = kqml.MustParse(fmt.Sprintf("(type%03d :symbol acme :price %d :volume 300)", rand.IntN(types), rand.IntN(1000)))
	}
	var matches []int
	asked := 0
	return warmed(func(f func(int), span time.Duration) float64 { return rate(1, span, f) }, func(int) {
		asked++
		matches = index.Match(matches[:0], events[asked%len(events)])
		if len(matches) != 1 {
			log.Fatalf("an event matched %d rules", len(matches))
		}
	})
}

package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/agvent"
	"github.com/bondkqml/bond/patterns/pubsub"
)

var textType = agvent.Type{Name: "text", Attributes: []string{"text"}}

// A distant network delays each write, as a long line would.
type distant struct{ delay time.Duration }

type distantConn struct {
	net.Conn
	distant
}

type distantListener struct {
	net.Listener
	distant
}

func (c distantConn) Write(p []byte) (int, error) {
	time.Sleep(c.delay)
	return c.Conn.Write(p)
}

func (l distantListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return distantConn{conn, l.distant}, err
}

func (d distant) Listen(address string) (net.Listener, error) {
	l, err := net.Listen("tcp", address)
	return distantListener{l, d}, err
}

func (d distant) Dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	return distantConn{conn, d}, err
}

func quietly(name string, network object.Network) *object.Executable {
	return startBond(object.Config{Name: name, Network: network, Listen: []string{"tcp://127.0.0.1:0"}, Logger: slog.New(slog.DiscardHandler)})
}

// byAgvents is byBond for agvents with the given behaviour.
func (f *feed) byAgvents(source string) func(address string) {
	return func(address string) {
		ctx := context.Background()
		exe := quietly("", nil)
		subscriber := must(agvent.Connect(ctx, exe, address, agvent.Config{}))
		publisher := must(agvent.Connect(ctx, exe, address, agvent.Config{}))
		check(subscriber.Subscribe(ctx, "rule all onAgvent text"))
		check(publisher.Advertise(ctx, textType))
		go func() {
			for {
				f.arrive(0, len(must(subscriber.Next(ctx)).Content.Get("text").Text()))
			}
		}()
		behavior := must(agvent.Compile("bench.star", source))
		f.send = func() { check(publisher.Send(ctx, agvent.Agvent{Content: text{payload}, Behavior: behavior})) }
	}
}

const choosing = `
def on_server(agvent, server):
    for subscription in server.matching():
        agvent.clone(subscription)
`

// agventRate is deliveries a second to one subscriber.
func agventRate(system string) float64 {
	f := &feed{received: make([]atomic.Int64, 1), lead: 16_000}
	address, stop := startServer("dispatcher")
	defer stop()
	map[string]func(string){"bond": f.byAgvents(""), "script": f.byAgvents(choosing), "events": f.byBond}[system](address)
	return warmed(tellRate, f)
}

const (
	opening, haggleRounds, agreed = 1000, 5, 125

	haggling = `
def on_subscriber(agvent, subscriber):
    price = 1000
    for _ in range(5):
        price = subscriber.ask("counter", price = price)
    agvent.report("agreed", price = price)
`
)

type asking struct{ Price int }

var counter = object.Ask[asking, int](object.NewSubprotocol("haggling"), "counter")

// A way is a seller and a bidder with four servers in a line between them. Each is an
// executable with its own sockets, and all are in this process.
type way struct {
	seller, bidder *object.Executable
	servers        []*object.Executable
}

func startWay(network object.Network) (w way) {
	w.seller = quietly("seller", network)
	w.bidder = quietly("bidder", network)
	must(w.bidder.Add("trader", must(object.NewKind("trader", object.HandleFunc(counter, func(_ context.Context, a asking) (int, error) {
		return a.Price - 175, nil
	}))), nil))
	for i := range 4 {
		w.servers = append(w.servers, quietly(fmt.Sprint("server", i), network))
	}
	return w
}

func (w way) messages(ctx context.Context) (sum float64) {
	for _, exe := range append(w.servers, w.seller, w.bidder) {
		sum += float64(must(object.AskStatus.Call(ctx, exe.Local("resident"), struct{}{})).MessagesOut)
	}
	return sum
}

func (w way) byAgvent(ctx context.Context) func() int {
	var neighbors []string
	for _, server := range w.servers {
		check(pubsub.Host(server, pubsub.Config{Neighbors: neighbors}))
		check(agvent.Host(server, agvent.Limits{}))
		neighbors = server.URLs()
	}
	bidder := must(agvent.Connect(ctx, w.bidder, neighbors[0], agvent.Config{Object: w.bidder.Local("trader"), Open: []string{"counter"}}))
	check(bidder.Subscribe(ctx, "rule all onAgvent text"))
	go func() { must(bidder.Next(ctx)) }() // nothing is delivered
	seller := must(agvent.Connect(ctx, w.seller, w.servers[0].URLs()[0], agvent.Config{}))
	check(seller.Advertise(ctx, textType))
	a := agvent.Agvent{Content: text{payload}, Behavior: must(agvent.Compile("bench.star", haggling))}
	return func() int {
		price, _ := must(seller.Publish(ctx, a))[0].Content.Get("price").Int()
		return int(price)
	}
}

type passer struct{ to *object.Shadow }

// byAsks has each of the given servers pass questions on to the next.
func (w way) byAsks(ctx context.Context, servers []*object.Executable) func() int {
	next := w.bidder
	shadow := func(from *object.Executable) *object.Shadow {
		return must(from.Dial(ctx, next.URLs()[0])).Shadow("trader")
	}
	kind := must(object.NewKind("passer", object.Routes(func(p *passer, r *object.Request) bool {
		check(r.Forward(p.to, kqml.Message{}))
		return true
	})))
	for _, server := range servers {
		must(server.Add("trader", kind, &passer{shadow(server)}))
		next = server
	}
	trader := shadow(w.seller)
	return func() int {
		price := opening
		for range haggleRounds {
			price = must(counter.Call(ctx, trader, asking{price}))
		}
		return price
	}
}

// haggleTime is the median in microseconds. It reports the messages of one negotiation beside it.
func haggleTime(system string) float64 {
	took, messages := haggleOn(nil, system)
	reportBeside(messages)
	return took
}

func distantHaggleTime(system string) float64 {
	took, _ := haggleOn(distant{time.Millisecond}, system)
	return took
}

func haggleOn(network object.Network, system string) (took, messages float64) {
	ctx := context.Background()
	w := startWay(network)
	var haggle func() int
	switch system {
	case "bond":
		haggle = w.byAgvent(ctx)
	case "asks":
		haggle = w.byAsks(ctx, w.servers)
	case "direct":
		haggle = w.byAsks(ctx, nil)
	}
	times := 0
	once := func() {
		times++
		if haggle() != agreed {
			log.Fatalf("the negotiation ended at %d", haggle())
		}
	}
	latency(once, *span/4)
	before := w.messages(ctx)
	times = 0
	took = latency(once, *span)
	return took, (w.messages(ctx) - before) / float64(times)
}

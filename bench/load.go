package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/roles"
)

// payload is what every system carries, both ways.
var payload = strings.Repeat("0123456789", 10)

// A client talks to a server that echoes what it is asked, and counts what it
// is told.
type client interface {
	ask() string
	teller
}

type teller interface {
	tell()
	told() int64
}

// A system is one way of getting messages from a client to a server.
type system struct {
	serve func() (address string)
	dial  func(address string) client
	local func() client // for actor systems: both in this process
}

var systems = map[string]system{
	"bond":       {serveBond, dialBond, localBond},
	"netrpc":     {serve: serveNetRPC, dial: dialNetRPC},
	"grpc":       {serve: serveGRPC, dial: dialGRPC},
	"nats":       {serve: serveNATS, dial: dialNATS},
	"protoactor": {serveProtoactor, dialProtoactor, localProtoactor},
	"tcp":        {serve: serveTCP, dial: dialTCP},

	"member":    {serve: serveMember, dial: dialMember},
	"bare-nats": {serve: serveBareNATS, dial: dialNATS},

	"facilitator":     {serve: serveFacilitator},
	"durable":         {serve: serveDurable},
	"wallets":         {serve: serveWallets(false)},
	"counted-wallets": {serve: serveWallets(true)},
	"sampled":         {serve: serveSampled},
	"gateway":         {serve: serveGateway},
	"bare-http":       {serve: serveBareHTTP},
	"secure":          {serve: serveSecure},
	"dispatcher":      {serve: serveDispatcher},
	"jetstream":       {serve: serveJetStream},
	"parts":           {serve: serveParts},
	"bidders":         {serve: serveBidders},

	"voters":         {serve: serveVoters(roles.Tables)},
	"located-voters": {serve: serveVoters(roles.Server)},
}

// serve runs a server until its parent closes standard input.
func serve(name string) error {
	fmt.Println(systems[name].serve())
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

// startServer runs a system's server in a second process.
func startServer(name string) (address string, stop func()) {
	server := child(context.Background(), "-serve", name)
	leash := must(server.StdinPipe())
	out := must(server.StdoutPipe())
	check(server.Start())
	return strings.TrimSpace(must(bufio.NewReader(out).ReadString('\n'))), func() {
		check(leash.Close())
		check(server.Wait())
	}
}

type load func(c client, span time.Duration) float64

func warmed[C any](measure func(C, time.Duration) float64, c C) float64 {
	measure(c, *span/4)
	return measure(c, *span)
}

func remotely(measure load) func(string) float64 {
	return func(name string) float64 {
		address, stop := startServer(name)
		defer stop()
		return warmed(measure, systems[name].dial(address))
	}
}

func locally(measure load) func(string) float64 {
	return func(name string) float64 { return warmed(measure, systems[name].local()) }
}

func askOnce(c client) {
	if got := c.ask(); got != payload {
		log.Fatalf("the echo came back as %q", got)
	}
}

// rate calls f from several goroutines, and returns the calls a second.
func rate(callers int, span time.Duration, f func(caller int)) float64 {
	var stop atomic.Bool
	var calls atomic.Int64
	var running sync.WaitGroup
	start := time.Now()
	time.AfterFunc(span, func() { stop.Store(true) })
	for caller := range callers {
		running.Go(func() {
			n := int64(0)
			for ; !stop.Load(); n++ {
				f(caller)
			}
			calls.Add(n)
		})
	}
	running.Wait()
	return float64(calls.Load()) / time.Since(start).Seconds()
}

func askRate(c client, span time.Duration) float64 { return rate(64, span, func(int) { askOnce(c) }) }

// askTime is the mean in microseconds, for calls too short to time singly.
func askTime(c client, span time.Duration) float64 {
	return 1e6 / rate(1, span, func(int) { askOnce(c) })
}

// askLatency is the median in microseconds.
func askLatency(c client, span time.Duration) float64 { return latency(func() { askOnce(c) }, span) }

func latency(f func(), span time.Duration) float64 {
	var times []float64
	rate(1, span, func(int) {
		start := time.Now()
		f()
		times = append(times, time.Since(start).Seconds()*1e6)
	})
	return median(times)
}

// tellRate stops the clock when the receiver has counted every message.
func tellRate[C teller](c C, span time.Duration) float64 {
	before := c.told()
	sent := int64(0)
	start := time.Now()
	rate(1, span, func(int) {
		c.tell()
		sent++
	})
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(200 * time.Microsecond) {
		arrived := c.told() - before
		if arrived == sent {
			return float64(sent) / time.Since(start).Seconds()
		}
		if time.Now().After(deadline) {
			log.Fatalf("%d messages were sent and %d arrived", sent, arrived)
		}
	}
}

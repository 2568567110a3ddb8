package main

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

func serveFacilitator() string {
	return must(bond.Start(bond.Config{Config: object.Config{Listen: []string{"tcp://127.0.0.1:0"}}})).URLs()[0]
}

// A relayed is a sender and a receiver, each with its own connection to a server
// in another process.
type relayed struct {
	send     func()
	flush    func() error
	received atomic.Int64
}

func (r *relayed) tell() { r.send() }

func (r *relayed) told() int64 {
	check(r.flush())
	return r.received.Load()
}

// relayRate is for two plain agents, or two NATS clients.
func relayRate(system string) float64 {
	if system == "nats" {
		address, stop := startServer("nats")
		defer stop()
		return warmed(tellRate, relayByNATS(address))
	}
	return routingRate(0)
}

// patternRate has a message find its receiver among 1,000 subscriptions.
func patternRate(system string) float64 {
	if system == "by-name" {
		return routingRate(0)
	}
	return routingRate(1000)
}

func relayByNATS(address string) *relayed {
	from := must(nats.Connect(address))
	to := must(nats.Connect(address))
	data := []byte(payload)
	r := &relayed{send: func() { check(from.Publish("relay", data)) }, flush: from.Flush}
	check(must(to.Subscribe("relay", func(*nats.Msg) { r.received.Add(1) })).SetPendingLimits(-1, -1))
	check(to.Flush())
	return r
}

func routingRate(patterns int) float64 {
	address, stop := startServer("facilitator")
	defer stop()
	register := func(name string, patterns int) (*bufio.Writer, *kqml.Reader) {
		conn := must(net.Dial("tcp", strings.TrimPrefix(address, "tcp://")))
		out := bufio.NewWriterSize(conn, 32<<10)
		in := kqml.NewReader(conn)
		fmt.Fprintf(out, "(register :name %s)\n", name)
		for i := range patterns {
			fmt.Fprintf(out, "(subscribe :content (tell &key :content (note%d . *)))\n", i)
		}
		fmt.Fprintf(out, "(tell :receiver %s :content ready)\n", name)
		check(out.Flush())
		must(in.Read())
		return out, in
	}
	out, _ := register("ann", 0)
	_, in := register("bob", patterns)
	messages := []string{`(tell :receiver bob :content (note :text "` + payload + "\"))\n"}
	if patterns > 0 {
		messages = nil
		for _, i := range rand.Perm(patterns) {
			messages = append(messages, fmt.Sprintf("(tell :content (note%d :text %q))\n", i, payload))
		}
	}
	sent := 0
	r := &relayed{flush: out.Flush, send: func() {
		must(out.WriteString(messages[sent%len(messages)]))
		sent++
	}}
	go func() {
		for _, err := in.Read(); err == nil; _, err = in.Read() {
			r.received.Add(1)
		}
	}()
	return warmed(tellRate, r)
}

// lookupTime is the nanoseconds for a central directory to answer find, among a
// million names or a thousand. Both are asked for a thousand different names, so
// that the processor's caches treat them alike.
func lookupTime(system string) float64 {
	names := 1_000_000
	if system == "thousand" {
		names = 1000
	} else if *quick {
		names /= 4
	}
	ctx := context.Background()
	server := must(bond.Start(bond.Config{Directory: directory.Config{Central: true}}))
	for i := range names {
		must(server.Add("object-"+strconv.Itoa(i), echoKind, &echoer{}))
	}
	check(server.Directory.Sync(ctx))
	central := server.Local("directory.central")
	asked := 0
	liveHeap()
	return 1e9 / rate(1, *span, func(int) {
		asked++
		must(directory.Find.Call(ctx, central, directory.Query{Name: "object-" + strconv.Itoa(asked%1000*(names/1000))}))
	})
}

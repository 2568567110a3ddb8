package main

import (
	"encoding/json"
	"log"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

func startNATS(options *server.Options) *server.Server {
	options.Host = "127.0.0.1"
	options.Port = server.RANDOM_PORT
	options.NoSigs = true
	broker := must(server.NewServer(options))
	broker.Start()
	if !broker.ReadyForConnections(10 * time.Second) {
		log.Fatal("the NATS server did not start")
	}
	return broker
}

// serveNATS puts the broker and the subscriber in one process, joined in memory,
// so that a message crosses loopback once, as with the other systems.
func serveNATS() string { return echoThrough(startNATS(&server.Options{})) }

func echoThrough(broker *server.Server) string {
	conn := must(nats.Connect("", nats.InProcessServer(broker)))
	var told atomic.Int64
	must(conn.Subscribe("echo", func(m *nats.Msg) { check(m.Respond(m.Data)) }))
	must(conn.Subscribe("order", func(m *nats.Msg) {
		var o Order
		check(json.Unmarshal(m.Data, &o))
		check(m.Respond(must(json.Marshal(&o))))
	}))
	must(conn.Subscribe("told", func(m *nats.Msg) { check(m.Respond(strconv.AppendInt(nil, told.Load(), 10))) }))
	notes := must(conn.Subscribe("note", func(*nats.Msg) { told.Add(1) }))
	check(notes.SetPendingLimits(-1, -1)) // or a burst is dropped
	check(conn.Flush())
	return broker.ClientURL()
}

type natsClient struct {
	conn *nats.Conn
	data []byte
}

func dialNATS(address string) client { return natsClient{must(nats.Connect(address)), []byte(payload)} }

func (c natsClient) ask() string {
	return string(must(c.conn.Request("echo", c.data, time.Minute)).Data)
}

func (c natsClient) askOrder() (note string, lines int) {
	reply := must(c.conn.Request("order", must(json.Marshal(&sampleOrder)), time.Minute))
	var o Order
	check(json.Unmarshal(reply.Data, &o))
	return o.Note, len(o.Lines)
}

func (c natsClient) tell() { check(c.conn.Publish("note", c.data)) }

func (c natsClient) told() int64 {
	return must(strconv.ParseInt(string(must(c.conn.Request("told", nil, time.Minute)).Data), 10, 64))
}

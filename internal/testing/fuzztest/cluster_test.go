package fuzztest_test

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory/cluster"
	"github.com/bondkqml/bond/internal/sample/demo"
	. "github.com/bondkqml/bond/internal/testing/fuzztest"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/patterns/pubsub"
)

// A hub is a NATS server that has no socket. Each run starts with empty streams.
type hub struct {
	option nats.Option
	conn   *nats.Conn
	js     jetstream.JetStream
}

func newHub(f *testing.F) *hub {
	s := is.Must(server.NewServer(&server.Options{DontListen: true, NoLog: true, NoSigs: true, JetStream: true, StoreDir: f.TempDir()}))
	s.Start()
	f.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	is.Equal(f, s.ReadyForConnections(time.Minute), true)
	h := &hub{option: nats.InProcessServer(s)}
	h.conn = is.Must(nats.Connect("", h.option, nats.Timeout(time.Minute)))
	f.Cleanup(h.conn.Close)
	h.js = is.Must(jetstream.New(h.conn, jetstream.WithDefaultTimeout(time.Minute)))
	return h
}

func (h *hub) clear(w *World) {
	for name := range h.js.StreamNames(context.Background()).Name() {
		is.OK(w, h.js.DeleteStream(context.Background(), name))
	}
}

func (h *hub) member(w *World, name string, objects ...bond.Object) *bond.Server {
	return serve(w, name, bond.Config{Objects: objects, Cluster: bond.ClusterConfig{
		Store: true, Config: cluster.Config{URL: "nats://hub", Options: []nats.Option{h.option, nats.Timeout(time.Minute)}},
	}})
}

var tally = bond.Object{Name: "tally", Kind: "counter"}

// A cluster's directory, dispatcher and facilitator, its gateway for plain requests, and its links' frames.
func FuzzCluster(f *testing.F) {
	h := newHub(f)
	Scene{RealTime: true, Lasting: []string{"move-in", "rejoin"}, Act: func(w *World) {
		h.clear(w)
		h.member(w, "alpha")
		h.member(w, "beta", tally)
		play(w, "cluster")

		van := Need(pubsub.Connect(w.Soon(), w.Start("van"), URL("alpha")))
		w.OK(van.Subscribe(w.Soon(), cheap))
		publish(w, van, 1, 2)
		w.Try(van.Next(w.Soon()))
		w.OK(van.MoveOut(w.Soon()))
		w.OK(van.MoveIn(w.Soon(), URL("beta")))
		w.OK(van.Unsubscribe(w.Soon(), cheap))
		w.OK(van.Close(w.Soon()))

		for _, subject := range []string{"ask.tally", "at.alpha.tally"} {
			for _, v := range w.Variants(kqml.NewMessage(kqml.Achieve, kqml.MustParse("(add :n 1)")).With(kqml.ReplyWith, kqml.Word("q"))) {
				reply, err := h.conn.RequestWithContext(w.Soon(), "bond.default."+subject, []byte(v.String()))
				w.OK(err)
				if err == nil {
					is.OK(w, is.Err(kqml.ParseMessage(string(reply.Data))))
				}
			}
		}
		h.sendFrames(w)
	}}.Fuzz(f)
}

// sendFrames opens a link by hand. Its frames are written as messages, so that they can be spoilt.
func (h *hub) sendFrames(w *World) {
	inbox := is.Must(h.conn.SubscribeSync("bond.default.guest.link.hand.1"))
	defer func() { is.OK(w, inbox.Unsubscribe()) }()
	is.OK(w, h.conn.PublishRequest("bond.default.open.alpha", inbox.Subject, nil))
	far := Need(inbox.NextMsgWithContext(w.Soon())).Reply
	send := func(frame string) {
		for _, v := range w.Variants(is.Must(kqml.ParseMessage(frame))) {
			header := fmt.Sprintf("%.40s %.40s %.40s", v.At(0), v.Get("sent"), v.Get("read"))
			is.OK(w, h.conn.PublishMsg(&nats.Msg{Subject: far, Reply: inbox.Subject, Header: nats.Header{"Bond-Link": {header}}, Data: []byte(v.Get("text").Text())}))
		}
	}
	const question = "(ask-one :receiver resident :content (links))"
	send(fmt.Sprintf("(data :sent 0 :read 0 :text %q)", question))
	if answer := Need(inbox.NextMsgWithContext(w.Soon())); !bytes.HasPrefix(answer.Data, []byte("(tell")) {
		w.OK(fmt.Errorf("the link answered %v", answer))
	}
	send(fmt.Sprintf("(ping :sent %d :read 9)", len(question)))
	send(fmt.Sprintf("(end :sent %d :read 9)", len(question)))
}

// Members go on, whatever the buckets say of leases, names, objects and clients.
func FuzzClusterRecords(f *testing.F) {
	h := newHub(f)
	Scene{RealTime: true, RecordsOnly: true, Lasting: []string{"move-in", "rejoin"}, Act: func(w *World) {
		h.clear(w)
		alpha, beta := h.member(w, "alpha", tally), h.member(w, "beta")
		w.Play("beta", "ann> (subscribe :content (tell &key :content (news . *)))")
		van := Need(pubsub.Connect(w.Soon(), w.Start("van"), URL("alpha")))
		w.OK(van.Subscribe(w.Soon(), cheap))
		publish(w, van, 1, 2)
		w.Try(van.Next(w.Soon()))
		w.OK(van.MoveOut(w.Soon()))
		w.OK(beta.Directory.Sync(w.Soon()))

		h.spoil(w, "leases", "names", "clients")
		w.Play("alpha", "bob> (tell :content (news 1))\nbob> (ask-one :receiver directory :content (list))")
		w.Stop(alpha.Executable)
		h.spoil(w, "objects")
		w.OK(van.MoveIn(w.Soon(), URL("beta")))
		w.Try(van.Next(w.Soon()))
		publish(w, van, 3)
		w.Try(demo.Add.Call(w.Soon(), Need(beta.Find(w.Soon(), "tally")), demo.AddArgs{N: 1}))
	}}.Fuzz(f)
}

// spoil rewrites the first line of records. What follows that of an object is fuzzed in package checkpoint.
func (h *hub) spoil(w *World, buckets ...string) {
	ctx := context.Background()
	for _, name := range buckets {
		bucket := is.Must(h.js.KeyValue(ctx, "bond_default_"+name))
		for _, key := range Need(bucket.Keys(ctx)) {
			line, rest, cut := strings.Cut(string(Need(bucket.Get(ctx, key)).Value()), "\n")
			switch spoilt := string(w.Record(name, []byte(line))); {
			case spoilt == line:
			case spoilt == "":
				is.OK(w, bucket.Delete(ctx, key))
			case cut:
				is.Must(bucket.PutString(ctx, key, spoilt+"\n"+rest))
			default:
				is.Must(bucket.PutString(ctx, key, spoilt))
			}
		}
	}
}

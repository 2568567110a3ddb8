package cluster_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// A dump is what JetStream held, as text, so that it is restored with today's time and nothing in it has expired.
type dump struct {
	Ticket  pubsub.Ticket `json:",omitzero"`
	Streams []dumpedStream
}

type dumpedStream struct {
	Config   jetstream.StreamConfig
	Messages []dumpedMessage
}

type dumpedMessage struct {
	Sequence      uint64
	Subject, Data string
	Header        nats.Header `json:",omitempty"`
}

func (w *world) restore(file string) (d dump) {
	is.OK(w, json.Unmarshal(is.Must(os.ReadFile(file)), &d))
	js := is.Must(jetstream.New(w.plain()))
	for _, s := range d.Streams {
		is.Must(js.CreateStream(ctx, s.Config))
		for _, m := range s.Messages {
			// A bucket keeps the last message of each key, so repeating one fills the gap before it.
			for last := uint64(0); last < m.Sequence; {
				last = is.Must(js.PublishMsg(ctx, &nats.Msg{Subject: m.Subject, Header: m.Header, Data: []byte(m.Data)})).Sequence
			}
		}
	}
	return d
}

// The fixture has a counter at 7 with a checkpoint at 3, and a client that published ticks 1 to 4
// and left after reading the first. It must open in every release. Never rewrite it.
func TestFormat1Opens(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	ticket := w.restore("testdata/format-1.json").Ticket
	beta := w.member("beta", storing)

	is.Equal(t, is.Must(plusAt(beta, "counter", 0)), sum{7, "beta"})
	is.Must(checkpoint.Restore.Call(ctx, is.Must(beta.Find(ctx, "counter")), struct{}{}))
	is.Equal(t, is.Must(plusAt(beta, "counter", 0)).Value, 3)

	client := pubsub.NewClient(beta.Executable, pubsub.ClientConfig{Ticket: ticket})
	is.OK(t, client.MoveIn(ctx, ""))
	is.OK(t, client.Publish(ctx, tick{N: 5}))
	for _, want := range []string{"(tick :n 2)", "(tick :n 3)", "(tick :n 4)", "(tick :n 5)"} {
		is.Equal(t, is.Must(client.Next(ctx)).Content.String(), want)
	}
}

// The fixture has a counter at 7 in JetStream, and the name account reserved for alpha's data
// directory, in a clash with gamma's. It must open in every release. Never rewrite it.
func TestFormat2Opens(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	w.restore("testdata/format-2.json")
	beta := w.member("beta", storing)

	is.Equal(t, is.Must(plusAt(beta, "counter", 0)), sum{7, "beta"})
	is.Failure(t, is.Err(beta.Find(ctx, "account")), object.ErrUnreachable, "alpha")
	is.Equal(t, clashes(beta), "[{account alpha [gamma]}]")
}

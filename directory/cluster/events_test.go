package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/sample/natsserver"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/internal/testing/natstest"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
)

const (
	anyTick       = "(tick . *)"
	eventsStream  = "bond_default_events"
	clientsStream = "KV_bond_default_clients"
)

// An eventWorld has one server, which can be started again on another copy of its data.
type eventWorld struct {
	*world
	port     int
	dir      string
	settings string
}

func newEventWorld(t *testing.T, settings string) *eventWorld {
	w := &eventWorld{world: &world{T: t, cables: map[string]*natstest.Cable{}}, port: server.RANDOM_PORT, settings: settings}
	w.startOn(t.TempDir())
	w.port = w.servers[0].Addr().(*net.TCPAddr).Port
	w.url = w.servers.URL()
	t.Cleanup(func() { w.servers.Stop() })
	return w
}

// startOn stops any server that runs, and starts one with that data.
func (w *eventWorld) startOn(dir string) {
	w.servers.Stop()
	options := new(server.Options)
	if w.settings != "" {
		is.OK(w, options.ProcessConfigString(w.settings))
	}
	options.Host, options.Port = "127.0.0.1", w.port
	options.JetStream, options.StoreDir = true, dir
	options.NoLog, options.NoSigs = true, true
	s := is.Must(server.NewServer(options))
	s.Start()
	is.Equal(w, s.ReadyForConnections(time.Minute), true)
	w.servers = natsserver.Servers{s}
	w.dir = dir
}

// backUp stops the server for as long as it takes to copy its data.
func (w *eventWorld) backUp() string {
	backup := w.TempDir()
	w.servers.Stop()
	is.OK(w, os.CopyFS(backup, os.DirFS(w.dir)))
	w.startOn(w.dir)
	return backup
}

// clientAt returns a new client of a member's own dispatcher.
func clientAt(t testing.TB, at *bond.Server, filters ...string) *pubsub.Client {
	t.Helper()
	c, err := pubsub.Connect(ctx, at.Executable, "")
	is.OK(t, err)
	for _, filter := range filters {
		is.OK(t, c.Subscribe(ctx, filter))
	}
	return c
}

// returnTo moves in with a ticket, as a program does that has been started again.
func returnTo(t testing.TB, at *bond.Server, ticket pubsub.Ticket, filters ...string) *pubsub.Client {
	t.Helper()
	c := pubsub.NewClient(at.Executable, pubsub.ClientConfig{Ticket: ticket, Subscriptions: filters})
	is.OK(t, c.MoveIn(ctx, ""))
	return c
}

func leaveWithTicket(t testing.TB, c *pubsub.Client) pubsub.Ticket {
	t.Helper()
	is.OK(t, c.MoveOut(ctx))
	return c.Ticket()
}

// publishTicks publishes through a client of its own, so that no earlier fault can touch them.
func publishTicks(t testing.TB, at *bond.Server, first, last int) {
	t.Helper()
	c := clientAt(t, at)
	for n := first; n <= last; n++ {
		is.OK(t, c.Send(ctx, tick{N: n}))
	}
	is.OK(t, c.Close(ctx))
}

func nextWithin(c *pubsub.Client) (pubsub.Event, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return c.Next(ctx)
}

func expectTicks(t testing.TB, c *pubsub.Client, first, last int) {
	t.Helper()
	for n := first; n <= last; n++ {
		event, err := nextWithin(c)
		is.OK(t, err)
		is.Equal(t, event.String(), fmt.Sprintf("(tick :n %d)", n))
	}
}

func expectUnknownGap(t testing.TB, c *pubsub.Client) {
	t.Helper()
	event, err := nextWithin(c)
	if gap, ok := errors.AsType[*pubsub.Gap](err); !ok || !gap.Unknown {
		t.Fatalf("got %v and %v, want a gap of unknown size", event, err)
	}
}

func TestARestartOfJetStreamGivesNoGap(t *testing.T) {
	t.Parallel()
	w := newEventWorld(t, "")
	alpha, beta := w.member("alpha"), w.member("beta")
	present := clientAt(t, alpha, anyTick)
	absent := leaveWithTicket(t, clientAt(t, alpha, anyTick))
	publishTicks(t, beta, 1, 3)
	w.startOn(w.dir)
	publishTicks(t, beta, 4, 6)
	expectTicks(t, present, 1, 6)

	crashed := present.Ticket() // It is ahead of the client's last receipt.
	is.OK(t, alpha.Close())
	publishTicks(t, beta, 7, 7)
	expectTicks(t, returnTo(t, beta, crashed), 7, 7)
	expectTicks(t, returnTo(t, beta, absent), 1, 7)
}

func TestSubscribersOutliveALossUnderRunningMembers(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"restored", "emptied"} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			w := newEventWorld(t, "")
			alpha, beta := w.member("alpha", listening), w.member("beta")
			attached, leaver := clientAt(t, alpha, anyTick), clientAt(t, alpha, anyTick)
			changer, publisher := clientAt(t, alpha, "(tock . *)"), clientAt(t, beta)
			plain := w.agent(alpha, "")
			plain.Send("(subscribe :receiver dispatcher :reply-with s :content (tick . *))")
			is.Mentions(t, plain.Receive().String(), "ready")
			is.OK(t, publisher.Publish(ctx, tick{N: 1}))
			expectTicks(t, leaver, 1, 1)
			early := leaveWithTicket(t, leaver)

			data := w.backUp()
			if fault == "emptied" {
				data = t.TempDir()
			}
			newcomer := clientAt(t, alpha, anyTick)
			is.OK(t, changer.Subscribe(ctx, anyTick))
			for n := 2; n <= 10; n++ {
				is.OK(t, publisher.Publish(ctx, tick{N: n}))
			}
			expectTicks(t, attached, 1, 10)
			expectTicks(t, newcomer, 2, 10)
			expectTicks(t, changer, 2, 10)
			is.OK(t, changer.MoveOut(ctx))
			for n := 1; n <= 10; n++ {
				is.Mentions(t, plain.Receive().String(), fmt.Sprintf("(tick :n %d)", n))
			}

			w.startOn(data)
			publishTicks(t, beta, 101, 130) // The stream passes every old position.
			is.OK(t, changer.MoveIn(ctx, ""))
			all := []*pubsub.Client{attached, newcomer, changer, returnTo(t, beta, early, anyTick)}
			for _, c := range all {
				expectUnknownGap(t, c)
				expectTicks(t, c, 101, 130)
			}
			is.Mentions(t, plain.Receive().String(), "(gap :first 11 :count 1 :unknown t)")
			for n := 101; n <= 130; n++ {
				is.Mentions(t, plain.Receive().String(), fmt.Sprintf("(tick :n %d)", n))
			}
			is.OK(t, publisher.Publish(ctx, tick{N: 131}))
			for _, c := range all {
				expectTicks(t, c, 131, 131)
			}
		})
	}
}

// No member outlives the restore here, so only a ticket can show it.
func TestATicketShowsARestoreToNewMembers(t *testing.T) {
	t.Parallel()
	for _, sign := range []string{"received", "move", "client"} {
		t.Run(sign, func(t *testing.T) {
			t.Parallel()
			w := newEventWorld(t, "")
			alpha := w.member("alpha")
			absent := leaveWithTicket(t, clientAt(t, alpha, anyTick))
			witness := clientAt(t, alpha, anyTick)
			backup := w.backUp()
			switch sign {
			case "move":
				is.OK(t, witness.MoveIn(ctx, ""))
			case "client":
				witness = clientAt(t, alpha, anyTick)
			}
			publishTicks(t, alpha, 1, 10)
			if sign == "received" {
				expectTicks(t, witness, 1, 10)
			}
			ticket := leaveWithTicket(t, witness)
			is.OK(t, alpha.Close())

			w.startOn(backup)
			beta := w.member("beta")
			publishTicks(t, beta, 101, 130)
			for _, ticket := range []pubsub.Ticket{ticket, absent} {
				c := returnTo(t, beta, ticket, anyTick)
				expectUnknownGap(t, c)
				expectTicks(t, c, 101, 115)
				expectTicks(t, returnTo(t, beta, leaveWithTicket(t, c)), 116, 130)
			}
		})
	}
}

func TestARecordShowsThatItsLogWasReplaced(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	alpha := w.member("alpha")
	c := clientAt(t, alpha, anyTick)
	publishTicks(t, alpha, 1, 10)
	expectTicks(t, c, 1, 10)
	ticket := leaveWithTicket(t, c)
	is.OK(t, alpha.Close())

	is.OK(t, is.Must(jetstream.New(w.plain())).DeleteStream(ctx, eventsStream))
	beta := w.member("beta")
	publishTicks(t, beta, 101, 130)
	c = returnTo(t, beta, ticket)
	expectUnknownGap(t, c)
	expectTicks(t, c, 101, 130)
}

func TestStreamsThatAreDeletedWithoutAReconnectAreMadeAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 3)
	alpha, beta := w.member("alpha"), w.member("beta")
	c := clientAt(t, alpha, anyTick)
	publishTicks(t, beta, 1, 10)
	expectTicks(t, c, 1, 10)
	is.OK(t, c.MoveOut(ctx))

	js := is.Must(jetstream.New(w.plain()))
	is.OK(t, js.DeleteStream(ctx, clientsStream))
	is.OK(t, js.DeleteStream(ctx, eventsStream))
	publishTicks(t, beta, 101, 130)
	is.OK(t, c.MoveIn(ctx, ""))
	expectUnknownGap(t, c)
	expectTicks(t, c, 101, 130)
}

func TestAMistakenTicketGivesNobodyAGap(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	alpha, beta := w.member("alpha"), w.member("beta")
	ticket := leaveWithTicket(t, clientAt(t, alpha, anyTick))
	mistaken := ticket
	mistaken.Received = 1000
	is.Failure(t, pubsub.NewClient(beta.Executable, pubsub.ClientConfig{Ticket: mistaken}).MoveIn(ctx, ""), object.ErrBadArgument)
	publishTicks(t, alpha, 1, 1)
	expectTicks(t, returnTo(t, alpha, ticket), 1, 1)
}

func hostedAccount(account, serverLimits string) string {
	return fmt.Sprintf(`jetstream { limits { %s } }
		accounts { A { jetstream { %s }, users: [{user: u, password: p}] } }
		no_auth_user: u`, serverLimits, account)
}

func TestEventsFlowUnderAHostedAccountsLimits(t *testing.T) {
	t.Parallel()
	w := newEventWorld(t, hostedAccount("max_consumers: 10, max_bytes_required: true", "max_request_batch: 7, batch { max_msgs: 20 }"))
	alpha := w.member("alpha")
	var tickets []pubsub.Ticket
	for range 15 { // Absent clients hold no consumers.
		tickets = append(tickets, leaveWithTicket(t, clientAt(t, alpha, anyTick)))
	}
	publishTicks(t, alpha, 1, 300)
	expectTicks(t, returnTo(t, alpha, tickets[0]), 1, 300)
}

func TestARefusedEventIsReportedInTheServersWords(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	agent := w.agent(w.member("alpha", listening), "")
	agent.Send("(tell :receiver dispatcher :reply-with a :content (tick :n 1))")
	is.Mentions(t, agent.Receive().String(), "(tell")
	config := w.stream(eventsStream).CachedInfo().Config
	config.MaxMsgSize = 300
	is.Must(is.Must(jetstream.New(w.plain())).UpdateStream(ctx, config))
	agent.Send("(tell :receiver dispatcher :reply-with b :content (tick :pad " + strings.Repeat("x", 400) + "))")
	is.Mentions(t, agent.Receive().String(), "(error", "message size exceeds maximum allowed")
}

func TestAPublisherThatIsAheadShowsARestore(t *testing.T) {
	t.Parallel()
	w := newEventWorld(t, "")
	alpha := w.member("alpha")
	absent := leaveWithTicket(t, clientAt(t, alpha, anyTick))
	publisher := clientAt(t, alpha)
	backup := w.backUp()
	is.OK(t, publisher.Publish(ctx, tick{N: 1}))
	ticket := leaveWithTicket(t, publisher)
	is.OK(t, alpha.Close())

	w.startOn(backup)
	beta := w.member("beta", listening)
	agent := w.agent(beta, "")
	agent.Send(fmt.Sprintf("(achieve :receiver dispatcher :reply-with in :content (move-in :client %q :token %q :home alpha :move 1 :received 0))", ticket.Client, ticket.Token))
	is.Mentions(t, agent.Receive().String(), ":published 0")
	agent.Send(fmt.Sprintf("(achieve :receiver dispatcher :reply-with p :content (publish :client %q :move 2 :first 2 :events ((tick :n 2))))", ticket.Client))
	is.Mentions(t, agent.Receive().String(), "(tell", ":in-reply-to p")
	c := returnTo(t, beta, absent)
	expectUnknownGap(t, c)
	expectTicks(t, c, 2, 2)
}

func TestEventsAndClientsGiveWayInASmallJetStream(t *testing.T) {
	t.Parallel()
	w := newEventWorld(t, "jetstream { max_file_store: 2000000 }")
	alpha := w.member("alpha", withCounter("counter"))
	greedy := clientAt(t, alpha, anyTick)
	ticket := leaveWithTicket(t, clientAt(t, alpha, anyTick))
	publisher := clientAt(t, alpha)
	const count = 300
	for n := 1; n <= count; n++ {
		is.OK(t, publisher.Send(ctx, kqml.MustParse(fmt.Sprintf("(tick :n %d :pad %s)", n, strings.Repeat("x", 20_000)))))
	}
	is.OK(t, publisher.Flush(ctx))

	var refusal error
	for n := 0; n < 100 && refusal == nil; n++ {
		refusal = greedy.Subscribe(ctx, fmt.Sprintf("(t%d :pad %s)", n, strings.Repeat("x", 2000)))
	}
	is.Failure(t, refusal, object.Code("disk-full"), "subscriptions")
	for _, filter := range greedy.Subscriptions() {
		is.OK(t, greedy.Unsubscribe(ctx, filter))
	}

	c := returnTo(t, alpha, ticket)
	_, err := nextWithin(c)
	gap, _ := errors.AsType[*pubsub.Gap](err)
	is.Equal(t, gap != nil && !gap.Unknown, true)
	first, _ := is.Must(nextWithin(c)).Content.Get("n").Int()
	is.Equal(t, gap.Count >= first-1, true)
	is.Must(plusAt(w.member("beta"), "counter", 1)) // A new lease and its names find room.
}

// The fixture has a recorded loss, and a client that was told of it, read tick 101 and left before
// tick 102. It must open in every release. Never rewrite it.
func TestClientsOfFormat2Open(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	ticket := w.restore("testdata/clients-format-2.json").Ticket
	c := returnTo(t, w.member("beta"), ticket)
	is.Equal(t, c.Subscriptions(), []string{anyTick})
	// The dump is stored with today's times, which the record's mark must show to be another log.
	expectUnknownGap(t, c)
	expectTicks(t, c, 101, 102)
}

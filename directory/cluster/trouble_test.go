package cluster_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
)

func (w *world) stream(name string) jetstream.Stream {
	return is.Must(is.Must(jetstream.New(w.plain())).Stream(ctx, name))
}

func TestEnsureKeepsWhatIsBeingTakenOver(t *testing.T) {
	t.Parallel()
	objects := is.Scaled(60, 200)
	w := newWorld(t, 1)
	alpha, client := w.member("alpha", storing), w.member("client")
	for i := range objects {
		is.Must(alpha.Store.Add(ctx, fmt.Sprint("c", i), "counter", &counter{Value: 100}))
	}
	is.OK(t, alpha.Close())
	beta := w.member("beta", storing)
	var racing sync.WaitGroup
	added := make([]int, objects)
	for i := range objects {
		name := fmt.Sprint("c", i)
		racing.Go(func() {
			if is.Err(plusAt(client, name, 1)) == nil {
				added[i] = 1
			}
		})
		racing.Go(func() { is.OK(t, is.Err(beta.Store.Ensure(ctx, name, "counter", nil))) })
	}
	racing.Wait()
	for i := range objects {
		is.Equal(t, is.Must(plusAt(client, fmt.Sprint("c", i), 0)), sum{100 + added[i], "beta"})
	}
}

func TestAPassiveObjectKeepsItsName(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	w.lease = shortLease
	alpha, beta := w.member("alpha", storing, func(c *bond.Config) { c.Store.Active = 1 }), w.member("beta")
	is.Must(alpha.Store.Add(ctx, "idle", "counter", &counter{Value: 100}))
	is.Must(alpha.Store.Add(ctx, "busy", "counter", nil))
	is.OK(t, alpha.Directory.Sync(ctx))
	is.Must(beta.Add("idle", counterKind, &counter{}))
	is.Failure(t, beta.Directory.Claim(ctx, "idle"), object.ErrNameTaken)
	is.Equal(t, is.Must(plusAt(beta, "idle", 1)), sum{101, "alpha"})

	is.OK(t, alpha.Directory.Sync(ctx))
	is.OK(t, alpha.Store.Remove("idle"))
	is.Eventually(t, "the name comes free", func() bool { s, _ := plusAt(beta, "idle", 0); return s.At == "beta" })
}

func TestAnUnclaimedNameIsNotServedToOthers(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	w.member("alpha", withCounter("counter"))
	beta, nc := w.member("beta", listening), w.plain()
	for range is.Scaled(30, 100) {
		duplicate := is.Must(beta.Add("counter", counterKind, &counter{}))
		is.Mentions(t, request(nc, "bond.default.at.beta.counter", "(achieve :content (add :n 1))"), `"alpha"`)
		duplicate.Remove()
		is.OK(t, beta.Directory.Sync(ctx))
	}

	js, working := is.Must(jetstream.New(nc)), w.stream("KV_bond_default_names").CachedInfo().Config
	stalled := working
	stalled.MaxMsgSize = 1
	is.Must(js.UpdateStream(ctx, stalled))
	is.Must(beta.Add("fresh", counterKind, &counter{}))
	is.Mentions(t, request(nc, "bond.default.at.beta.fresh", "(achieve :content (add :n 1))"), ":code unreachable", "granted that name")
	agent := w.agent(beta, "")
	agent.Send("(reply :receiver fresh :in-reply-to q :content (done))") // which does not wait, or misdirect the next
	agent.Send("(register :name ann)")
	agent.Send("(request :receiver facilitator :reply-with status :content (get-status))")
	is.Mentions(t, strings.ToLower(agent.Receive().String()), ":in-reply-to status", "ann")
	is.Must(js.UpdateStream(ctx, working))
	is.Mentions(t, request(nc, "bond.default.at.beta.fresh", "(achieve :content (add :n 1))"), `(:value 1 :at "beta")`)
}

func TestALongSubjectCostsNoConnection(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	w.member("alpha", withCounter("counter"))
	nc, long := w.plain(), strings.Repeat("x", 4030)
	answers := is.Must(nc.SubscribeSync("bond.default.guest.link.>"))
	is.OK(t, nc.PublishRequest("bond.default.open.alpha", "bond.default.guest.link."+long, nil))
	is.OK(t, nc.PublishRequest("bond.default.at.alpha.counter", "bond.default.guest.link."+long, []byte("(")))
	is.OK(t, nc.PublishRequest("bond.default.open.alpha", "bond.default.guest.link.short", nil))
	is.Equal(t, is.Must(answers.NextMsg(time.Minute)).Subject, "bond.default.guest.link.short")
	is.Mentions(t, request(nc, "bond.default.at.alpha.counter", "(ask-one :content (get value))"), "(value 0)")
}

func TestOneLinkDoesNotGiveAwayAnother(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	alpha := w.member("alpha")
	w.member("beta", withCounter("counter"))
	is.Must(plusAt(alpha, "counter", 1))
	link, nc := alpha.Peer("beta"), w.plain()
	frames := is.Must(nc.SubscribeSync("bond.default.guest.link.me"))
	is.OK(t, nc.PublishRequest("bond.default.open.alpha", frames.Subject, nil))
	mine := is.Must(frames.NextMsg(time.Minute)).Reply
	for n := range 10 {
		is.OK(t, nc.PublishMsg(&nats.Msg{Subject: fmt.Sprint(mine[:strings.LastIndexByte(mine, '.')+1], n), Header: nats.Header{"Status": {"503"}}}))
	}
	is.OK(t, nc.Flush())
	is.Must(plusAt(alpha, "counter", 1))
	is.Equal(t, alpha.Peer("beta") == link, true)
}

func TestASubscriberIsToldIfItGetsNoConsumer(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	is.Must(is.Must(jetstream.New(w.plain())).CreateStream(ctx, jetstream.StreamConfig{
		Name: "bond_default_events", Subjects: []string{"bond.default.events.>"}, AllowAtomicPublish: true, MaxBytes: 1 << 20, MaxConsumers: 1,
	}))
	alpha := w.member("alpha")
	first, second := is.Must(pubsub.Connect(ctx, alpha.Executable, "")), is.Must(pubsub.Connect(ctx, alpha.Executable, ""))
	is.OK(t, first.Subscribe(ctx, "(tick . *)"))
	is.Failure(t, second.Subscribe(ctx, "(tick . *)"), object.ErrLimit, "max_consumers")
	is.OK(t, second.Publish(ctx, tick{N: 1}))
	is.Must(first.Next(ctx))
}

func TestSubscribingLeavesNoConsumersBehind(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 3)
	client := is.Must(pubsub.Connect(ctx, w.member("alpha").Executable, ""))
	for i := range is.Scaled(25, 100) {
		is.OK(t, client.Subscribe(ctx, fmt.Sprintf("(t%d . *)", i)))
	}
	events := w.stream("bond_default_events")
	is.Eventually(t, "one is left", func() bool { return is.Must(events.Info(ctx)).State.Consumers == 1 })
}

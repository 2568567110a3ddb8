package cluster_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory/cluster"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/internal/testing/natstest"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
)

func TestAPlainClientAsksWithOneRequest(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	w.member("alpha")
	w.member("beta", withCounter("counter"))
	nc := w.plain()
	for n := 1; n <= 20; n++ { // whichever member takes it
		answer := is.Must(kqml.ParseMessage(request(nc, "bond.default.ask.counter", "(achieve :content (add :n 1))")))
		is.Equal(t, answer.Content().String(), fmt.Sprintf(`(:value %d :at "beta")`, n))
	}
	is.Equal(t, request(nc, "bond.default.at.beta.counter", "(ask-one :reply-with mine :content (get value))"),
		"(tell :sender counter :in-reply-to mine :content (value 20))")

	for n := range 100 {
		is.OK(t, nc.Publish("bond.default.at.alpha.counter", fmt.Appendf(nil, "(achieve :content (set value %d))", n)))
	}
	is.Mentions(t, request(nc, "bond.default.at.alpha.counter", "(ask-one :content (get value))"), "(value 99)")

	is.Mentions(t, request(nc, "bond.default.ask.nobody", "(ask-one :content (get value))"), ":code unknown-receiver")
	is.Mentions(t, request(nc, "bond.default.ask.counter", "(ask-one :content"), ":code malformed")
	is.Mentions(t, request(nc, "bond.default.ask.a=zz", "(ask-one :content (get))"), ":code bad-argument")
	is.Mentions(t, request(nc, "bond.default.ask.facilitator", "(register :name me)"), "needs a link")
	is.Failure(t, is.Err(nc.Request("bond.default.at.gamma.counter", []byte("(ask-one)"), time.Minute)), nats.ErrNoResponders)
}

func TestAnyNameIsSafeInASubject(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	asker, nc := w.member("asker"), w.plain()
	dotted, starred := w.member("a.b", listening, withCounter("x.y")), w.member("a.*", withCounter("X.*"))
	w.member("a.>", withCounter("x.>"))
	is.Must(starred.Add(strings.Repeat("x.", 127), counterKind, &counter{}))
	for name, at := range map[string]string{"x.y": "a.b", "x.*": "a.*", "X.>": "a.>", "x.>@A.>": "a.>", strings.Repeat("x.", 127): "a.*"} {
		is.Equal(t, is.Must(plusAt(asker, name, 0)).At, at)
	}
	is.Failure(t, is.Err(asker.Find(ctx, "x.z")), object.ErrUnknownReceiver)
	is.Mentions(t, request(nc, "bond.default.at.a=2e=2a.x=2e=2a", "(achieve :content (add :n 0))"), `"a.*"`)

	agent := w.agent(dotted, "Zoë=>")
	answered := is.Must(nc.SubscribeSync(nc.NewInbox()))
	is.OK(t, nc.PublishRequest("bond.default.ask.zo=c3=ab=3d=3e", answered.Subject, []byte("(ask-one :content (name))")))
	q := agent.Receive()
	agent.Send(fmt.Sprintf("(tell :receiver %s :in-reply-to %s :content zoe)", q.Get(kqml.Sender), q.Get(kqml.ReplyWith)))
	is.Mentions(t, string(is.Must(answered.NextMsg(time.Minute)).Data), ":content zoe")
}

func TestAMissingExecutableIsAnErrorAndNoWait(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	is.Failure(t, is.Err(cluster.Dial(ctx, cluster.Config{URL: w.url})), object.ErrUnreachable, "no executable has joined")
	alpha, beta := w.member("alpha"), w.member("beta", withCounter("counter"))
	is.Failure(t, is.Err(alpha.Dial(ctx, w.url+"/gamma")), object.ErrUnreachable, "no executable named gamma")

	counter := is.Must(alpha.Find(ctx, "counter"))
	begun, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	go func() {
		_ = beta.Object("counter").Do(ctx, func(context.Context) error { close(begun); <-release; return nil })
	}()
	<-begun
	waiting := is.Must(add.Start(ctx, counter, struct{ N int }{1}))
	w.cables["beta"].Pull()
	is.Failure(t, is.Err(waiting.Next(ctx)), object.ErrUnreachable, "no longer on NATS")
	is.Failure(t, is.Err(plus(counter, 1)), object.ErrUnreachable, "beta is no longer on NATS")
}

func TestWhatIsTooLargeIsSplitOrRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, natstest.MaxPayload(8192))
	alpha, beta := w.member("alpha"), w.member("beta", storing, withCounter("counter"))
	large, counter := strings.Repeat("é", 1<<20), is.Must(alpha.Find(ctx, "counter"))
	is.OK(t, object.Set(ctx, counter, "note", large))
	is.Equal(t, is.Must(object.Get[string](ctx, counter, "note")) == large, true)
	is.Mentions(t, request(w.plain(), "bond.default.ask.counter", "(ask-one :content (get note))"), ":code limit", "max_payload is 8192")

	stored := is.Must(beta.Store.Add(ctx, "stored", "counter", nil)).Shadow()
	is.Failure(t, object.Set(ctx, stored, "note", large), object.ErrLimit, "max_payload is 8192")
	is.Equal(t, is.Must(object.Get[string](ctx, stored, "note")), "")

	client := is.Must(pubsub.Connect(ctx, alpha.Executable, ""))
	is.Failure(t, client.Publish(ctx, tick{Pad: large[:8192]}), object.ErrBadArgument, "max_payload is 8192")
	is.OK(t, client.Publish(ctx, tick{}))
}

type tick struct {
	N   int
	Pad string `kqml:",omitempty"`
}

func TestABurstMakesNoSlowConsumer(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, func(o *server.Options) { o.MaxPending = 2 << 20 })
	alpha := w.member("alpha")
	w.member("beta", withCounter("counter"))
	counter, note := is.Must(alpha.Find(ctx, "counter")), kqml.String(strings.Repeat("x", 10_000))
	for range 2000 {
		is.OK(t, counter.Send(ctx, is.Must(add.Message(struct{ N int }{1})).With("pad", note)))
	}
	is.Equal(t, is.Must(plus(counter, 0)).Value, 2000)
	is.Equal(t, w.servers[0].NumSlowConsumers(), 0)
}

// A rawLink speaks the frames that docs/cluster.md describes.
type rawLink struct {
	nc     *nats.Conn
	frames *nats.Subscription
	remote string
}

func openRaw(nc *nats.Conn, own string) rawLink {
	l := rawLink{nc: nc, frames: is.Must(nc.SubscribeSync("bond.default.guest.link." + own))}
	if err := nc.PublishRequest("bond.default.open.alpha", l.frames.Subject, nil); err != nil {
		panic(err)
	}
	l.remote = is.Must(l.frames.NextMsg(time.Minute)).Reply
	return l
}

func (l rawLink) exchange(header, text string) string {
	if err := l.nc.PublishMsg(&nats.Msg{Subject: l.remote, Reply: l.frames.Subject, Header: nats.Header{"Bond-Link": {header}}, Data: []byte(text)}); err != nil {
		panic(err)
	}
	m := is.Must(l.frames.NextMsg(time.Minute))
	return m.Header.Get("Bond-Link") + " " + string(m.Data)
}

func TestALinkBreaksWhereAFrameIsMissing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	alpha := w.member("alpha", withCounter("counter"), func(c *bond.Config) { c.Limits.Heartbeat = time.Hour })
	const question = "(achieve :receiver counter :reply-with q :content (add :n 1))"
	l := openRaw(w.plain(), "me.1")
	is.Equal(t, l.exchange("data 0 0", question), "data 0 61 (tell :sender counter :in-reply-to q :content (:value 1 :at \"alpha\"))\n")
	is.Equal(t, l.exchange("ping 61 70", ""), "data 70 61 ")
	is.Equal(t, l.exchange("data 122 70", question), "reset 70 61 ")
	is.Equal(t, l.exchange("data 61 70", question), "reset 0 0 ")
	is.Equal(t, is.Must(plusAt(alpha, "counter", 0)).Value, 1)
}

func TestASilentEndIsFoundOutEvenIfNothingWaitsForIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	alpha := w.member("alpha", func(c *bond.Config) { c.Limits.Heartbeat = 20 * time.Millisecond })
	l := openRaw(w.plain(), "me.1")
	var kinds []string
	for range 6 {
		kinds = append(kinds, strings.Fields(is.Must(l.frames.NextMsg(time.Minute)).Header.Get("Bond-Link"))[0])
	}
	is.Equal(t, strings.Join(kinds, " "), "ping ping ping ping ping reset")
	is.Eventually(t, "the link is closed", func() bool { return len(inside.Executable(alpha.Executable).Links()) == 0 })
}

func TestGuestsReachEverythingThroughAnyMember(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	w.member("alpha")
	w.member("beta", withCounter("counter"))
	_, anyMember := w.guest(cluster.Config{URL: w.url})
	watch := is.Must(object.Watch[int](ctx, anyMember.Shadow("counter"), "value"))
	is.Equal(t, is.Must(watch.Next(ctx)), 0)

	stream := is.Must(cluster.Dial(ctx, cluster.Config{URL: w.url + "/alpha"}))
	defer stream.Close()
	is.Must(io.WriteString(stream, "(achieve :receiver counter :reply-with q :content (add :n 7))"))
	is.OK(t, stream.(interface{ CloseWrite() error }).CloseWrite())
	is.Equal(t, string(is.Must(io.ReadAll(stream))), "(tell :sender counter@beta :in-reply-to q :content (:value 7 :at \"beta\"))\n")
	is.Equal(t, is.Must(watch.Next(ctx)), 7)
}

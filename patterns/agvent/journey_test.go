package agvent_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/agvent"
	"github.com/bondkqml/bond/patterns/pubsub"
)

func TestEachMatchingSubscriberIsReachedOnceInARing(t *testing.T) {
	inWorld(t, "abcda", agvent.Limits{}, func(w *world) {
		seller := w.publisher("seller", "a", lotType)
		var all []*subscriber
		for _, name := range []string{"a", "b", "c", "d"} {
			all = append(all, w.subscriber("at-"+name, name, lots, "(lot . *)"))
		}
		fussy := w.subscriber("fussy", "c", "rule r onAgvent lot where price > 100")
		for _, source := range []string{"", " \n# nothing\n", "x = 1", hopByHop, "def on_subscriber(a, s): s.deliver()"} {
			is.Must(launch(seller, 7, source))
			for _, s := range all {
				is.Equal(w, s.heard(), "(lot :price 7)")
			}
		}
		is.Equal(w, fussy.heard(), "")
	})
}

func TestABehaviourCrossesEachLinkOnce(t *testing.T) {
	inWorld(t, "abc", agvent.Limits{}, func(w *world) {
		seller, ann := w.publisher("seller", "a", lotType), w.subscriber("ann", "c", lots)
		b := behavior("def on_subscriber(a, s): s.deliver() # marker")
		for price := range 100 {
			is.OK(w, seller.Send(ctx, agvent.Agvent{Content: Lot{price}, Behavior: b}))
		}
		is.OK(w, seller.Flush(ctx))
		is.Equal(w, strings.Count(ann.heard(), "(lot"), 100)
		var crossings []string
		for _, m := range w.sent() {
			if strings.Contains(m.String(), "marker") {
				crossings = append(crossings, m.from+">"+m.link.Peer())
			}
		}
		is.Equal(w, crossings, []string{"seller>a", "a>b", "b>c", "c>ann"})

		w.Cut("seller", "a") // so that it teaches again, and a server that has forgotten asks for that
		time.Sleep(time.Second)
		is.Must(seller.Publish(ctx, agvent.Agvent{Content: Lot{1}, Behavior: b}))
		other := w.publisher("other", "a")
		for i := range 512 {
			is.Must(other.Teach(ctx, behavior(fmt.Sprint("x = ", i))))
		}
		is.Must(seller.Publish(ctx, agvent.Agvent{Content: Lot{2}, Behavior: b}))
		is.Mentions(w, ann.heard(), "(lot :price 1); (lot :price 2)")
	})
}

func TestBeliefsTravelAndChange(t *testing.T) {
	inWorld(t, "abcda", agvent.Limits{}, func(w *world) {
		seller, ann := w.publisher("seller", "a", lotType), w.subscriber("ann", "d", lots)
		reports, err := seller.Publish(ctx, agvent.Agvent{Content: Lot{1}, Goals: struct{ Laps int }{1}, Beliefs: kqml.MustParse("(:count 10)"), Behavior: behavior(`
KEPT = [{}, [], None, True, -1, 1 << 80, 2.0, 1e300, "", "nil", ":a", "a \"b\" \\ (c", "é", [":a", 1], {"A": 1, 2: [3]}, {"a-b": {"c": []}}, {"": "x"}, {"": "x", "y": 1}]

def on_server(agvent, server):
    agvent.beliefs["count"] += agvent.goals["laps"]
    if repr(agvent.beliefs.setdefault("kept", KEPT)) != repr(KEPT):
        fail(agvent.beliefs["kept"])
    unseen = [n for n in server.neighbors() if n not in agvent.path]
    agvent.clone(unseen[0] if unseen else server.subscriptions()[0])
    if not unseen:
        agvent.report("round", way = agvent.path, kind = word(server.types()[0]["name"]), next_hop = server.routes()["b"])
`)})
		is.OK(w, err)
		is.Equal(w, reports, []agvent.Report{{Content: kqml.MustParse(`(round :way ("a" "b" "c" "d") :kind lot :next-hop "a")`), Server: "d"}})
		is.Equal(w, ann.heard(), "(lot :price 1)")
		is.Equal(w, ann.last().Beliefs.Get("count").String()+" "+ann.last().Goals.String(), "14 (:laps 1)")
		is.Equal(w, ann.last().Path, []string{"a", "b", "c", "d", ann.Ticket().Client})
	})
}

func TestADialogueUsesOnlyWhatIsOpened(t *testing.T) {
	inWorld(t, "ab", agvent.Limits{}, func(w *world) {
		seller, ann := w.publisher("seller", "a", lotType), w.subscriber("ann", "b", lots)
		for _, call := range []string{`achieve("wipe")`, `ask("wipe")`, `tell("WIPE")`, `ask("get", word("subprotocols"))`, `achieve("describe")`} {
			reports, err := launch(seller, 1, "def on_subscriber(a, s):\n  a.report('before')\n  s."+call+"\n  s.deliver()")
			is.Failure(w, err, object.ErrDenied, "test.star:3: ", "has not opened", "(at a > b > "+ann.Ticket().Client)
			is.Equal(w, reports, "(before)")
		}
		is.Failure(w, is.Err(launch(seller, 1, `def on_subscriber(a, s): s.ask("bid) (wipe")`)), nil, "must be a name")
		is.Failure(w, is.Err(launch(seller, 1, `def on_subscriber(a, s): s.ask("bid", asking = "much")`)), object.ErrBadArgument, "asking")
		is.Equal(w, ann.heard(), "")

		is.Equal(w, is.Must(launch(seller, 1, `
def on_subscriber(a, s):
    a.report("answers", s.ask("bid", asking = -1), s.achieve("note", text = ") (wipe"), s.opened)
    s.deliver("receipt", unit_price = 2.5)
    print("done")`)), `(answers nil () ("bid" "Note")) (print "done")`)
		is.Equal(w, ann.heard(), "bid -1; note ) (wipe; (receipt :unit-price 2.5)")
	})
}

func TestOneClonesFailureLeavesTheOthers(t *testing.T) {
	inWorld(t, "abc", agvent.Limits{}, func(w *world) {
		seller, ann := w.publisher("seller", "a", lotType), w.subscriber("ann", "c", lots)
		fussy := w.subscriber("fussy", "b", "rule r onAgvent lot where price > 100")
		idle := w.publisher("idle", "b") // it never calls Next
		is.OK(w, idle.Subscribe(ctx, lots))
		reports, err := launch(seller, 8, haggling+`
def on_server(agvent, server):
    for s in server.subscriptions():
        agvent.clone(s)
    agvent.clone("nowhere")
    agvent.clone({"server": "c", "client": "nobody"})`)
		is.Equal(w, reports, "(sold :price 2)")
		is.Failure(w, err, object.ErrTimeout, "limit for a dialogue is 10s", "none of the subscriber's rules", "cannot reach the server nowhere", "the subscriber has gone")
		is.Mentions(w, ann.heard(), "(lot :price 8)")
		is.Equal(w, fussy.heard(), "")

		time.AfterFunc(time.Second, func() { w.Cut("idle", "b") })
		is.Failure(w, is.Err(launch(seller, 8, haggling)), object.ErrUnreachable, "the subscriber left")
		time.Sleep(time.Second)
		time.AfterFunc(time.Second, func() { w.Cut("a", "b") })
		is.Failure(w, is.Err(launch(seller, 8, haggling)), object.ErrUnreachable, "(at a > b)")
	})
}

func TestAnAgventWaitsForAnAbsentSubscriber(t *testing.T) {
	inWorld(t, "a", agvent.Limits{}, func(w *world) {
		dir := w.TempDir()
		w.dir = func(string) string { return dir }
		w.server("b", at("a"))
		seller, ann := w.publisher("seller", "a", lotType), w.subscriber("ann", "b", lots)
		is.OK(w, ann.MoveOut(ctx))
		began := time.Now()
		is.Equal(w, is.Must(launch(seller, 8, haggling)), "")
		is.Must(launch(seller, 9, hopByHop))
		is.Equal(w, time.Since(began) < time.Second, true)

		is.OK(w, w.exes["b"].Close())
		w.server("b", at("a"))
		is.OK(w, w.exes["a"].Close()) // now no server has the behaviour
		w.dir = func(string) string { return "" }
		w.server("c", at("b"))
		time.Sleep(5 * time.Second)
		is.OK(w, ann.MoveIn(ctx, at("c")))
		is.Mentions(w, ann.heard(), "bid 8; bid 4; note agreed; (lot :price 8); (lot :price 9)")
	})
}

func TestACloneFollowsASubscriberThatHasMoved(t *testing.T) {
	inWorld(t, "abc", agvent.Limits{}, func(w *world) {
		seller, ann := w.publisher("seller", "a", lotType), w.subscriber("ann", "b", lots)
		is.OK(w, ann.MoveIn(ctx, at("c")))
		is.Must(launch(seller, 1, fmt.Sprintf(`def on_server(a, s): a.clone({"server": "b", "client": %q})`, ann.Ticket().Client)))
		is.Equal(w, ann.heard(), "(lot :price 1)")
		is.Equal(w, ann.last().Path[:3], []string{"a", "b", "c"})
	})
}

func TestAgventsAndPlainEventsMix(t *testing.T) {
	inWorld(t, "a", agvent.Limits{}, func(w *world) {
		is.OK(w, pubsub.Host(w.start("bare"), pubsub.Config{Neighbors: []string{at("a")}}))
		seller, ann := w.publisher("seller", "a", lotType), w.subscriber("ann", "bare", lots)
		plain := is.Must(pubsub.Connect(ctx, w.start("plain"), at("a")))
		is.OK(w, plain.Subscribe(ctx, lots))

		is.Must(launch(seller, 1, ""))
		is.OK(w, plain.Publish(ctx, kqml.MustParse("(lot :price 2 :bond-agvent 7)"))) // damaged
		is.OK(w, plain.Publish(ctx, kqml.MustParse(`(lot :note ":bond-agvent")`)))
		is.Equal(w, ann.heard(), `(lot :price 1); (lot :note ":bond-agvent")`)
		is.Failure(w, ann.Advertise(ctx, lotType), object.ErrUnknownReceiver, "agvent.Host")

		is.Failure(w, is.Err(launch(seller, 3, haggling)), object.ErrUnreachable, "bare is a dispatcher that does not host agvents")
		for _, price := range []string{"1", "2", "", "3"} {
			is.Equal(w, is.Must(plain.Next(ctx)).Content.Get("price").String(), price)
		}
		is.Failure(w, agvent.Host(w.exes["plain"], agvent.Limits{}), nil, "pubsub.Host")
	})
}

func TestWhatCannotBePublished(t *testing.T) {
	inWorld(t, "a", agvent.Limits{}, func(w *world) {
		seller := w.publisher("seller", "a", lotType)
		w.sent()
		for says, a := range map[string]agvent.Agvent{
			"no attribute :pin":        {Content: kqml.MustParse("(lot :pin 1234)")},
			"an event is":              {Content: kqml.MustParse("(lot 1)")},
			"cannot publish a int":     {Content: 7},
			"its goals are neither":    {Content: Lot{}, Goals: []int{1, 2}},
			"keys that it is For":      {Content: Lot{}, Sealed: "secret"},
			"the size limit is 262144": {Content: Lot{}, Beliefs: struct{ Pad string }{strings.Repeat("x", 256<<10)}},
		} {
			is.Failure(w, is.Err(seller.Publish(ctx, a)), nil, says)
		}
		is.Equal(w, len(w.sent()), 0)
	})
}

func TestNextEndsWithItsContextAndLosesNothing(t *testing.T) {
	inWorld(t, "a", agvent.Limits{}, func(w *world) {
		seller, ann := w.publisher("seller", "a", lotType), w.publisher("ann", "a")
		is.OK(w, ann.Subscribe(ctx, lots))
		b := behavior("def on_subscriber(a, s):\n  if a.attributes['price']: s.deliver()")
		for _, price := range []int{1, 0, 0, 2} {
			is.OK(w, seller.Send(ctx, agvent.Agvent{Content: Lot{price}, Behavior: b}))
			time.Sleep(time.Millisecond)
		}
		ended, end := context.WithCancel(ctx)
		end()
		is.Failure(w, is.Err(ann.Next(ended)), context.Canceled) // it has yet to fetch the behaviour
		is.OK(w, ann.MoveOut(ctx))

		ann = is.Must(agvent.Connect(ctx, w.exes["ann"], at("a"), agvent.Config{ClientConfig: pubsub.ClientConfig{Ticket: ann.Ticket()}}))
		is.Equal(w, is.Must(ann.Next(ctx)).String(), "(lot :price 1)")
		time.Sleep(time.Second)
		is.Failure(w, is.Err(ann.Next(ended)), context.Canceled)
		is.Equal(w, ann.Ticket().Received, 2)
		is.Equal(w, is.Must(ann.Next(ctx)).String(), "(lot :price 2)")
	})
}

func TestMistakesOfAScriptAreNamed(t *testing.T) {
	inWorld(t, "a", agvent.Limits{}, func(w *world) {
		seller := w.publisher("seller", "a", lotType, agvent.Type{Name: "bulk", Attributes: []string{"unit_price"}})
		ann, bob := w.subscriber("ann", "a", lots), w.subscriber("bob", "a", lots, "rule r onAgvent bulk where unit_price < 10")
		is.Failure(w, is.Err(launch(seller, 1, "def on_subscriber(a, s): s.deliver(); s.deliver()")), nil, "only once", ann.Ticket().Client, bob.Ticket().Client)
		is.Failure(w, is.Err(launch(seller, 1, "def on_subscriber(a, s): a.clone(s.server)")), nil, "there is no on_server")
		is.Equal(w, textOf(is.Must(seller.Publish(ctx, agvent.Agvent{
			Content: kqml.MustParse("(bulk :unit_price 20)"), Behavior: behavior("def on_server(a, s): a.report('n', len(s.matching()), len(s.matching(unit_price = 5)))"),
		}))), "(n 0 1)")
	})
}

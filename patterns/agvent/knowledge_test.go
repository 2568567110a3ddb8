package agvent_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/patterns/agvent"
	"github.com/bondkqml/bond/patterns/pubsub"
)

// knows returns a server's types and subscription table.
func (w *world) knows(server string) string {
	var rows []string
	o := w.overview(server)
	for _, t := range o.Types {
		rows = append(rows, fmt.Sprint(t.Name, t.Servers))
	}
	for _, s := range o.Subscriptions {
		rows = append(rows, s.Server+": "+s.Rule)
	}
	slices.Sort(rows)
	return strings.Join(rows, ", ")
}

func (w *world) allKnow(servers, want string) {
	w.Helper()
	for _, name := range strings.Split(servers, "") {
		is.Equal(w, name+" knows "+w.knows(name), name+" knows "+want)
	}
}

func TestEveryServerKnowsTheSame(t *testing.T) {
	inWorld(t, "abca", agvent.Limits{}, func(w *world) {
		ann := w.subscriber("ann", "c", lots, "(tick . *)")
		w.allKnow("abc", "")
		is.Equal(w, len(w.overview("c").Waiting), 1) // ticks are plain events
		w.publisher("seller", "a", lotType)
		w.allKnow("abc", "c: "+lots+", lot[a]") // with no wait

		w.server("d", at("b"))
		w.allKnow("abcd", "c: "+lots+", lot[a]")
		is.Equal(w, ann.heard(), "lot advertised: true")

		w.Partition("c", "ann", "dealer", "bob")
		time.Sleep(20 * time.Second)
		w.allKnow("abd", "lot[a]")
		w.allKnow("c", "")
		w.publisher("dealer", "c", agvent.Type{Name: "car"})
		w.subscriber("bob", "c", "(car . *)")
		is.Equal(w, ann.heard(), "lot advertised: false")

		w.Heal()
		time.Sleep(time.Minute)
		w.allKnow("abcd", "c: (car . *), c: "+lots+", car[c], lot[a]")
		is.Equal(w, ann.heard(), "lot advertised: true")
	})
}

func TestAdvertiseReturnsWhenTheSubscriptionsHaveSpread(t *testing.T) {
	inWorld(t, "abcd", agvent.Limits{}, func(w *world) {
		w.subscriber("ann", "d", lots, "(car . *)")
		seller, dealer := is.Must(agvent.Connect(ctx, w.exes["a"], "", agvent.Config{})), w.publisher("dealer", "d")
		w.SetFaults(objecttest.Faults{MaxDelay: 50 * time.Millisecond})
		for range 20 {
			began := time.Now()
			var both sync.WaitGroup
			both.Go(func() { is.Must(0, dealer.Advertise(ctx, agvent.Type{Name: "car"})) })
			is.OK(w, seller.Advertise(ctx, lotType))
			for _, name := range []string{"a", "b", "c"} {
				is.Mentions(w, w.knows(name), lots)
			}
			both.Wait()
			is.Equal(w, time.Since(began) < time.Second, true) // neither has waited for the other
			is.OK(w, errors.Join(seller.Unadvertise(ctx, "lot"), dealer.Unadvertise(ctx, "car")))
		}
	})
}

func TestKnowledgeConvergesAfterAnyFaults(t *testing.T) {
	for seed := range uint64(8) {
		inWorld(t, "abcda", agvent.Limits{}, func(w *world) {
			random, servers, types := rand.New(rand.NewPCG(seed, 0)), []string{"a", "b", "c", "d"}, []string{"x", "y", "z"}
			pick := func(from []string) string { return from[random.IntN(len(from))] }
			clients, adverts := map[string]*subscriber{}, map[string][]string{}
			for _, name := range servers {
				clients[name] = w.subscriber("at-"+name, name)
			}
			for range 60 {
				name, kind := pick(servers), pick(types)
				switch c := clients[name]; random.IntN(7) {
				case 0:
					is.OK(w, c.Advertise(ctx, agvent.Type{Name: kind}))
					adverts[kind] = slices.Compact(slices.Sorted(slices.Values(append(adverts[kind], name))))
				case 1:
					is.OK(w, c.Unadvertise(ctx, kind))
					adverts[kind] = slices.DeleteFunc(adverts[kind], func(other string) bool { return other == name })
				case 2:
					is.OK(w, c.Subscribe(ctx, "rule r onAgvent "+kind))
				case 3:
					is.OK(w, c.Unsubscribe(ctx, "rule r onAgvent "+kind))
				case 4:
					w.Cut(name, pick(servers))
				case 5:
					w.Partition(name, "at-"+name)
					time.Sleep(time.Duration(random.IntN(3)) * 6 * time.Second)
				case 6:
					w.Heal()
				}
			}
			w.Heal()
			time.Sleep(time.Minute)
			var want []string
			for kind, where := range adverts {
				if len(where) == 0 {
					continue
				}
				want = append(want, fmt.Sprint(kind, where))
				for name, c := range clients {
					if slices.Contains(c.Subscriptions(), "rule r onAgvent "+kind) {
						want = append(want, name+": rule r onAgvent "+kind)
					}
				}
			}
			slices.Sort(want)
			w.allKnow("abcd", strings.Join(want, ", "))
		})
	}
}

func TestARuleOnAParentCoversItsDescendants(t *testing.T) {
	inWorld(t, "ab", agvent.Limits{}, func(w *world) {
		both := w.subscriber("both", "b", "rule r onAgvent lot where price < 10", "rule r onAgvent painting")
		pattern, other := w.subscriber("pattern", "b", "(art &key :price 5)"), w.subscriber("other", "b", "rule r onAgvent car")
		house := w.publisher("house", "b", lotType, agvent.Type{Name: "art", Parent: "lot"})
		seller := w.publisher("seller", "a", agvent.Type{Name: "Painting", Parent: "art", Attributes: []string{"title"}})
		is.Equal(w, is.Must(seller.Types(ctx))[2], agvent.Type{Name: "painting", Parent: "art", Attributes: []string{"price", "title"}})
		both.heard()
		pattern.heard()
		is.OK(w, house.Close(ctx)) // the painting stays a lot
		for _, source := range []string{"", hopByHop} {
			is.Must(seller.Publish(ctx, agvent.Agvent{Content: kqml.MustParse("(painting :price 5)"), Behavior: behavior(source)}))
			is.Equal(w, both.heard(), "(painting :price 5)")
			is.Equal(w, pattern.heard(), "(painting :price 5)")
		}
		is.Equal(w, other.heard(), "")
	})
}

func TestSubscribersWaitOnlyWhenTheLastPublisherHasGone(t *testing.T) {
	inWorld(t, "abc", agvent.Limits{}, func(w *world) {
		w.publisher("first", "a", lotType)
		w.publisher("second", "b", lotType)
		ann := w.subscriber("ann", "c", lots)
		is.OK(w, w.exes["first"].Close())
		is.Equal(w, ann.heard(), "")
		is.OK(w, w.exes["b"].Close()) // with it go its publishers
		is.Equal(w, ann.heard(), "lot advertised: false")
		is.Equal(w, w.overview("c").Waiting[0].Type, "lot")

		is.OK(w, ann.MoveOut(ctx))
		third := w.publisher("third", "a", lotType)
		is.OK(w, ann.MoveIn(ctx, at("a")))
		is.Equal(w, ann.heard(), "lot advertised: true")
		is.Equal(w, len(w.overview("c").Waiting), 0)

		is.OK(w, third.MoveIn(ctx, at("c"))) // and its advertisement with it
		ann.heard()
		w.allKnow("ac", "a: "+lots+", lot[c]")
		is.Must(launch(third, 1, hopByHop)) // though the server between is down
		is.Equal(w, ann.heard(), "(lot :price 1)")

		is.OK(w, ann.MoveOut(ctx))
		is.OK(w, third.Unadvertise(ctx, "LOT"))
		is.OK(w, ann.MoveIn(ctx, at("c")))
		is.Equal(w, ann.heard(), "lot advertised: false")
		is.Failure(w, is.Err(launch(third, 1, "")), object.ErrBadArgument, "has not advertised the type lot")
	})
}

func TestAClientRestoredFromItsTicketHearsWhatChanged(t *testing.T) {
	inWorld(t, "ab", agvent.Limits{}, func(w *world) {
		seller, ann := w.publisher("seller", "a"), w.subscriber("ann", "a", "(lot . *)")
		for i, step := range []struct {
			change func() error
			heard  string
		}{
			{func() error { return seller.Advertise(ctx, lotType) }, "lot advertised: true"},
			{func() error { return nil }, ""},
			{func() error { return seller.Unadvertise(ctx, "lot") }, "lot advertised: false"},
			{func() error { return nil }, ""},
		} {
			is.OK(w, errors.Join(ann.MoveOut(ctx), step.change()))
			ann = w.subscriberWith(agvent.Config{ClientConfig: pubsub.ClientConfig{Ticket: ann.Ticket()}}, fmt.Sprint("ann", i), []string{"b", "a"}[i%2])
			is.Equal(w, ann.heard(), step.heard)
		}
		is.Equal(w, w.overview("a").Waiting[0].Clients, []string{ann.Ticket().Client})
	})
}

func TestAParentMayComeLaterOrChange(t *testing.T) {
	inWorld(t, "ab", agvent.Limits{}, func(w *world) {
		seller := w.publisher("seller", "a", agvent.Type{Name: "painting", Parent: "lot"})
		w.publisher("house", "b", lotType)
		is.Must(seller.Publish(ctx, agvent.Agvent{Content: kqml.MustParse("(painting :price 3)")}))
		for _, parent := range []string{"art", ""} {
			is.OK(w, seller.Advertise(ctx, agvent.Type{Name: "painting", Parent: parent}))
			is.Equal(w, is.Must(seller.Types(ctx))[1].Parent, parent)
		}
	})
}

package fleet_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/cmd/bondmon/internal/fleet"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
)

// A cluster is a central directory and two members. The fleet knows one member.
type cluster struct {
	*objecttest.Network
	hub, alpha, beta *bond.Server
	fleet            *fleet.Fleet
}

func inCluster(t *testing.T, test func(*testing.T, *cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{Network: objecttest.NewNetwork(t, 1)}
		start := func(name string, d directory.Config) *bond.Server {
			s := is.Must(bond.Start(bond.Config{Config: c.Config(object.Config{Name: name}), Directory: d}))
			t.Cleanup(func() { _ = s.Close() })
			return s
		}
		c.hub = start("hub", directory.Config{Central: true})
		c.alpha, c.beta = start("alpha", directory.Config{URL: c.hub.URLs()[0]}), start("beta", directory.Config{URL: c.hub.URLs()[0]})
		is.OK(t, demo.Host(c.beta.Executable))
		time.Sleep(time.Second)
		c.fleet = is.Must(fleet.Watch(c.alpha.URLs(), object.Config{Network: c.Host("monitor")}))
		defer c.fleet.Close()
		test(t, c)
	})
}

func (c *cluster) states() (states string) {
	all, _ := c.fleet.Snapshot()
	for _, e := range all {
		states += fmt.Sprintf("%s:%s ", e.Name, e.State)
	}
	return strings.TrimSpace(states)
}

func TestOneAddressFindsAllAndTheDeadComeBack(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		is.Must(c.fleet.Settled(t.Context()))
		is.Equal(t, c.states(), "alpha:up beta:up hub:up")
		is.Failure(t, c.fleet.Forget("beta"), nil, "not a dead")
		c.Partition("beta")
		time.Sleep(20 * time.Second)
		is.Equal(t, c.states(), "alpha:up beta:down hub:up")
		c.Heal()
		time.Sleep(30 * time.Second)
		is.Equal(t, c.states(), "alpha:up beta:up hub:up")

		is.OK(t, c.beta.Close())
		time.Sleep(20 * time.Second)
		for _, e := range is.Must(c.fleet.Settled(t.Context())) {
			for _, l := range e.DeadLetters {
				is.Equal(t, time.Since(l.At) > 19*time.Second, true) // looking for the dead makes none
			}
		}
		is.OK(t, c.fleet.Forget("beta"))
		time.Sleep(20 * time.Second)
		is.Equal(t, c.states(), "alpha:up hub:up")
	})
}

func TestWatchingLeavesNoMarks(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		bare := c.Start(object.Config{Name: "bare"})
		other := is.Must(fleet.Watch(bare.URLs(), object.Config{Network: c.Host("monitor")}))
		defer other.Close()
		time.Sleep(time.Minute)
		for _, e := range append(is.Must(c.fleet.Settled(t.Context())), is.Must(other.Settled(t.Context()))...) {
			is.Equal(t, fmt.Sprint(e.Name, e.Status.DeadLetters, e.Status.TakeOvers), fmt.Sprint(e.Name, 0, 0))
		}
	})
}

func TestAnExecutableWithoutAListenerIsReachedThroughAnother(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		config := c.Config(object.Config{Name: "shy"})
		config.Listen = nil
		shy := is.Must(bond.Start(bond.Config{Config: config, Directory: directory.Config{URL: c.hub.URLs()[0]}}))
		defer shy.Close()
		time.Sleep(10 * time.Second)
		is.Equal(t, c.states(), "alpha:up beta:up hub:up shy:up")
		is.Equal(t, is.Must(c.fleet.Inspect(t.Context(), "shy", "resident")).Kind, "resident")
	})
}

func TestARelayedQuestionIsTracedOnce(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		c.SetFaults(objecttest.Faults{MinDelay: time.Millisecond, MaxDelay: time.Millisecond})
		time.AfterFunc(5*time.Second, func() {
			c.Dial("ann", c.alpha.URLs()[0]).Send("(register :name ann)(achieve :receiver counter :reply-with q :content (add :n 2))")
		})
		var got []string
		is.OK(t, c.fleet.Trace(ctx, fleet.TraceQuery{}, func(news fleet.TraceNews) error {
			for _, e := range news.Entries {
				if !strings.Contains(e.From+e.To, "directory") {
					got = append(got, strings.ToLower(fmt.Sprintln(e.From, e.To, e.Message.Verb(), e.Took > 0)))
				}
			}
			return nil
		}))
		is.Equal(t, got, []string{
			"ann@alpha facilitator@alpha register false\n", "ann@alpha counter@beta achieve false\n", "counter@beta ann@alpha tell true\n",
		})
	})
}

func TestOnlyCyclesOfStoppedHandlersAreDeadlocks(t *testing.T) {
	seen := time.Now()
	slot := func(asker, target string, blocking bool, age time.Duration) observe.Slot {
		return observe.Slot{Asker: asker, Target: target, Blocking: blocking, Age: age}
	}
	var got []string
	for _, w := range fleet.Waits([]fleet.Executable{
		{Seen: seen, SlotsSeen: seen, Slots: []observe.Slot{
			slot("a@x", "B@y", true, time.Minute), slot("tail@x", "a@x", true, time.Minute),
			slot("c@x", "d@y", true, time.Minute), slot("e@x", "f@y", true, time.Minute),
		}},
		{Seen: seen.Add(time.Second), SlotsSeen: seen.Add(time.Second), Slots: []observe.Slot{
			slot("b@y", "a@x", true, time.Minute),
			slot("d@y", "c@x", false, time.Minute),     // d can still answer
			slot("f@y", "e@x", true, time.Millisecond), // e's wait may have ended by then
		}},
	}) {
		if w.Deadlock {
			got = append(got, w.Asker)
		}
	}
	is.Equal(t, got, []string{"a@x", "b@y"})
}

func (c *cluster) named(name string) (found fleet.Executable) {
	all, _ := c.fleet.Snapshot()
	for _, e := range all {
		if e.Name == name {
			found = e
		}
	}
	return found
}

// member starts one that listens on the given host, with or without a name.
func (c *cluster) member(name, host string, port int) *bond.Server {
	config := c.Config(object.Config{Name: host})
	config.Name = name
	config.Listen = []string{fmt.Sprintf("tcp://%s:%d", host, port)}
	return is.Must(bond.Start(bond.Config{Config: config, Directory: directory.Config{URL: c.hub.URLs()[0]}}))
}

func TestWhatAnswersAtADeadOnesAddressReplacesIt(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		first := c.member("", "spare", 7000)
		time.Sleep(10 * time.Second)
		is.Equal(t, c.named(first.Name()).State, fleet.Up)
		is.OK(t, first.Close())
		time.Sleep(2 * time.Second)
		second := c.member("", "spare", 7000)
		defer second.Close()
		time.Sleep(10 * time.Second)
		is.Equal(t, c.states(), "alpha:up beta:up "+second.Name()+":up hub:up")
		is.Equal(t, c.named(second.Name()).Status.DeadLetters, 0)
	})
}

func TestAnExecutableThatRestartsIsDialledAgain(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		for round := range 12 {
			gamma := c.member("gamma", "gamma", 7000+round/2)
			time.Sleep(6 * time.Second)
			is.Equal(t, c.named("gamma").State, fleet.Up)
			is.Equal(t, c.named("gamma").URL, gamma.URLs()[0])
			is.OK(t, gamma.Close())
			time.Sleep(time.Duration(round) * 300 * time.Millisecond)
		}
	})
}

func TestOnlyWhatWouldStayAwayCanBeForgotten(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		time.Sleep(10 * time.Second)
		is.Equal(t, c.named("beta").Forgettable, false)
		is.OK(t, c.beta.Close())
		is.OK(t, c.alpha.Close())
		time.Sleep(10 * time.Second)
		is.Equal(t, c.states(), "alpha:down beta:down hub:up")
		is.Equal(t, c.named("alpha").Forgettable, false) // The user gave its address.
		is.Equal(t, c.named("beta").Forgettable, true)
	})
}

func TestPollsAreNeitherTrafficNorDeadLetters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := objecttest.NewNetwork(t, 1)
		hub := network.Start(object.Config{Name: "hub"})
		shy := network.Start(object.Config{Name: "shy", Connect: hub.URLs()})
		is.OK(t, demo.Host(shy))
		f := is.Must(fleet.Watch(hub.URLs(), object.Config{Network: network.Host("monitor")}))
		defer f.Close()
		other := network.Start(object.Config{Name: observe.MonitorPrefix + "other"})
		poller := is.Must(other.Add(observe.Poller, is.Must(object.NewKind("poller")), nil)).Context()
		viaHub := is.Must(other.Connect(poller, hub.URLs()[0]))
		for range 10 {
			time.Sleep(time.Second)
			is.Must(object.Get[int](poller, viaHub.Shadow("counter@shy"), "value"))
			is.Failure(t, is.Err(object.Get[int](poller, viaHub.Shadow("nobody@shy"), "value")), object.ErrUnknownReceiver)
		}
		for _, e := range []*object.Executable{hub, shy} {
			s := is.Must(object.AskStatus.Call(t.Context(), e.Local("resident"), struct{}{}))
			is.Equal(t, []int64{s.MessagesIn, s.MessagesOut, s.Handled, s.DeadLetters}, []int64{0, 0, 0, 0})
			is.Equal(t, s.BytesIn+s.BytesOut < 400, true) // The greetings and heartbeats of their own link count.
		}
	})
}

func (c *cluster) waits() (lines []string) {
	time.Sleep(3 * time.Second)
	all, _ := c.fleet.Snapshot()
	for _, w := range fleet.Waits(all) {
		if !w.Events {
			lines = append(lines, strings.ToLower(w.Asker+" > "+w.Target+": "+w.Question))
		}
	}
	slices.Sort(lines)
	return lines
}

func TestEveryUnansweredQuestionIsOneWait(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		var held []*object.Request
		keeper := is.Must(c.beta.Add("keeper", is.Must(object.NewKind("keeper", object.Default(func(_ *struct{}, _ context.Context, r *object.Request) error {
			held = append(held, r)
			return nil
		}))), nil))
		ann, bob := c.Dial("ann", c.alpha.URLs()[0]), c.Dial("bob", c.alpha.URLs()[0])
		bob.Send("(register :name bob)(subscribe :content (request &key :content (parse . *)))")
		time.Sleep(time.Second)
		ann.Send(`(register :name ann)
			(achieve :receiver sleeper :reply-with a :content (sleep :ms 20000))
			(ask-one :receiver sleeper :reply-with b :content (get subprotocols))
			(ask-one :receiver keeper :reply-with c :content (later))
			(ask-one :receiver bob :reply-with d :content (age))
			(request :reply-with e :content (parse "x"))
			(request :reply-with f :content (unheard))
			(tell :receiver bob :reply-with g :content (news))`)
		client := c.Start(object.Config{Name: "client", Connect: c.beta.URLs()})
		is.Must(is.Must(client.Find(t.Context(), "keeper")).Start(t.Context(), kqml.MustParseMessage("(ask-one :content (direct))")))
		is.Must(is.Must(c.alpha.Find(t.Context(), "keeper")).Start(t.Context(), kqml.MustParseMessage("(ask-one :content (watched))")))
		is.Must(keeper.Shadow().Start(t.Context(), kqml.MustParseMessage("(ask-one :content (local))")))
		is.Equal(t, c.waits(), []string{
			"alpha > keeper@beta: ask-one watched",
			"ann@alpha > bob@alpha: ask-one age",
			"ann@alpha > bob@alpha: request parse",
			"ann@alpha > facilitator@alpha: request unheard",
			"ann@alpha > keeper@beta: ask-one later",
			"ann@alpha > sleeper@beta: achieve sleep",
			"ann@alpha > sleeper@beta: ask-one get",
			"beta > keeper@beta: ask-one local",
			"client > keeper@beta: ask-one direct",
		})

		bob.Send("(tell :receiver ann :in-reply-to d :content 3)(reply :receiver ann :in-reply-to E :content x)")
		is.OK(t, keeper.Do(t.Context(), func(context.Context) error {
			for _, r := range held {
				is.OK(t, r.Reply(kqml.MustParseMessage("(tell :content done)")))
			}
			return nil
		}))
		time.Sleep(20 * time.Second)
		is.Equal(t, c.waits(), []string{"ann@alpha > facilitator@alpha: request unheard"})
		is.OK(t, ann.Close())
		is.Equal(t, c.waits(), nil)
	})
}

func TestADirectoryIsAsBusyWatchedAsUnwatched(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		work := func() (messages, handled, deadLetters int64) {
			for _, s := range []*bond.Server{c.hub, c.alpha, c.beta} {
				if status, err := object.AskStatus.Call(t.Context(), s.Local("resident"), struct{}{}); err == nil {
					messages += status.MessagesIn
					handled += status.Handled
					deadLetters += status.DeadLetters
				}
			}
			return messages, handled, deadLetters
		}
		inAMinute := func() []int64 {
			time.Sleep(10 * time.Second)
			messages, handled, deadLetters := work()
			time.Sleep(time.Minute)
			moreMessages, moreHandled, moreDeadLetters := work()
			return []int64{moreMessages - messages, moreHandled - handled, moreDeadLetters - deadLetters}
		}
		watched := inAMinute()
		c.fleet.Close()
		is.Equal(t, watched, inAMinute())

		is.OK(t, c.hub.Close())
		time.Sleep(time.Second)
		other := c.Start(object.Config{Name: observe.MonitorPrefix + "other"})
		poller := is.Must(other.Add(observe.Poller, is.Must(object.NewKind("poller")), nil)).Context()
		atAlpha := is.Must(other.Dial(poller, c.alpha.URLs()[0])).Shadow(directory.Name)
		is.Failure(t, is.Err(directory.Executables.Call(poller, atAlpha, struct{}{})), object.ErrUnreachable, "has no link to the central")
	})
}

package fleet_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/demo"
	"github.com/bondkqml/bond/internal/fleet"
	"github.com/bondkqml/bond/internal/is"
	"github.com/bondkqml/bond/internal/observe"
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
		is.OK(t, c.fleet.Trace(ctx, kqml.Value{}, func(news fleet.TraceNews) error {
			for _, e := range news.Entries {
				if !e.Mentions("directory") {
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

//go:build linux

package main

import (
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
)

// A dimension is work that a server does at a usual size, and at ten times that.
type dimension struct {
	name  string
	usual int
	work  func(s *server, exe *object.Executable, n int)
}

var dimensions = []dimension{
	{"Bytes in a message", 1_500_000, echoLongList},
	{"Objects", 50_000, askEachObject},
	{"Links", 900, askOnEachLink},
	{"Subscriptions to a property", 20_000, notifySubscribers},
	{"Subscriptions to patterns", 5_000, matchEach("facilitator", "(tell &key :content (news%d . *))", "(tell :content (news%d))")},
	{"Subscriptions to events", 2_000, matchEach("dispatcher", "(news%d . *)", "(tell :receiver dispatcher :content (news%d))")},
	{"Advertisements", 5_000, advertise},
	{"Events in a backlog", 20_000, drainBacklog},
	{"Rows", 10_000, streamRows},
}

// mostGrowth leaves room above 10 for caches, and for the timing of collections.
const mostGrowth = 15

func scale() {
	printHead("Ten times the size", "Size", "From, to", "Server's CPU time", "Growth", "Its added memory", "Growth", "Verdict")
	for _, d := range dimensions {
		if !wanted.MatchString(d.name) {
			continue
		}
		smallTime, smallMemory := d.cost(d.usual)
		largeTime, largeMemory := d.cost(10 * d.usual)
		printRow(d.name, grouped(d.usual)+", "+grouped(10*d.usual),
			fmt.Sprintf("%.2f s, %.2f", smallTime, largeTime), fmt.Sprintf("%.1f", largeTime/smallTime),
			fmt.Sprintf("%.0f MiB, %.0f", smallMemory, largeMemory), fmt.Sprintf("%.1f", largeMemory/smallMemory),
			verdict(largeTime <= mostGrowth*smallTime && largeMemory <= mostGrowth*smallMemory))
	}
}

// cost returns the least of three fresh servers' seconds and MiB, until each is idle again.
func (d dimension) cost(n int) (seconds, memory float64) {
	seconds = math.Inf(1)
	memory = math.Inf(1)
	for range 3 {
		s := startServer(0, serverSpec{Name: "alpha", Dir: must(os.MkdirTemp(scratch, ""))})
		exe := must(object.Start(object.Config{}))
		began := must(ask(s, readCPU))
		resident := s.peakMemory()
		d.work(s, exe, n)
		check(exe.Close())
		used := began
		eventually(time.Minute, func() bool {
			last := used
			used = must(ask(s, readCPU))
			return used-last < 10*time.Millisecond
		})
		seconds = min(seconds, (used - began).Seconds())
		memory = min(memory, mib(s.peakMemory()-resident))
		s.kill()
		check(os.RemoveAll(s.Dir))
	}
	return seconds, memory
}

func shadow(s *server, exe *object.Executable, name string) *object.Shadow {
	return must(exe.Connect(background, s.URL)).Shadow(name)
}

func echoLongList(s *server, exe *object.Executable, n int) {
	echo := shadow(s, exe, "echo")
	list := kqml.MustParse("(" + strings.Repeat(`(item "text") `, n/14) + ")")
	for range 20 {
		if must(demo.Echo.Call(background, echo, demo.EchoArgs{Value: list})) != list {
			fatalf("a long echo came back changed")
		}
	}
}

func askEachObject(s *server, exe *object.Executable, n int) {
	gauge := shadow(s, exe, "gauge")
	for range n / 10_000 {
		must(addLedgers.Call(background, gauge, struct{ N int }{10_000}))
	}
	a := dialAgent(s)
	defer a.Close()
	a.exchange(n, n, func(i int) string {
		return fmt.Sprintf("(achieve :receiver %s :reply-with q :content (enter))", ledgerName("added", i))
	})
}

func askOnEachLink(s *server, _ *object.Executable, n int) {
	agents := dialAgents(s, n)
	defer agents.close()
	for range 10 {
		for _, a := range agents {
			must(io.WriteString(a, "(ask-one :receiver echo :content (echo :value 1))"))
		}
		for _, a := range agents {
			a.expect(1)
		}
	}
}

func notifySubscribers(s *server, exe *object.Executable, n int) {
	const each = 5000
	agents := dialAgents(s, n/each)
	counter := shadow(s, exe, "counter")
	defer agents.close()
	for _, a := range agents {
		a.exchange(each, each, func(i int) string {
			return fmt.Sprintf("(subscribe :receiver counter :reply-with s%d :content (ask-one :content (get value)))", i)
		})
	}
	for range 5 {
		must(demo.Add.Call(background, counter, demo.AddArgs{N: 1}))
		for _, a := range agents {
			a.expect(each)
		}
	}
}

// matchEach makes n different subscriptions, and sends one message for each.
func matchEach(receiver, pattern, message string) func(*server, *object.Executable, int) {
	const each = 500
	return func(s *server, _ *object.Executable, n int) {
		agents := dialAgents(s, n/each)
		from := dialAgent(s)
		defer append(agents, from).close()
		for j, a := range agents {
			answers := 1
			if receiver == "dispatcher" { // which says ready to each
				answers += each
			}
			a.exchange(each+1, answers, func(i int) string {
				if i == each {
					return "(ask-one :receiver echo :content (echo :value 1))"
				}
				return fmt.Sprintf("(subscribe :receiver %s :reply-with s%d :content "+pattern+")", receiver, i, j*each+i)
			})
		}
		from.exchange(n, 0, func(i int) string { return fmt.Sprintf(message, i) })
		for _, a := range agents {
			a.expect(each)
		}
	}
}

func advertise(s *server, _ *object.Executable, n int) {
	const each = 500
	agents := dialAgents(s, n/each)
	defer agents.close()
	for _, a := range agents {
		a.exchange(each+1, 1, func(i int) string {
			if i == each {
				return "(recommend-one :content (ask-one :content (price0 1)))"
			}
			return fmt.Sprintf("(advertise :content (ask-one :content (price%d ?x)))", i)
		})
	}
}

func drainBacklog(s *server, exe *object.Executable, n int) {
	from := must(pubsub.Connect(background, exe, s.URL))
	to := must(pubsub.Connect(background, exe, s.URL))
	check(to.Subscribe(background, "(tick . *)"))
	check(to.MoveOut(background))
	for i := range n {
		check(from.Send(background, tick{Number: int64(i)}))
	}
	check(from.Flush(background))
	check(to.MoveIn(background, s.URL))
	for range n {
		must(to.Next(background))
	}
	check(to.Close(background))
	check(from.Close(background))
}

func streamRows(s *server, exe *object.Executable, n int) {
	table := entries(client{Executable: exe}, place{name: s.Name, url: s.URL})
	batch := make([]entry, 1000)
	for range n / len(batch) {
		must(table.Insert(background, batch...))
	}
	for e, err := range table.Stream(background) {
		must(e, err)
		n--
	}
	if n != 0 {
		fatalf("%d rows are missing", n)
	}
}

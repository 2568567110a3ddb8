//go:build linux

package main

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/bondkqml/bond/object"
)

const (
	ledgersEach = 100
	eventAge    = 90 * time.Second // not a day, so that the log is seen to empty
)

var serverNames = []string{"alpha", "beta", "gamma"}

// A place is where a server is, whether or not it is running.
type place struct{ name, url, address string }

// A site is three servers in a line. The first has the central directory. The last
// is never killed, so that whatever it leaks adds up.
type site struct {
	servers []*server // only one goroutine at a time uses them
	places  []place
	network cuttable // of all the clients
}

func startSite() *site {
	s := new(site)
	for i, name := range serverNames {
		spec := serverSpec{Name: name, Dir: filepath.Join(scratch, name), Directory: "central", Ledgers: ledgersEach, EventAge: eventAge}
		if i > 0 {
			spec.Directory, spec.Neighbors = s.places[0].url, []string{s.places[i-1].url}
		}
		started := startServer(i, spec)
		s.servers, s.places = append(s.servers, started), append(s.places, place{name, started.URL, started.address()})
	}
	return s
}

func (s *site) survivor() *server { return s.servers[len(s.servers)-1] }

func (s *site) place(i int) place { return s.places[i%len(s.places)] }

func (s *site) startClient() *object.Executable {
	return must(object.Start(object.Config{Network: &s.network}))
}

// A mix is all that the clients do in a soak.
type mix struct {
	asks    asks
	ledgers ledgers
	rows    rows
	events  events
}

// run keeps n links busy until ctx ends, and returns when all are closed.
func (m *mix) run(ctx context.Context, s *site, n int) {
	var clients sync.WaitGroup
	clients.Go(func() { m.events.run(ctx, s) })
	clients.Go(func() { m.rows.run(ctx, s) })
	for i := range n / 200 { // each executable has 100 links
		exe := s.startClient()
		clients.Go(func() {
			var callers sync.WaitGroup
			for j := range 100 {
				at := s.place(100*i + j)
				c := must(exe.Maintain(at.url, nil))
				callers.Go(func() { m.call(ctx, c, at) })
			}
			callers.Wait()
			check(exe.Close())
		})
	}
	for i := range n - n/200*100 {
		clients.Go(func() { m.agent(ctx, s, s.place(i)) })
	}
	clients.Wait()
}

func soak() {
	s, m := startSite(), new(mix)
	loadFor := func(span time.Duration, n int, beside func(context.Context)) {
		ctx, cancel := context.WithTimeout(background, span)
		defer cancel()
		var running sync.WaitGroup
		running.Go(func() { m.run(ctx, s, n) })
		beside(ctx)
		running.Wait()
	}
	loadFor(10*time.Second, 200, func(context.Context) {}) // so that the servers have met, and woken their ledgers
	time.Sleep(5 * time.Second)
	levels := func() [2]level { return [2]level{must(ask(s.survivor(), readLevel)), ownLevel()} }
	before := levels()

	var f faults
	loadFor(*soakTime, *links, func(ctx context.Context) { f.inflict(ctx, s) })
	var after [2]level
	eventually(eventAge+30*time.Second, func() bool {
		after = levels()
		return after[0].isBackTo(before[0]) && after[1].isBackTo(before[1])
	})
	peak := s.survivor().peakMemory()
	for _, server := range s.servers { // what was acknowledged must now be on disk
		f.kill(server)
	}
	for _, server := range s.servers {
		server.start()
	}

	printHead(fmt.Sprintf("%v of load on %s links", *soakTime, grouped(*links)), "Promise", "Measured", "Verdict")
	f.report()
	m.asks.report()
	m.ledgers.report(s)
	m.rows.report(s)
	m.events.report()
	for i, who := range []string{"The server that was never killed", "The clients' process"} {
		b, a := before[i], after[i]
		figures := fmt.Sprintf("Heap %.1f MiB, then %.1f; goroutines %d, then %d; descriptors %d, then %d", mib(b.Heap), mib(a.Heap), b.Goroutines, a.Goroutines, b.Descriptors, a.Descriptors)
		if b.PeerLinks > 0 {
			figures += fmt.Sprintf("; links to the other servers %d, then %d", b.PeerLinks, a.PeerLinks)
		}
		printRow(who+" returns to its level", figures, verdict(a.isBackTo(b)))
	}
	printRow("That server keeps within the cap", fmt.Sprintf("At most %.0f MiB resident", mib(peak)), verdict(peak > 0))
	for _, server := range s.servers {
		server.kill()
	}
}

// isBackTo allows for what Go never gives back: the records of past goroutines
// and descriptors, and the buckets of maps. While two servers have no link, the directory
// and the dispatcher of each may dial, which leaves up to four spare links of two goroutines.
func (l level) isBackTo(start level) bool {
	spare := min(l.PeerLinks-start.PeerLinks, 4*(len(serverNames)-1))
	return l.Heap <= start.Heap+5<<20 && l.Goroutines <= start.Goroutines+2*spare && l.Descriptors <= start.Descriptors+spare
}

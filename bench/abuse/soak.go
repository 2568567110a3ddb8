//go:build linux

package main

import (
	"context"
	"fmt"
	"log"
	"sync"
	"time"
)

// A mix is all that the clients do in a soak.
type mix struct {
	asks     asks
	ledgers  ledgers
	journals *recorder
	payments payments
	rows     rows
	events   events
	stranger stranger
}

// run keeps n links busy until ctx ends, and returns when all are closed.
func (m *mix) run(ctx context.Context, s *site, n int) {
	var clients sync.WaitGroup
	clients.Go(func() { m.events.run(ctx, s) })
	clients.Go(func() { m.rows.run(ctx, s) })
	clients.Go(func() { m.journals.run(ctx, s) })
	clients.Go(func() { m.payments.run(ctx, s) })
	if s.keys != "" {
		clients.Go(func() { m.stranger.run(ctx, s) })
	}
	for i := range n / 200 { // each executable has 100 links
		client := s.startCaller(i)
		clients.Go(func() {
			var callers sync.WaitGroup
			for j := range 100 {
				at := s.place(100*i + j)
				c := client.connect(at)
				callers.Go(func() { m.call(ctx, c, at) })
			}
			callers.Wait()
			check(client.Close())
		})
	}
	for i := range n - n/200*100 {
		clients.Go(func() { m.agent(ctx, s, s.place(i)) })
	}
	clients.Wait()
}

func (m *mix) report(s *site) {
	m.asks.report()
	m.ledgers.report(s)
	m.journals.report(s)
	m.payments.report(s)
	m.rows.report(s)
	m.events.report()
	if s.keys != "" {
		m.stranger.report()
	}
}

func soak(over medium) {
	s := startSite(over)
	defer s.close()
	m := &mix{journals: newRecorder(s.dir)}
	defer m.journals.file.Close()
	loadFor := func(span time.Duration, n int, beside func(context.Context)) {
		ctx, cancel := context.WithTimeout(background, span)
		defer cancel()
		var running sync.WaitGroup
		running.Go(func() { m.run(ctx, s, n) })
		beside(ctx)
		running.Wait()
	}
	loadFor(10*time.Second, 200, func(context.Context) {}) // so that the servers have met, and woken their ledgers
	if s.nats != nil {
		s.nats.warmUp(s.survivor().Name)
	}
	time.Sleep(5 * time.Second)
	levels := func() [2]level { return [2]level{survivorLevel(s), ownLevel()} }
	before := levels()

	var f faults
	loadFor(*soakTime, *links, func(ctx context.Context) { f.inflict(ctx, s) })
	var after [2]level
	eventually(eventAge+30*time.Second, func() bool {
		after = levels()
		return after[0].isBackTo(before[0]) && after[1].isBackTo(before[1])
	})
	if after[0].Goroutines > before[0].Goroutines {
		log.Printf("the server that was never killed has this %s", must(ask(s.survivor(), readStacks)))
	}
	if after[1].Goroutines > before[1].Goroutines {
		log.Printf("the clients' process has this %s", must(ownStacks(background, struct{}{})))
	}
	peak := s.survivor().peakMemory()
	s.killAndRestart(&f) // what was acknowledged must now be on disk

	printHead(fmt.Sprintf("%v of load on %s links, over %s", *soakTime, grouped(*links), over), "Promise", "Measured", "Verdict")
	f.report(s)
	m.report(s)
	reportLevel("The server that was never killed", before[0], after[0])
	reportLevel("The clients' process", before[1], after[1])
	printRow("That server keeps within the cap", fmt.Sprintf("At most %.0f MiB resident", mib(peak)), verdict(peak > 0))
}

// survivorLevel keeps asking, as a member serves nothing until it has a lease again.
func survivorLevel(s *site) (l level) {
	insist(func() (err error) {
		l, err = ask(s.survivor(), readLevel)
		return err
	})
	return l
}

func reportLevel(who string, before, after level) {
	figures := fmt.Sprintf("Heap %.1f MiB, then %.1f; goroutines %d, then %d; descriptors %d, then %d",
		mib(before.Heap), mib(after.Heap), before.Goroutines, after.Goroutines, before.Descriptors, after.Descriptors)
	if before.PeerLinks > 0 {
		figures += fmt.Sprintf("; links to the other servers %d, then %d", before.PeerLinks, after.PeerLinks)
	}
	printRow(who+" returns to its level", figures, verdict(after.isBackTo(before)))
}

// isBackTo allows for what Go never gives back: the records of past goroutines
// and descriptors, and the buckets of maps. A server may have one link to each other.
func (l level) isBackTo(start level) bool {
	if l.PeerLinks > len(serverNames)-1 {
		return false
	}
	return l.Heap <= start.Heap+5<<20 && l.Goroutines <= start.Goroutines && l.Descriptors <= start.Descriptors
}

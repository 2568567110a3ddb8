//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/patterns/pubsub"
)

const publishers, subscribers = 6, 6

// events counts what became of numbered events, whose clients move among the dispatchers.
type events struct {
	acknowledged, delivered, moves atomic.Int64
	lost, disordered               atomic.Int64
}

type tick struct{ Publisher, Number int64 }

// A tally is how many ticks of each publisher have been seen.
type tally [publishers]atomic.Int64

func (e *events) run(ctx context.Context, s *site) {
	exe := s.startClient()
	defer exe.Close()
	var clients []*pubsub.Client
	var busy, listening sync.WaitGroup
	join := func() *pubsub.Client {
		c := pubsub.NewClient(exe.Executable, pubsub.ClientConfig{})
		e.move(c, s)
		clients = append(clients, c)
		return c
	}
	listen, enough := context.WithCancel(background)
	var sent tally
	var seen [subscribers]tally
	for i := range seen {
		c := join()
		insist(func() error { return c.Subscribe(background, "(tick . *)") })
		listening.Go(func() { e.receive(listen, c, &seen[i]) })
	}
	for i := range sent {
		c := join()
		busy.Go(func() { e.publish(ctx, c, int64(i), &sent[i]) })
	}
	for _, c := range clients {
		busy.Go(func() {
			for pause(ctx, rand.N(20*time.Second)) {
				e.move(c, s)
			}
		})
	}
	busy.Wait()
	missing := func() (n int64) {
		for i := range subscribers * publishers {
			n += max(0, sent[i%publishers].Load()-seen[i/publishers][i%publishers].Load())
		}
		return n
	}
	eventually(2*time.Minute, func() bool { return missing() == 0 })
	e.lost.Add(missing())
	enough()
	listening.Wait()
	for _, c := range clients {
		_ = c.Close(background) // its dispatcher may be starting; then the client expires
	}
}

func (e *events) publish(ctx context.Context, c *pubsub.Client, publisher int64, sent *atomic.Int64) {
	for pause(ctx, 50*time.Millisecond) {
		patient, cancel := context.WithTimeout(background, 3*time.Minute) // the client keeps trying
		err := c.Publish(patient, tick{publisher, sent.Load()})
		cancel()
		if err != nil {
			fatalf("publishing: %v", err)
		}
		sent.Add(1)
		e.acknowledged.Add(1)
	}
}

func (e *events) receive(ctx context.Context, c *pubsub.Client, seen *tally) {
	for {
		event, err := c.Next(ctx)
		if gap, ok := errors.AsType[*pubsub.Gap](err); ok {
			log.Printf("a gap of %d events", gap.Count) // the next number counts them
			continue
		}
		if ctx.Err() != nil {
			return
		}
		var t tick
		check(errors.Join(err, event.Decode(&t)))
		if due := seen[t.Publisher].Load(); t.Number < due {
			e.disordered.Add(1)
		} else {
			e.lost.Add(t.Number - due)
			e.delivered.Add(1)
			seen[t.Publisher].Store(t.Number + 1)
		}
	}
}

func (e *events) move(c *pubsub.Client, s *site) {
	insist(func() error { return c.MoveIn(background, s.place(rand.N(len(s.places))).url) })
	e.moves.Add(1)
}

// insist outlasts any one fault.
func insist(try func() error) {
	var err error
	eventually(3*time.Minute, func() bool {
		err = try()
		return err == nil
	})
	check(err)
}

func (e *events) report() {
	acknowledged := e.acknowledged.Load()
	lost := e.lost.Load()
	disordered := e.disordered.Load()
	printRow("An acknowledged event comes once, in order",
		fmt.Sprintf("%s events, %s deliveries and %d moves; %d lost, %d repeated or late", grouped(acknowledged), grouped(e.delivered.Load()), e.moves.Load(), lost, disordered),
		verdict(acknowledged > 0 && lost+disordered == 0))
}

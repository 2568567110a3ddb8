package roles

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/background"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
)

// These are the events that fill location tables.
type (
	nodeLocation struct {
		Dimension kqml.Symbol `kqml:",required"`
		address
		Version int64      `kqml:",omitempty"`
		At      kqml.Value `kqml:",omitempty"` // At is absent if the node has left the dimension.
	}
	// A nodeRollCall asks every node to publish its location in a dimension again.
	nodeRollCall struct {
		Dimension kqml.Symbol `kqml:",required"`
	}
	// A nodeGone empties a node's row, for a node that is forgotten or has started afresh.
	nodeGone struct {
		Node kqml.Symbol `kqml:",required"`
	}
)

// A locationFeed connects a node's tables to a dispatcher. It has a goroutine that writes and
// one that reads. The node's lock guards its other fields.
type locationFeed struct {
	tables *tables
	url    string
	client *pubsub.Client
	wake   chan struct{}

	unpublished map[string]bool // The keys of both maps are dimensions.
	uncalled    map[string]bool
	published   int64 // This is a version of the node's record.
	err         error // This is why the last round failed.
}

func startLocationFeed(t *tables, url string) *locationFeed {
	n := t.node
	f := &locationFeed{
		tables:      t,
		url:         url,
		client:      pubsub.NewClient(n.exe, pubsub.ClientConfig{}),
		wake:        make(chan struct{}, 1),
		unpublished: map[string]bool{},
		uncalled:    map[string]bool{},
	}
	n.exe.Go(func(context.Context) { f.run(background.AsUpkeep(n.ctx, n.exe)) })
	return f
}

// run starts afresh with a new client whenever the dispatcher has lost the old.
func (f *locationFeed) run(ctx context.Context) {
	n := f.tables.node
	for first := true; ; first = false {
		life, end := context.WithCancel(ctx)
		var reader sync.WaitGroup
		if f.retry(life, func(ctx context.Context, _ bool) error { return f.join(ctx, first) }) {
			reader.Go(func() {
				defer end()
				f.read(life)
			})
			f.write(life)
		}
		end()
		reader.Wait()
		_ = f.client.Close(life)
		// A client that could not be closed expires at the dispatcher.
		if ctx.Err() != nil {
			return
		}
		n.mu.Lock()
		f.client = pubsub.NewClient(n.exe, pubsub.ClientConfig{})
		if n.closed == nil {
			f.tables.onGap()
		}
		n.mu.Unlock()
	}
}

func (f *locationFeed) publish(dimensions ...string) {
	for _, dimension := range dimensions {
		f.unpublished[dimension] = true
	}
	blocking.Nudge(f.wake)
}

func (f *locationFeed) call(dimension string) {
	f.uncalled[dimension] = true
	blocking.Nudge(f.wake)
}

// retry repeats a step until it works, and reports false if ctx or the client ends first.
func (f *locationFeed) retry(ctx context.Context, step func(ctx context.Context, again bool) error) bool {
	n := f.tables.node
	var pauses backOff
	for again := false; ; again = true {
		attempt, cancel := context.WithTimeout(ctx, n.pace.timeout())
		err := step(attempt, again)
		cancel()
		n.mu.Lock()
		f.err = err
		n.mu.Unlock()
		if err == nil {
			return true
		}
		select {
		case <-time.After(pauses.next(n.pace, 0)):
			if errors.Is(err, pubsub.ErrExpired) || errors.Is(err, pubsub.ErrStale) {
				return false
			}
		case <-ctx.Done():
			return false
		}
	}
}

func (f *locationFeed) join(ctx context.Context, first bool) error {
	if err := f.client.MoveIn(ctx, f.url); err != nil {
		return err
	}
	err := errors.Join(f.client.Subscribe(ctx, "(node-roll-call . *)"), f.client.Subscribe(ctx, "(node-gone . *)"))
	if err == nil && first {
		err = f.client.Send(ctx, nodeGone{kqml.Symbol(f.tables.node.name)})
	}
	return err
}

func (f *locationFeed) write(ctx context.Context) {
	n := f.tables.node
	for {
		select {
		case <-f.wake:
		case <-ctx.Done():
			return
		}
		n.mu.Lock()
		events := f.takeLocations()
		version := n.own.Version
		calls := slices.Sorted(maps.Keys(f.uncalled))
		clear(f.uncalled)
		n.mu.Unlock()

		sent := f.retry(ctx, func(ctx context.Context, again bool) error {
			// Moving in brings the client and the dispatcher back into step.
			if again {
				if err := f.client.MoveIn(ctx, f.url); err != nil {
					return err
				}
			}
			return f.send(ctx, events, calls)
		})
		if !sent {
			return
		}
		n.mu.Lock()
		f.published = version
		for _, dimension := range calls {
			f.tables.called(dimension)
		}
		n.changed.Raise()
		n.mu.Unlock()
	}
}

func (f *locationFeed) takeLocations() (events []nodeLocation) {
	n := f.tables.node
	for _, dimension := range slices.Sorted(maps.Keys(f.unpublished)) {
		e := nodeLocation{
			Dimension: kqml.Symbol(dimension),
			address:   n.own.address,
			Version:   n.own.Version,
			At:        n.locations[dimension],
		}
		if dimension == nameDimension && !n.own.Gone {
			e.At = kqml.Word(n.name)
		}
		events = append(events, e)
	}
	clear(f.unpublished)
	return events
}

// send may be repeated: every event can come twice without harm.
func (f *locationFeed) send(ctx context.Context, events []nodeLocation, calls []string) error {
	for _, e := range events {
		if err := f.client.Send(ctx, e); err != nil {
			return err
		}
	}
	for _, dimension := range calls {
		word, _ := kqml.Marshal(kqml.Symbol(dimension))
		if err := f.client.Subscribe(ctx, fmt.Sprintf("(node-location &key :dimension %s)", word)); err != nil {
			return err
		}
		if err := f.client.Send(ctx, nodeRollCall{kqml.Symbol(dimension)}); err != nil {
			return err
		}
	}
	return f.client.Flush(ctx)
}

func (f *locationFeed) read(ctx context.Context) {
	t := f.tables
	n := f.tables.node
	for {
		event, err := f.client.Next(ctx)
		if err != nil && !errors.Is(err, object.ErrGap) {
			return
		}
		var location nodeLocation
		var call nodeRollCall
		var gone nodeGone
		n.mu.Lock()
		switch kind := event.Type(); {
		case n.closed != nil:
		case err != nil:
			t.onGap()
		case kind == "node-location" && event.Decode(&location) == nil:
			t.onLocation(location)
		case kind == "node-gone" && event.Decode(&gone) == nil:
			t.onGone(fold.Case(gone.Node))
		case kind == "node-roll-call" && event.Decode(&call) == nil && t.had[fold.Case(call.Dimension)]:
			f.publish(fold.Case(call.Dimension))
		}
		n.mu.Unlock()
	}
}

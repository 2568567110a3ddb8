package roles

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
)

// The events that feed location tables.
type (
	nodeLocation struct {
		Dimension kqml.Symbol `kqml:",required"`
		address
		Version int64      `kqml:",omitempty"`
		At      kqml.Value `kqml:",omitempty"` // absent if the node has left the dimension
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

// A feed connects a node's tables to a dispatcher. It has a goroutine that writes and
// one that reads. The node's lock guards its other fields.
type feed struct {
	tables *tables
	url    string
	client *pubsub.Client
	wake   chan struct{}

	unpublished map[string]bool // dimensions
	uncalled    map[string]bool
	published   int64 // the version of the node's record
	err         error // why the last round failed
}

func startFeed(t *tables, url string) *feed {
	n := t.node
	f := &feed{
		tables: t, url: url, client: pubsub.NewClient(n.exe, pubsub.ClientConfig{}), wake: make(chan struct{}, 1),
		unpublished: map[string]bool{}, uncalled: map[string]bool{},
	}
	n.exe.Go(func(context.Context) { f.run(n.ctx) })
	return f
}

// run starts afresh with a new client whenever the dispatcher has lost the old.
func (f *feed) run(ctx context.Context) {
	n := f.tables.node
	for first := true; ; first = false {
		life, end := context.WithCancel(ctx)
		var reader sync.WaitGroup
		if f.persist(life, func(ctx context.Context, _ bool) error { return f.join(ctx, first) }) {
			reader.Go(func() { defer end(); f.read(life) })
			f.write(life)
		}
		end()
		reader.Wait()
		if _ = f.client.Close(life); ctx.Err() != nil { // or the dispatcher lets it expire
			return
		}
		n.mu.Lock()
		if f.client = pubsub.NewClient(n.exe, pubsub.ClientConfig{}); n.closed == nil {
			f.tables.onGap()
		}
		n.mu.Unlock()
	}
}

func (f *feed) publish(dimensions ...string) {
	for _, dimension := range dimensions {
		f.unpublished[dimension] = true
	}
	blocking.Nudge(f.wake)
}

func (f *feed) call(dimension string) {
	f.uncalled[dimension] = true
	blocking.Nudge(f.wake)
}

// persist repeats a step until it works, and reports false if ctx or the client ends first.
func (f *feed) persist(ctx context.Context, step func(ctx context.Context, again bool) error) bool {
	n := f.tables.node
	for retry := backOff(0); ; {
		attempt, cancel := context.WithTimeout(ctx, n.pace.timeout())
		err := step(attempt, retry != 0)
		cancel()
		n.mu.Lock()
		f.err = err
		n.mu.Unlock()
		if err == nil {
			return true
		}
		select {
		case <-time.After(retry.next(n.pace, 0)):
			if errors.Is(err, pubsub.ErrExpired) || errors.Is(err, pubsub.ErrStale) {
				return false
			}
		case <-ctx.Done():
			return false
		}
	}
}

func (f *feed) join(ctx context.Context, first bool) error {
	if err := f.client.MoveIn(ctx, f.url); err != nil {
		return err
	}
	err := errors.Join(f.client.Subscribe(ctx, "(node-roll-call . *)"), f.client.Subscribe(ctx, "(node-gone . *)"))
	if err == nil && first {
		err = f.client.Send(ctx, nodeGone{kqml.Symbol(f.tables.node.name)})
	}
	return err
}

func (f *feed) write(ctx context.Context) {
	n := f.tables.node
	for {
		select {
		case <-f.wake:
		case <-ctx.Done():
			return
		}
		n.mu.Lock()
		events, version, calls := f.takeLocations(), n.own.Version, slices.Sorted(maps.Keys(f.uncalled))
		clear(f.uncalled)
		n.mu.Unlock()

		sent := f.persist(ctx, func(ctx context.Context, again bool) error {
			if again { // moving in brings the client and the dispatcher back into step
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

func (f *feed) takeLocations() (events []nodeLocation) {
	n := f.tables.node
	for _, dimension := range slices.Sorted(maps.Keys(f.unpublished)) {
		e := nodeLocation{kqml.Symbol(dimension), n.own.address, n.own.Version, n.locations[dimension]}
		if dimension == nameDimension && !n.own.Gone {
			e.At = kqml.Word(n.name)
		}
		events = append(events, e)
	}
	clear(f.unpublished)
	return events
}

// send may be repeated: every event can come twice without harm.
func (f *feed) send(ctx context.Context, events []nodeLocation, calls []string) error {
	for _, e := range events {
		if err := f.client.Send(ctx, e); err != nil {
			return err
		}
	}
	for _, dimension := range calls {
		word, _ := kqml.Marshal(kqml.Symbol(dimension))
		if err := f.client.Subscribe(ctx, fmt.Sprintf("(node-location &key :dimension %s)", word)); err != nil {
			return err
		} else if err := f.client.Send(ctx, nodeRollCall{kqml.Symbol(dimension)}); err != nil {
			return err
		}
	}
	return f.client.Flush(ctx)
}

func (f *feed) read(ctx context.Context) {
	t, n := f.tables, f.tables.node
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
			t.onGone(fold(gone.Node))
		case kind == "node-roll-call" && event.Decode(&call) == nil && t.had[fold(call.Dimension)]:
			f.publish(fold(call.Dimension))
		}
		n.mu.Unlock()
	}
}

package fleet

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol"
)

// This file has what is asked of one executable on a user's demand.

const longestStream = 24 * time.Hour

func (f *Fleet) wayTo(executable string) (way, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	m := f.named(executable)
	if m == nil {
		return way{}, fmt.Errorf("no executable named %s is being watched", executable)
	}
	if m.view.State != Up {
		return way{}, fmt.Errorf("%s is %s", executable, m.view.State)
	}
	return m.way, nil
}

func askResident[A, R any](ctx context.Context, f *Fleet, executable string, op object.Operation[A, R], args A) (none R, err error) {
	w, err := f.wayTo(executable)
	if err != nil {
		return none, err
	}
	return askRoutinely(ctx, f, w.shadow(observe.Resident), op, args)
}

// askRoutinely asks a question that no monitor shows.
func askRoutinely[A, R any](ctx context.Context, f *Fleet, to *object.Shadow, op object.Operation[A, R], args A) (R, error) {
	ctx, stop := f.asRoutine(ctx)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	return op.Call(ctx, to, args)
}

// Objects returns a page of an executable's objects.
func (f *Fleet) Objects(ctx context.Context, executable string, q observe.ObjectQuery) (observe.Page[observe.Object], error) {
	return askResident(ctx, f, executable, askObjects, q)
}

// Inspect describes one object.
func (f *Fleet) Inspect(ctx context.Context, executable, name string) (observe.Inspection, error) {
	found, err := askResident(ctx, f, executable, askInspection, observe.ObjectName{Object: kqml.Symbol(name)})
	for i, p := range found.Properties {
		// Not every executable marks what it has redacted.
		found.Properties[i].Redacted = p.Redacted || observe.HasPlaceholder(p.Value)
	}
	return found, err
}

// Describe asks an object about its subprotocols.
func (f *Fleet) Describe(ctx context.Context, executable, name string) ([]subprotocol.Description, error) {
	w, err := f.wayTo(executable)
	if err != nil {
		return nil, err
	}
	ctx, stop := f.asRoutine(ctx)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	return subprotocol.DescribeAll(ctx, w.shadow(name))
}

// Set writes a property. It refuses a value that holds a placeholder, with [ErrPlaceholder].
func (f *Fleet) Set(ctx context.Context, executable, name, property string, value kqml.Value) error {
	w, err := f.wayTo(executable)
	if err != nil {
		return err
	}
	if err := f.checkValue(ctx, executable, name, property, value); err != nil {
		return err
	}
	return object.Set(ctx, w.shadow(name), property, value)
}

// Send sends m by way of an executable, and calls replied with each reply.
// It returns after the last. A subscription lasts until ctx ends.
// It refuses a message that holds a placeholder, with [ErrPlaceholder].
func (f *Fleet) Send(ctx context.Context, executable string, m kqml.Message, replied func(kqml.Message)) error {
	w, err := f.wayTo(executable)
	if err != nil {
		return err
	}
	if err := f.checkMessage(ctx, executable, m); err != nil {
		return err
	}
	receiver := m.Get(kqml.Receiver).Text()
	isRelayed := w.url == ""
	if isRelayed && receiver == "" { // The executable that relays would take the message for its own.
		return fmt.Errorf("%s is reached through another executable, so a message for it needs a :receiver", executable)
	}
	to := w.conn.Shadow("")
	if isRelayed && !strings.Contains(receiver, "@") {
		to = w.shadow(receiver)
	}
	if !m.Is(kqml.Subscribe) && !m.Is(kqml.StreamAll) && !m.Is(kqml.Monitor) {
		reply, err := to.Ask(ctx, m)
		if reply.IsZero() {
			return err
		}
		replied(reply)
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, longestStream)
	defer cancel()
	slot, err := to.Open(ctx, m)
	if err != nil {
		return err
	}
	for reply, err := range slot.All(ctx) {
		if err != nil {
			return err
		}
		replied(reply)
	}
	return nil
}

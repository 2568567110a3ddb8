package eventclient

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/eventwire"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file lets a client carry on at a dispatcher that has lost part of its past.

type recovery struct {
	// configured holds the ticket's subscriptions, until the first move-in has seen to them.
	configured []string
	// restoring says that the dispatcher's subscriptions have yet to be made like the client's.
	restoring bool
}

// knowsSubscriptions reports whether the client could make them all again.
func (c *Client) knowsSubscriptions() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.filters != nil || len(c.configured) > 0
}

// rejoin follows a move-in that was refused as expired. That refusal stands if the dispatcher has
// no such operation.
func (at *attachment) rejoin(ctx context.Context, t dispatch.Ticket, refusal error) (*object.Slot[kqml.Message], dispatch.Welcome, error) {
	deliveries, w, err := at.open(ctx, eventwire.Rejoin, t)
	if errors.Is(err, object.ErrUnknownOperation) || errors.Is(err, object.ErrDenied) {
		err = refusal
	}
	return deliveries, w, err
}

// isForgotten reports whether a welcome is the client's first since the dispatcher lost part of
// its past. The caller holds the lock.
func (c *Client) isForgotten(w dispatch.Welcome) bool {
	return c.ticket.Client != "" && (w.Client != c.ticket.Client || w.Restored > c.ticket.Move)
}

// noteForgotten is called under the lock.
func (c *Client) noteForgotten() {
	c.restoring = c.filters != nil
	c.failDoubtfulBatch()
}

// restoreSubscriptions makes those that the dispatcher has lost, and ends those that it has got
// back from a backup.
func (c *Client) restoreSubscriptions(ctx context.Context, at *attachment, w dispatch.Welcome) error {
	c.mu.Lock()
	configured := c.configured
	restoring := c.restoring
	wanted := maps.Clone(c.filters)
	c.mu.Unlock()
	if len(configured) == 0 && !restoring {
		return nil
	}
	added := byKey(configured)
	maps.Copy(wanted, added)
	held := byKey(w.Subscriptions)
	if err := at.applyToDifference(ctx, eventwire.Subscribe, wanted, held); err != nil {
		return err
	}
	if err := at.applyToDifference(ctx, eventwire.Unsubscribe, held, wanted); err != nil {
		return err
	}
	c.update(func() {
		maps.Copy(c.filters, added)
		c.recovery = recovery{}
	})
	return nil
}

// applyToDifference calls op with each of the filters that is not among the exceptions.
func (at *attachment) applyToDifference(ctx context.Context, op object.Operation[eventwire.Interest, struct{}], filters, exceptions map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(filters)) {
		if _, found := exceptions[key]; found {
			continue
		}
		if _, err := op.Call(ctx, at.to, eventwire.Interest{Badge: at.Badge, Filter: kqml.String(filters[key])}); err != nil {
			return err
		}
	}
	return nil
}

// byKey leaves out any filter that this release cannot read.
func byKey(filters []string) map[string]string {
	keyed := map[string]string{}
	for _, text := range filters {
		if f, err := eventwire.ParseFilter(text); err == nil {
			keyed[f.Key()] = text
		}
	}
	return keyed
}

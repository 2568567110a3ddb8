package directory

import (
	"context"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file applies what members report of their stores to the central directory's table.

// report is applied in the handler, so that a member's reports take effect in order.
func (c *central) report(ctx context.Context, r storeReport, reply object.Reply[storeNews]) error {
	if err := r.check(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	m, err := c.sender(ctx)
	switch {
	case err != nil:
		return err
	case c.stored.unusable != nil:
		return c.stored.unusable
	case len(c.stored.table.rows)+len(r.Held) > maxClaims:
		return errTooManyNames
	}
	before := c.stored.table.storesVersion
	m.reporting = true
	c.apply(m, r)
	c.announceStores(before)
	news := c.takeNews(m)
	m.reporting = false
	return later(c.d, reply, func(context.Context) (storeNews, error) { return news, c.stored.file.save() })
}

func (c *central) apply(m *member, r storeReport) {
	m.storeless = !r.Lasting
	if r.First {
		c.beginListing(m, r)
	}
	for _, s := range r.Behind {
		m.lost[fold.Case(detach(s.Name))] = detach(s.Owner)
	}
	if r.Lasting {
		c.applyNames(m, r)
	}
	for _, s := range r.Behind {
		c.review(m, fold.Case(s.Name))
	}
	if r.Last {
		c.endListing(m)
	}
}

func (c *central) beginListing(m *member, r storeReport) {
	table := c.stored.table
	m.listed = false
	m.storesVersion = -1
	c.noteFamilies(m, r.Families)
	// The last news may not have arrived.
	for key := range m.lost {
		m.news[key] = struct{}{}
	}
	if r.Lasting {
		table.beginListing(m.Executable)
	}
	if r.Lasting && !r.Last && (!table.knows(m.Executable) || c.mayHaveForgotten(m.Executable)) {
		table.markPartial(m.Executable)
	}
	for _, executable := range r.Stores {
		if c.mayHaveForgotten(executable) {
			table.markPartial(executable)
		}
	}
}

// mayHaveForgotten reports whether an earlier run may have known more of an executable.
func (c *central) mayHaveForgotten(executable kqml.Symbol) bool {
	return c.stored.file == nil && !c.stored.settled[fold.Case(executable)]
}

// endListing releases what the member no longer has. One that has come back without its data
// directory keeps its names, as their objects are still on some disk.
func (c *central) endListing(m *member) {
	m.listed = true
	if m.storeless {
		return
	}
	c.stored.settled[fold.Case(m.Executable)] = true
	for _, key := range c.stored.table.endListing(m.Executable) {
		c.reviewAll(key)
		c.review(m, key)
	}
}

func (c *central) applyNames(m *member, r storeReport) {
	table := c.stored.table
	for _, name := range r.Reserving {
		table.keep(fold.Case(name), m.Executable)
	}
	for _, arrival := range r.Arrived {
		if m.mayName(arrival.Name) {
			c.move(arrival.Name, arrival.Executable, m.Executable)
		}
	}
	for _, departure := range r.Left {
		c.depart(m, departure)
	}
	gone := r.Gone
	for _, name := range r.Held {
		if m.mayName(name) {
			c.hold(m, name)
		} else {
			gone = append(gone, name)
		}
	}
	for _, name := range gone {
		table.remove(fold.Case(name), m.Executable)
		delete(m.forwarded, fold.Case(name))
		c.reviewAll(fold.Case(name))
		c.review(m, fold.Case(name))
	}
}

// hold adds a name. A member that lost it in an earlier run remembers to whom, so the name does
// not pass to it just because it is the first to come back.
func (c *central) hold(m *member, name kqml.Symbol) {
	table := c.stored.table
	key := fold.Case(name)
	owner := m.lost[key]
	if owner != "" && table.owner(key) == "" && !c.stored.settled[fold.Case(owner)] {
		table.add(name, owner)
		c.askToConfirm(owner, key)
	}
	table.add(name, m.Executable)
	c.reviewAll(key)
}

// move is reported by both ends, and the first report counts.
func (c *central) move(name, from, to kqml.Symbol) {
	key := fold.Case(name)
	if !c.stored.table.move(key, from, to) {
		return
	}
	c.askToConfirm(to, key)
	c.reviewAll(key)
}

// depart follows a move from m. If the object had lost its name, the forwarding address that it
// leaves behind must yield that too.
func (c *central) depart(m *member, departure objectMove) {
	key := fold.Case(departure.Name)
	c.move(departure.Name, m.Executable, departure.Executable)
	if m.lost[key] != "" && fold.Case(c.stored.table.owner(key)) != fold.Case(departure.Executable) {
		m.forwarded[strings.Clone(key)] = struct{}{}
	}
	c.review(m, key)
}

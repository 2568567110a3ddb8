package directory

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/page"
	"github.com/bondkqml/bond/internal/scatter"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file has the central directory's answers to questions about names.

var errNoQuery = object.ErrBadArgument.Errorf("find needs a :name or :constraints")

func (c *central) find(_ context.Context, q Query, reply object.Reply[Entry]) error {
	if len(q.Constraints) > 0 {
		return later(c.d, reply, func(ctx context.Context) (Entry, error) { return c.broker.choose(ctx, q) })
	}
	name, host, _ := strings.Cut(q.Name, "@")
	c.mu.Lock()
	claimed, named := c.claims[fold(name)], c.members[fold(cmp.Or(host, name))]
	c.mu.Unlock()
	switch {
	case name == "":
		return errNoQuery
	case claimed != nil && !q.Fresh && (host == "" || claimed.by == named):
		_ = reply.Send(claimed.entry()) // the asker may have gone
		return nil
	case host != "" && named == nil:
		return object.ErrSorry.Errorf("no executable named %.80s is in the directory", host)
	}
	return later(c.d, reply, func(ctx context.Context) (Entry, error) {
		if host != "" {
			return c.search(ctx, []*member{named}, name)
		}
		return c.search(ctx, c.currentMembers(), name)
	})
}

// search asks members for a name, and takes the first that has it.
func (c *central) search(ctx context.Context, members []*member, name string) (Entry, error) {
	for found := range scatter.Ask(ctx, members, func(ctx context.Context, m *member) (Entry, error) {
		if m.link != nil {
			address, err := m.link.Find(ctx, name)
			spelled, host, _ := strings.Cut(address, "@")
			if err == nil && fold(host) != fold(m.Executable) { // it has moved
				err = object.ErrSorry
			}
			return Entry{kqml.Symbol(spelled), m.Member}, err
		} else if c.d.exe.Local(name) == nil {
			return Entry{}, object.ErrSorry
		}
		return Entry{kqml.Symbol(name), m.Member}, nil
	}) {
		return found, nil
	}
	return Entry{}, object.ErrSorry.Errorf("nothing in the directory is named %.80s", name)
}

func (c *central) list(_ context.Context, l Listing, reply object.Reply[[]Entry]) error {
	return later(c.d, reply, func(ctx context.Context) ([]Entry, error) {
		if len(l.Constraints) > 0 {
			return c.broker.list(ctx, l)
		}
		all := c.listed()
		return l.pageOf(func(yield func(Entry) bool) {
			for _, cl := range all {
				if !yield(cl.entry()) {
					return
				}
			}
		})
	})
}

func (c *central) listed() (all []*claim) {
	if !c.open {
		self := &member{Member: c.d.self}
		for _, name := range c.d.localNames() {
			all = append(all, &claim{name: name, by: self})
		}
		return all
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.claims))
}

func (c *central) offers(ctx context.Context, q Query) ([]Offer, error) {
	return gather(ctx, c.currentMembers(), func(ctx context.Context, m *member) (_ Member, offers []Offer, err error) {
		if m.link == nil {
			offers, err = c.d.offer(ctx, q)
		} else {
			offers, err = offer.Call(ctx, m.link.Shadow(Name), q)
		}
		return m.Member, offers, err
	}), nil
}

func (l Listing) pageOf(all iter.Seq[Entry]) ([]Entry, error) {
	if l.Limit < 0 {
		return nil, object.ErrBadArgument.Errorf("the limit of a listing cannot be negative: %d", l.Limit)
	}
	name, host, _ := strings.Cut(l.After, "@")
	after := Entry{kqml.Symbol(name), Member{Executable: kqml.Symbol(host)}}
	return page.First(func(yield func(Entry) bool) {
		for e := range all {
			if byName(e, after) > 0 && !yield(e) {
				return
			}
		}
	}, min(cmp.Or(l.Limit, maxPage), maxPage), byName), nil
}

func byName(a, b Entry) int {
	if order := cmp.Compare(fold(a.Name), fold(b.Name)); order != 0 {
		return order
	}
	return cmp.Compare(fold(a.Executable), fold(b.Executable))
}

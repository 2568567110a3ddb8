package directory

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/bondkqml/bond/internal/page"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file has the central directory's answers to questions about names.

func (c *central) find(_ context.Context, q Query, reply object.Reply[Entry]) error {
	if len(q.Constraints) > 0 {
		return later(c.d, reply, func(ctx context.Context) (Entry, error) { return c.choose(ctx, q) })
	}
	name, host, _ := strings.Cut(q.Name, "@")
	c.mu.Lock()
	claimed, named := c.claims[fold(name)], c.members[fold(cmp.Or(host, name))]
	c.mu.Unlock()
	switch {
	case name == "":
		return object.ErrBadArgument.Errorf("find needs a :name or :constraints")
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
	for found := range askAll(ctx, members, func(ctx context.Context, m *member) (Entry, error) {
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

// askAll yields the answers of those members that give one in time.
func askAll[R any](ctx context.Context, members []*member, ask func(context.Context, *member) (R, error)) func(func(R) bool) {
	return func(yield func(R) bool) {
		var asking sync.WaitGroup
		defer asking.Wait()
		ctx, cancel := context.WithTimeout(ctx, membersPatience)
		defer cancel()
		answers := make(chan *R, len(members))
		for _, m := range members {
			asking.Go(func() {
				if answer, err := ask(ctx, m); err == nil {
					answers <- &answer
				} else {
					answers <- nil
				}
			})
		}
		for range members {
			if answer := <-answers; answer != nil && !yield(*answer) {
				return
			}
		}
	}
}

func (c *central) list(_ context.Context, l Listing, reply object.Reply[[]Entry]) error {
	return later(c.d, reply, func(ctx context.Context) ([]Entry, error) {
		all, err := c.listed(ctx, l.Constraints)
		afterName, afterHost, _ := strings.Cut(l.After, "@")
		after := Entry{kqml.Symbol(afterName), Member{Executable: kqml.Symbol(afterHost)}}
		return page.First(func(yield func(Entry) bool) {
			for _, cl := range all {
				if e := cl.entry(); byName(e, after) > 0 && !yield(e) {
					return
				}
			}
		}, min(cmp.Or(l.Limit, maxPage), maxPage), byName), err
	})
}

func (c *central) listed(ctx context.Context, constraints []kqml.Value) (all []*claim, err error) {
	switch {
	case len(constraints) > 0:
		offers, _, err := c.gather(ctx, Query{Constraints: constraints})
		for _, o := range offers {
			all = append(all, &claim{name: o.Name, by: &member{Member: o.Member}})
		}
		return all, err
	case !c.open:
		self := &member{Member: c.d.self}
		for _, name := range c.d.localNames() {
			all = append(all, &claim{name: name, by: self})
		}
		return all, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.claims)), nil
}

func byName(a, b Entry) int {
	if order := cmp.Compare(fold(a.Name), fold(b.Name)); order != 0 {
		return order
	}
	return cmp.Compare(fold(a.Executable), fold(b.Executable))
}

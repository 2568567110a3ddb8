package directory

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"strings"
	"time"

	"github.com/bondkqml/bond/directory/internal/claiming"
	"github.com/bondkqml/bond/directory/internal/scatter"
	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/base/page"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file has the central directory's answers to questions about names.

var errNoQuery = fault.Errorf(object.ErrBadArgument, "find needs a :name or :constraints")

func (c *central) find(ctx context.Context, q Query, reply object.Reply[Entry]) error {
	if len(q.Constraints) > 0 {
		return later(c.d, reply, func(ctx context.Context) (Entry, error) { return c.broker.choose(ctx, q) })
	}
	name, host, _ := strings.Cut(q.Name, "@")
	if name == "" {
		return errNoQuery
	}
	e, known := c.onRecord(name)
	isRightHost := host == "" || fold.Case(host) == fold.Case(e.Executable)
	if known && isRightHost && !q.Fresh {
		_ = reply.Send(e) // The asker may have gone.
		return nil
	}
	// A member has checked the rights of whoever it asks for.
	existing := q.Existing || !mayMake(ctx, name) && !c.isFromMember(ctx)
	return later(c.d, reply, func(ctx context.Context) (Entry, error) {
		if existing && !c.open && c.d.wouldMake(name) {
			return Entry{}, errNoSuchName(name)
		}
		if host != "" {
			return c.findAt(ctx, name, host)
		}
		return c.findOrPlace(ctx, name, existing)
	})
}

// onRecord returns the entry of a name's owner, if that is known and is up.
func (c *central) onRecord(name string) (Entry, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := fold.Case(name)
	if c.stored.unusable != nil {
		return Entry{}, false
	}
	if row := c.stored.table.rows[key]; row != nil {
		m := c.members[fold.Case(c.stored.table.owner(key))]
		if m == nil || m.storeless {
			return Entry{}, false
		}
		return Entry{row.name, m.Member}, true
	}
	if first := c.claims[key]; first != nil {
		return first.entry(), true
	}
	return Entry{}, false
}

// member returns nil if the executable is not up.
func (c *central) member(executable string) *member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.members[fold.Case(executable)]
}

// checkNotDown fails for an executable that has stored names and is not up.
func (c *central) checkNotDown(executable string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.members[fold.Case(executable)] == nil && c.stored.table.knows(kqml.Symbol(executable)) {
		return fault.Errorf(object.ErrUnreachable, "%s is down", executable)
	}
	return nil
}

func (c *central) findAt(ctx context.Context, name, host string) (Entry, error) {
	if c.member(host) == nil {
		if err := c.awaitReady(ctx); err != nil {
			return Entry{}, err
		}
	}
	if m := c.member(host); m != nil {
		return c.search(ctx, []*member{m}, name+"@"+host)
	}
	if err := c.checkNotDown(host); err != nil {
		return Entry{}, err
	}
	return Entry{}, fault.Errorf(object.ErrSorry, "no executable named %.80s is in the directory", host)
}

// settlePause is how often an owner is asked for an object that it is creating or moving.
const settlePause = 10 * time.Millisecond

// findOwner asks only the owner for a stored name, and every member for any other.
func (c *central) findOwner(ctx context.Context, name string) (Entry, error) {
	if err := c.awaitReady(ctx); err != nil {
		return Entry{}, err
	}
	for deadline := time.Now().Add(scatter.Timeout); ; {
		owner, m, err := c.storedOwner(name)
		if err != nil {
			return Entry{}, err
		}
		if owner == "" {
			return c.findUnstored(ctx, name)
		}
		found, err := c.search(ctx, []*member{m}, name+"@"+string(owner))
		if !isNone(err) {
			return found, err
		}
		c.recheck(ctx, owner, fold.Case(name))
		if time.Now().After(deadline) || blocking.Sleep(ctx, settlePause) != nil {
			return Entry{}, fault.Errorf(object.ErrUnreachable, "%s holds the name %s, but does not serve it yet", owner, name)
		}
	}
}

// storedOwner returns "" if no store has the name, and an error if the owner cannot serve it.
func (c *central) storedOwner(name string) (kqml.Symbol, *member, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	owner := c.stored.table.owner(fold.Case(name))
	m := c.members[fold.Case(owner)]
	switch {
	case owner == "":
		return "", nil, nil
	case m == nil:
		return owner, nil, fault.Errorf(object.ErrUnreachable, "%s is stored in %s, which is down", name, owner)
	case m.storeless:
		return owner, nil, fault.Errorf(object.ErrUnreachable, "%s is stored in %s, which is running without its data directory", name, owner)
	}
	return owner, m, nil
}

func (c *central) findUnstored(ctx context.Context, name string) (Entry, error) {
	found, err := c.searchEverywhere(ctx, c.currentMembers(), name)
	if isNone(err) {
		return found, cmp.Or(c.checkNotDown(name), err) // It may be an executable's own name.
	}
	return found, err
}

// searchEverywhere is like search, but also fails if the name may be in a store that cannot be
// asked.
func (c *central) searchEverywhere(ctx context.Context, members []*member, name string) (Entry, error) {
	found, err := c.search(ctx, members, name)
	if !isNone(err) {
		return found, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, executable := range c.stored.table.partial() {
		if m := c.members[fold.Case(executable)]; m == nil || m.storeless {
			return found, fault.Errorf(object.ErrUnreachable, "%.80s may be stored in %s, which is away and has not listed its names: start that, or release its names", name, executable)
		}
	}
	return found, err
}

// isNone reports whether err says that there is no such name.
func isNone(err error) bool { return errors.Is(err, object.ErrSorry) }

// search asks members for a name, and takes the first that has it. It says that there is none
// only if each of them has said so.
func (c *central) search(ctx context.Context, members []*member, name string) (Entry, error) {
	type finding struct {
		entry Entry
		err   error
	}
	ask := func(ctx context.Context, m *member) (finding, error) {
		entry, err := c.ask(ctx, m, name)
		return finding{entry, err}, nil
	}
	var doubt error
	for f := range scatter.Ask(ctx, members, ask) {
		if f.err == nil {
			return f.entry, nil
		}
		if !isNone(f.err) {
			doubt = f.err
		}
	}
	if doubt != nil {
		return Entry{}, doubt
	}
	return Entry{}, errNoSuchName(name)
}

func errNoSuchName(name string) error {
	return fault.Errorf(object.ErrSorry, "nothing in the directory is named %.80s", name)
}

// ask asks one member for a name, which may end in that member's own.
func (c *central) ask(ctx context.Context, m *member, name string) (Entry, error) {
	if m.link == nil {
		if c.d.exe.Local(name) == nil {
			return Entry{}, object.ErrSorry
		}
		bare, _, _ := strings.Cut(name, "@")
		return Entry{kqml.Symbol(bare), m.Member}, nil
	}
	address, err := inside.Find(ctx, m.link, name)
	spelled, host, _ := strings.Cut(address, "@")
	switch {
	case isNone(err) || errors.Is(err, object.ErrDenied):
		return Entry{}, err
	case err != nil:
		return Entry{}, fault.Errorf(object.ErrUnreachable, "%s may have %.80s, but could not be asked: %v", m.Executable, name, err)
	case fold.Case(host) != fold.Case(m.Executable): // The object has moved.
		return Entry{}, object.ErrSorry
	}
	return Entry{kqml.Symbol(spelled), m.Member}, nil
}

func (c *central) list(_ context.Context, l Listing, reply object.Reply[[]Entry]) error {
	return later(c.d, reply, func(ctx context.Context) ([]Entry, error) {
		if l.Kind != "" {
			return c.listFamily(ctx, l)
		}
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
		for _, name := range claiming.LocalNames(c.d.exe) {
			all = append(all, &claim{name: kqml.Symbol(name), by: self})
		}
		return all
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, cl := range c.claims {
		owner := c.stored.table.owner(key)
		for owner != "" && cl != nil && fold.Case(cl.by.Executable) != fold.Case(owner) {
			cl = cl.next
		}
		if cl != nil {
			all = append(all, cl)
		}
	}
	return all
}

func (c *central) offers(ctx context.Context, q Query) ([]Offer, error) {
	return gather(ctx, c.currentMembers(), func(ctx context.Context, m *member) (_ Member, offers []Offer, err error) {
		if m.link == nil {
			offers, err = c.d.offer(ctx, q)
		} else {
			offers, err = offer.Call(ctx, inside.ShadowOn(m.link, Name), q)
		}
		return m.Member, offers, err
	}), nil
}

func (l Listing) pageOf(all iter.Seq[Entry]) ([]Entry, error) {
	if l.Limit < 0 {
		return nil, fault.Errorf(object.ErrBadArgument, "the limit of a listing cannot be negative: %d", l.Limit)
	}
	name, host, _ := strings.Cut(l.After, "@")
	after := Entry{kqml.Symbol(name), Member{Executable: kqml.Symbol(host)}}
	following := func(yield func(Entry) bool) {
		for e := range all {
			if byName(e, after) > 0 && !yield(e) {
				return
			}
		}
	}
	limit := min(cmp.Or(l.Limit, maxPage), maxPage)
	return page.First(following, limit, byName), nil
}

func byName(a, b Entry) int {
	if order := cmp.Compare(fold.Case(a.Name), fold.Case(b.Name)); order != 0 {
		return order
	}
	return cmp.Compare(fold.Case(a.Executable), fold.Case(b.Executable))
}

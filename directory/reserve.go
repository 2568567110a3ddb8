package directory

import (
	"context"

	"github.com/bondkqml/bond/directory/internal/scatter"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file has the central directory decide whether a member may create an object under a name.

func (c *central) reserve(ctx context.Context, args reservation, reply object.Reply[struct{}]) error {
	if err := checkNames(args.Name); err != nil {
		return err
	}
	c.mu.Lock()
	m, err := c.sender(ctx)
	c.mu.Unlock()
	if err != nil {
		return err
	}
	return later(c.d, reply, func(ctx context.Context) (struct{}, error) {
		ctx, cancel := context.WithTimeout(ctx, reserveTimeout)
		defer cancel()
		return struct{}{}, c.reserveFor(ctx, m, args)
	})
}

func (c *central) reserveFor(ctx context.Context, m *member, args reservation) error {
	if err := c.awaitReady(ctx); err != nil {
		return err
	}
	key := fold.Case(args.Name)
	c.mu.Lock()
	rival := c.rival(m, key)
	c.mu.Unlock()
	if rival != "" {
		c.recheck(ctx, rival, key) // It may have let go a moment ago.
	}
	c.mu.Lock()
	rival = c.rival(m, key)
	unlisted := c.unlistedMembers(m)
	c.mu.Unlock()
	if rival != "" {
		return nameTaken(args.Name, rival)
	}
	found, err := c.searchEverywhere(ctx, unlisted, string(args.Name))
	if err == nil {
		return nameTaken(args.Name, found.Executable)
	}
	if !isNone(err) {
		return err
	}
	if err := c.grant(m, args); err != nil {
		return err
	}
	return c.stored.file.save()
}

// rival returns the executable, other than m, that has a name, or "".
func (c *central) rival(m *member, key string) kqml.Symbol {
	owner := c.stored.table.owner(key)
	if first := c.claims[key]; owner == "" && first != nil {
		owner = first.by.Executable
	}
	if fold.Case(owner) == fold.Case(m.Executable) {
		return ""
	}
	return owner
}

// unlistedMembers returns the members, apart from one, that have yet to list all their names.
func (c *central) unlistedMembers(apart *member) (members []*member) {
	for _, m := range c.members {
		if !m.listed && m != apart {
			members = append(members, m)
		}
	}
	return members
}

// grant is the moment at which a reservation is decided.
func (c *central) grant(m *member, args reservation) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	rival := c.rival(m, fold.Case(args.Name))
	switch {
	case c.members[fold.Case(m.Executable)] != m:
		return errLeaseEnded
	case rival != "":
		return nameTaken(args.Name, rival)
	case !m.mayName(args.Name) && args.Lasting:
		// Nothing would keep another executable from making the same object again.
		return fault.Errorf(object.ErrDenied, "%s may not take the name %s: list it in [trust.names] at %s", m.Executable, args.Name, c.d.exe.Name())
	case !m.mayName(args.Name): // Its object is reached only as name@executable.
		return nil
	case max(c.count, len(c.stored.table.rows)) >= maxClaims:
		return errTooManyNames
	case !args.Lasting:
		c.claim(m, args.Name)
		return nil
	}
	before := c.stored.table.storesVersion
	c.stored.table.add(args.Name, m.Executable)
	c.announceStores(before)
	return nil
}

func nameTaken(name, owner kqml.Symbol) error {
	return fault.Errorf(object.ErrNameTaken, "the name %s is held by %s", name, owner)
}

// recheck has an executable, if it is up, say again whether it has a name.
func (c *central) recheck(ctx context.Context, executable kqml.Symbol, key string) {
	c.mu.Lock()
	m := c.members[fold.Case(executable)]
	c.askToConfirm(executable, key)
	c.mu.Unlock()
	if m == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, scatter.Timeout)
	defer cancel()
	c.callCatchUp(ctx, m)
}

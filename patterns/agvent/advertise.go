package agvent

import (
	"context"
	"maps"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/kqml"
)

// This file is a client's side of the advertisement list.

// Types returns the advertisement list, in order of name.
func (c *Client) Types(ctx context.Context) (types []Type, err error) {
	at, err := c.currentServer()
	if err != nil {
		return nil, err
	}
	all, err := call(ctx, at, listTypes, struct{}{})
	for _, t := range all {
		listed := Type{Name: t.Name, Attributes: t.Attributes}
		if len(t.Ancestors) > 0 {
			listed.Parent = t.Ancestors[0]
		}
		types = append(types, listed)
	}
	return types, err
}

// Advertise lets the client publish agvents of a type, in place of its earlier
// advertisement of that name. It returns when every server within reach knows.
//
// Publishers of one type may list different attributes, but not different parents.
func (c *Client) Advertise(ctx context.Context, t Type) error {
	at, err := c.currentServer()
	if err != nil {
		return err
	}
	return c.advertise(ctx, at, advertiseArgs{Type: t.Name, Parent: t.Parent, Attributes: t.Attributes})
}

func (c *Client) renew(ctx context.Context, at *serverHandle, a dispatch.Advert) error {
	return c.advertise(ctx, at, advertiseArgs{Type: a.Type, Ancestors: a.Ancestors, Attributes: a.Attributes})
}

// checkContent looks again at the type's ancestors, which may have been advertised after it.
func (c *Client) checkContent(ctx context.Context, content kqml.Value) error {
	err := checkAgainst(c.ownAdverts(), content)
	if err == nil {
		return nil
	}
	a := c.ownAdverts()[fold.Case(content.At(0).String())]
	at, away := c.currentServer()
	if away != nil || len(a.Ancestors) == 0 {
		return err
	}
	if c.renew(ctx, at, a) != nil {
		return err
	}
	return checkAgainst(c.ownAdverts(), content)
}

func (c *Client) advertise(ctx context.Context, at *serverHandle, o advertiseArgs) error {
	o.clientName = at.clientName
	a, err := call(ctx, at, advertise, o)
	if err == nil {
		c.setAdvert(a.Type, &a)
	}
	return err
}

// Unadvertise takes an advertisement back, after a Flush. So does Close, and so does the
// server while the client is away.
func (c *Client) Unadvertise(ctx context.Context, name string) error {
	at, err := c.currentServer()
	if err == nil {
		if err = c.Flush(ctx); err == nil {
			_, err = call(ctx, at, unadvertise, unadvertiseArgs{at.clientName, name})
		}
		if err != nil {
			return err
		}
	}
	c.setAdvert(fold.Case(name), nil)
	return nil
}

func (c *Client) ownAdverts() map[string]dispatch.Advert {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.adverts
}

func (c *Client) setAdvert(name string, a *dispatch.Advert) {
	c.mu.Lock()
	defer c.mu.Unlock()
	next := map[string]dispatch.Advert{}
	maps.Copy(next, c.adverts)
	delete(next, name)
	if a != nil {
		next[name] = *a
	}
	c.adverts = next
}

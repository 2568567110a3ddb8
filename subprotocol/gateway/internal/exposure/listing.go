package exposure

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/storednames"
	"github.com/bondkqml/bond/object"
)

// This file finds out which of the exposed objects there are.

const (
	// maxListed bounds the objects in a listing, and maxNames the names that are looked through for them.
	// Any others can still be called.
	maxListed = 1000
	maxNames  = 100_000

	// listTimeout bounds each step, so that one object that is stuck does not hide the rest.
	listTimeout = 2 * time.Second

	// passOverTime is how long a listing leaves alone whatever has given no description, as an agent does not.
	passOverTime = 30 * time.Second
)

// A Listed is an exposed object, or one that stands for its family.
type Listed struct {
	*Target
	IsFamily bool
}

// Name returns NAME, or KIND/* for a family.
func (l Listed) Name() string {
	if l.IsFamily {
		return l.Address.Family + "/*"
	}
	return l.Address.String()
}

// List returns the exposed objects that are there, in order of name.
func (c *Catalog) List(ctx context.Context) []Listed {
	var mu sync.Mutex
	var all []Listed
	add := func(t *Target, c candidate) {
		mu.Lock()
		defer mu.Unlock()
		all = append(all, Listed{t, c.isFamily})
	}
	var asking errgroup.Group
	asking.SetLimit(32)
	described := map[string]bool{}
	for _, candidate := range c.candidates(ctx) {
		// To describe an object is to wake it, so one of each kind is enough to notice a change.
		known, _ := c.targets.Peek(candidate.at)
		if known != nil && known.Offer != nil && described[known.Kind] {
			add(known, candidate)
			continue
		}
		if known != nil && known.Offer != nil {
			described[known.Kind] = true
		}
		if since, isPassedOver := c.passedOver.Get(candidate.at); isPassedOver && time.Since(since) < passOverTime {
			continue
		}
		asking.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, listTimeout)
			defer cancel()
			switch t, err := c.Target(ctx, Caller{}, candidate.at); {
			case err == nil:
				add(t, candidate)
			case errors.Is(err, object.ErrTimeout) || c.targets.Contains(candidate.at):
				c.passedOver.Add(candidate.at, time.Now())
			}
			return nil
		})
	}
	_ = asking.Wait() // One that cannot be described is left out.
	slices.SortFunc(all, func(a, b Listed) int { return cmp.Compare(a.Name(), b.Name()) })
	return all
}

type candidate struct {
	at       Address
	isFamily bool
}

func (c *Catalog) candidates(ctx context.Context) []candidate {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	found := map[string]candidate{}
	hasWildcard := false
	for _, p := range c.patterns {
		at := Address{p.family, p.text}.folded()
		switch {
		case p.family != "" && p.isExact():
			found[at.String()] = candidate{at: at}
		case p.family != "":
			if _, isKnown := found[p.family+"/*"]; !isKnown {
				found[p.family+"/*"] = candidate{c.sample(ctx, p), true}
			}
		case !p.isExact():
			hasWildcard = true
		case c.isThere(ctx, at):
			found[at.ID] = candidate{at: at}
		}
	}
	if hasWildcard {
		for _, name := range c.names(ctx) {
			at := Address{ID: fold.Case(name)}
			if len(found) < maxListed && !strings.Contains(name, "/") && grantOf(c.patterns, at).isExposed {
				found[at.ID] = candidate{at: at}
			}
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b candidate) int { return cmp.Compare(a.at.String(), b.at.String()) })
}

// isThere is true for an object whose server is only down, so that its tools do not come and go with that.
func (c *Catalog) isThere(ctx context.Context, at Address) bool {
	_, err := c.exe.Find(ctx, at.ID)
	return !errors.Is(err, object.ErrUnknownReceiver)
}

// sample returns an object by which to describe a family. If that has none yet, it is one that is only
// read, and so is never stored.
func (c *Catalog) sample(ctx context.Context, p pattern) Address {
	if last, isKnown := c.samples.Load(p.family); isKnown {
		return last.(Address)
	}
	at := Address{p.family, strings.ReplaceAll(p.text, "*", "_")}
	if ids, _ := c.IDs(ctx, p.family, 1); len(ids) > 0 { // If they cannot be listed, the made-up one will do.
		at.ID = ids[0]
	}
	c.samples.Store(p.family, at)
	return at
}

// IDs returns those of a family's first exposed objects, of the first thousand that it has.
func (c *Catalog) IDs(ctx context.Context, family string, most int) (ids []string, err error) {
	entries, err := c.listPage(ctx, directory.Listing{Kind: family})
	for _, entry := range entries {
		id, err := storednames.IDOf(string(entry.Name))
		if err == nil && len(ids) < most && grantOf(c.patterns, Address{family, id}).isExposed {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// names returns those here and in the directory, if there is one that answers.
func (c *Catalog) names(ctx context.Context) (all []string) {
	const page = 5000
	for o := range c.exe.Objects() {
		all = append(all, o.Name())
	}
	for listing := (directory.Listing{Limit: page}); len(all) < maxNames; {
		entries, _ := c.listPage(ctx, listing)
		for _, entry := range entries {
			all = append(all, string(entry.Name))
		}
		if len(entries) < page {
			break
		}
		listing.After = entries[page-1].Address()
	}
	slices.Sort(all)
	return all
}

func (c *Catalog) listPage(ctx context.Context, listing directory.Listing) ([]directory.Entry, error) {
	to, err := c.exe.Find(ctx, directory.Name)
	if err != nil {
		return nil, err
	}
	return directory.List.Call(ctx, to, listing)
}

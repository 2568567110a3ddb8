package dispatch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file makes the types of agvents out of what publishers advertise.

const (
	maxAdverts    = 1000 // maxAdverts bounds the different adverts at one dispatcher.
	maxAdvertSize = 2048
)

// An Advert is a type as some publishers at one dispatcher have advertised it. Its
// names are in lower case.
type Advert struct {
	Type       string
	Ancestors  []string `kqml:",omitempty"` // Ancestors has the parent first.
	Attributes []string `kqml:",omitempty"`
	Publishers int      `kqml:",omitempty"`
}

func (a Advert) key() string { return fmt.Sprint(a.Type, a.Ancestors, a.Attributes) }

// A Type is all the adverts of one name together.
type Type struct {
	Name       string   `json:"name"`
	Ancestors  []string `json:"ancestors" kqml:",omitempty"`
	Attributes []string `json:"attributes" kqml:",omitempty"`
	Servers    []string `json:"servers"` // Servers names those where its publishers are.
	Publishers int      `json:"publishers"`
}

// Advertise adds one publisher's advert, in place of its old one if that is not zero. It
// returns it with what it inherits, so that it keeps that when its parent is withdrawn.
func (n *Node) Advertise(a, old Advert) (Advert, error) {
	defer n.step()()
	c := &n.catalog
	known := c.types[a.Type]
	hasParent := known != nil && len(known.Ancestors) > 0
	// A type's only publisher may give it another parent.
	if hasParent && (old.Type == "" || known.Publishers > 1) {
		if len(a.Ancestors) > 0 && a.Ancestors[0] != known.Ancestors[0] {
			return a, fault.Errorf(object.ErrNameTaken, "%s is advertised already, with the parent %s", a.Type, known.Ancestors[0])
		}
		a.Ancestors = union(a.Ancestors, known.Ancestors)
	}
	a.Ancestors = c.lineage(a.Ancestors)
	for _, name := range a.Ancestors {
		if ancestor := c.types[name]; ancestor != nil {
			a.Attributes = union(a.Attributes, ancestor.Attributes)
		}
	}
	a.Attributes = slices.Compact(slices.Sorted(slices.Values(a.Attributes)))
	a.Publishers = c.own.adverts[a.key()].Publishers + 1
	switch {
	case slices.Contains(a.Ancestors, a.Type):
		return a, fault.Errorf(object.ErrBadArgument, "%s cannot descend from itself", a.Type)
	case len(a.key()) > maxAdvertSize:
		return a, fault.Errorf(object.ErrLimit, "the names of a type, its ancestors and its attributes may have %d bytes in all", maxAdvertSize)
	case a.Publishers == 1 && len(c.own.adverts) >= maxAdverts:
		return a, fault.Errorf(object.ErrLimit, "too many advertisements: the limit for %s is %d", n.self.name, maxAdverts)
	}
	c.post(a)
	if old.Type != "" {
		c.withdraw(old)
	}
	return a, nil
}

// Unadvertise takes back what Advertise returned.
func (n *Node) Unadvertise(a Advert) {
	defer n.step()()
	n.catalog.withdraw(a)
}

func (c *catalog) withdraw(a Advert) {
	a.Publishers = c.own.adverts[a.key()].Publishers - 1
	c.post(a)
}

// post changes an advert on this dispatcher's own page, and notes the news for the others.
func (c *catalog) post(a Advert) {
	c.own.setAdvert(a)
	c.news.Adverts = append(c.news.Adverts, a)
	c.retype = true
	c.stale = true
}

// union returns a new slice of a, and then of what only b has.
func union(a, b []string) []string {
	all := slices.Clone(a)
	for _, name := range b {
		if !slices.Contains(all, name) {
			all = append(all, name)
		}
	}
	return all
}

// lineage adds the ancestors of the given types. Adverts made at once, or in a
// partition, can form a cycle, which does no harm.
func (c *catalog) lineage(names []string) []string {
	for i := 0; i < len(names); i++ {
		if t := c.types[names[i]]; t != nil {
			names = union(names, t.Ancestors)
		}
	}
	return names
}

// deriveTypes gives the same result at each dispatcher that has the same pages. It
// reports whether other names are covered now.
func (c *catalog) deriveTypes() bool {
	c.types = map[string]*Type{}
	for _, server := range slices.Sorted(maps.Keys(c.pages)) {
		for _, a := range c.pages[server].sortedAdverts() {
			t := cmp.Or(c.types[a.Type], &Type{Name: a.Type})
			t.Ancestors = union(t.Ancestors, a.Ancestors)
			t.Attributes = union(t.Attributes, a.Attributes)
			t.Servers = union(t.Servers, []string{server})
			t.Publishers += a.Publishers
			c.types[a.Type] = t
		}
	}
	before := c.covered
	c.covered = map[string]bool{}
	c.inherits = false
	for _, name := range slices.Sorted(maps.Keys(c.types)) {
		t := c.types[name]
		t.Ancestors = slices.DeleteFunc(c.lineage(t.Ancestors), func(other string) bool { return other == name })
		c.covered[name] = true
		for _, ancestor := range t.Ancestors {
			c.covered[ancestor] = true
			c.inherits = true
		}
	}
	return !maps.Equal(before, c.covered)
}

// asAncestors returns an event as each of its ancestors, so that their rules match it.
func asAncestors(types map[string]*Type, event kqml.Value) (all []kqml.Value) {
	t := types[fold.Case(event.At(0).String())]
	if t == nil || len(t.Ancestors) == 0 {
		return nil
	}
	items := slices.Collect(event.Items())
	for _, name := range t.Ancestors {
		items[0] = kqml.Word(name)
		all = append(all, kqml.List(items...))
	}
	return all
}

// match appends the groups that want an event.
func (n *Node) match(groups []*group, event kqml.Value) []*group {
	groups = n.index.Match(groups, event)
	if !n.catalog.inherits {
		return groups
	}
	for _, form := range asAncestors(n.catalog.types, event) {
		groups = n.index.Match(groups, form)
	}
	slices.SortFunc(groups, func(a, b *group) int { return strings.Compare(a.Group, b.Group) })
	return slices.Compact(groups)
}

package dispatch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file makes the types of agvents out of what publishers advertise.

const (
	maxAdverts    = 1000 // different ones, at one dispatcher
	maxAdvertSize = 2048
)

// An Advert is a type as some publishers at one dispatcher have advertised it. Its
// names are in lower case.
type Advert struct {
	Type       string
	Ancestors  []string `kqml:",omitempty"` // the parent first
	Attributes []string `kqml:",omitempty"`
	Publishers int      `kqml:",omitempty"`
}

func (a Advert) key() string { return fmt.Sprint(a.Type, a.Ancestors, a.Attributes) }

// A Type is all the adverts of one name together.
type Type struct {
	Name       string   `json:"name"`
	Ancestors  []string `json:"ancestors" kqml:",omitempty"`
	Attributes []string `json:"attributes" kqml:",omitempty"`
	Servers    []string `json:"servers"` // where its publishers are
	Publishers int      `json:"publishers"`
}

// Advertise adds one publisher's advert, in place of its old one if that is not zero. It
// returns it with what it inherits, so that it keeps that when its parent is withdrawn.
func (n *Node) Advertise(a, old Advert) (Advert, error) {
	defer n.step()()
	c := &n.catalog
	if known := c.types[a.Type]; known != nil && len(known.Ancestors) > 0 && (old.Type == "" || known.Publishers > 1) {
		if len(a.Ancestors) > 0 && a.Ancestors[0] != known.Ancestors[0] {
			return a, object.ErrNameTaken.Errorf("%s is advertised already, with the parent %s", a.Type, known.Ancestors[0])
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
	switch a.Publishers = c.own.adverts[a.key()].Publishers + 1; {
	case slices.Contains(a.Ancestors, a.Type):
		return a, object.ErrBadArgument.Errorf("%s cannot descend from itself", a.Type)
	case len(a.key()) > maxAdvertSize:
		return a, object.ErrLimit.Errorf("the names of a type, its ancestors and its attributes may have %d bytes in all", maxAdvertSize)
	case a.Publishers == 1 && len(c.own.adverts) >= maxAdverts:
		return a, object.ErrLimit.Errorf("too many advertisements: the limit for %s is %d", n.self.name, maxAdverts)
	}
	if c.post(a); old.Type != "" {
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

func (c *catalog) post(a Advert) {
	c.own.setAdvert(a)
	c.news.Adverts = append(c.news.Adverts, a)
	c.retype, c.stale = true, true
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
			t.Ancestors, t.Attributes = union(t.Ancestors, a.Ancestors), union(t.Attributes, a.Attributes)
			t.Servers, t.Publishers = union(t.Servers, []string{server}), t.Publishers+a.Publishers
			c.types[a.Type] = t
		}
	}
	before := c.covered
	c.covered, c.inherits = map[string]bool{}, false
	for _, name := range slices.Sorted(maps.Keys(c.types)) {
		t := c.types[name]
		t.Ancestors = slices.DeleteFunc(c.lineage(t.Ancestors), func(other string) bool { return other == name })
		c.covered[name] = true
		for _, ancestor := range t.Ancestors {
			c.covered[ancestor], c.inherits = true, true
		}
	}
	return !maps.Equal(before, c.covered)
}

// guises returns an event as each of its ancestors, so that their rules match it.
func guises(types map[string]*Type, event kqml.Value) (all []kqml.Value) {
	t := types[strings.ToLower(event.At(0).String())]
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
	if groups = n.index.Match(groups, event); !n.catalog.inherits {
		return groups
	}
	for _, guise := range guises(n.catalog.types, event) {
		groups = n.index.Match(groups, guise)
	}
	slices.SortFunc(groups, func(a, b *group) int { return strings.Compare(a.Group, b.Group) })
	return slices.Compact(groups)
}

package dispatch

import (
	"cmp"
	"slices"

	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/internal/events/rule"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file puts a dispatcher's own subscribers on its page, and gives them
// the agvents that have chosen them.

// maxListings bounds the bytes of one page's listings, well within a channel's.
const maxListings = 16 << 20

// A Listing is a client's subscriptions to advertised types.
type Listing struct {
	Client string
	Rules  []string `kqml:",omitempty"`
	Away   bool     `kqml:",omitempty"`
}

func (l Listing) size() int {
	size := 64
	for _, text := range l.Rules {
		size += len(text) + 32
	}
	return size
}

type listing struct {
	Listing
	filters []*rule.Filter
}

// relist has a session's listing brought up to date before the step ends.
func (n *Node) relist(s *session) {
	c := &n.catalog
	if last := len(c.relist) - 1; last < 0 || c.relist[last] != s {
		c.relist = append(c.relist, s)
		c.stale = true
	}
}

// covers reports whether a filter can match an advertised type.
func (c *catalog) covers(f *rule.Filter) bool {
	if f.Types() == nil {
		return len(c.types) > 0
	}
	return slices.ContainsFunc(f.Types(), func(name string) bool { return c.covered[name] })
}

// list brings a session's listing up to date, and alerts its client.
func (n *Node) list(s *session) {
	c := &n.catalog
	if s.here() {
		n.alertClient(s)
	} else if s.ended && n.sessions.get(s.Client) != nil {
		return // The listing belongs to the session that has replaced this one.
	}
	next := &listing{Listing: Listing{Client: s.Client, Away: !s.present()}}
	for sub := range s.subs.all() {
		if sub.active() && c.covers(sub.filter) {
			next.Rules = append(next.Rules, sub.filter.String())
			next.filters = append(next.filters, sub.filter)
		}
	}
	old := c.own.listings[s.Client]
	s.unlisted = !c.own.setListing(next)
	if s.unlisted {
		next.Rules = nil
	}
	isNew := old == nil && len(next.Rules) > 0
	hasChanged := old != nil && (old.Away != next.Away || !slices.Equal(old.Rules, next.Rules))
	if isNew || hasChanged {
		c.news.Listings = append(c.news.Listings, next.Listing)
	}
}

// Whereabouts returns the dispatcher that has a client, as far as this one knows, or "".
func (n *Node) Whereabouts(client string) string {
	if s := n.sessions.get(client); s != nil {
		return cmp.Or(s.Left, nameOf(s.Leaving), n.self.name)
	}
	return ""
}

// Give adds an event to the backlog of one client that is here, if one of its
// subscriptions matches the given attributes.
func (n *Node) Give(client string, attributes, event kqml.Value, trace tracing.Context) (*Receipt, error) {
	defer n.step()()
	s := n.sessions.get(client)
	if s == nil || !s.here() {
		return nil, fault.Errorf(object.ErrSorry, "the subscriber has gone")
	}
	forms := append(asAncestors(n.catalog.types, attributes), attributes)
	for sub := range s.subs.all() {
		if slices.ContainsFunc(forms, sub.filter.Match) {
			if err := n.CheckSpace(0); err != nil {
				return nil, err
			}
			n.append(s, n.privateChunk(&Chunk{}, BatchOf(event, trace)))
			receipt := &Receipt{session: s, number: s.Last}
			s.entries[len(s.entries)-1].chunk.receipt = receipt
			n.schedule(s)
			n.trimLog()
			return receipt, nil
		}
	}
	return nil, fault.Errorf(object.ErrSorry, "none of the subscriber's rules matches the agvent")
}

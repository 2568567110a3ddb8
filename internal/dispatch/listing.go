package dispatch

import (
	"cmp"
	"maps"
	"slices"

	"github.com/bondkqml/bond/internal/rule"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file puts a dispatcher's own subscribers on its page, or on waiting lists, and
// gives them the agvents that have chosen them.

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

// An Alert says that a type which a client subscribes to has gained its first
// publisher, or lost its last.
type Alert struct {
	Type       string
	Advertised bool
	Already    bool // it is the subscription that is new
}

// OnAlert has f called with each alert. It must not call the node.
func (n *Node) OnAlert(f func(client string, a Alert)) { n.catalog.alert = f }

// A standing is what the catalog knows of a session.
type standing struct {
	types    map[string]typeState // that its subscriptions name
	unlisted bool                 // there was no room on the page
}

type typeState uint8

const (
	ofEvents   typeState = iota + 1 // as far as anyone has said
	waitedFor                       // by an onAgvent rule, or since it was unadvertised
	advertised                      // or the ancestor of one that is
)

func (n *Node) relist(s *session) {
	c := &n.catalog
	if last := len(c.relist) - 1; last < 0 || c.relist[last] != s {
		c.relist, c.stale = append(c.relist, s), true
	}
}

// covers reports whether a filter can match an advertised type.
func (c *catalog) covers(f *rule.Filter) bool {
	return slices.ContainsFunc(f.Types(), func(name string) bool { return c.covered[name] }) || f.Types() == nil && len(c.types) > 0
}

// list brings a session's listing and standing up to date.
func (n *Node) list(s *session) {
	c := &n.catalog
	next, types := &listing{Listing: Listing{Client: s.Client, Away: !s.present()}}, map[string]typeState{}
	for sub := range s.subs.all() {
		if !sub.active() {
			continue
		} else if c.covers(sub.filter) {
			next.Rules, next.filters = append(next.Rules, sub.filter.String()), append(next.filters, sub.filter)
		}
		for _, name := range sub.filter.Types() {
			switch {
			case c.covered[name]:
				types[name] = advertised
			case sub.filter.OnAgvent() || s.types[name] > ofEvents:
				types[name] = waitedFor
			default:
				types[name] = max(types[name], ofEvents)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(types)) {
		if is, was := types[name] == advertised, s.types[name]; is != (was == advertised) && c.alert != nil {
			c.alert(s.Client, Alert{name, is, was == 0})
		}
	}
	if s.types = types; s.ended && n.sessions.get(s.Client) != nil {
		return // the listing is its successor's
	}
	old := c.own.listings[s.Client]
	if s.unlisted = !c.own.setListing(next); s.unlisted {
		next.Rules = nil
	}
	if old == nil && len(next.Rules) > 0 || old != nil && (old.Away != next.Away || !slices.Equal(old.Rules, next.Rules)) {
		c.news.Listings = append(c.news.Listings, next.Listing)
	}
}

// Standing returns the types that a client subscribes to: those that are advertised, and the rest.
func (n *Node) Standing(client string) (has, lacks []string) {
	s := cmp.Or(n.sessions.get(client), &session{})
	for _, name := range slices.Sorted(maps.Keys(s.types)) {
		if s.types[name] == advertised {
			has = append(has, name)
		} else {
			lacks = append(lacks, name)
		}
	}
	return has, lacks
}

// A WaitingList is the clients of one dispatcher that wait for a type.
type WaitingList struct {
	Type    string   `json:"type"`
	Count   int      `json:"count"`
	Clients []string `json:"clients"` // the first few
}

// WaitingLists also counts the clients for which the page has no room.
func (n *Node) WaitingLists() (lists []WaitingList, unlisted int) {
	clients := map[string][]string{}
	for s := range n.sessions.all() {
		for name, state := range s.types {
			if state == waitedFor {
				clients[name] = append(clients[name], s.Client)
			}
		}
		if s.unlisted {
			unlisted++
		}
	}
	for _, name := range slices.Sorted(maps.Keys(clients))[:min(len(clients), maxListed)] {
		all := slices.Sorted(slices.Values(clients[name]))
		lists = append(lists, WaitingList{name, len(all), all[:min(len(all), 8)]})
	}
	return lists, unlisted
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
func (n *Node) Give(client string, attributes, event kqml.Value) error {
	defer n.step()()
	s := n.sessions.get(client)
	if s == nil || !s.here() {
		return object.ErrSorry.Errorf("the subscriber has gone")
	}
	forms := append(guises(n.catalog.types, attributes), attributes)
	for sub := range s.subs.all() {
		if slices.ContainsFunc(forms, sub.filter.Match) {
			n.log.seq++
			p := &Parcel{Origin: n.origin, Seq: n.log.seq, At: n.now.Unix(), Count: 1, Events: kqml.List(event)}
			n.enterLog(n.keep(p)) // where a restart expects to find it
			n.note(n)
			n.append(s, p)
			n.stir(s)
			n.trimLog()
			return nil
		}
	}
	return object.ErrSorry.Errorf("none of the subscriber's rules matches the agvent")
}

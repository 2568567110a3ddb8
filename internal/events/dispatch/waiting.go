package dispatch

import (
	"maps"
	"slices"
	"strings"
)

// This file tells subscribers when their types come and go, and lists those who wait.

// An Alert says that a type which a client subscribes to has gained its first
// publisher, or lost its last.
type Alert struct {
	Type       string
	Advertised bool
	Already    bool // Already says that it is the subscription that is new, and not the type.
}

// OnAlert has f called with each alert. It reports whether it could tell the client, and
// must not call the node.
func (n *Node) OnAlert(f func(client string, a Alert) bool) { n.catalog.alert = f }

// Heard is a type that has been advertised while a client subscribed to it.
type Heard struct {
	Type       string
	Advertised bool `kqml:",omitempty"` // Advertised is what the client has been told.
}

func (s *session) heard(name string) (at int, found bool) {
	return slices.BinarySearchFunc(s.Heard, name, func(h Heard, name string) int { return strings.Compare(h.Type, name) })
}

// types returns those that the session's subscriptions name, in order.
func (s *session) types() (names []string) {
	for sub := range s.subs.all() {
		if sub.started {
			names = append(names, sub.filter.Types()...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (n *Node) tell(s *session, a Alert) bool {
	return n.catalog.alert != nil && n.catalog.alert(s.Client, a)
}

// hearOf takes a new subscription's types as known to be advertised, if they are.
func (n *Node) hearOf(sub *subscription) {
	s := sub.session
	for _, name := range sub.filter.Types() {
		if at, found := s.heard(name); !found && n.catalog.covered[name] {
			s.Heard = slices.Insert(slices.Clone(s.Heard), at, Heard{name, true})
			n.markChanged(s)
			n.tell(s, Alert{Type: name, Advertised: true, Already: true})
		}
	}
}

func (n *Node) alertClient(s *session) {
	if len(s.Heard) > 0 || len(n.catalog.covered) > 0 {
		n.inform(s, func(a Alert) bool { return n.tell(s, a) })
	}
}

// inform gives tell each type of which the client does not know the truth.
func (n *Node) inform(s *session, tell func(Alert) bool) {
	var heard []Heard
	for _, name := range s.types() {
		h := Heard{Type: name}
		is := n.catalog.covered[name]
		if at, found := s.heard(name); found {
			h = s.Heard[at]
		} else if !is {
			continue
		}
		if h.Advertised != is && tell(Alert{Type: name, Advertised: is}) {
			h.Advertised = is
		}
		heard = append(heard, h)
	}
	if !slices.Equal(heard, s.Heard) {
		s.Heard = heard
		n.markChanged(s)
	}
}

// A Standing sorts the types that a client subscribes to.
type Standing struct {
	Advertised, Unadvertised []string `kqml:",omitempty"`
	// Changed has those that have changed since the client was last told.
	Changed []string `kqml:",omitempty"`
}

// Attend returns what to tell a client that has begun to listen for alerts.
func (n *Node) Attend(client string) (now Standing) {
	defer n.step()()
	s := n.sessions.get(client)
	if s == nil {
		return now
	}
	n.inform(s, func(a Alert) bool {
		now.Changed = append(now.Changed, a.Type)
		return true
	})
	for _, h := range s.Heard {
		if h.Advertised {
			now.Advertised = append(now.Advertised, h.Type)
		} else {
			now.Unadvertised = append(now.Unadvertised, h.Type)
		}
	}
	return now
}

// A WaitingList is the clients of one dispatcher that wait for a type.
type WaitingList struct {
	Type    string   `json:"type"`
	Count   int      `json:"count"`
	Clients []string `json:"clients"` // Clients has the first few.
}

// WaitingLists has the types that were advertised, and those in onAgvent rules. Any other is
// taken to be of plain events. It also counts the clients for which the page has no room.
func (n *Node) WaitingLists() (lists []WaitingList, unlisted int) {
	clients := map[string][]string{}
	for s := range n.sessions.all() {
		for sub := range s.subs.all() {
			for _, name := range sub.filter.Types() {
				_, heard := s.heard(name)
				isAgventType := heard || sub.filter.OnAgvent()
				if sub.active() && isAgventType && !n.catalog.covered[name] {
					clients[name] = append(clients[name], s.Client)
				}
			}
		}
		if s.unlisted {
			unlisted++
		}
	}
	for _, name := range slices.Sorted(maps.Keys(clients))[:min(len(clients), maxListed)] {
		all := slices.Compact(slices.Sorted(slices.Values(clients[name])))
		lists = append(lists, WaitingList{Type: name, Count: len(all), Clients: all[:min(len(all), 8)]})
	}
	return lists, unlisted
}

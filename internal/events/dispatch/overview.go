package dispatch

import (
	"cmp"
	"slices"
	"time"

	"github.com/bondkqml/bond/object"
)

// Name is the name of the object that a dispatcher's clients talk to.
const Name = "dispatcher"

// AskOverview is how monitors ask that object.
var AskOverview = object.Ask[struct{}, Overview](object.NewSubprotocol("pubsub-monitoring"), "overview")

// maxListed bounds each list in an Overview.
const maxListed = 200

// ListedFilters is how many of a client's filters a [ClientView] has.
const ListedFilters = 4

// An Overview describes a dispatcher, for people who watch it.
type Overview struct {
	Counts
	Groups   int `json:"groups"` // Groups counts those in the whole network.
	Clients  int `json:"clients"`
	Absent   int `json:"absent"`
	Backlogs int `json:"backlogs"` // Backlogs is in bytes.
	Log      int `json:"log"`      // Log is in bytes.

	Peers []PeerView `json:"peers"`
	Trees []TreeView `json:"trees"` // Trees has those that it leads, the largest first.
	// Waiting has the clients that are absent or behind, the furthest first.
	Waiting []ClientView `json:"waiting"`

	// PresentOnly says that the dispatcher knows nothing of absent clients, as in a cluster.
	PresentOnly bool `json:"present_only" kqml:",omitempty"`
}

// Counts are of events, since the dispatcher started.
type Counts struct {
	Published int64 `json:"published"` // Published counts those of its own clients.
	Carried   int64 `json:"carried"`   // Carried counts those that came by a tree, or to it as a leader.
	Fetched   int64 `json:"fetched"`   // Fetched counts those fetched from their origins.
}

// A PeerView describes another dispatcher.
type PeerView struct {
	Name     string   `json:"name"`
	URLs     []string `json:"urls" kqml:"urls"`
	Neighbor bool     `json:"neighbor"`
	Up       bool     `json:"up"`
}

// A TreeView describes a group.
type TreeView struct {
	Group  string `json:"group"`
	Filter string `json:"filter"`
	Term   int64  `json:"term"`
	Tree   Tree   `json:"tree"`
}

// A ClientView describes a session.
type ClientView struct {
	Client  string        `json:"client"`
	Filters []string      `json:"filters"` // Filters has the first few.
	Present bool          `json:"present"`
	Away    time.Duration `json:"away_ns"`
	Leaving string        `json:"leaving,omitempty" kqml:",omitempty"` // Leaving is where it is being handed.
	Backlog int64         `json:"backlog"`                             // Backlog counts events.
	Bytes   int           `json:"bytes"`
	Lost    int64         `json:"lost"` // Lost counts events for which it will get a gap notice.
	Held    int           `json:"held"` // Held counts bytes that wait for earlier events.

	// AtLeast says that the backlog may go on beyond what Backlog and Bytes count.
	AtLeast bool `json:"at_least" kqml:",omitempty"`
}

// FurthestBehind sorts clients for an Overview, and returns as many as it lists.
func FurthestBehind(clients []ClientView) []ClientView {
	slices.SortFunc(clients, func(a, b ClientView) int { return cmp.Or(b.Bytes-a.Bytes, cmp.Compare(a.Client, b.Client)) })
	return clients[:min(len(clients), maxListed)]
}

// Overview describes the node as it is now.
func (n *Node) Overview() Overview {
	defer n.step()()
	o := Overview{Counts: n.counts, Backlogs: n.backlogBytes, Log: n.log.bytes}
	for p := range n.peers.all() {
		o.Peers = append(o.Peers, PeerView{Name: p.name, URLs: p.urls, Neighbor: p.neighbor, Up: p.state == up})
	}
	slices.SortFunc(o.Peers, func(a, b PeerView) int { return cmp.Compare(a.Name, b.Name) })

	var led []*group
	for g := range n.groups.all() {
		if !g.Ended {
			o.Groups++
		}
		if g.lead != nil {
			led = append(led, g)
		}
	}
	slices.SortFunc(led, func(a, b *group) int {
		return cmp.Or(len(b.lead.tree)-len(a.lead.tree), cmp.Compare(a.Filter, b.Filter))
	})
	for _, g := range led[:min(len(led), maxListed)] {
		o.Trees = append(o.Trees, TreeView{
			Group:  g.Group,
			Filter: g.Filter,
			Term:   g.Term,
			Tree:   g.lead.tree.rootedAt(g.Leader),
		})
	}

	var waiting []*session
	for s := range n.sessions.all() {
		if s.Left != "" {
			continue
		}
		o.Clients++
		if !s.present() {
			o.Absent++
		}
		if !s.present() || s.Received < s.Last || s.held > 0 {
			waiting = append(waiting, s)
		}
	}
	slices.SortFunc(waiting, func(a, b *session) int { return cmp.Or(b.bytes-a.bytes, cmp.Compare(a.Client, b.Client)) })
	for _, s := range waiting[:min(len(waiting), maxListed)] {
		o.Waiting = append(o.Waiting, n.view(s))
	}
	return o
}

func (n *Node) view(s *session) ClientView {
	v := ClientView{
		Client:  s.Client,
		Present: s.present(),
		Leaving: nameOf(s.Leaving),
		Bytes:   s.bytes,
		Held:    s.held,
	}
	if !v.Present {
		v.Away = n.since(s.Absent)
	}
	for _, e := range s.entries {
		v.Backlog += e.last() - max(e.first-1, s.Received)
	}
	v.Lost = s.Last - s.Received - v.Backlog
	for sub := range s.subs.all() {
		v.Filters = append(v.Filters, sub.filter.String())
		if len(v.Filters) == ListedFilters {
			break
		}
	}
	return v
}

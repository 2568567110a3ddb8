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

// An Overview describes a dispatcher, for people who watch it.
type Overview struct {
	Counts
	Groups   int `json:"groups"` // in the whole network
	Clients  int `json:"clients"`
	Absent   int `json:"absent"`
	Backlogs int `json:"backlogs"` // bytes
	Log      int `json:"log"`      // bytes

	Peers   []PeerView   `json:"peers"`
	Trees   []TreeView   `json:"trees"`   // those that it leads, the largest first
	Waiting []ClientView `json:"waiting"` // clients that are absent or behind, the furthest first
}

// Counts are of events, since the dispatcher started.
type Counts struct {
	Published int64 `json:"published"` // by its own clients
	Carried   int64 `json:"carried"`   // that came by a tree, or to it as a leader
	Fetched   int64 `json:"fetched"`   // from their origins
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
	Filters []string      `json:"filters"` // the first few
	Present bool          `json:"present"`
	Away    time.Duration `json:"away_ns"`
	Leaving string        `json:"leaving,omitempty" kqml:",omitempty"` // where it is being handed
	Backlog int64         `json:"backlog"`                             // events
	Bytes   int           `json:"bytes"`
	Lost    int64         `json:"lost"` // events for which it will get a gap notice
	Held    int           `json:"held"` // bytes that wait for earlier events
}

// Overview describes the node as it is now.
func (n *Node) Overview() Overview {
	defer n.step()()
	o := Overview{Counts: n.counts, Backlogs: n.stocked, Log: n.log.bytes}
	for p := range n.peers.all() {
		o.Peers = append(o.Peers, PeerView{p.name, p.urls, p.neighbor, p.state == up})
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
		o.Trees = append(o.Trees, TreeView{g.Group, g.Filter, g.Term, g.lead.tree.rootedAt(g.Leader)})
	}

	var waiting []*session
	for s := range n.sessions.all() {
		if s.Left != "" {
			continue
		}
		if o.Clients++; !s.present() {
			o.Absent++
		}
		if !s.present() || s.sent < s.Last || s.held > 0 {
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
	v := ClientView{Client: s.Client, Present: s.present(), Leaving: nameOf(s.Leaving), Bytes: s.bytes, Held: s.held}
	if !v.Present {
		v.Away = n.since(s.Absent)
	}
	for _, e := range s.entries {
		v.Backlog += e.last() - max(e.first-1, s.Received)
	}
	v.Lost = s.Last - s.Received - v.Backlog
	for sub := range s.subs.all() {
		if v.Filters = append(v.Filters, sub.filter.String()); len(v.Filters) == 4 {
			break
		}
	}
	return v
}
